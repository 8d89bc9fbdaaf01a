// Package sandboxtest gives tests what they need from outside the checkout: a sandbox, programs, and third-party
// files. What is missing skips the test aloud, or fails it where the variable CI is set.
package sandboxtest

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
)

// Start starts a sandbox that ends with the test.
func Start(tb testing.TB, options sandbox.Options) *sandbox.Sandbox {
	tb.Helper()
	s, err := sandbox.Start(tb.Context(), options)
	if errors.Is(err, sandbox.ErrNoBinaries) {
		missing(tb, err)
	}
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := s.Close(); err != nil {
			tb.Error(err)
		}
	})
	return s
}

// Build builds clusterctl into a folder that ends with the test, and returns the binary's path.
func Build(tb testing.TB) string {
	tb.Helper()
	root := Root(tb)
	// go test reuses a result until something that the test itself looked at changes.
	for _, dir := range []string{"cmd", "model", "pkg", "tasks", "upup", "go.sum"} {
		_ = filepath.Walk(filepath.Join(root, dir), func(string, os.FileInfo, error) error { return nil })
	}
	binary := filepath.Join(tb.TempDir(), "clusterctl")
	build := exec.CommandContext(tb.Context(), "go", "build", "-ldflags=-s -w", "-o", binary, "./cmd/clusterctl")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		tb.Fatalf("building clusterctl: %v\n%s", err, output)
	}
	return binary
}

// Tool returns the path of a program in KUBEBUILDER_ASSETS or on PATH.
func Tool(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), name))
	if err != nil {
		path, err = exec.LookPath(name)
	}
	if err != nil {
		missing(tb, err)
	}
	return path
}

// Shared returns the absolute path of a file or folder in ../shared, the folder of third-party files beside the checkout.
func Shared(tb testing.TB, elem ...string) string {
	tb.Helper()
	path := filepath.Join(append([]string{Root(tb), "..", "shared"}, elem...)...)
	if _, err := os.Stat(path); err != nil {
		missing(tb, err)
	}
	return path
}

// Root returns the folder with go.mod, at or above the working folder.
func Root(tb testing.TB) string {
	tb.Helper()
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	tb.Fatal(errors.Join(errors.New("no go.mod at or above the working folder"), err))
	return ""
}

func missing(tb testing.TB, err error) {
	tb.Helper()
	if os.Getenv("CI") != "" {
		tb.Fatalf("CI must run this test, but: %v", err)
	}
	tb.Skipf("SKIPPED: %v", err)
}
