package fetch

import (
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func TestRepositoryVersionsAsHelm(t *testing.T) {
	newHome(t)
	s := startSite(t, needsLogin)
	for _, version := range []string{"1.0.0+b1", "v1.1.0", "1.9.0", "1.10.0", "2.0.0-rc.1"} {
		write(t, filepath.Join(s.dir, "stable", "packages", "app-"+version+".tgz"), archive("app", version, ""))
	}
	mustHelm(t, "repo", "index", filepath.Join(s.dir, "stable"))
	source := Source{Repository: s.URL + "/stable/", Name: "app", Version: "1.9.0"}
	_, err := New(Options{}).Fetch(t.Context(), source)
	wantError(t, err, `401 Unauthorized: check the name, and store credentials for this host with "helm repo add"`)

	mustHelm(t, "repo", "add", "test", s.URL+"/stable", "--username", "me", "--password", secret)
	for version, want := range map[string]string{
		"1.1.0": "v1.1.0", "1.0.0": "1.0.0+b1", "1": "1.10.0", "~1.9": "1.9.0", ">=1": "1.10.0",
		">=1.0.0-0": "2.0.0-rc.1", "2.0.0-rc.1": "2.0.0-rc.1", "2.0.0": "", "latest": "",
	} {
		source.Version = version
		resolvesAsHelm(t, source, helmPull(t, "test/app", "--version", version), want)
	}
}

func TestEachIsFetchedOnce(t *testing.T) {
	newHome(t)
	s := startSite(t, nil)
	published := map[string][]byte{"1.0.0": s.publish(t, "1.0.0", ""), "2.0.0": s.publish(t, "2.0.0", "")}
	last, warnings := map[string]Progress{}, 0
	f := New(Options{Progress: func(p Progress) { last[p.URL] = p }, Warning: func(error) { warnings++ }})
	var group sync.WaitGroup
	for range 5 {
		for version, content := range published {
			group.Go(func() { wantContent(t, f, s.app(version), content) })
		}
	}
	group.Wait()
	if n := len(s.asked()); n != 3 || warnings != 2 {
		t.Errorf("%d requests and %d warnings, want one index, and an archive and a warning a version", n, warnings)
	}
	size := int64(len(published["1.0.0"]))
	want := Progress{URL: s.URL + "/app-1.0.0.tgz", Received: size, Total: size, Done: true}
	if got := last[want.URL]; got != want {
		t.Errorf("the last progress is %v, want %v", got, want)
	}
}

func TestCredentialsStayAtHome(t *testing.T) {
	home := newHome(t)
	other := startSite(t, nil)
	content := other.publish(t, "1.0.0", "")
	elsewhere := other.URL + "/app-1.0.0.tgz"
	s := startSite(t, func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Get("token") != secret {
			w.WriteHeader(http.StatusForbidden)
			return true
		}
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, elsewhere, http.StatusFound)
			return true
		}
		return needsLogin(w, r)
	})
	write(t, filepath.Join(home, "helm", "repositories.yaml"), fmt.Appendf(nil,
		"repositories: [{name: a, url: %q, username: me, password: %s, pass_credentials_all: true}]", s.URL, secret))
	for _, address := range []string{elsewhere, strings.TrimPrefix(elsewhere, "http:"), "moved",
		elsewhere + "?signature=x"} {
		s.list(t, "1.0.0", address, hash(content))
		source := Source{Repository: s.URL + "?token=" + secret, Name: "app", Version: "1.0.0"}
		lock := mustLock(t, Options{}, source)
		wantContent(t, New(Options{Lock: lock}), source, content)
		if strings.Contains(lock.Sources[0].Archive, "signature") {
			t.Errorf("the lock holds the signed address %s", lock.Sources[0].Archive)
		}
	}
	wantContent(t, New(Options{}), Source{
		URL: strings.Replace(s.URL, "//", "//me:"+secret+"@", 1) + "/moved?token=" + secret,
	}, content)
	for _, r := range other.asked() {
		if r.Header.Get("Authorization") != "" || strings.Contains(fmt.Sprint(r.URL, r.Header), secret) {
			t.Errorf("another port was sent %s %v", r.URL, r.Header)
		}
	}
}

func TestCertificates(t *testing.T) {
	home := newHome(t)
	plain := startSite(t, nil)
	s, other := newSite(t, func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/down" {
			http.Redirect(w, r, plain.URL, http.StatusFound)
		}
		return r.URL.Path == "/down"
	}), newSite(t, nil)
	s.TLS, other.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, &tls.Config{ClientAuth: tls.RequestClientCert}
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	other.StartTLS()
	content := other.publish(t, "1.0.0", "")
	s.list(t, "1.0.0", other.URL+"/app-1.0.0.tgz", "")
	s.list(t, "2.0.0", "down", "")
	_, err := New(Options{}).Fetch(t.Context(), s.app("1.0.0"))
	wantError(t, err, "certificate")

	key, err := x509.MarshalPKCS8PrivateKey(s.TLS.Certificates[0].PrivateKey)
	check(t, err)
	write(t, filepath.Join(home, "crt"),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}))
	write(t, filepath.Join(home, "key"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	write(t, filepath.Join(home, "helm", "repositories.yaml"), fmt.Appendf(nil,
		"repositories: [{name: a, url: %q, caFile: %[2]s/crt, certFile: %[2]s/crt, keyFile: %[2]s/key}]", s.URL, home))
	wantContent(t, New(Options{}), s.app("1.0.0"), content)
	if len(other.asked()[0].TLS.PeerCertificates) > 0 {
		t.Error("another port was shown the client certificate")
	}
	_, err = New(Options{}).Fetch(t.Context(), s.app("2.0.0"))
	wantError(t, err, "refusing a redirect from https to http://")

	write(t, filepath.Join(home, "helm", "repositories.yaml"), []byte("repositories: "+secret))
	_, err = New(Options{}).Fetch(t.Context(), s.app("1.0.0"))
	wantError(t, err, "repositories.yaml is not a list of Helm repositories")
}

func TestArchives(t *testing.T) {
	newHome(t)
	s := startSite(t, func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "1.0.0.tgz") {
			w.Header().Set("Content-Encoding", "gzip")
		}
		return false
	})
	whole := s.publish(t, "1.0.0", "")
	wantContent(t, New(Options{}), s.app("1.0.0"), whole)
	for _, c := range []struct {
		content      []byte
		digest, want string
	}{
		{archive("app", "2.0.0", ""), hash(whole), "the repository's index gives the digest " + hash(whole)},
		{whole[:len(whole)-9], "", "the archive is truncated"},
		{archive("../app", "2.0.0", ""), "", `leads outside the chart: "../app/Chart.yaml"`},
		{bomb(), "", "unpacks to more than the limit of 100 MiB"},
		{[]byte("<html>Sign in</html>"), "", "not a chart archive"},
	} {
		write(t, filepath.Join(s.dir, "bad.tgz"), c.content)
		s.list(t, "2.0.0", "bad.tgz", c.digest)
		_, err := New(Options{}).Fetch(t.Context(), s.app("2.0.0"))
		wantError(t, err, c.want)
	}
}

func bomb() []byte {
	var out bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	for block, n := make([]byte, 1<<20), 0; n <= maxUnpacked; n += len(block) {
		_, _ = zipped.Write(block)
	}
	_ = zipped.Close()
	return out.Bytes()
}
