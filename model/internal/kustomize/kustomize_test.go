package kustomize_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/clusterctl/clusterctl/model/internal/kustomize"
	"github.com/clusterctl/clusterctl/model/internal/reader"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
)

func contents(objects []reader.Object) (all []map[string]any) {
	for _, object := range objects {
		all = append(all, object.Object)
	}
	return all
}

// They are built side by side and twice, so that a schema which outlasts its build would show.
func TestSameObjectsAsKustomize(t *testing.T) {
	program, dir := sandboxtest.Tool(t, "kustomize"), t.TempDir()
	archive, err := txtar.ParseFile("testdata/overlays.txtar")
	if err := errors.Join(err, txtar.Write(archive, dir), os.Symlink("current", dir+"/good/linked")); err != nil {
		t.Fatal(err)
	}
	folders, _ := filepath.Glob(dir + "/good/*")
	published, _ := filepath.Glob(sandboxtest.Shared(t, "samples", "kustomize") + "/*/overlays/*")
	if folders = append(folders, published...); len(published) == 0 {
		t.Fatal("no published overlays")
	}
	stderr, err := os.Create(dir + "/stderr")
	if err != nil {
		t.Fatal(err)
	}
	defer func(former *os.File) { os.Stderr = former }(os.Stderr)
	os.Stderr = stderr

	var builds sync.WaitGroup
	for _, folder := range folders {
		output, err := exec.Command(program, "build", "--enable-helm", "--helm-command", sandboxtest.Tool(t, "helm"),
			folder).Output()
		if err != nil {
			t.Fatalf("%s: %v", folder, err)
		}
		want, err := new(reader.Reader).ReadBytes(reader.Path{}, output)
		if err != nil {
			t.Fatal(err)
		}
		minor := 0 // One of the published overlays is for an old cluster.
		if strings.HasSuffix(folder, "charts") {
			minor = 30
		}
		builds.Go(func() {
			for range 2 {
				if got, err := kustomize.Read(t.Context(), &reader.Reader{
					Files: os.DirFS("/"), Minor: minor,
				}, reader.Path{
					Name: folder[1:], Shown: folder,
				}, kustomize.Remotes{}); err != nil {
					t.Error(err)
				} else if diff := cmp.Diff(contents(want), contents(got)); diff != "" {
					t.Errorf("%s (-kustomize +ours)\n%s", folder, diff)
				}
			}
		})
	}
	builds.Wait()
	printed, _ := os.ReadFile(stderr.Name())
	for line := range bytes.Lines(printed) {
		if !bytes.Contains(line, []byte("'vars' is deprecated")) {
			t.Errorf("it printed %q", line)
		}
	}
}
