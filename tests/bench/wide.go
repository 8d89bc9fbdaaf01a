package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/pkg/sandbox"
)

// wideSteps is a cluster's life, in which every command has its turn. The specs are in the folder named DIR, and ADDON
// is the addon that changed.yaml changes.
var wideSteps = []struct{ title, tool, args string }{
	{"validate", "clusterctl", "validate DIR/cluster.yaml"},
	{"render", "clusterctl", "render -f DIR/cluster.yaml"},
	{"lock", "clusterctl", "lock -f DIR/cluster.yaml"},
	{"install", "clusterctl", "update --yes -f DIR/cluster.yaml"},
	{"update --yes, nothing changed", "clusterctl", "update --yes -f DIR/cluster.yaml"},
	{"plan, nothing changed", "clusterctl", "update -f DIR/cluster.yaml"},
	{"the same with --refresh", "clusterctl", "update --refresh -f DIR/cluster.yaml"},
	{"status", "clusterctl", "status -f DIR/cluster.yaml"},
	{"status as JSON", "clusterctl", "status -o json -f DIR/cluster.yaml"},
	{"plan, one changed", "clusterctl", "plan --out saved.plan -f DIR/changed.yaml"},
	{"the same as JSON", "clusterctl", "update -o json -f DIR/changed.yaml"},
	{"the same as Markdown", "clusterctl", "update -o markdown -f DIR/changed.yaml"},
	{"the same with --addon", "clusterctl", "update --addon ADDON -f DIR/changed.yaml"},
	{"apply it", "clusterctl", "apply saved.plan"},
	{"history", "clusterctl", "history"},
	{"history as JSON", "clusterctl", "history -o json"},
	{"history of one revision", "clusterctl", "history 1"},
	{"rollback --yes", "clusterctl", "rollback --yes"},
	{"the controller's first pass", "floor", "library pass"},
	{"", "floor", "library update DIR/cluster.yaml"}, // Another program has its own cache.
	{"the library's Plan, nothing changed", "floor", "library plan DIR/cluster.yaml"},
	{"", "clusterctl", "update --yes -f DIR/cluster.yaml"},
	{"delete, as a preview", "clusterctl", "delete -f DIR/cluster.yaml"},
	{"the same as JSON", "clusterctl", "delete -o json -f DIR/cluster.yaml"},
	{"delete --yes", "clusterctl", "delete --yes --allow-destructive -f DIR/cluster.yaml"},
}

// library makes one call as another program would.
func library(ctx context.Context, args []string) error {
	if args[0] == "pass" {
		revision, err := run.LoadRevision(ctx, "", 1, run.Options{})
		if err == nil {
			_, err = run.Do(ctx, run.Request{Mode: run.ModeRepair, Revision: revision}, run.Options{})
		}
		return err
	}
	spec, err := run.Load(args[1])
	if err == nil {
		_, err = run.Do(ctx, run.Request{Spec: spec, Execute: args[0] == "update"}, run.Options{})
	}
	return err
}

// measureWide runs each step once for each input, on an API server of its own.
func measureWide(ctx context.Context, programs map[string]string, platform string) error {
	if !hasPlatform("wide", platform, programs) {
		return nil
	}
	if programs["floor"] == "" {
		return errors.New("wide: it needs the tools clusterctl and floor")
	}
	lines := make([]string, len(wideSteps)+1)
	for _, input := range wideInputs {
		s, err := newStage(ctx, programs, true)
		if err != nil {
			return err
		}
		lines[0] += "\t" + input.title
		err = errors.Join(writePlatform(s.dir, platform), input.write(ctx, s))
		for i := 0; i < len(wideSteps) && err == nil; i++ {
			var used usage
			args := strings.NewReplacer("DIR", wideFolder, "ADDON", input.addon).Replace(wideSteps[i].args)
			used, err = s.run(ctx, trial{tool: wideSteps[i].tool, args: args}, s.direct)
			lines[i+1] += fmt.Sprintf("\t%.2f s, %d MB", used.time.Seconds(), used.peakBytes/1e6)
		}
		if err = errors.Join(err, s.close()); err != nil {
			return fmt.Errorf("wide: %s: %w", input.title, err)
		}
	}
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintf(w, "\nwide: every command, once\n  %s\n", lines[0])
	for i, step := range wideSteps {
		if step.title != "" {
			fmt.Fprintf(w, "  %s%s\n", step.title, lines[i+1])
		}
	}
	return w.Flush()
}

const wideMembers = 20

// measureWideFleet has each member install the forty charts, on an API server of its own.
func measureWideFleet(ctx context.Context, programs map[string]string, platform string) (err error) {
	if !hasPlatform("wide-fleet", platform, programs) {
		return nil
	}
	s := &stage{programs: programs}
	if s.dir, err = os.MkdirTemp("", "clusterctl-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	var clusters []string
	for i := range wideMembers {
		clusters = append(clusters, contextOf(i))
	}
	if s.sandbox, err = sandbox.Start(ctx, sandbox.Options{NoDNS: true, Clusters: clusters}); err != nil {
		return err
	}
	if err := errors.Join(writePlatform(s.dir, platform), writePlatformFleets(s.dir, clusters)); err != nil {
		return err
	}
	r := row{name: "wide-fleet", title: fmt.Sprint(wideMembers, " members with the forty charts each, once")}
	results := map[trial]*result{}
	for _, args := range []string{
		"validate platform/fleet-cluster.yaml", "update --yes -f platform/fleet-cluster.yaml",
		"update -f platform/fleet-cluster.yaml", "status -f platform/fleet-cluster.yaml",
		"update -f platform/fleet-changed.yaml", "update -f platform/fleet-changed.yaml --addon " + changedChart,
	} {
		t := trial{tool: "clusterctl", args: args}
		used, err := s.run(ctx, t, s.sandbox.Kubeconfig)
		if err != nil {
			return err
		}
		r.trials, results[t] = append(r.trials, t), used.asResult(0)
	}
	return r.report(os.Stdout, results)
}
