package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

const changedObjects = 10

// row is one kind of work, the commands that do it, and the goals among them.
type row struct {
	name, title string
	workload    workload
	// creates says that each run starts from an empty namespace. Otherwise the tool installs the objects first.
	creates bool
	changed int
	// upgraded has the tool apply the changed objects too.
	upgraded bool
	delay    time.Duration
	trials   []trial
	goals    []goal
	// memoryGoal and cpuGoal, if set, bound the first trial's peak memory and processor time.
	memoryGoal int64
	cpuGoal    time.Duration
}

// trial is one tool's command for a row, or several with semicolons between them.
type trial struct {
	tool    string
	args    string
	status  int
	objects int
}

func (t trial) String() string {
	verb, _, _ := strings.Cut(t.args, " ")
	switch commands := strings.Count(t.args, ";") + 1; {
	case commands > 1:
		return fmt.Sprintf("%s %s, %d times", t.tool, verb, commands)
	case t.objects == 0:
		return t.tool + " " + t.args
	}
	return fmt.Sprintf("%s %s (%d)", t.tool, strings.TrimPrefix(t.args, t.tool+" "), t.objects)
}

// goal bounds the time of one trial over another's. Without a bound the ratio is only shown.
type goal struct {
	title           string
	of, over        trial
	atLeast, atMost float64
}

// install is how each tool creates the objects.
var install = map[string]string{
	"clusterctl": "update --yes --wait=false",
	"kubectl":    "apply --server-side -f " + manifestFile,
	"helm":       "install bench chart",
	"floor":      "floor create",
}

// upgrade is how each tool changes them.
var upgrade = map[string]string{"clusterctl": install["clusterctl"], "helm": "upgrade bench chart"}

func rows(objects int, samples string) []row {
	all := objectRows(objects)
	for i := range all {
		all[i].workload = plainObjects{}
	}
	return append(all, chartRows(samples)...)
}

func objectRows(objects int) []row {
	create := func(tool string) trial { return trial{tool, install[tool], 0, objects} }
	with := func(t trial, status, objects int) trial { return trial{t.tool, t.args, status, objects} }
	plan := trial{"clusterctl", "update --detailed-exitcode", 0, objects}
	diff := trial{"kubectl", "diff --server-side -f " + manifestFile, 0, objects}
	pendingPlan, pendingDiff := with(plan, 2, objects), with(diff, 1, objects)
	ours, kubectl, helm, floor := create("clusterctl"), create("kubectl"), create("helm"), create("floor")
	largePlan, largeCreate, largeFloor := with(plan, 0, 10*objects), with(ours, 0,
		10*objects), with(floor, 0, 10*objects)
	recorded := trial{"clusterctl", ours.args + " -f history.yaml", 0, objects}
	unrecorded := trial{"clusterctl", ours.args + " -f no-history.yaml", 0, objects}
	// Each rollback undoes the one before it, so every run changes one object.
	rollback, helmRollback := trial{"clusterctl", "rollback --yes --wait=false", 0, objects}, trial{
		"helm", "rollback bench", 0, objects,
	}
	return []row{{
		name: "version", title: "start and exit", cpuGoal: 25 * time.Millisecond,
		trials: []trial{{tool: "clusterctl", args: "version"}, {tool: "helm", args: "version"},
			{tool: "kubectl", args: "version --client"}},
	}, {
		name: "unchanged", title: "plan, nothing changed", memoryGoal: 60e6,
		trials: []trial{plan, diff, {"helm", "upgrade bench chart", 0, objects}, {"floor", "floor list", 0, objects}},
		goals: []goal{
			{title: "kubectl / clusterctl", of: diff, over: plan, atLeast: 45},
			{title: "clusterctl / floor", of: plan, over: trial{"floor", "floor list", 0, objects}},
		},
	}, {
		name: "changed", title: fmt.Sprintf("plan, %d objects changed", changedObjects), changed: changedObjects,
		trials: []trial{pendingPlan, pendingDiff},
		goals:  []goal{{title: "kubectl / clusterctl", of: pendingDiff, over: pendingPlan, atLeast: 15}},
	}, {
		name: "create", title: "create all; clusterctl and the floor make a dry run of each first", creates: true,
		trials: []trial{ours, kubectl, helm, floor},
		goals: []goal{
			{title: "kubectl / clusterctl", of: kubectl, over: ours, atLeast: 1.2},
			{title: "helm / clusterctl", of: helm, over: ours, atLeast: 1.2},
			{title: "clusterctl / floor", of: ours, over: floor, atMost: 1.15},
		},
	}, {
		name: "history", title: "create all and 20 addons with a Secret each, with and without a revision",
		creates: true,
		trials:  []trial{recorded, unrecorded},
		goals:   []goal{{title: "with / without", of: recorded, over: unrecorded, atMost: 1.05}},
	}, {
		name: "rollback", title: "roll back one changed object", changed: 1, upgraded: true,
		trials: []trial{rollback, helmRollback},
		goals:  []goal{{title: "helm / clusterctl", of: helmRollback, over: rollback, atLeast: 3}},
	}, {
		name: "latency", title: "create all, with 20 ms added to each request", creates: true,
		delay:  20 * time.Millisecond,
		trials: []trial{ours, kubectl, floor},
		goals:  []goal{{title: "kubectl / clusterctl", of: kubectl, over: ours, atLeast: 5}},
	}, {
		name: "scale-plan", title: "plan, nothing changed, ten times the objects", memoryGoal: 400e6,
		trials: []trial{largePlan, plan},
		goals:  []goal{{title: "large / small", of: largePlan, over: plan, atMost: 12}},
	}, {
		name: "scale-create", title: "create all, ten times the objects", creates: true, memoryGoal: 400e6,
		trials: []trial{largeCreate, ours, largeFloor, floor},
		goals: []goal{
			{title: "large / small", of: largeCreate, over: ours, atMost: 12},
			{title: "the floor's large / small", of: largeFloor, over: floor},
		},
	}}
}

