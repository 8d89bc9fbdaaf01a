package model_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/clusterctl/clusterctl/model"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// addonSpec puts the given addons on line 7 and after.
func addonSpec(addons string) string {
	return "apiVersion: clusterctl.dev/v1\nkind: Cluster\nmetadata: {name: prod.example.com}\nspec:\n" +
		"  kubernetes: {serviceCIDR: 10.96.0.0/16}\n  addons:\n    " + strings.ReplaceAll(addons, "\n", "\n    ") + "\n"
}

// describeAddons prints each object of a spec with its guards and warnings, or only the one with that key.
func describeAddons(spec string, only upup.Key) (string, error) {
	cluster, err := v1.Load("cluster.yaml", []byte(spec))
	if err != nil {
		return "", err
	}
	graph, err := model.Build(cluster, fstest.MapFS{}, ".")
	if err != nil {
		return "", err
	}
	var text strings.Builder
	tasks := graph.Tasks()
	slices.SortFunc(tasks, func(a, b upup.Task) int {
		return strings.Compare(string(a.Meta().Key), string(b.Meta().Key))
	})
	for _, task := range tasks {
		manifest, ok := task.(*kube.Manifest)
		if !ok || only != "" && task.Meta().Key != only {
			continue
		}
		fmt.Fprintf(&text, "--- # %s, of %s at %s\n", task.Meta().Key, manifest.Addon, manifest.Source)
		note(&text, "fixed", manifest.Fixed)
		note(&text, "warning", manifest.Warnings)
		if manifest.Lifecycle != "" {
			fmt.Fprintln(&text, "# lifecycle:", manifest.Lifecycle)
		}
		object, err := yaml.Marshal(manifest.Object.Object)
		if err != nil {
			return "", err
		}
		text.Write(object)
	}
	return text.String(), nil
}

func note[T any](text *strings.Builder, label string, items []T) {
	for _, item := range items {
		fmt.Fprintf(text, "# %s: %v\n", label, item)
	}
}

func TestAddonsGolden(t *testing.T) {
	specs, _ := filepath.Glob("testdata/addons/*.yaml")
	if len(specs) == 0 {
		t.Fatal("no specs in testdata/addons")
	}
	for _, path := range specs {
		t.Run(filepath.Base(path), func(t *testing.T) {
			spec, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got, err := describeAddons(string(spec), "")
			if err != nil {
				t.Fatal(err)
			}
			golden := strings.TrimSuffix(path, ".yaml") + ".golden"
			if *update {
				if err := os.WriteFile(golden, []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(golden)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(string(want), got); diff != "" {
				t.Errorf("(-want +got)\n%s", diff)
			}
			for _, leftover := range []string{": null", "status:", "resources: {}", "Strategy: {}", "limits: {}"} {
				if strings.Contains(got, leftover) {
					t.Errorf("typed conversion left %q", leftover)
				}
			}
		})
	}
}
