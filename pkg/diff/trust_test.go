package diff_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

const (
	marker    = "outside-marker"
	configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {value: " + marker + "}}"
	chartYAML = "{apiVersion: v2, name: app, version: 1.0.0}"
)

// Each way to name a file is tried with --trust too, which shows that the diff would otherwise have printed it.
func TestNoFileOutsideTheRepositoryIsRead(t *testing.T) {
	entry := func(fields string) string { return header + "    - {name: app, " + fields + "}\n" }
	chart := func(more files) files {
		all := files{"cluster.yaml": entry("chart: {path: app}"), "app/Chart.yaml": chartYAML,
			"app/templates/c.yaml": strings.Replace(configMap, marker, `'{{ .Values.v }}{{ .Files.Get "f" }}'`, 1)}
		maps.Copy(all, more)
		return all
	}
	usesVar := entry("path: c.yaml, substitute: true")
	withVar := strings.Replace(configMap, marker, `"${vars.v}"`, 1)
	for name, change := range map[string]files{
		"a path":           {"cluster.yaml": entry("path: ../out/c.yaml")},
		"an absolute path": {"cluster.yaml": entry("path: OUT/c.yaml")},
		"a similar folder": {"cluster.yaml": entry("path: ../checkout-2/c.yaml")},
		"git's own folder": {"cluster.yaml": entry("path: .git/c.yaml")},
		"a link into it":   {"cluster.yaml": entry("path: c.yaml"), "c.yaml": "-> .git/c.yaml"},
		"a linked file":    {"cluster.yaml": entry("path: all"), "all/c.yaml": "-> ../../out/c.yaml"},
		"a linked folder":  {"cluster.yaml": entry("path: up/c.yaml"), "up": "-> OUT"},
		"links in a row":   {"cluster.yaml": entry("path: a"), "a": "-> b/../out/c.yaml", "b": "-> ."},
		"an extra source":  chart(files{"cluster.yaml": entry("chart: {path: app}, extra: [{path: OUT/d.yaml}]")}),
		"a values file":    chart(files{"cluster.yaml": entry("chart: {path: app}, valuesFiles: [OUT/v.yaml]")}),
		"a chart's file":   chart(files{"app/f": "-> OUT/v.yaml"}),
		"a chart":          {"cluster.yaml": entry("chart: {path: ../out/sub}")},
		"a dependency": chart(files{"app/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0, dependencies: " +
			"[{name: sub, version: 1.0.0, repository: 'file://../../out/sub'}]}"}),
		"a kustomize base": {"cluster.yaml": entry("kustomize: k"), "k/kustomization.yaml": "resources: [../../out]"},
		"a layer":          {"cluster.yaml": "extends: [../out/layer.yaml]\n" + usesVar, "c.yaml": withVar},
		"a glob of layers": {"cluster.yaml": "extends: ['../out/l*.yaml']\n" + usesVar, "c.yaml": withVar},
		"variables":        {"cluster.yaml": "varsFrom: [{file: OUT/v.yaml}]\n" + usesVar, "c.yaml": withVar},
		"the spec itself":  {"cluster.yaml": "-> OUT/spec.yaml", "c.yaml": withVar},
		"a fleet's member": {"cluster.yaml": "apiVersion: clusterctl.dev/v1\nkind: Fleet\nmetadata: {name: all}\n" +
			"spec: {stages: [{name: one, clusters: [{file: ../out/member.yaml}]}]}"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRepository(t)
			other, vars := strings.Replace(configMap, "name: c", "name: d", 1), "vars: {v: "+marker+"}\n"
			r.commit(files{
				"../out/c.yaml": configMap, "../checkout-2/c.yaml": configMap, ".git/c.yaml": configMap,
				"../out/d.yaml": other, "../out/v.yaml": "v: " + marker, "../out/layer.yaml": vars,
				"../out/kustomization.yaml": "resources: [c.yaml]", "../out/spec.yaml": vars + usesVar,
				"../out/member.yaml":          strings.Replace(entry("path: c.yaml"), "{}", "{context: one}", 1),
				"../out/sub/Chart.yaml":       strings.Replace(chartYAML, "app", "sub", 1),
				"../out/sub/templates/d.yaml": other,
			})
			for name, content := range change {
				r.write(files{name: strings.ReplaceAll(content, "OUT", filepath.Join(r.dir, "../out"))})
			}
			if got := r.show(false); strings.Contains(got, marker) || !strings.Contains(got, "outside the repository") {
				t.Errorf("got:\n%s", got)
			}
			r.shows(true, marker)
		})
	}
}

// server counts its requests, and those with credentials.
type server struct {
	*httptest.Server
	requests, logins atomic.Int32
}

