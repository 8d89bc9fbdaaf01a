package fetch

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// registry is enough of the distribution API for "helm push" and "helm pull" of charts/app, behind token
// authentication.
type registry struct {
	*site
	stored sync.Map // by "blobs/DIGEST", "manifests/DIGEST" or "manifests/TAG"
	// storage, if set, is where blobs are redirected to.
	storage *site
}

func startRegistry(t *testing.T) *registry {
	r := &registry{}
	r.site = startSite(t, func(w http.ResponseWriter, request *http.Request) bool { r.serve(w, request); return true })
	return r
}

func (r *registry) host() string { return r.Listener.Addr().String() }

func (r *registry) app(version string) Source {
	return Source{Repository: "oci://" + r.host() + "/charts", Name: "app", Version: version}
}

func (r *registry) serve(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	key := strings.TrimPrefix(request.URL.Path, "/v2/charts/app/")
	stored, found := r.stored.Load(key)
	switch isManifest := strings.HasPrefix(key, "manifests/"); {
	case key == "/token":
		if strings.Contains(string(body), "password="+secret) || !needsLogin(w, request) {
			fmt.Fprintf(w, `{"access_token": "token-%s"}`, secret)
		}
	case request.Header.Get("Authorization") != "Bearer token-"+secret:
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token",service="test"`, request.Host))
		w.WriteHeader(http.StatusUnauthorized)
	case key == "/v2/":
	case key == "tags/list":
		r.listTags(w, request.URL.Query().Get("last"))
	case request.Method == http.MethodPost:
		w.Header().Set("Location", "/v2/charts/app/blobs/uploads/1")
		w.WriteHeader(http.StatusAccepted)
	case request.Method == http.MethodPut:
		r.stored.Store(key, body)
		r.stored.Store(strings.Split(key, "/")[0]+"/sha256:"+hash(body), body)
		w.WriteHeader(http.StatusCreated)
	case !found, isManifest && !strings.Contains(request.Header.Get("Accept"), manifestType):
		w.WriteHeader(http.StatusNotFound)
	case !isManifest && r.storage != nil:
		http.Redirect(w, request, r.storage.URL+"/blob?signature="+secret, http.StatusTemporaryRedirect)
	default:
		content := stored.([]byte)
		w.Header().Set("Content-Type", manifestType)
		w.Header().Set("Content-Length", strconv.Itoa(len(content)))
		w.Header().Set("Docker-Content-Digest", "sha256:"+hash(content))
		_, _ = w.Write(content)
	}
}

// listTags gives two a page.
func (r *registry) listTags(w http.ResponseWriter, last string) {
	var tags []string
	for key := range r.stored.Range {
		if tag, ok := strings.CutPrefix(key.(string), "manifests/"); ok && tag > last && !strings.Contains(tag, ":") {
			tags = append(tags, tag)
		}
	}
	if slices.Sort(tags); len(tags) > 2 {
		tags = tags[:2]
		w.Header().Set("Link", `</v2/charts/app/tags/list?last=`+tags[1]+`>; rel="next"`)
	}
	_ = json.NewEncoder(w).Encode(map[string][]string{"tags": tags})
}

// put stores a chart as old versions of Helm did, after a provenance layer.
func (r *registry) put(tag, config string, content []byte) {
	r.stored.Store("blobs/sha256:"+hash(content), content)
	r.stored.Store("manifests/"+tag, fmt.Appendf(nil, `{"config": {"mediaType": %q}, "layers": [
		{"mediaType": "application/vnd.cncf.helm.chart.provenance.v1.prov", "digest": "sha256:%s"},
		{"mediaType": %q, "digest": "sha256:%s"}]}`, config, hash(nil), oldChartType, hash(content)))
}

func (r *registry) dockerLogin(t *testing.T, home, login string) {
	write(t, filepath.Join(home, "docker", "config.json"),
		fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, r.host(), base64.StdEncoding.EncodeToString([]byte(login))))
}

func TestRegistryVersionsAsHelm(t *testing.T) {
	home := newHome(t)
	r := startRegistry(t)
	mustHelm(t, "registry", "login", r.host(), "--plain-http", "--username", "me", "--password", secret)
	for _, version := range []string{"1.0.0+b1", "1.9.0", "v1.20.0", "2.0.0-rc.1"} {
		write(t, filepath.Join(home, "app.tgz"), archive("app", version, ""))
		mustHelm(t, "push", filepath.Join(home, "app.tgz"), r.app("").Repository, "--plain-http")
	}
	reference := r.app("").Repository + "/app"
	for version, want := range map[string]string{
		"1.0.0+b1": "1.0.0+b1", "~1.0": "1.0.0+b1", "^1": "1.9.0", ">=1.0.0-0": "2.0.0-rc.1", "v1.20.0": "v1.20.0",
		"1.20.0": "",
	} {
		resolvesAsHelm(t, r.app(version), helmPull(t, reference, "--version", version, "--plain-http"), want)
	}
	manifest, _ := r.stored.Load("manifests/1.9.0")
	digest := "sha256:" + hash(manifest.([]byte))
	helms := helmPull(t, reference+"@"+digest, "--plain-http")
	resolvesAsHelm(t, r.app(digest), helms, digest)
	f := New(Options{Warning: func(err error) { t.Errorf("a digest needs no lock, but: %v", err) }})
	wantContent(t, f, r.app("1.9.0@"+digest), helms)
}

