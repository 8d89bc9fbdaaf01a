// Package checkout gives the black-box tests this repository's files, and the binary built from them.
package checkout

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Root returns the folder with go.mod.
func Root(tb testing.TB) string {
	tb.Helper()
	dir, err := exec.CommandContext(tb.Context(), "go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		tb.Fatal(err)
	}
	return strings.TrimSpace(string(dir))
}

// Build builds clusterctl into a folder that ends with the test, and returns the binary's path.
func Build(tb testing.TB) string {
	tb.Helper()
	root := Root(tb)
	// go test reuses a result until something that the test itself looked at changes.
	sources, _ := filepath.Glob(filepath.Join(root, "*.go"))
	for _, dir := range []string{"cmd", "internal", "model", "pkg", "tasks", "upup", "go.sum"} {
		sources = append(sources, filepath.Join(root, dir))
	}
	for _, source := range sources {
		_ = filepath.Walk(source, func(string, os.FileInfo, error) error { return nil })
	}
	binary := filepath.Join(tb.TempDir(), "clusterctl")
	build := exec.CommandContext(tb.Context(), "go", "build", "-ldflags=-s -w", "-o", binary, "./cmd/clusterctl")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		tb.Fatalf("building clusterctl: %v\n%s", err, output)
	}
	return binary
}
