package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/clusterctl/clusterctl/pkg/run"
)

const (
	// The change is one value of one chart, which is of middling size.
	changedChart, changedValues = "redis", "{replica: {replicaCount: 5}}"
	smallChart                  = "pushgateway"
	template                    = "template --skip-deps --include-crds --kube-version 1.34.0 -f platform/"
	roundTrip                   = 50 * time.Millisecond
)

// writePlatform copies the forty charts into the folder platform of dir. Beside their cluster.yaml it writes
// changed.yaml, small.yaml with one chart, and the helmfiles before.yaml and after.yaml.
func writePlatform(dir, platform string) error {
	spec, err := run.Load(filepath.Join(platform, "cluster.yaml"))
	if err != nil {
		return err
	}
	text, err := os.ReadFile(filepath.Join(platform, "cluster.yaml"))
	if dir = filepath.Join(dir, "platform"); err == nil {
		err = os.CopyFS(dir, os.DirFS(platform))
	}
	if err != nil {
		return err
	}
	releases := []byte("releases:\n")
	for _, entry := range spec.Cluster.Spec.Manifests {
		releases = fmt.Appendf(releases, "  - {name: %s, namespace: %s, chart: ./%s}\n", entry.Name, entry.Namespace,
			entry.Chart.Path)
	}
	var small []byte
	for line := range bytes.Lines(text) {
		if !bytes.Contains(line, []byte("- {name: ")) || bytes.Contains(line, []byte("- {name: "+smallChart+",")) {
			small = append(small, line...)
		}
	}
	change := func(text []byte, values string) []byte {
		start := "{name: " + changedChart + ", "
		return bytes.Replace(text, []byte(start), []byte(start+"values: "+values+", "), 1)
	}
	return writeFiles(dir, map[string][]byte{
		"changed.yaml": change(text, changedValues), "small.yaml": small,
		"before.yaml": releases, "after.yaml": change(releases, "["+changedValues+"]"),
	})
}

func hasPlatform(row, platform string, programs map[string]string) bool {
	_, err := os.Stat(platform)
	if err != nil || programs["helmfile"] == "" {
		fmt.Printf("SKIPPED: %s: it needs helmfile and %s\n", row, platform)
	}
	return err == nil && programs["helmfile"] != ""
}

// measurePlatform installs one of the forty charts and then all, and times the plans that people make most often.
func measurePlatform(ctx context.Context, programs map[string]string, platform string, runs int) (err error) {
	if !hasPlatform("platform", platform, programs) {
		return nil
	}
	s, err := newStage(ctx, programs, true)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	if err := writePlatform(s.dir, platform); err != nil {
		return err
	}
	ours := func(args string) trial { return trial{tool: "clusterctl", args: args} }
	const update = "update --detailed-exitcode -f platform/"
	plan, alone, validate := ours(update+"cluster.yaml"), ours(update+"small.yaml"), ours(
		"validate platform/cluster.yaml")
	refresh, addon := ours(plan.args+" --refresh"), ours(plan.args+" --addon "+smallChart)
	changed := trial{tool: "clusterctl", args: update + "changed.yaml", status: 2}
	helmfile, floor := trial{tool: "helmfile", args: template + "before.yaml"}, trial{
		tool: "floor", args: "floor platform",
	}
	changedFloor := trial{tool: "floor", args: "floor changed"}
	r := row{
		name: "platform", title: "forty published charts", memoryGoal: 150e6,
		trials: []trial{plan, refresh, changed, addon, validate, helmfile, floor, changedFloor, alone},
		goals: []goal{
			{title: "nothing changed: helmfile / clusterctl", of: helmfile, over: plan, atLeast: 20},
			{title: "nothing changed: clusterctl / floor", of: plan, over: floor},
			{title: "one chart changed: helmfile / clusterctl", of: helmfile, over: changed, atLeast: 12},
			{title: "one chart changed: clusterctl / floor", of: changed, over: changedFloor},
			{title: "validate: helmfile / clusterctl", of: helmfile, over: validate, atLeast: 4},
			{title: "--addon / that chart alone", of: addon, over: alone, atMost: 1.5},
		},
	}
	if programs["floor"] == "" {
		r.trials = append(r.trials[:6], alone)
	}
	installed := func(spec string, trials ...trial) (map[trial]*result, error) {
		if _, err := s.run(ctx, ours("update --yes -f platform/"+spec), s.direct); err != nil {
			return nil, err
		}
		return s.timeInTurns(ctx, s.direct, runs, trials...)
	}
	small, err := installed("small.yaml", alone)
	if err != nil {
		return err
	}
	results, err := installed("cluster.yaml", r.trials[:len(r.trials)-1]...)
	if err != nil {
		return err
	}
	results[alone] = small[alone]
	var times [2]float64
	for i, delay := range []time.Duration{0, roundTrip} {
		s.delay.Store(int64(delay))
		proxied, err := s.timeInTurns(ctx, s.proxied, runs, plan)
		if err != nil {
			return err
		}
		times[i], results[plan].requests = median(proxied[plan].times), proxied[plan].requests
	}
	if err := r.report(os.Stdout, results); err != nil {
		return err
	}
	trips := (times[1] - times[0]) / roundTrip.Seconds()
	fmt.Printf("  nothing changed, %s added to each request = %.1f round trips more; the goal is at most 8: %s\n",
		roundTrip, trips, verdict(trips <= 8))
	return nil
}
