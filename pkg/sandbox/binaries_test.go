package sandbox_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
)

// Scripts play the package managers, so that nothing is downloaded.
const (
	deliver = `
/bin/mkdir -p "$dir"
for name in etcd kube-apiserver kubectl; do printf '#!/bin/sh\necho "%s"; exit 1\n' "$*" > "$dir/$name"; done
/bin/chmod 555 "$dir"/* "$dir"`
	conda   = "dir=download/bin" + deliver
	envtest = "dir=download/k8s/1.34.1-linux-amd64" + deliver
	offline = "echo no route to host; exit 1"
)

func TestFetch(t *testing.T) {
	for _, test := range []struct {
		name        string
		tools       map[string]string
		source, err string
	}{
		{name: "conda first", tools: map[string]string{"conda": conda, "go": envtest},
			source: "kubernetes-server=1.34.3"},
		{name: "only Go", tools: map[string]string{"go": envtest}, source: "setup-envtest@"},
		{name: "conda fails", tools: map[string]string{"micromamba": offline, "go": envtest}, source: "setup-envtest@"},
		{name: "all fail", tools: map[string]string{"go": offline}, err: "no route to host"},
		{name: "nothing delivered", tools: map[string]string{"conda": "true"}, err: "etcd"},
		{name: "no tool", err: "Install micromamba or Go"},
	} {
		t.Run(test.name, func(t *testing.T) {
			home, path := t.TempDir(), t.TempDir()
			t.Setenv("HOME", home)
			t.Setenv("XDG_CACHE_HOME", home)
			t.Setenv("KUBEBUILDER_ASSETS", "")
			t.Setenv("PATH", path)
			for name, script := range test.tools {
				if err := os.WriteFile(filepath.Join(path, name), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
					t.Fatal(err)
				}
			}
			dir, err := sandbox.Fetch(t.Context(), "", io.Discard)
			_, startErr := sandbox.Start(t.Context(), sandbox.Options{NoDNS: true})
			if test.err != "" {
				if err == nil || !strings.Contains(err.Error(), test.err) ||
					!errors.Is(startErr, sandbox.ErrNoBinaries) {
					t.Fatalf("got %v and then %v, want %q and nothing to start", err, startErr, test.err)
				}
				return
			}
			// Start finds what was fetched, and that says how it was asked for.
			if err != nil || startErr == nil || !strings.Contains(startErr.Error(), test.source) {
				t.Fatalf("got %v and then %v, want a program from %s", err, startErr, test.source)
			}
			if beside, _ := os.ReadDir(filepath.Dir(dir)); len(beside) != 1 {
				t.Errorf("the cache holds %v", beside)
			}
			t.Setenv("PATH", "")
			if again, err := sandbox.Fetch(t.Context(), "1.34", io.Discard); again != dir {
				t.Errorf("the second time: %q, %v", again, err)
			}
		})
	}
}
