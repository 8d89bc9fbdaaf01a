// Package checkout gives the black-box tests this repository's files, and the binary built from them.
package checkout

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Root returns the folder with go.mod.
func Root(tb testing.TB) string {
	tb.Helper()
	dir, err := exec.CommandContext(tb.Context(), "go", "list", "-m", "-f", "{{.Dir}}").Output()
	check(tb, err)
	return strings.TrimSpace(string(dir))
}

var (
	building sync.Mutex
	built    string // once it is built
)

// Build builds clusterctl, and returns the binary's path. That is the same for all tests of a package, so it is linked
// only when the sources have changed.
func Build(tb testing.TB) string {
	tb.Helper()
	building.Lock()
	defer building.Unlock()
	if built != "" {
		return built
	}
	root := Root(tb)
	// go test reuses a result until something that the test itself looked at changes.
	sources, _ := filepath.Glob(filepath.Join(root, "*.go"))
	for _, dir := range []string{"cmd", "model", "pkg", "tasks", "upup", "go.sum"} {
		sources = append(sources, filepath.Join(root, dir))
	}
	for _, source := range sources {
		_ = filepath.Walk(source, func(string, os.FileInfo, error) error { return nil })
	}
	path := filepath.Join(root, "bin", filepath.Base(os.Args[0]), "clusterctl")
	build(tb, root, path)
	built = path
	return path
}

// release is the commit of the first release.
const release = "d6e649d71dc6852af68de994cb65b74789206103"

// Released returns the path of the released binary. It is built once from git history, into the user's cache folder.
func Released(tb testing.TB) string {
	tb.Helper()
	cache, err := os.UserCacheDir()
	check(tb, err)
	binary := filepath.Join(cache, "clusterctl", "released", release)
	if _, err := os.Stat(binary); err == nil {
		return binary
	}
	root := Root(tb)
	if exec.CommandContext(tb.Context(), "git", "-C", root, "cat-file", "-e", release).Run() != nil {
		tb.Skipf("SKIPPED: this checkout lacks the released commit %.7s: in a shallow clone, run `git fetch "+
			"--unshallow`", release)
	}
	check(tb, os.MkdirAll(filepath.Dir(binary), 0o755))
	//nolint:usetesting // beside the binary, to be renamed into place
	source, err := os.MkdirTemp(filepath.Dir(binary), "source")
	check(tb, err)
	defer func() { check(tb, os.RemoveAll(source)) }()
	run(tb, root, "git", "archive", "--output", filepath.Join(source, "source.tar"), release)
	run(tb, source, "tar", "-xf", "source.tar")
	build(tb, source, "built")
	check(tb, os.Rename(filepath.Join(source, "built"), binary))
	return binary
}

func build(tb testing.TB, dir, binary string) {
	tb.Helper()
	run(tb, dir, "go", "build", "-buildvcs=false", "-tags=kustomize_disable_go_plugin_support", "-ldflags=-s -w", "-o",
		binary, "./cmd/clusterctl")
}

func run(tb testing.TB, dir, program string, args ...string) {
	tb.Helper()
	cmd := exec.CommandContext(tb.Context(), program, args...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		tb.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
