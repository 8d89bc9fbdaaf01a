package gitfs_test

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/clusterctl/clusterctl/pkg/gitfs"
)

// checkouts makes a repository with a submodule and links, whose every file has changed since its commit.
const checkouts = `
git init inner && echo committed > inner/file && git -C inner add . && git -C inner commit -m first
git init top && cd top && mkdir -p 'a b/deep' && echo committed > 'a b/deep/file'
echo '* export-ignore eol=crlf' > .gitattributes
ln -s 'a b/deep' folder && ln -s folder/../deep/file link && ln -s ../inner out && ln -s loop loop
git -c protocol.file.allow=always submodule add ../inner module
git add . && git commit -m first && git worktree add ../second
echo changed | tee 'a b/deep/file' module/file new
`

func setUp(t *testing.T) (dir string) {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", checkouts)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a", "EMAIL=a@example.com")
	if out, runErr := cmd.CombinedOutput(); errors.Join(err, runErr) != nil {
		t.Fatalf("%v: %s", errors.Join(err, runErr), out)
	}
	return dir
}

func TestEachSideHasItsOwnFiles(t *testing.T) {
	dir := setUp(t)
	t.Setenv("GIT_DIR", filepath.Join(dir, "inner/.git")) // Git sets it for a hook.
	for _, c := range []struct{ checkout, name, committed, working string }{
		{"top", "a b/deep/file", "committed", "changed"},
		{"top", "folder/file", "committed", "changed"},
		{"top", "link", "committed", "changed"},
		{"top", "module/file", "committed", "changed"},
		{"top", "new", "does not exist", "changed"},
		{"top", "out/file", "outside the repository", "outside the repository"},
		{"top", "module/.git", "outside the repository", "outside the repository"},
		{"top", "loop", "too many levels", "too many levels"},
		{"second", "link", "committed", "committed"},
		{"second", "module/file", "is not checked out", "no such file"},
	} {
		repository := gitfs.Repository{Top: filepath.Join(dir, c.checkout), Confined: true}
		commit, err := repository.Open(t.Context(), "HEAD")
		if err != nil {
			t.Fatal(err)
		}
		for i, files := range []fs.FS{commit.Files, repository.WorkingTree()} {
			got, err := fs.ReadFile(files, filepath.Join(repository.Top, c.name)[1:])
			if err != nil {
				got = []byte(err.Error())
			}
			if want := []string{c.committed, c.working}[i]; !strings.Contains(string(got), want) {
				t.Errorf("%s in %s: got %q, want %q", c.name, c.checkout, got, want)
			}
		}
		commit.Close()
	}
}

func TestALinkInACheckoutLeadsToNoOther(t *testing.T) {
	dir := setUp(t)
	if err := os.Symlink("top", filepath.Join(dir, "alias")); err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]string{
		"top/out/file": "top", "alias/a b/deep/file": "top", "top/module/file": "top/module", "inner/file": "inner",
	} {
		if found, _, err := gitfs.Find(filepath.Join(dir, file)); err != nil || found.Top != filepath.Join(dir, want) {
			t.Errorf("%s: got %s and %v, want %s", file, found.Top, err, want)
		}
	}
}
