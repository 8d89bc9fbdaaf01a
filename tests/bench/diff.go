package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/clusterctl/clusterctl/pkg/run"
)

// The change is one value of one chart, which is of middling size.
const diffedChart, diffedValues = "redis", "{replica: {replicaCount: 5}}"

// measureDiff compares diff with what people do without it, which is to render all of both commits.
func measureDiff(ctx context.Context, programs map[string]string, platform string, runs int) error {
	spec, err := run.Load(filepath.Join(platform, "cluster.yaml"))
	if err != nil || programs["helmfile"] == "" {
		fmt.Printf("SKIPPED: diff: it needs helmfile and %s\n", platform)
		return nil
	}
	ours := trial{tool: "clusterctl", args: "diff -f platform/cluster.yaml --detailed-exitcode", status: 2}
	const template = "template --skip-deps --include-crds --kube-version 1.34.0 -f platform/"
	helmfile := trial{tool: "helmfile", args: template + "before.yaml; " + template + "after.yaml"}
	entries := spec.Cluster.Spec.Manifests
	r := row{
		name: "diff", title: fmt.Sprintf("diff one changed chart among %d", len(entries)),
		trials: []trial{ours, helmfile},
		goals:  []goal{{title: "helmfile / clusterctl", of: helmfile, over: ours, atLeast: 10}},
	}
	releases := []byte("releases:\n")
	for _, entry := range entries {
		releases = fmt.Appendf(releases, "  - {name: %s, namespace: %s, chart: ./%s}\n", entry.Name, entry.Namespace,
			entry.Chart.Path)
	}
	change := func(text []byte, values string) []byte {
		start := "{name: " + diffedChart + ", "
		return bytes.Replace(text, []byte(start), []byte(start+"values: "+values+", "), 1)
	}
	return onFleet(ctx, programs, nil, func(s *stage) error {
		dir := filepath.Join(s.dir, "platform")
		text, err := os.ReadFile(filepath.Join(platform, "cluster.yaml"))
		if err := errors.Join(err, os.CopyFS(dir, os.DirFS(platform)), commitAll(ctx, dir)); err != nil {
			return err
		}
		if err := writeFiles(dir, map[string][]byte{
			"cluster.yaml": change(text, diffedValues),
			"before.yaml":  releases, "after.yaml": change(releases, "["+diffedValues+"]"),
		}); err != nil {
			return err
		}
		results, err := s.timeInTurns(ctx, s.sandbox.Kubeconfig, runs, r.trials...)
		if err != nil {
			return err
		}
		return r.report(os.Stdout, results)
	})
}
