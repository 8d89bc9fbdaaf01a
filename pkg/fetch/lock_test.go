package fetch

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestLockedSourcesNeedNoServer(t *testing.T) {
	newHome(t)
	s := startSite(t, nil)
	content, file := s.publish(t, "1.0.0", ""), Source{URL: s.URL + "/app.yaml?token=" + secret}
	write(t, filepath.Join(s.dir, "app.yaml"), []byte("text"))
	_, err := New(Options{}).Fetch(t.Context(), s.app("1.0"))
	wantError(t, err, `the version is a range, and a lock file does not say which to take: run "clusterctl lock"`)

	options := Options{CacheDir: t.TempDir(), Warning: func(err error) { t.Error(err) }}
	options.Lock = mustLock(t, options, s.app("^1"), file)
	s.publish(t, "1.1.0", "")
	takes := func(what string, requests int) {
		t.Helper()
		s.asked()
		f := New(options)
		wantContent(t, f, s.app("^1"), content)
		wantContent(t, f, file, []byte("text"))
		if n := len(s.asked()); n != requests {
			t.Errorf("%s: %d requests, want %d", what, n, requests)
		}
	}
	takes("cached", 0)
	write(t, filepath.Join(options.CacheDir, "sha256", hash(content)), content[:10])
	takes("damaged", 1)
	takes("mended", 0)
	options.CacheDir = filepath.Join(s.dir, "app.yaml", "cache") // not even root can write below a file
	takes("no cache", 2)
	check(t, os.Rename(filepath.Join(s.dir, "app-1.0.0.tgz"), filepath.Join(s.dir, "moved.tgz")))
	s.list(t, "1.0.0", "moved.tgz", "")
	takes("moved", 4)
}

func TestUnlockedSources(t *testing.T) {
	newHome(t)
	s := startSite(t, nil)
	online := Options{CacheDir: t.TempDir()}
	offline := Options{CacheDir: online.CacheDir, PreferCache: true}
	file := Source{URL: s.URL + "/app-1.0.0.tgz"}
	first := s.publish(t, "1.0.0", "first")
	wantContent(t, New(offline), s.app("1.0.0"), first)
	wantContent(t, New(offline), file, first)
	second := s.publish(t, "1.0.0", "second")
	wantContent(t, New(offline), file, second)
	wantContent(t, New(offline), s.app("1.0.0"), first)
	wantContent(t, New(online), s.app("1.0.0"), second)
	wantContent(t, New(offline), s.app("1.0.0"), second)
}

func TestOtherContentIsRefused(t *testing.T) {
	newHome(t)
	s := startSite(t, nil)
	s.publish(t, "1.0.0", "first")
	chart, file := s.app("^1"), Source{URL: s.URL + "/app-1.0.0.tgz"}
	cached := Options{CacheDir: t.TempDir()}
	cached.Lock = mustLock(t, cached, chart, file)
	second := s.publish(t, "1.0.0", "second")
	const again = "version 1.0.0 was published again with other content"
	const changed = "if you trust the change, upgrade the lock"
	for source, want := range map[Source]string{chart: again, s.app("1.0.0"): again, file: changed} {
		content, err := New(Options{Lock: cached.Lock}).Fetch(t.Context(), source)
		if wantError(t, err, want); content != nil {
			t.Error("refused content was returned")
		}
		_, err = locked(t, cached, source)
		wantError(t, err, want)
	}
	// Nor does it get in through the cache, where another spec has put it.
	wantContent(t, New(Options{CacheDir: cached.CacheDir}), s.app("1.0.0"), second)
	cached.PreferCache = true
	_, err := New(cached).Fetch(t.Context(), s.app("1.0.0"))
	wantError(t, err, again)

	_, _, err = lockAll(t, cached, []Want{{Source: chart, Upgrade: true}})
	wantError(t, err, again)
	lock, _, err := lockAll(t, cached, []Want{{Source: file, Upgrade: true}})
	check(t, err)
	wantContent(t, New(Options{Lock: lock}), file, second)
}

