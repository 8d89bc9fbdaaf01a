package diff_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clusterctl/clusterctl/pkg/diff"
	"github.com/clusterctl/clusterctl/pkg/report"
	"github.com/clusterctl/clusterctl/pkg/report/diffreport"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
)

const header = "apiVersion: clusterctl.dev/v1\nkind: Cluster\nmetadata: {name: prod.example.com}\n" +
	"spec:\n  kubernetes: {}\n  manifests:\n"

type files map[string]string

// repository is a checkout in a folder of its own, beside which a test can put what must stay unread.
type repository struct {
	*testing.T
	dir string
}

func newRepository(t *testing.T) repository {
	t.Helper()
	r := repository{t, filepath.Join(t.TempDir(), "checkout")}
	r.check(os.Mkdir(r.dir, 0o700))
	r.git("init")
	return r
}

func (r repository) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r repository) git(args ...string) {
	r.Helper()
	cmd := exec.CommandContext(r.Context(), sandboxtest.Tool(r.T, "git"),
		append([]string{"-C", r.dir, "-c", "user.name=a", "-c", "user.email=a@example.com"}, args...)...)
	if out, err := cmd.CombinedOutput(); err != nil {
		r.Fatalf("git %s: %v: %s", args, err, out)
	}
}

// write makes a link of a content that starts with an arrow.
func (r repository) write(all files) {
	r.Helper()
	for name, content := range all {
		path := filepath.Join(r.dir, name)
		r.check(os.MkdirAll(filepath.Dir(path), 0o700))
		r.check(os.RemoveAll(path))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			r.check(os.Symlink(target, path))
		} else {
			r.check(os.WriteFile(path, []byte(content), 0o600))
		}
	}
}

func (r repository) commit(all files) {
	r.Helper()
	r.write(all)
	r.git("add", "-A")
	r.git("commit", "--allow-empty", "-m", "next")
}

func (r repository) spec() string { return filepath.Join(r.dir, "cluster.yaml") }

// show returns all that a diff prints, as text and as JSON, or else its error.
func (r repository) show(trust bool) string {
	r.Helper()
	result, err := diff.Compare(r.Context(), diff.Options{Path: r.spec(), Ref: "HEAD", Trust: trust})
	if err != nil {
		return err.Error()
	}
	var out strings.Builder
	r.check(diffreport.Text(&out, result, report.Style{Full: true}))
	r.check(diffreport.JSON(&out, result))
	return out.String()
}

func (r repository) shows(trust bool, want string) {
	r.Helper()
	if got := r.show(trust); !strings.Contains(got, want) {
		r.Errorf("with trust %v, want %q in:\n%s", trust, want, got)
	}
}
