package fetch

import (
	"encoding/pem"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
)

// origin is a git repository that a real git serves on loopback.
type origin struct {
	*site
	t    *testing.T
	work string
}

func startOrigin(t *testing.T) *origin {
	newHome(t)
	o := &origin{t: t}
	backend := &cgi.Handler{Path: sandboxtest.Tool(t, "git"), Args: []string{"http-backend"}, Stderr: io.Discard}
	o.site = startSite(t, func(w http.ResponseWriter, r *http.Request) bool { backend.ServeHTTP(w, r); return true })
	backend.Env = []string{"GIT_PROJECT_ROOT=" + o.dir, "GIT_HTTP_EXPORT_ALL=1"}
	o.work = filepath.Join(o.dir, "app")
	check(t, os.Mkdir(o.work, 0o700))
	o.git("init", "--initial-branch=main")
	return o
}

func (o *origin) git(args ...string) string {
	o.t.Helper()
	out, err := exec.Command("git",
		append([]string{"-C", o.work, "-c", "user.name=a", "-c", "user.email=a@example.com"},
			args...)...).CombinedOutput()
	if err != nil {
		o.t.Fatalf("git %s: %v: %s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// commit makes text the content of a.txt.
func (o *origin) commit(text string) string {
	write(o.t, filepath.Join(o.work, "a.txt"), []byte(text))
	o.git("add", "--ignore-removal", ".")
	o.git("commit", "--message", text)
	return o.git("rev-parse", "HEAD")
}

func (o *origin) at(ref string) Source { return Source{Git: o.URL + "/app", Version: ref} }

// readFrom returns a file of a source, or the error as text.
func readFrom(t *testing.T, f *Fetcher, source Source, name string) string {
	packed, err := f.Fetch(t.Context(), source)
	if err != nil {
		return err.Error()
	}
	tree, err := sources.OpenTree(packed)
	check(t, err)
	content, err := fs.ReadFile(tree, name)
	if err != nil {
		return err.Error()
	}
	return string(content)
}

func TestWhatARefNames(t *testing.T) {
	o := startOrigin(t)
	first := o.commit("first")
	o.git("tag", "--annotate", "--message", "release", "v1.0.0")
	o.git("tag", "both")
	o.commit("second")
	o.git("tag", "v1.2.0")
	o.git("branch", "both")
	o.git("branch", "1.x")
	o.git("branch", "x/main", first)
	o.commit("third")
	o.git("tag", "v2.0.0")
	t.Setenv("GIT_DIR", filepath.Join(o.work, ".git")) // as in a hook
	for ref, want := range map[string]string{
		"": "third", "main": "third", "v1.0.0": "first", "refs/tags/v1.0.0": "first", "both": "first",
		"refs/heads/both": "second", "1.x": "second", first: "first", first[:8]: "write a commit's hash in full",
		"missing": `no branch or tag named "missing"`, "^1": "is a range", "2.x": "is a range",
		"--upload-pack=touch x": "cannot start with -", "main:other": "is not a branch",
	} {
		if got := readFrom(t, New(Options{}), o.at(ref), "a.txt"); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", ref, got, want)
		}
	}
	lock := mustLock(t, Options{}, o.at("^1"), o.at("v1.0.0"))
	if got := lock.Sources; got[0].Version != "v1.2.0" || got[1].Commit != first {
		t.Errorf("locked %+v", got)
	}

	// This protocol sends no commit but a tip.
	t.Setenv("GIT_CONFIG_PARAMETERS", "'protocol.version=0'")
	if got := readFrom(t, New(Options{}), o.at("v1.0.0"), "a.txt"); got != "first" {
		t.Errorf("with the old protocol: got %s", got)
	}
}

func TestALockedRefStaysWhereItWas(t *testing.T) {
	o := startOrigin(t)
	o.commit("first")
	o.git("tag", "v1")
	tag, branch := o.at("v1"), o.at("main")
	cached := Options{CacheDir: t.TempDir()}
	text, err := mustLock(t, cached, tag, branch).Marshal()
	check(t, err)
	cached.Lock, err = ParseLock("x.lock", text)
	check(t, err)
	cold := Options{Lock: cached.Lock}
	want := func(options Options, source Source, text string) {
		t.Helper()
		if got := readFrom(t, New(options), source, "a.txt"); !strings.Contains(got, text) {
			t.Errorf("%s: got %s, want %s", source, got, text)
		}
	}

	o.commit("second")
	o.git("tag", "--force", "v1")
	want(cold, tag, "first")
	o.git("checkout", "--orphan", "rewritten")
	o.commit("rewritten")
	o.git("branch", "--move", "--force", "main")
	o.git("tag", "--force", "v1")
	o.git("reflog", "expire", "--expire=now", "--all")
	o.git("gc", "--prune=now")
	want(cold, branch, "as after a forced push")

	upgraded, changes, err := lockAll(t, cached, []Want{{Source: tag, Upgrade: true}, {Source: branch}})
	if check(t, err); len(changes) != 1 {
		t.Errorf("got the changes %+v", changes)
	}
	o.Close()
	cached.Lock = upgraded
	want(cached, tag, "rewritten")
	want(cached, branch, "first")
}

func TestNothingOutsideTheCommitIsRead(t *testing.T) {
	o := startOrigin(t)
	outside := filepath.Join(o.dir, "outside")
	write(t, outside, []byte(secret))
	write(t, filepath.Join(o.work, "dir/b.txt"), []byte("b\n"))
	write(t, filepath.Join(o.work, ".gitattributes"), []byte("dir/* export-ignore eol=crlf"))
	for name, target := range map[string]string{"inside": "dir/../dir", "up": "../outside", "absolute": outside,
		"dir/top": "..", "around": "dir/top/../outside", "loop": "loop"} {
		check(t, os.Symlink(target, filepath.Join(o.work, name)))
	}
	o.git("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+",module")
	o.commit("first")
	f := New(Options{})
	for name, want := range map[string]string{"inside/b.txt": "b\n", "dir/top/a.txt": "first", "up": "leads elsewhere",
		"absolute": "leads elsewhere", "around": "leads elsewhere", "loop": "too many levels",
		"module/a.txt": "module is a submodule"} {
		if got := readFrom(t, f, o.at("main"), name); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
	for _, address := range []string{o.work, "file://" + o.work, "ext::true", "--upload-pack=true", "ssh://-v/a"} {
		_, err := f.Fetch(t.Context(), Source{Git: address})
		wantError(t, err, "not a supported git address")
	}
}

func TestGitIsHeldToTheLimits(t *testing.T) {
	o := startOrigin(t)
	noise := make([]byte, 300<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	write(t, filepath.Join(o.work, "noise"), noise)
	o.commit("first")
	f := New(Options{})
	f.limits.file = 100 << 10
	_, err := f.Fetch(t.Context(), o.at("main"))
	wantError(t, err, "larger than the limit")

	silent := startSite(t, func(_ http.ResponseWriter, r *http.Request) bool { <-r.Context().Done(); return true })
	f.limits.patience = 300 * time.Millisecond
	_, err = f.Fetch(t.Context(), Source{Git: strings.Replace(silent.URL, "//", "//me:"+secret+"@", 1) + "/app"})
	wantError(t, err, "timed out")
}

func TestGitBringsTheUsersOwnSettings(t *testing.T) {
	o := startOrigin(t)
	o.commit("first")
	private := newSite(t, func(w http.ResponseWriter, r *http.Request) bool {
		if _, password, _ := r.BasicAuth(); password != secret {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
		} else {
			o.Config.Handler.ServeHTTP(w, r)
		}
		return true
	})
	private.StartTLS()
	authority := filepath.Join(o.dir, "ca.pem")
	write(t, authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: private.Certificate().Raw}))
	t.Setenv("GIT_SSL_CAINFO", authority)
	_, err := New(Options{}).Fetch(t.Context(), Source{Git: private.URL + "/app"})
	wantError(t, err, "terminal prompts disabled")

	o.git("config", "--global", "credential.helper", "!f() { echo username=me; echo password="+secret+"; }; f")
	o.git("config", "--global", "url."+o.URL+"/.insteadOf", "https://localhost/mirrored/")
	// This takes the place of ssh, and runs the command here.
	t.Setenv("GIT_SSH_COMMAND", `f() { sh -c "$2"; }; f`)
	t.Setenv("GIT_SSH_VARIANT", "simple")
	for _, address := range []string{private.URL + "/app", "https://localhost/mirrored/app", "git@localhost:" + o.work,
		"ssh://localhost" + o.work} {
		if got := readFrom(t, New(Options{}), Source{Git: address}, "a.txt"); got != "first" {
			t.Errorf("%s: got %s", address, got)
		}
	}
}
