package importer

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"pgregory.net/rapid"

	"github.com/clusterctl/clusterctl/pkg/fetch/helmconfig"
	"github.com/clusterctl/clusterctl/tasks/kube/helmrelease"
)

func TestHelmReadsTheValuesBack(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"", "a", "No", "on", "y", "NULL", "~", "<<", "=", "0755", "1e3", "1_000", "1:30", ".inf", "2024-01-02", "0x1f",
		"---", "...", "\n", "\n", " ", "\t", "\r", "#", ": ", "- ", "|", "'", `"`, `\`, "\x7f", "\u0085", "\u2028",
		"\ufeff", "é",
		strings.Repeat("long ", 40),
	})
	text := rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOfN(pieces, 1, 4), func(parts []string) string {
		return strings.Join(parts, "")
	}))
	value := rapid.OneOf(text.AsAny(), text.AsAny(), rapid.Float64Range(-1e300, 1e300).AsAny(),
		rapid.SampledFrom([]any{nil, true, false, 1e6, 1e21}))
	for range 2 {
		value = rapid.OneOf(value, rapid.SliceOfN(value, 0, 3).AsAny(), rapid.MapOfN(text, value, 0, 3).AsAny())
	}
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.MapOfN(text, value, 1, 20).Draw(t, "values")
		data, err := encode(valuesNode(want))
		if err != nil {
			t.Fatal(err)
		}
		got, err := loader.LoadValues(bytes.NewReader(data))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Fatalf("%v\n%s\n%s", err, diff, data)
		}
	})
}

func TestEntryNames(t *testing.T) {
	long := strings.Repeat("n", 57)
	var releases []helmrelease.Release
	for _, id := range []string{"a/db", "b/db", "c/a-db", "c/a.db", "c/web.v2", long + "/db", long + "-x/db"} {
		namespace, name, _ := strings.Cut(id, "/")
		releases = append(releases, helmrelease.Release{Namespace: namespace, Name: name})
	}
	want := []string{"a-db-2", "b-db", "a-db", "a-db-3", "web-v2", long, long + "-2"}
	if got := entryNames(releases); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRepositoryOf(t *testing.T) {
	cache := t.TempDir()
	t.Setenv("HELM_REPOSITORY_CACHE", cache)
	repositories := []helmconfig.Repository{{Name: "never-updated"}}
	for _, name := range []string{"a", "b"} {
		repositories = append(repositories, helmconfig.Repository{
			Name: name, URL: "https://me:hunter2@" + name + ".example.com/?token=hunter2",
		})
		index := "entries: {db: [{version: 1.0.0, urls: [u], digest: same}, {version: 2.0.0, urls: [u], digest: " +
			name + "}]}"
		if err := os.WriteFile(filepath.Join(cache, name+"-index.yaml"), []byte(index), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for version, want := range map[string]string{
		"1.0.0": "https://a.example.com|",
		"2.0.0": "|https://a.example.com and https://b.example.com each have a different db 2.0.0",
		"3.0.0": "|https://a.example.com or https://b.example.com lists other versions than db 3.0.0; `helm repo " +
			"update` may find it",
	} {
		if repository, doubt := repositoryOf(helmrelease.Release{Chart: "db", ChartVersion: version},
			cachedIndexes(repositories)); repository+"|"+doubt != want {
			t.Errorf("%s: got %q, %q", version, repository, doubt)
		}
	}
}
