package chartindex

import (
	"bytes"
	"fmt"
	"io"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// helmStyle is laid out as Helm writes it, with text that looks like the keys that are kept.
const helmStyle = `apiVersion: v1
entries:
  app:
  - annotations:
      changes: |
        - version: 9.9.9

        urls: [no]
    dependencies:
    - name: db
      version: 8.8.8
    description: 'a long line that goes on
      version: 7.7.7'
    digest: abc
    urls:
    - app-1.10.tgz
    - second.tgz
    version: "1.10"
# a comment
  - version: 1.0.0
    urls: [app-1.0.0.tgz]
    keywords:
    - version
  "db":
    -
      urls:
        - db.tgz
      version: 2.0.0
    - {version: 3.0.0,
       urls: [db3.tgz]}
  none: []
generated: "2026-01-01T00:00:00Z"
serverInfo:
  contextPath: /
`

var want = map[string][]Release{
	"app":  {{"1.10", []string{"app-1.10.tgz", "second.tgz"}, "abc"}, {"1.0.0", []string{"app-1.0.0.tgz"}, ""}},
	"db":   {{"2.0.0", []string{"db.tgz"}, ""}, {"3.0.0", []string{"db3.tgz"}, ""}},
	"none": {},
}

func TestEveryLayoutReadsAlike(t *testing.T) {
	asJSON, err := yaml.YAMLToJSON([]byte(helmStyle))
	if err != nil {
		t.Fatal(err)
	}
	large := helmStyle + strings.Repeat("# padding\n", maxWhole/8)
	for name, text := range map[string]string{
		"small": helmStyle, "large": large, "JSON": string(asJSON),
		"large JSON":     string(asJSON) + strings.Repeat(" ", maxWhole),
		"CRLF and a BOM": "\ufeff---\r\n" + strings.ReplaceAll(large, "\n", "\r\n"),
	} {
		index, err := Read(strings.NewReader(text))
		got := map[string][]Release{}
		for chart, parse := range index {
			if got[chart], err = parse(); err != nil {
				break
			}
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestErrors(t *testing.T) {
	for _, c := range []struct{ text, chart, version, want string }{
		{"<html>Sign in</html>", "app", "1", "is not the index of a Helm repository"},
		{strings.Repeat("<p>\n", maxWhole), "app", "1", "it has no entries"},
		{helmStyle, "ap", "1", `no chart named "ap", only ["app" "db" "none"]`},
		{helmStyle, "db", "^4", `no version matches "^4"; the newest are: 3.0.0, 2.0.0`},
		{helmStyle, "db", "latest", "neither a version"},
		{"entries: {app: [null, {version: 1.0.0}]}", "app", "1", "gives no URL"},
	} {
		index, err := Read(strings.NewReader(c.text))
		if err == nil {
			_, err = index.Find(c.chart, c.version)
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func largeIndex(charts int) []byte {
	text := bytes.NewBufferString("entries:\n")
	about := strings.Repeat("    keyword: what the chart is about, and who looks after it\n", 25)
	for chart := range charts {
		fmt.Fprintf(text, "  chart%d:\n", chart)
		for version := range 200 {
			fmt.Fprintf(text, "  - digest: %064d\n%s    urls:\n    - chart.tgz\n    version: 1.%[1]d.0\n",
				version, about)
		}
	}
	return text.Bytes()
}

func find(tb testing.TB, text io.Reader) {
	index, err := Read(text)
	if err != nil {
		tb.Fatal(err)
	}
	if release, err := index.Find("chart7", "^1"); err != nil || release.Version != "1.199.0" {
		tb.Fatal(release, err)
	}
}

func TestMemoryIsLessThanTheIndex(t *testing.T) {
	text := largeIndex(30)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	find(t, bytes.NewReader(text))
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > uint64(len(text)) {
		t.Errorf("allocated %d bytes for an index of %d", allocated, len(text))
	}
}

func BenchmarkFind(b *testing.B) {
	text := largeIndex(160)
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	for b.Loop() {
		find(b, bytes.NewReader(text))
	}
}

func FuzzRead(f *testing.F) {
	f.Add(helmStyle)
	f.Add(`{"entries": {"app": [{"version": "1.0.0", "urls": ["a"]}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, read := range []func(io.Reader) (Index, error){Read, readBlocks} {
			index, _ := read(strings.NewReader(text))
			if release, err := index.Find("app", "*"); err == nil && len(release.URLs) == 0 {
				t.Error("found a release with no URL")
			}
		}
	})
}