func TestUpgrade(t *testing.T) {
	newHome(t)
	s := startSite(t, nil)
	s.publish(t, "1.0.0", "")
	options := Options{Lock: mustLock(t, Options{}, s.app("^1"))}
	s.publish(t, "1.1.0", "")
	s.publish(t, "2.0.0", "")
	for want, wants := range map[string][]Want{
		"":            {{Source: s.app("^1")}},
		"1.0.0>1.1.0": {{Source: s.app("^1")}, {Source: s.app("^1"), Upgrade: true}},
		"1.0.0>2.0.0": {{Source: s.app("^2")}},
		">2.0.0":      {{Source: s.app("^2")}, {Source: s.app("^1")}},
		"1.0.0>":      {},
	} {
		_, changes, err := lockAll(t, options, wants)
		check(t, err)
		var moves []string
		for _, change := range changes {
			moves = append(moves, change.Old.Version+">"+change.New.Version)
		}
		if got := strings.Join(moves, " "); got != want {
			t.Errorf("%v: got the changes %q, want %q", wants, got, want)
		}
	}
}

// The file is format 1 as it was released. It must keep opening.
func TestLockFormat(t *testing.T) {
	golden, err := os.ReadFile("testdata/v1.lock")
	check(t, err)
	want := Lock{Sources: []Entry{
		{Request: requestOf(Source{URL: "https://example.com/metallb.yaml?ref=v1"}), SHA256: hash([]byte("c"))},
		{Request: requestOf(Source{Repository: "https://charts.example.com/", Name: "db", Version: ">=2 <3"}),
			Version: "2.1.0", Archive: "db-2.1.0.tgz", SHA256: hash([]byte("a"))},
		{Request: requestOf(Source{Repository: "oci://registry.example.com/charts", Name: "web", Version: "1.10"}),
			Version: "1.10.2+b1", SHA256: hash([]byte("b"))},
	}}
	for _, text := range [][]byte{
		golden, append([]byte("\ufeff"), bytes.ReplaceAll(golden, []byte("\n"), []byte("\r\n"))...),
	} {
		if got, err := ParseLock("v1.lock", text); err != nil || !slices.Equal(got.Sources, want.Sources) {
			t.Errorf("read %v, %v\nwant %v", got.Sources, err, want.Sources)
		}
	}
	slices.Reverse(want.Sources)
	if got, err := want.Marshal(); err != nil || !bytes.Equal(got, golden) {
		t.Errorf("wrote %v\n%s", err, got)
	}
	entry := "\n- {url: u, sha256: " + hash(nil) + "}"
	for text, want := range map[string]string{
		"":                                   "is not a lock file",
		"kind: Cluster":                      "is not a lock file",
		"lockVersion: 3\nsources: {}":        "upgrade clusterctl",
		"lockVersion: 1\nsources: 1":         "x.lock:2: sources is not a list",
		"lockVersion: 1\nsources:\n- url: u": "x.lock:3: an entry needs a sha256",
		"lockVersion: 1\nsources:" + strings.Repeat(entry, 2): "x.lock:4: this source is locked twice",
	} {
		_, err := ParseLock("x.lock", []byte(text))
		wantError(t, err, want)
	}
}

func TestLockPath(t *testing.T) {
	for spec, want := range map[string]string{"cluster.yaml": "cluster.lock", "a/prod.eu.YML": "a/prod.eu.lock",
		"prod.eu": "prod.eu.lock", "x.lock": "x.lock.lock"} {
		if got := LockPath(spec); got != want {
			t.Errorf("%s: got %s, want %s", spec, got, want)
		}
	}
}

func FuzzLock(f *testing.F) {
	golden, _ := os.ReadFile("testdata/v1.lock")
	f.Add(golden)
	f.Fuzz(func(t *testing.T, text []byte) {
		lock, err := ParseLock("x.lock", text)
		if err != nil {
			return
		}
		text, err = lock.Marshal()
		check(t, err)
		if again, err := ParseLock("x.lock", text); err != nil || len(changes(lock.Sources, again.Sources, nil)) > 0 {
			t.Errorf("wrote what reads as %v, %v:\n%s", again, err, text)
		}
	})
}
