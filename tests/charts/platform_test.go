package charts

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
)

var platform = flag.Bool("platform", false, "compare the published charts in ../shared/samples/platform with Helm")

// TestPlatformAsHelm installs and then upgrades published charts, with clusterctl and with Helm. Helm does so on two
// clusters, and the fields in which those differ are the generated ones.
func TestPlatformAsHelm(t *testing.T) {
	if !*platform {
		t.Skip("this takes minutes, so it needs -platform")
	}
	dir := sandboxtest.Shared(t, "samples", "platform")
	text, err := os.ReadFile(filepath.Join(dir, "cluster.yaml"))
	must(t, err)
	var file struct {
		Spec struct {
			Manifests []struct {
				Name  string
				Chart struct{ Path string }
			}
		}
	}
	must(t, yaml.Unmarshal(text, &file))
	if len(file.Spec.Manifests) == 0 {
		t.Fatal("the spec has no entries")
	}
	clusters := []*cluster{startCluster(t), startCluster(t), startCluster(t)}
	for _, entry := range file.Spec.Manifests {
		t.Run(entry.Name, func(t *testing.T) {
			tr := &trial{t: t, name: entry.Name, dir: t.TempDir()}
			must(t, os.Mkdir(filepath.Join(tr.dir, "app"), 0o700))
			must(t, exec.Command("tar", "-xzf", filepath.Join(dir, entry.Chart.Path), "--strip-components=1",
				"-C", filepath.Join(tr.dir, "app")).Run())
			if found := tr.catch(func() { comparePublished(tr, clusters) }); found != nil {
				t.Errorf("%s\n%s\n%s", found.rule, found.detail, strings.Join(tr.journal, "\n"))
			}
		})
	}
}

var (
	chartVersion = regexp.MustCompile(`(?m)^version: .*$`)
	podMetadata  = regexp.MustCompile(`/template/metadata/(annotations|labels)/`)
	checksum     = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// neededValues has the values without which Helm refuses to upgrade a chart.
var neededValues = map[string]string{
	"mariadb-galera": "{rootUser: {password: first-given}, galera: {mariabackup: {password: second-given}}}",
}

func comparePublished(tr *trial, clusters []*cluster) {
	ours, helms, twin := newSide(tr, clusters[0]), newSide(tr, clusters[1]), newSide(tr, clusters[2])
	tr.write("values.yaml", "---\n"+cmp.Or(neededValues[tr.name], "{}"))
	tr.writeSpec(fmt.Sprintf("{name: %[1]s, namespace: %[1]s, createNamespace: true, chart: {path: app}, "+
		"valuesFiles: [values.yaml]}", tr.name))
	withHelm := func(s *side) fields {
		return s.outcome(tr, s.runHelm(tr, "upgrade", "--install", tr.name, "./app", "--namespace", tr.name,
			"--create-namespace", "--values", "values.yaml")).all()
	}
	var oursBefore, helmsBefore fields
	for _, step := range []string{"install", "upgrade"} {
		tr.note("%s", step)
		if step == "upgrade" {
			text, err := os.ReadFile(filepath.Join(tr.dir, "app", "Chart.yaml"))
			must(tr.t, err)
			tr.write("app/Chart.yaml", chartVersion.ReplaceAllString(string(text), "version: 999.0.0"))
		}
		r := ours.run(tr, 0, ours.clusterctl, "update", "--yes")
		if r.status != 0 {
			tr.fail("The run failed.", "%s", r.output())
		}
		checkHookOrder(tr, r)
		got, want, again := ours.outcome(tr, r).all(), withHelm(helms), withHelm(twin)
		expected := maps.Clone(want)
		for _, key := range slices.Sorted(maps.Keys(want)) {
			if want[key] == again[key] || got[key] == "" {
				continue
			}
			expected[key] = got[key]
			before, existed := oursBefore[key]
			renewed := want[key] != helmsBefore[key] && podMetadata.MatchString(key)
			switch {
			case !existed:
			case !renewed && got[key] != before:
				tr.fail("An upgrade changed a value that is to be kept.", "%s", key)
			// A checksum may be one of kept values alone.
			case renewed && got[key] == before && !checksum.MatchString(before):
				tr.fail("An upgrade kept a value that is to be renewed.", "%s", key)
			}
		}
		if diff := differences(got, expected, "ours", "Helm's"); diff != "" {
			tr.fail("The outcome is not Helm's.", "%s", diff)
		}
		if maps.Equal(want, helmsBefore) {
			tr.t.Fatal("the new version changes nothing, so no upgrade was compared")
		}
		tr.t.Logf("%s: %d fields are as under Helm; hooks: %q", step, len(got), got["the hooks that ran"])
		checkConverged(tr, ours.cluster)
		oursBefore, helmsBefore = got, want
	}
}