// result is what the runs of one trial measured.
type result struct {
	times, cpuTimes []time.Duration
	requests        int64
	peakBytes       int64
}

func median(times []time.Duration) float64 {
	sorted := slices.Sorted(slices.Values(times))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]).Seconds() / 2
}

func (r row) report(out io.Writer, results map[trial]*result) error {
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(w, "\n%s: %s\n  command (objects)\tmedian\trange\town CPU\trequests\tpeak memory\n", r.name, r.title)
	for _, t := range r.trials {
		m := results[t]
		fmt.Fprintf(w, "  %v\t%.3f s\t%.3f-%.3f\t%.3f s\t%d\t%d MB\n",
			t, median(m.times), slices.Min(m.times).Seconds(), slices.Max(m.times).Seconds(), median(m.cpuTimes),
			m.requests, m.peakBytes/1e6)
	}
	for _, g := range r.goals {
		if results[g.of] == nil || results[g.over] == nil {
			fmt.Fprintf(w, "  %s: not measured\n", g.title)
			continue
		}
		ratio := median(results[g.of].times) / median(results[g.over].times)
		fmt.Fprintf(w, "  %s = %.2f", g.title, ratio)
		switch {
		case g.atLeast > 0:
			fmt.Fprintf(w, "; the goal is at least %g: %s", g.atLeast, verdict(ratio >= g.atLeast))
		case g.atMost > 0:
			fmt.Fprintf(w, "; the goal is at most %g: %s", g.atMost, verdict(ratio <= g.atMost))
		}
		fmt.Fprintln(w)
	}
	if r.memoryGoal > 0 && len(r.trials) > 0 {
		peak := results[r.trials[0]].peakBytes
		fmt.Fprintf(w, "  peak memory = %d MB; the goal is under %d MB: %s\n", peak/1e6, r.memoryGoal/1e6,
			verdict(peak < r.memoryGoal))
	}
	if r.cpuGoal > 0 && len(r.trials) > 0 && r.trials[0].tool == "clusterctl" {
		used := median(results[r.trials[0]].cpuTimes)
		fmt.Fprintf(w, "  own CPU = %.1f ms; the goal is under %s: %s\n", used*1e3, r.cpuGoal,
			verdict(used < r.cpuGoal.Seconds()))
	}
	return w.Flush()
}
