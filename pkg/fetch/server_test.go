package fetch

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
)

// secret stands for any credential.
const secret = "hunter2"

// newHome gives the test, and the helm that it runs, a user who has no configuration.
func newHome(t *testing.T) string {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("DOCKER_CONFIG", filepath.Join(home, "docker"))
	t.Setenv("HELM_CONFIG_HOME", filepath.Join(home, "helm"))
	t.Setenv("HELM_CACHE_HOME", filepath.Join(home, "cache"))
	for _, name := range []string{"HELM_REPOSITORY_CONFIG", "HELM_REGISTRY_CONFIG", "HELM_REPOSITORY_CACHE",
		"HELM_CONTENT_CACHE", "KUBECONFIG"} {
		t.Setenv(name, "")
		check(t, os.Unsetenv(name))
	}
	return home
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError also checks that the error gives no credential away.
func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), secret) {
		t.Errorf("got the error %v, want one with %q and no secret", err, text)
	}
}

func wantContent(t *testing.T, f *Fetcher, source Source, want []byte) {
	t.Helper()
	if got, err := f.Fetch(t.Context(), source); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s: got %d bytes and the error %v, want the %d that were published", source, len(got), err, len(want))
	}
}

func write(t *testing.T, path string, content []byte) {
	t.Helper()
	check(t, replace(path, content))
}

func helm(t *testing.T, args ...string) (string, error) {
	out, err := exec.Command(sandboxtest.Tool(t, "helm"), args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("helm %s: %w: %s", args, err, out)
	}
	return string(out), err
}

func mustHelm(t *testing.T, args ...string) string {
	t.Helper()
	out, err := helm(t, args...)
	check(t, err)
	return out
}

// helmPull returns the archive that Helm takes, or nil if it finds none.
func helmPull(t *testing.T, args ...string) []byte {
	dir := t.TempDir()
	if _, err := helm(t, append([]string{"pull", "--destination", dir}, args...)...); err != nil {
		t.Log(err)
		return nil
	}
	files, err := filepath.Glob(filepath.Join(dir, "*"))
	check(t, err)
	content, err := os.ReadFile(files[0])
	check(t, err)
	return content
}

func archive(name, version, description string) []byte {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	files := tar.NewWriter(zipped)
	text := fmt.Sprintf("{apiVersion: v2, name: %s, version: %q, description: %q}", name, version, description)
	_ = files.WriteHeader(&tar.Header{Name: name + "/Chart.yaml", Mode: 0o644, Size: int64(len(text))})
	_, _ = files.Write([]byte(text))
	_, _ = files.Close(), zipped.Close()
	return out.Bytes()
}

// site serves a folder, and remembers its requests.
type site struct {
	*httptest.Server
	dir string

	mutex    sync.Mutex
	requests []*http.Request
	index    map[string]string
}

// newSite's server is not started. Its gate, if any, may answer in its place.
func newSite(t *testing.T, gate func(http.ResponseWriter, *http.Request) (answered bool)) *site {
	s := &site{dir: t.TempDir(), index: map[string]string{}}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mutex.Lock()
		s.requests = append(s.requests, r.Clone(r.Context()))
		s.mutex.Unlock()
		if gate == nil || !gate(w, r) {
			http.FileServer(http.Dir(s.dir)).ServeHTTP(w, r)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func startSite(t *testing.T, gate func(http.ResponseWriter, *http.Request) bool) *site {
	s := newSite(t, gate)
	s.Start()
	return s
}

// asked returns the requests since it was last called.
func (s *site) asked() (requests []*http.Request) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	requests, s.requests = s.requests, nil
	return requests
}

// publish adds a version of the chart "app" to the repository, or replaces it.
func (s *site) publish(t *testing.T, version, description string) []byte {
	content := archive("app", version, description)
	write(t, filepath.Join(s.dir, "app-"+version+".tgz"), content)
	s.list(t, version, "app-"+version+".tgz", hash(content))
	return content
}

func (s *site) list(t *testing.T, version, address, digest string) {
	s.index[version] = fmt.Sprintf("  - {version: %q, urls: [%q], digest: %q}\n", version, address, digest)
	text := "entries:\n  app:\n" + strings.Join(slices.Sorted(maps.Values(s.index)), "")
	write(t, filepath.Join(s.dir, "index.yaml"), []byte(text))
}

func (s *site) app(version string) Source {
	return Source{Repository: s.URL, Name: "app", Version: version}
}

func needsLogin(w http.ResponseWriter, r *http.Request) bool {
	if _, password, _ := r.BasicAuth(); password == secret {
		return false
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
	w.WriteHeader(http.StatusUnauthorized)
	return true
}

// locked returns the lock of some sources as it reads back from its file.
func locked(t *testing.T, options Options, sources ...Source) (Lock, error) {
	var wants []Want
	for _, source := range sources {
		wants = append(wants, Want{Source: source})
	}
	lock, _, err := lockAll(t, options, wants)
	if err != nil {
		return lock, err
	}
	text, err := lock.Marshal()
	check(t, err)
	if bytes.Contains(text, []byte(secret)) {
		t.Errorf("the lock holds a secret:\n%s", text)
	}
	return ParseLock("cluster.lock", text)
}

func mustLock(t *testing.T, options Options, sources ...Source) Lock {
	t.Helper()
	lock, err := locked(t, options, sources...)
	check(t, err)
	return lock
}

// resolvesAsHelm compares what a version means to us with the archive that Helm pulled for it.
func resolvesAsHelm(t *testing.T, source Source, helms []byte, wantVersion string) {
	t.Helper()
	lock, err := locked(t, Options{}, source)
	switch {
	case (helms == nil) != (wantVersion == ""):
		t.Errorf("%s: Helm pulled %d bytes, but the test expects version %q", source, len(helms), wantVersion)
	case helms == nil && err == nil:
		t.Errorf("%s: got %s, where Helm finds nothing", source, lock.Sources[0].Version)
	case helms == nil:
	case err != nil:
		t.Error(err)
	case lock.Sources[0].Version != wantVersion:
		t.Errorf("%s: got %s, want %s", source, lock.Sources[0].Version, wantVersion)
	default:
		wantContent(t, New(Options{Lock: lock}), source, helms)
	}
}

// lockAll asks for the sources to upgrade first, as the command does.
func lockAll(t *testing.T, options Options, wants []Want) (_ Lock, _ []Change, err error) {
	locker := New(options).NewLocker()
	for _, upgrades := range []bool{true, false} {
		for i, want := range wants {
			if want.Position = i; want.Upgrade == upgrades {
				_, fetchErr := locker.Fetch(t.Context(), want)
				err = errors.Join(err, fetchErr)
			}
		}
	}
	lock, changes := locker.Lock()
	return lock, changes, err
}
