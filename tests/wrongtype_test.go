package tests

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"sigs.k8s.io/yaml"

	"github.com/clusterctl/clusterctl/model"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tests/internal/checkout"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

var wrongTypeRounds = flag.Int("wrong-types", 12,
	"how many sets of updates with wrong types to plan; 1000 is all of them")

var everyType = []any{nil, true, -7, 1.5, "text", []any{}, []any{nil}, []any{"a", []any{1}},
	[]any{map[string]any{"name": []any{}}},
	map[string]any{}, map[string]any{"name": map[string]any{"a": nil}}}

// withEveryType calls visit with a copy of value for each place in it and each type, and that place's JSON Pointer.
func withEveryType(value any, pointer string, visit func(changed any, pointer string, put any)) {
	for _, other := range everyType {
		visit(other, pointer, other)
	}
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			withEveryType(value[key], pointer+"/"+strings.ReplaceAll(key, "/", "~1"),
				func(child any, pointer string, put any) {
					changed := maps.Clone(value)
					changed[key] = child
					visit(changed, pointer, put)
				})
		}
	case []any:
		for i := range value {
			withEveryType(value[i], fmt.Sprint(pointer, "/", i), func(child any, pointer string, put any) {
				changed := slices.Clone(value)
				changed[i] = child
				visit(changed, pointer, put)
			})
		}
	}
}

const wrongTypeSpec = "apiVersion: clusterctl.dev/v1\nkind: Cluster\nmetadata: {name: prod.example.com}\nspec:\n  " +
	"kubernetes: {serviceCIDR: 10.96.0.0/16}\n  "

func buildInMemory(t *testing.T, fields string, manifests []byte) (*upup.Graph, error) {
	t.Helper()
	defer func() {
		if cause := recover(); cause != nil {
			t.Logf("%s\n%s", fields, manifests)
			panic(cause)
		}
	}()
	cluster, err := v1.Load("cluster.yaml", []byte(wrongTypeSpec+fields))
	if err != nil {
		return nil, err
	}
	return model.Build(cluster, fstest.MapFS{"app.yaml": {Data: manifests}}, ".")
}

func asDocuments(t *testing.T, objects ...any) (text []byte) {
	t.Helper()
	for _, object := range objects {
		data, err := json.Marshal(object)
		if err != nil {
			t.Fatal(err)
		}
		text = fmt.Appendf(text, "---\n%s\n", data)
	}
	return text
}

func objectsIn(t *testing.T, name string) (objects []any) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", "wrongtype", name))
	if err != nil {
		t.Fatal(err)
	}
	for document := range bytes.SplitSeq(text, []byte("\n---\n")) {
		var object any
		if err := yaml.Unmarshal(document, &object); err != nil {
			t.Fatal(err)
		}
		objects = append(objects, object)
	}
	return objects
}

// No value of any type, anywhere in a manifest, makes a command panic.
func TestWrongTypes(t *testing.T) {
	t.Parallel()
	const entry = "manifests: [{name: app, path: app.yaml}]"
	applied := objectsIn(t, "applied.yaml")
	objects := slices.Concat(applied, objectsIn(t, "planned.yaml"))

	// One refusal would hide all other objects from the later steps, so only what is accepted goes on.
	variants, most := make([][]any, len(objects)), 0
	var renamed []any
	for i, object := range objects {
		withEveryType(object, "", func(changed any, pointer string, _ any) {
			if _, err := buildInMemory(t, entry, asDocuments(t, changed)); err != nil || pointer == "/kind" ||
				pointer == "/apiVersion" {
				return
			}
			variants[i] = append(variants[i], changed)
			twin := nested.AsMap(nested.Copy(changed, true))
			nested.Map(twin, "metadata")["name"] = fmt.Sprint("variant-", len(renamed))
			renamed = append(renamed, twin)
		})
		most = max(most, len(variants[i]))
	}
	if len(renamed) < 2000 {
		t.Fatalf("only %d variants are accepted", len(renamed))
	}
	// Order is inferred between objects, so each variant also meets the others.
	for round := range most {
		var set []any
		for _, choices := range variants {
			set = append(set, choices[round%len(choices)])
		}
		_, _ = buildInMemory(t, entry, asDocuments(t, set...))
	}

	binary, dir, env := checkout.Build(t), t.TempDir(), []string{"HOME=" + t.TempDir()}
	run := func(manifests []any, args string, allowed ...int) {
		t.Helper()
		text := asDocuments(t, manifests...)
		for name, data := range map[string][]byte{"cluster.yaml": []byte(wrongTypeSpec + entry), "app.yaml": text} {
			if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		cmd := exec.CommandContext(t.Context(), binary, strings.Fields(args)...)
		cmd.Dir, cmd.Env = dir, env
		output, _ := cmd.CombinedOutput()
		if !slices.Contains(allowed, cmd.ProcessState.ExitCode()) || bytes.Contains(output, []byte("\ngoroutine ")) {
			t.Fatalf("clusterctl %s: %v\n%.4000s\nwith\n%.8000s", args, cmd.ProcessState, output, text)
		}
	}
	for _, args := range []string{"render", "graph", "export terraform --out terraform"} {
		run(renamed, args, 0)
	}

	env = append(env, sandboxtest.Start(t, sandbox.Options{NoDNS: true, NoControllers: true}).Env()...)
	run(applied, "update --yes --wait=false", 0)
	run(slices.Concat(applied, renamed), "plan", 1)                                              // each as a creation
	for i, round := range rand.New(rand.NewPCG(1, 1)).Perm(most)[:min(*wrongTypeRounds, most)] { // and some as updates
		var set []any
		for _, choices := range variants {
			set = append(set, choices[round%len(choices)])
		}
		commands := []string{"plan", "plan -o json --out saved.plan --adopt --force-conflicts --allow-destructive",
			"plan -o markdown", "status"}
		run(set, commands[i%len(commands)], 0, 1, 2)
	}
}

func TestWrongTypesInPatches(t *testing.T) {
	t.Parallel()
	graph, err := buildInMemory(t, "addons: {clusterDNS: {replicas: 2}}", nil)
	if err != nil {
		t.Fatal(err)
	}
	tried := 0
	for _, task := range graph.Tasks() {
		object := task.(*kube.Manifest).Object
		if object.GetKind() != "Deployment" {
			continue
		}
		withEveryType(object.Object, "", func(changed any, pointer string, put any) {
			patch := map[string]any{"kind": object.GetKind(), "patch": changed}
			if tried++; tried%2 == 0 { // the number of types is odd, so each gets its turn in both forms
				patch = map[string]any{
					"kind":      object.GetKind(),
					"jsonPatch": []any{map[string]any{"op": "replace", "path": pointer, "value": put}},
				}
			}
			text, _ := json.Marshal(patch)
			if _, err := buildInMemory(t, fmt.Sprintf("addons: {clusterDNS: {replicas: 2, patches: [%s]}}", text),
				nil); err != nil && !strings.HasPrefix(err.Error(), "cluster.yaml:6: ") {
				t.Errorf("%s: the error names no place: %v", text, err)
			}
		})
	}
}
