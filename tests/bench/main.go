// Command bench times clusterctl, kubectl, Helm, helmfile and a bare client-go floor against a real kube-apiserver, and
// prints their medians and how the ratios stand to the goals. It needs kubectl, diff, helm and helmfile on PATH.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	switch {
	case len(os.Args) > 2 && os.Args[1] == "floor":
		err = floor(ctx, os.Args[2])
	case len(os.Args) > 2 && os.Args[1] == "library":
		err = library(ctx, os.Args[2:])
	default:
		err = compare(ctx)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func compare(ctx context.Context) error {
	var names []string
	for _, r := range rows(0, "") {
		names = append(names, r.name)
	}
	names = append(names, "platform", "git", "diff", "fleet-validate", "fleet", "controller", "controller-scale",
		"dns-plan", "dns-create", "wide")
	binary := flag.String("clusterctl", "bin/clusterctl", "the `binary` to measure")
	chosen := flag.String("rows", strings.Join(names, ","), "the `rows` to measure; wide-fleet needs 16 GB")
	names = append(names, "wide-fleet")
	only := flag.String("only", "", "measure only these `tools`, of clusterctl,kubectl,helm,helmfile,floor")
	runs := flag.Int("runs", 3, "timed runs of each tool, after one that warms up and counts requests")
	objects := flag.Int("objects", 1000, "the size of the workload; the goals are set for 1000")
	samples := flag.String("charts", "../shared/samples/charts", "the `folder` of the sample charts")
	diffed := flag.Int("diffed", fleetMembers, "how many of the fleet's members kubectl takes, at some 20 s each")
	churn := flag.Duration("churn", time.Minute,
		"how long objects are deleted under the controller, at ten times the size")
	flag.Parse()
	for name := range strings.SplitSeq(*chosen, ",") {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no row %q: choose from %s", name, strings.Join(names, ","))
		}
	}
	if *runs < 1 || *objects < changedObjects*len(kinds) || *objects%len(kinds) != 0 {
		return fmt.Errorf("-runs must be at least 1, and -objects a multiple of %d from %d", len(kinds),
			changedObjects*len(kinds))
	}
	if *diffed < 1 || *diffed > fleetMembers {
		return fmt.Errorf("-diffed must be from 1 to %d", fleetMembers)
	}
	programs, err := findPrograms(*binary, *only)
	if err != nil {
		return err
	}

	byServer := map[bool][]row{}
	for _, r := range rows(*objects, *samples) {
		if !slices.Contains(strings.Split(*chosen, ","), r.name) {
			continue
		}
		if err := r.workload.available(); err != nil {
			fmt.Printf("SKIPPED: %s: %v\n", r.name, err)
			continue
		}
		controllers := r.workload.needsControllers()
		byServer[controllers] = append(byServer[controllers], r)
	}
	for _, controllers := range []bool{false, true} {
		if err := measureRows(ctx, byServer[controllers], programs, controllers, *runs); err != nil {
			return err
		}
	}
	platform := filepath.Join(*samples, "..", "platform")
	wanted := func(name string) bool {
		return programs["clusterctl"] != "" && slices.Contains(strings.Split(*chosen, ","), name)
	}
	for _, other := range []struct {
		wanted  bool
		measure func() error
	}{
		{wanted("git"), func() error { return measureGit(ctx, programs, *objects, *runs) }},
		{wanted("platform"), func() error { return measurePlatform(ctx, programs, platform, *runs) }},
		{wanted("diff"), func() error { return measureDiff(ctx, programs, platform, *runs) }},
		{wanted("fleet-validate"), func() error { return measureFleetValidate(ctx, programs, *runs) }},
		{wanted("fleet"), func() error { return measureFleet(ctx, programs, *runs, *diffed) }},
		{wanted("dns-plan") || wanted("dns-create"), func() error { return measureDNS(ctx, programs, *runs, wanted) }},
		{wanted("controller"), func() error {
			return underController(ctx, programs, *objects, func(c *controlled) error {
				return c.measureRepairs(ctx, *runs)
			})
		}},
		{wanted("controller-scale"), func() error {
			return underController(ctx, programs, 10**objects, func(c *controlled) error {
				return c.measureChurn(ctx, *churn)
			})
		}},
		{wanted("wide"), func() error { return measureWide(ctx, programs, platform) }},
		{wanted("wide-fleet"), func() error { return measureWideFleet(ctx, programs, platform) }},
	} {
		if other.wanted && err == nil {
			err = other.measure()
		}
	}
	return err
}

// measureRows has the rows share one server.
func measureRows(ctx context.Context, rows []row, programs map[string]string, controllers bool, runs int) (err error) {
	if len(rows) == 0 {
		return nil
	}
	s, err := newStage(ctx, programs, controllers)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	fmt.Printf("\nkube-apiserver %s on loopback, %d processors, whole processes, median of %d\n",
		s.version, runtime.NumCPU(), runs)
	for _, r := range rows {
		r.trials = slices.DeleteFunc(r.trials, func(t trial) bool { return programs[t.tool] == "" })
		results, err := s.measure(ctx, r, runs)
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		if err := r.report(os.Stdout, results); err != nil {
			return err
		}
	}
	return nil
}

// findPrograms returns each tool's path. A peer that is not installed is left out, aloud.
func findPrograms(binary, only string) (map[string]string, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if binary, err = filepath.Abs(binary); err != nil {
		return nil, err
	}
	programs := map[string]string{"clusterctl": binary, "floor": self}
	for _, peer := range []string{"kubectl", "helm", "helmfile"} {
		if programs[peer], err = exec.LookPath(peer); err != nil {
			fmt.Printf("SKIPPED: %v. To get the peers: micromamba install --channel conda-forge kubernetes-client "+
				"kubernetes-helm helmfile\n", err)
		}
	}
	if programs["helm"] == "" {
		programs["helmfile"] = "" // it runs helm
	}
	if only == "" {
		return programs, nil
	}
	chosen := map[string]string{}
	for tool := range strings.SplitSeq(only, ",") {
		if chosen[tool] = programs[tool]; chosen[tool] == "" {
			return nil, fmt.Errorf("-only: there is no tool %q here", tool)
		}
	}
	return chosen, nil
}