// serve answers each path with its content, or with a redirect if that starts with an arrow.
func serve(t *testing.T, content files) *server {
	t.Helper()
	s := &server{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.requests.Add(1); r.Header.Get("Authorization") != "" {
			s.logins.Add(1)
		}
		switch target, moved := strings.CutPrefix(content[r.URL.Path], "-> "); {
		case moved:
			http.Redirect(w, r, target, http.StatusFound)
		case target == "":
			w.Header().Set("WWW-Authenticate", `Basic realm="private"`)
			w.WriteHeader(http.StatusUnauthorized)
		default:
			_, _ = io.WriteString(w, target)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func archive(t *testing.T, version string) string {
	t.Helper()
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	packed := tar.NewWriter(zipped)
	for name, content := range (files{
		"app/Chart.yaml":       strings.Replace(chartYAML, "1.0.0", version, 1),
		"app/templates/c.yaml": strings.Replace(configMap, marker, "v"+version, 1),
	}) {
		_ = packed.WriteHeader(&tar.Header{Name: name, Size: int64(len(content)), Mode: 0o600})
		_, _ = io.WriteString(packed, content)
	}
	if packed.Close() != nil || zipped.Close() != nil {
		t.Fatal("the archive was not written")
	}
	return out.String()
}

func index(archives string) string {
	return fmt.Sprintf("apiVersion: v1\nentries:\n  app:\n  - {name: app, version: 1.0.0, urls: ['%s/1.tgz']}\n"+
		"  - {name: app, version: 2.0.0, urls: ['%[1]s/2.tgz']}\n", archives)
}

func chartEntry(repository, version string) string {
	return fmt.Sprintf("%s    - {name: app, chart: {repository: '%s', name: app, version: %s}}\n", header,
		repository, version)
}

func isolate(t *testing.T) (home string) {
	t.Helper()
	home = t.TempDir()
	for _, name := range []string{"HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "HELM_CONFIG_HOME", "DOCKER_CONFIG"} {
		t.Setenv(name, home)
	}
	return home
}

func TestNoNewHostIsContacted(t *testing.T) {
	archives := files{"/1.tgz": archive(t, "1.0.0"), "/2.tgz": archive(t, "2.0.0")}
	unknown := serve(t, files{"/c.yaml": configMap, "/index.yaml": index("."), "/2.tgz": archives["/2.tgz"]})
	store := serve(t, archives)
	known := serve(t, files{
		"/index.yaml": index(store.URL), "/theirs/index.yaml": index(unknown.URL),
		"/moved.yaml":          "-> " + unknown.URL + "/c.yaml",
		"/moved.git/info/refs": "-> " + unknown.URL + "/a.git/info/refs",
	})
	base := chartEntry(known.URL, "1.0.0")
	beside := func(fields string) string { return base + "    - {name: new, namespace: new, " + fields + "}\n" }
	for name, change := range map[string]files{
		"a URL":        {"cluster.yaml": beside("url: 'NEW/c.yaml'")},
		"a repository": {"cluster.yaml": chartEntry(unknown.URL, "2.0.0")},
		"a registry":   {"cluster.yaml": chartEntry(strings.Replace(unknown.URL, "http", "oci", 1), "2.0.0")},
		"git":          {"cluster.yaml": beside("git: {url: 'NEW/a.git'}, path: c.yaml")},
		"a remote base": {
			"cluster.yaml": beside("kustomize: k"), "k/kustomization.yaml": "resources: ['NEW/c.yaml']",
		},
		"a dependency": {"cluster.yaml": beside("chart: {path: c}"), "c/Chart.yaml": "{apiVersion: v2, name: c, " +
			"version: 1.0.0, dependencies: [{name: app, version: 2.0.0, repository: 'NEW'}]}"},
		"a redirect":    {"cluster.yaml": beside("url: '" + known.URL + "/moved.yaml'")},
		"another index": {"cluster.yaml": chartEntry(known.URL+"/theirs", "2.0.0")},
		"the lock file": {"cluster.yaml": chartEntry(known.URL, "2.0.0"), "cluster.lock": "lockVersion: 1\nsources:\n" +
			"- {chart: app, repository: '" + known.URL + "', requested: 2.0.0, version: 2.0.0, archive: 'NEW/2.tgz', " +
			"sha256: " + strings.Repeat("a", 64) + "}"},
		"a redirect of git": {"cluster.yaml": beside("git: {url: '" + known.URL + "/moved.git'}, path: c.yaml")},
	} {
		t.Run(name, func(t *testing.T) {
			isolate(t)
			r := newRepository(t)
			r.commit(files{"cluster.yaml": base})
			for name, content := range change {
				r.write(files{name: strings.ReplaceAll(content, "NEW", unknown.URL)})
			}
			unknown.requests.Store(0)
			if r.shows(false, "was not compared"); unknown.requests.Load() > 0 {
				t.Error("the new host was contacted")
			}
			// Over plain HTTP, git never follows a redirect.
			if r.show(true); unknown.requests.Load() == 0 && name != "a redirect of git" {
				t.Error("the change does not lead to the new host")
			}
		})
	}
	t.Run("where the commit's own chart comes from is not new", func(t *testing.T) {
		isolate(t)
		r := newRepository(t)
		r.commit(files{"cluster.yaml": base})
		r.write(files{"cluster.yaml": strings.Replace(base, "name: app,", "name: app, values: {a: b},", 1)})
		r.shows(false, "No changes") // From now on, the cache has the commit's version.
		r.write(files{"cluster.yaml": chartEntry(known.URL, "2.0.0")})
		r.shows(false, `"v1.0.0" -> "v2.0.0"`)
	})
}

func TestNoStoredCredentialsAreUsed(t *testing.T) {
	private := serve(t, nil)
	host := strings.TrimPrefix(private.URL, "http://")
	for name, spec := range map[string]string{
		"a repository": chartEntry(private.URL, "VERSION"),
		"a registry":   chartEntry("oci://"+host, "VERSION"),
		"git": header + "    - {name: app, git: {url: '" + private.URL +
			"/a.git', ref: vVERSION}, path: c.yaml}\n",
	} {
		t.Run(name, func(t *testing.T) {
			home, r := isolate(t), newRepository(t)
			for name, content := range (files{
				"repositories.yaml": "repositories: [{name: a, url: '" + private.URL + "', username: a, password: b}]",
				"config.json":       `{"auths": {"` + host + `": {"auth": "YTpi"}}}`,
				".netrc":            "machine 127.0.0.1 login a password b\n",
				".gitconfig":        "[http]\n\textraHeader = Authorization: Basic YTpi\n",
			}) {
				r.check(os.WriteFile(filepath.Join(home, name), []byte(content), 0o600))
			}
			r.commit(files{"cluster.yaml": strings.Replace(spec, "VERSION", "1.0.0", 1)})
			private.logins.Store(0)
			r.shows(false, "No changes") // A source that stays the same need not be had.
			r.write(files{"cluster.yaml": strings.Replace(spec, "VERSION", "2.0.0", 1)})
			if r.shows(false, "was not compared"); private.logins.Load() > 0 {
				t.Error("credentials were sent")
			}
			if r.show(true); private.logins.Load() == 0 {
				t.Error("the credentials are not where they would be used")
			}
		})
	}
}

func TestTheCacheGivesOnlyWhatTheCommitUses(t *testing.T) {
	isolate(t)
	content := files{"/private/index.yaml": index("."), "/private/2.tgz": archive(t, "2.0.0")}
	s, r := serve(t, content), newRepository(t)
	r.commit(files{"cluster.yaml": chartEntry(s.URL, "1.0.0")})
	r.write(files{"cluster.yaml": chartEntry(s.URL, "1.0.0") +
		"    - {name: new, chart: {repository: '" + s.URL + "/private', name: app, version: 2.0.0}}\n"})
	r.shows(true, "v2.0.0")
	s.Close()
	r.shows(true, "v2.0.0")
	r.shows(false, "addon new was not compared")
}

func TestWhatATrustedRunHasCachedIsNotShown(t *testing.T) {
	const url = header + "    - {name: app, url: 'HOST/c.yaml'}\n"
	lock := fmt.Sprintf("lockVersion: 1\nsources:\n- {url: 'HOST/c.yaml', sha256: %x}",
		sha256.Sum256([]byte(configMap)))
	for shown, commit := range map[string]files{
		"v1.0.0": {"cluster.yaml": chartEntry("HOST", "1.0.0")},
		marker:   {"cluster.yaml": url, "cluster.lock": lock},
	} {
		t.Run(shown, func(t *testing.T) {
			isolate(t)
			s := serve(t, files{"/index.yaml": index("."), "/1.tgz": archive(t, "1.0.0"), "/c.yaml": configMap})
			r := newRepository(t)
			for name, content := range commit {
				commit[name] = strings.ReplaceAll(content, "HOST", s.URL)
			}
			r.commit(commit)
			r.write(files{"cluster.yaml": strings.Replace(commit["cluster.yaml"], "app,", "app, namespace: other,", 1)})
			r.shows(true, shown)
			s.Close() // Like a private server, it now gives a stranger nothing.
			r.shows(true, shown)
			r.shows(false, "addon app was not compared")
		})
	}
}