func TestRegistryLogins(t *testing.T) {
	home := newHome(t)
	r := startRegistry(t)
	content := archive("app", "1.0.0", "")
	r.put("1.0.0", configType, content)
	fails := func(want string) {
		t.Helper()
		_, err := New(Options{}).Fetch(t.Context(), r.app("1.0.0"))
		wantError(t, err, want)
	}
	fails(`401 Unauthorized: check the name, and store credentials for this host with "helm registry login"`)
	r.dockerLogin(t, home, secret)
	fails("config.json: the entry is malformed")
	r.dockerLogin(t, home, "me:"+secret)
	wantContent(t, New(Options{}), r.app("1.0.0"), content)

	other := startRegistry(t)
	_, err := New(Options{}).Fetch(t.Context(), other.app("1.0.0"))
	wantError(t, err, "401")

	write(t, filepath.Join(home, "docker", "config.json"), fmt.Appendf(nil, `{"credHelpers": {%q: "test"}}`, r.host()))
	fails("docker-credential-test")
	program := fmt.Sprintf("#!/bin/sh\necho '{\"Username\": \"me\", \"Secret\": %q}'\n", secret)
	check(t, os.WriteFile(filepath.Join(home, "docker-credential-test"), []byte(program), 0o700))
	t.Setenv("PATH", home)
	wantContent(t, New(Options{}), r.app("1.0.0"), content)
}

func TestRegistryContent(t *testing.T) {
	home := newHome(t)
	r := startRegistry(t)
	r.dockerLogin(t, home, "me:"+secret)
	content := archive("app", "1.0.0", "")
	r.put("1.0.0", configType, content)
	r.put("2.0.0", "application/vnd.oci.image.config.v1+json", content)
	_, err := New(Options{}).Fetch(t.Context(), r.app("2.0.0"))
	wantError(t, err, "not a Helm chart")

	s := startSite(t, nil)
	r.put("3.0.0", configType, archive("app", "3.0.0", ""))
	manifest, _ := r.stored.Load("manifests/1.0.0")
	digest := "sha256:" + hash(manifest.([]byte))
	r.stored.Store("manifests/"+digest, manifest)
	for _, reference := range []string{":1.0.0", "", "@" + digest, ":1.0.0@" + digest} {
		s.list(t, "1.0.0", r.app("").Repository+"/app"+reference, "")
		wantContent(t, New(Options{}), s.app("1.0.0"), content)
	}

	r.storage = startSite(t, nil)
	_, err = New(Options{}).Fetch(t.Context(), r.app("1.0.0"))
	wantError(t, err, "/blob answered 404")
	write(t, filepath.Join(r.storage.dir, "blob"), archive("app", "1.0.0", "replaced"))
	_, err = New(Options{}).Fetch(t.Context(), r.app("1.0.0"))
	wantError(t, err, "asked for the digest")
	write(t, filepath.Join(r.storage.dir, "blob"), content)
	wantContent(t, New(Options{}), r.app("1.0.0"), content)
	for _, request := range r.storage.asked() {
		if request.Header.Get("Authorization") != "" {
			t.Error("the token followed a redirect to another port")
		}
	}
}

func TestPlainHTTPOnlyOnLoopback(t *testing.T) {
	// With no transport below it, a request that got through would panic rather than leave the machine.
	request, err := http.NewRequest(http.MethodGet, "http://registry.example.com/token", nil)
	check(t, err)
	_, err = encrypted{}.RoundTrip(request) //nolint:bodyclose // there is no response
	wantError(t, err, "refusing plain HTTP to registry.example.com")
}

func TestATagMayNameAnIndex(t *testing.T) {
	newHome(t)
	s, chart := startSite(t, nil), archive("app", "1.0.0", "")
	store := func(kind, mediaType, content string) string {
		digest := "sha256:" + hash([]byte(content))
		write(t, filepath.Join(s.dir, "v2/app", kind, digest), []byte(content))
		return fmt.Sprintf(`{"mediaType": %q, "digest": %q}`, mediaType, digest)
	}
	image := store("manifests", manifestType, `{"config": {"mediaType": "application/vnd.oci.image.config.v1+json"}}`)
	manifest := store("manifests", manifestType, fmt.Sprintf(`{"config": {"mediaType": %q}, "layers": [%s]}`,
		configType, store("blobs", chartType, string(chart))))
	inner := store("manifests", indexType, `{"manifests": [`+manifest+`]}`)
	write(t, filepath.Join(s.dir, "v2/app/manifests/1.0.0"), []byte(`{"manifests": [`+image+", "+inner+`]}`))

	wantContent(t, New(Options{}), Source{Repository: "oci://" + s.Listener.Addr().String(), Name: "app",
		Version: "1.0.0"}, chart)
	asked := s.asked()
	if first, last := asked[0].Header.Get("Accept"), asked[len(asked)-1].Header.Get("Accept"); !strings.Contains(first,
		indexType) || !strings.Contains(last, "application/octet-stream") {
		t.Errorf("it asked for the tag as %q, and for the archive as %q", first, last)
	}
}
