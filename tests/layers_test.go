package tests

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/clusterctl/clusterctl"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/kube"
)

func init() {
	_ = flag.Set("rapid.seed", "1") // the command line, parsed later, can still choose another
}

type mapping = map[string]any

// scatter deals the fields of one spec out to layers. Those before the one that has a value may have another.
type scatter struct {
	t      *rapid.T
	whole  mapping
	layers []mapping
	vars   int
}

// section returns the mapping at a path, in which a mapping stands for the list's entry with those keys.
func section(at mapping, path []any) mapping {
	for i := 0; i < len(path); i++ {
		key := path[i].(string)
		if i+1 == len(path) || fmt.Sprintf("%T", path[i+1]) == "string" {
			if at[key] == nil {
				at[key] = mapping{}
			}
			at = at[key].(mapping)
			continue
		}
		i++
		list, _ := at[key].([]mapping)
		entry := mapping{}
		for _, other := range list {
			if other["name"] == path[i].(mapping)["name"] && other["type"] == path[i].(mapping)["type"] {
				entry = other
			}
		}
		if len(entry) == 0 {
			entry = maps.Clone(path[i].(mapping))
			at[key] = append(list, entry)
		}
		at = entry
	}
	return at
}

func (s *scatter) pick(from int) int { return rapid.IntRange(from, len(s.layers)-1).Draw(s.t, "layer") }

// set gives a field its value, which spell writes for a layer, or with -1 for the whole spec.
func (s *scatter) set(key string, spell func(layer int) any, decoy any, path ...any) {
	section(s.whole, path)[key] = spell(-1)
	layer := s.pick(0)
	if earlier := s.pick(0); earlier < layer {
		section(s.layers[earlier], path)[key] = decoy
	}
	value := spell(layer)
	if rapid.Bool().Draw(s.t, "through a variable") {
		s.vars++
		name, setter := fmt.Sprint("v", s.vars), s.pick(0)
		section(s.layers[0], []any{"vars"})[name] = decoy
		section(s.layers[setter], []any{"vars"})[name], value = value, "${vars."+name+"}"
	}
	section(s.layers[layer], path)[key] = value
}

func TestLayersGiveTheTasksOfOneFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write := func(name string, content any) string {
		data, ok := content.([]byte)
		if !ok {
			data, _ = json.Marshal(content)
		}
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for _, name := range []string{"a", "b", "decoy"} {
		write(name+".json", mapping{"apiVersion": "v1", "kind": "ConfigMap", "metadata": mapping{"name": name}})
	}
	tasksOf := func(t *rapid.T, path string) (*clusterctl.Spec, mapping) {
		spec, err := clusterctl.Load(path)
		if err != nil {
			t.Fatal(err)
		}
		graph, err := spec.Graph(t.Context(), clusterctl.Events{})
		if err != nil {
			t.Fatal(err)
		}
		tasks := mapping{}
		for _, task := range graph.Tasks() {
			var content any
			if record, ok := task.(*dns.RecordSet); ok {
				content = []any{record.TTL, record.Values, record.Placeholder}
			} else {
				content = task.(kube.Task).Desired()
			}
			tasks[string(task.Meta().Key)] = []any{task.Meta().Group, content}
		}
		return spec, tasks
	}
	rapid.Check(t, func(t *rapid.T) {
		s := &scatter{t: t, whole: mapping{}}
		for range rapid.IntRange(2, 4).Draw(t, "layers") {
			s.layers = append(s.layers, mapping{})
		}
		last := len(s.layers) - 1
		is := func(value any) func(int) any { return func(int) any { return value } }
		s.set("zone", is("example.com"), "example.org", "spec", "dns")
		s.set("version", is("1.34"), "1.30", "spec", "kubernetes")
		for i := range rapid.IntRange(0, 4).Draw(t, "records") {
			record := mapping{"name": fmt.Sprintf("r%d.example.com", i), "type": "TXT"}
			text := rapid.StringMatching(`(no|007|1\.30|a: b|#|'|\$\{HOME\}|\{\{ \}\}|[a-z]){1,3}`).Draw(t, "text")
			s.set("values", is([]string{text}), []string{"decoy", "too"}, "spec", "dns", "records", record)
			s.set("ttl", is(60+i), 999, "spec", "dns", "records", record)
		}
		for _, name := range []string{"a", "b"} {
			entry := mapping{"name": name}
			s.set("path", func(layer int) any {
				return map[bool]string{true: "../"}[layer >= 0 && layer < last] + name + ".json"
			}, "decoy.json", "spec", "manifests", entry)
			s.set("namespace", is("shop"), "decoy", "spec", "manifests", entry)
			s.set("enabled", is(rapid.Bool().Draw(t, "enabled")), rapid.Bool().Draw(t, "enabled before"),
				"spec", "manifests", entry)
		}
		addon := []any{"spec", "addons", "metricsServer"}
		s.set("replicas", is(2), 5, addon...)
		s.set("team", is("1.30"), "decoy", append(addon, "labels")...)
		s.set("tier", is("no"), "decoy", append(addon, "labels")...)
		for i, layer := 0, 0; i < 3; i++ {
			layer = s.pick(layer)
			patch := mapping{
				"kind": "Service", "patch": mapping{
					"metadata": mapping{"annotations": mapping{"last": fmt.Sprint(i), fmt.Sprint("p", i): "x"}},
				},
			}
			for _, file := range []mapping{s.whole, s.layers[layer]} {
				patches, _ := section(file, addon)["patches"].([]mapping)
				section(file, addon)["patches"] = append(patches, patch)
			}
		}

		for _, file := range []mapping{s.whole, s.layers[last]} {
			file["apiVersion"], file["kind"], file["metadata"] = "clusterctl.dev/v1", "Cluster", mapping{
				"name": "prod.example.com",
			}
		}
		var extends []string
		for i, layer := range s.layers[:last] {
			layer["extends"] = extends[:rapid.IntRange(0, i).Draw(t, "extended twice")]
			extends = append(extends, write(fmt.Sprintf("layers/%d.json", i), layer))
		}
		s.layers[last]["extends"] = extends
		_, want := tasksOf(t, write("whole.json", s.whole))
		layered, got := tasksOf(t, write("last.json", s.layers[last]))
		merged, err := layered.Cluster.Merged(rapid.Bool().Draw(t, "origins"))
		if err != nil {
			t.Fatal(err)
		}
		_, printed := tasksOf(t, write("merged.yaml", merged))
		if diff := cmp.Diff(want, got) + cmp.Diff(want, printed); diff != "" {
			t.Fatal(diff)
		}
	})
}
