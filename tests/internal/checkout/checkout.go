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
	build := exec.CommandContext(tb.Context(), "go", "build", "-buildvcs=false",
		"-tags=kustomize_disable_go_plugin_support", "-ldflags=-s -w", "-o", path, "./cmd/clusterctl")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		tb.Fatalf("%s: %v\n%s", build, err, output)
	}
	built = path
	return path
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
