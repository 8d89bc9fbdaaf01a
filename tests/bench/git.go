package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/clusterctl/clusterctl/tests/internal/site"
)

const gitSources = 20

// measureGit validates, so that no time spent on a cluster hides the cost of the sources. The server is down by then.
func measureGit(ctx context.Context, programs map[string]string, objects, runs int) error {
	remote, local := trial{tool: "clusterctl", args: "validate git.yaml"}, trial{
		tool: "clusterctl", args: "validate disk.yaml",
	}
	r := row{
		name:   "git",
		title:  fmt.Sprintf("validate %d objects from %d locked git sources, with a warm cache", objects, gitSources),
		trials: []trial{remote, local}, goals: []goal{{title: "git / disk", of: remote, over: local, atMost: 1.2}},
	}
	return onFleet(ctx, programs, nil, func(s *stage) error {
		server := httptest.NewServer(site.Handler(s.dir))
		defer server.Close()
		s.env = append(s.env, "XDG_CACHE_HOME="+filepath.Join(s.dir, "cache"))
		if err := writeRepositories(ctx, s.dir, server.URL, objects/gitSources); err != nil {
			return err
		}
		if _, err := s.run(ctx, trial{tool: "clusterctl", args: "lock -f git.yaml"}, s.sandbox.Kubeconfig); err != nil {
			return err
		}
		server.Close()
		results, err := s.timeInTurns(ctx, s.sandbox.Kubeconfig, runs, r.trials...)
		if err != nil {
			return err
		}
		return r.report(os.Stdout, results)
	})
}

// writeRepositories also writes two specs for the same files: one reads them from git, and one from disk.
func writeRepositories(ctx context.Context, dir, address string, objects int) error {
	const header = "apiVersion: clusterctl.dev/v1\nkind: Cluster\nmetadata: {name: bench.example.com}\n" +
		"spec:\n  kubernetes: {}\n  manifests:\n"
	remote, local := []byte(header), []byte(header)
	for i := range gitSources {
		name := fmt.Sprint("app-", i)
		work := filepath.Join(dir, name+".git")
		if err := errors.Join(os.Mkdir(work, 0o700), writeWorkload(work, objects, 0)); err != nil {
			return err
		}
		manifests, err := os.ReadFile(filepath.Join(work, manifestFile))
		if err == nil {
			manifests = bytes.ReplaceAll(manifests, []byte("app-"), []byte(name+"-"))
			err = writeFiles(work, map[string][]byte{manifestFile: manifests})
		}
		if err != nil {
			return err
		}
		if err := commitAll(ctx, work); err != nil {
			return err
		}
		remote = fmt.Appendf(remote, "    - {name: %s, git: {url: '%s/%[1]s.git'}, path: %[3]s}\n",
			name, address, manifestFile)
		local = fmt.Appendf(local, "    - {name: %s, path: %[1]s.git/%s}\n", name, manifestFile)
	}
	return writeFiles(dir, map[string][]byte{"git.yaml": remote, "disk.yaml": local})
}

// commitAll makes a repository of a folder.
func commitAll(ctx context.Context, dir string) error {
	for _, args := range []string{"init", "add .", "-c user.name=a -c user.email=a@example.com commit -m first"} {
		git := exec.CommandContext(ctx, "git", strings.Fields(args)...)
		git.Dir = dir
		if out, err := git.CombinedOutput(); err != nil {
			return fmt.Errorf("git %s: %w: %s", args, err, out)
		}
	}
	return nil
}
