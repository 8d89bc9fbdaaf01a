package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
)

// measureDiff compares diff with what people do without it, which is to render all of both commits.
func measureDiff(ctx context.Context, programs map[string]string, platform string, runs int) error {
	if !hasPlatform("diff", platform, programs) {
		return nil
	}
	ours := trial{tool: "clusterctl", args: "diff -f platform/cluster.yaml --detailed-exitcode", status: 2}
	helmfile := trial{tool: "helmfile", args: template + "before.yaml; " + template + "after.yaml"}
	r := row{
		name: "diff", title: "diff one changed chart among forty",
		trials: []trial{ours, helmfile},
		goals:  []goal{{title: "helmfile / clusterctl", of: helmfile, over: ours, atLeast: 10}},
	}
	return onFleet(ctx, programs, nil, func(s *stage) error {
		dir := filepath.Join(s.dir, "platform")
		if err := errors.Join(writePlatform(s.dir, platform), commitAll(ctx, dir),
			os.Rename(filepath.Join(dir, "changed.yaml"), filepath.Join(dir, "cluster.yaml"))); err != nil {
			return err
		}
		results, err := s.timeInTurns(ctx, s.sandbox.Kubeconfig, runs, r.trials...)
		if err != nil {
			return err
		}
		return r.report(os.Stdout, results)
	})
}
