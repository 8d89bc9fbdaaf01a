// Package sandboxtest gives tests what they need from outside the checkout: a sandbox, programs, and third-party
// files. What is missing skips the test aloud, or fails it where the variable CI is set.
package sandboxtest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
)

// Start starts a sandbox that ends with the test.
func Start(tb testing.TB, options sandbox.Options) *sandbox.Sandbox {
	tb.Helper()
	// A test's server is small and short-lived, and shares the processors with other tests. It takes far less CPU
	// with more memory, one thread, and no fair queues for its few clients.
	options.APIServerEnv = append([]string{"GOGC=400", "GOMAXPROCS=1"}, options.APIServerEnv...)
	options.APIServerArgs = append([]string{"--enable-priority-and-fairness=false"}, options.APIServerArgs...)
	s, err := sandbox.Start(tb.Context(), options)
	if errors.Is(err, sandbox.ErrNoBinaries) {
		missing(tb, fmt.Errorf("%w; `clusterctl sandbox --fetch` puts it there", err))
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

// Shared returns the path of a file or folder in ../shared, the folder of third-party files beside the tested module.
func Shared(tb testing.TB, elem ...string) string {
	tb.Helper()
	module, err := exec.CommandContext(tb.Context(), "go", "env", "GOMOD").Output()
	if err != nil {
		tb.Fatal(err)
	}
	path := filepath.Join(append([]string{filepath.Dir(string(module)), "..", "shared"}, elem...)...)
	if _, err := os.Stat(path); err != nil {
		missing(tb, err)
	}
	return path
}

func missing(tb testing.TB, err error) {
	tb.Helper()
	if os.Getenv("CI") != "" {
		tb.Fatalf("CI must run this test, but: %v", err)
	}
	tb.Skipf("SKIPPED: %v", err)
}
