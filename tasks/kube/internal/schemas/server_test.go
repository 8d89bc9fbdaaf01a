package schemas

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/upup/nested"
)

var (
	seed = flag.Uint64("seed", 1, "picks the CRDs and their objects")
	crds = flag.Int("crds", 16, "how many CRDs are generated")
)

func TestAsTheServer(t *testing.T) {
	config := sandboxtest.Start(t, sandbox.Options{NoControllers: true, NoDNS: true}).RESTConfig()
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	client := dynamic.NewForConfigOrDie(config)
	apply := func(object *unstructured.Unstructured, dryRun ...string) (*unstructured.Unstructured, error) {
		body, err := json.Marshal(object.Object)
		if err != nil {
			t.Fatal(err)
		}
		resource := object.GroupVersionKind().GroupVersion().WithResource(strings.ToLower(object.GetKind()) + "s")
		return client.Resource(resource).Namespace(object.GetNamespace()).Patch(t.Context(), object.GetName(),
			types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: "test", DryRun: dryRun})
	}
	isError := func(f Finding) bool { return !f.Warning }

	t.Run("built-in", func(t *testing.T) {
		for _, container := range []string{
			"tty: true", "tty: 'true'", "ttty: true", "TTY: true", "ttty: null", "args: [a, 1]", "args: a", "args: {}",
			"ports: [{containerPort: 80.0}]", "ports: [{containerPort: 80.5}]", "ports: [{containerPort: '80'}]",
			"ports: [{containerPort: 4294967376}]", "resources: []", "resources: {limits: {cpu: 0.5, memory: 1Gi}}",
			"resources: {limits: {memory: 1GB}}", "resources: {limits: {memory: {}}}", "workingDir: 1",
			"env: [{name: A}, {name: B}]", "env: [{name: A}, {name: A}]", "env: [{name: A, value: true}]",
			"livenessProbe: {tcpSocket: {port: web}}", "livenessProbe: {tcpSocket: {port: 80}}",
			"livenessProbe: {tcpSocket: {port: true}}",
		} {
			object := ssa.Normalize(parse(t,
				`{apiVersion: apps/v1, kind: Deployment, metadata: {name: a, namespace: default},
				spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
				spec: {containers: [{name: a, image: a, `+container+`}]}}}}`))
			findings, _ := New(nil, at(30)).Check(t.Context(), Object{Unstructured: object})
			if _, err := apply(object, "All"); slices.ContainsFunc(findings, isError) != (err != nil) {
				t.Errorf("%s: we find %v, and the server %v", container, findings, err)
			}
		}
	})

	t.Run("custom", func(t *testing.T) {
		g, verdicts := generator{t, rand.New(rand.NewPCG(*seed, 0))}, map[string]int{}
		for i := range *crds {
			kind, root := "Thing"+strconv.Itoa(i), g.root()
			crd := parse(t, fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
				metadata: {name: thing%ds.example.com}, spec: {group: example.com, scope: Cluster,
				names: {kind: %s, plural: thing%[1]ds}, versions: [{name: v1, served: true, storage: true}]}}`,
				i, kind))
			nested.Maps(crd.Object, "spec", "versions")[0]["schema"] = map[string]any{"openAPIV3Schema": root.schema}
			if _, err := apply(crd); err != nil {
				t.Fatal(err)
			}
			checker := New([]*unstructured.Unstructured{crd}, at(30))
			if findings, _ := checker.Check(t.Context(), Object{Unstructured: crd}); len(findings) > 0 {
				t.Errorf("the CRD: %v", findings)
			}
			for range 50 {
				object := &unstructured.Unstructured{Object: nested.AsMap(root.value())}
				object.Object["metadata"] = g.mostly("{name: a, labels: {a: b}}", "{name: A}",
					"{name: a, labels: {a: b c}}",
					"{name: a, finalizers: a}")
				object.SetGroupVersionKind(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: kind})
				object = ssa.Normalize(object)
				findings, _ := checker.Check(t.Context(), Object{Unstructured: object})
				ssa.SettleNulls(object.Object, func() map[string]any { return root.schema })
				stored, err := apply(object, "All")
				for start := time.Now(); apierrors.IsNotFound(err) && time.Since(start) < time.Minute; {
					time.Sleep(20 * time.Millisecond)
					stored, err = apply(object, "All")
				}
				verdict := "rejected"
				var dropped, warned []nested.Pointer
				if err == nil {
					verdict, dropped = "accepted", missing(object.Object, stored.Object, "")
					for _, f := range findings {
						verdict, warned = "pruned", append(warned, f.At)
					}
				}
				slices.Sort(dropped)
				slices.Sort(warned)
				if verdicts[verdict]++; slices.ContainsFunc(findings, isError) != (err != nil) ||
					!slices.Equal(dropped, warned) && len(dropped) <= mostFindings {
					text, _ := json.Marshal([]any{object.Object, root.schema})
					t.Fatalf("we find %v; the server drops %v and says %v\n%s", findings, dropped, err, text)
				}
			}
		}
		if t.Log(verdicts); min(verdicts["accepted"], verdicts["rejected"], verdicts["pruned"]) < *crds {
			t.Error("the objects are too much alike")
		}
	})
}

// missing lists the fields that were sent and not stored.
func missing(sent, stored any, at nested.Pointer) (fields []nested.Pointer) {
	for key, value := range nested.AsMap(sent) {
		if kept, found := nested.AsMap(stored)[key]; found {
			fields = append(fields, missing(value, kept, at.Child(key))...)
		} else {
			fields = append(fields, at.Child(key))
		}
	}
	list, _ := sent.([]any)
	for i, item := range list {
		fields = append(fields, missing(item, child(stored, strconv.Itoa(i)), at.Child(strconv.Itoa(i)))...)
	}
	return fields
}

type generator struct {
	t *testing.T
	*rand.Rand
}

// shape is a schema, and a source of values that mostly fit it.
type shape struct {
	schema map[string]any
	value  func() any
}

func (g generator) yaml(text string) any { return parse(g.t, "value: "+text).Object["value"] }

func (g generator) mostly(usual string, others ...string) any {
	if g.IntN(8) > 0 {
		return g.yaml(usual)
	}
	return g.yaml(others[g.IntN(len(others))])
}

func (g generator) root() shape {
	spec := g.object(2)
	root := shape{map[string]any{"type": "object", "properties": map[string]any{"spec": spec.schema}}, func() any {
		content := nested.AsMap(g.mostly("{}", "{}", "{spek: 1}"))
		content["spec"] = spec.value()
		return content
	}}
	if g.IntN(4) == 0 {
		root.schema["x-kubernetes-preserve-unknown-fields"] = true
	}
	return root
}

func (g generator) object(depth int) shape {
	fields, properties := map[string]shape{}, map[string]any{}
	for _, name := range []string{"a", "b.c", "d-e"} {
		fields[name] = g.any(depth - 1)
		properties[name] = fields[name].schema
	}
	s := shape{map[string]any{"type": "object", "properties": properties}, func() any {
		content := nested.AsMap(g.mostly("{}", "{}", "{typo: 1}", "{typo: null}", "{x.y: {z: 1}}"))
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			if g.IntN(6) > 0 {
				content[name] = fields[name].value()
			}
		}
		return content
	}}
	maps.Copy(s.schema, nested.AsMap(g.yaml([]string{
		"{}", "{}", "{required: [a]}", "{x-kubernetes-preserve-unknown-fields: true}", "{minProperties: 2}",
	}[g.IntN(5)])))
	return s
}

func (g generator) any(depth int) shape {
	if depth > 0 {
		switch item := g.any(depth - 1); g.IntN(5) {
		case 0:
			return g.object(depth)
		case 1:
			return shape{map[string]any{"type": "array", "maxItems": int64(9), "items": item.schema},
				func() any { return []any{item.value(), item.value()} }}
		case 2:
			return shape{map[string]any{"type": "object", "maxProperties": int64(9),
				"additionalProperties": item.schema},
				func() any { return map[string]any{"k.l/m": item.value()} }}
		}
	}
	// Each has a schema, a value that fits, and values that may not.
	leaves := [][]string{
		{"{type: string, pattern: '^a+$', maxLength: 3}", "aa", "b", "aaaa"},
		{"{type: string, enum: [a, b], default: a}", "b", "c"},
		{"{type: string, format: date-time, nullable: true}", "'2020-01-02T03:04:05Z'", "noon"},
		{"{type: integer, minimum: 1, maximum: 9}", "5", "5.0", "5.5", "0", "10"},
		{"{type: number, multipleOf: 0.5}", "1.5", "2", "1.2"},
		{"{type: boolean}", "true", "'true'"},
		{"{x-kubernetes-int-or-string: true}", "1", "a", "1.5"},
		{"{x-kubernetes-preserve-unknown-fields: true}", "{a: {b: null}}", "[1]"},
		{"{type: object}", "{}", "{a: 1}", "{a: {b: 1}, c: 2}"},
		{"{type: object, additionalProperties: true}", "{a: 1}", "{a: {b: 1}}"},
		{"{type: array, items: {type: string}, x-kubernetes-list-type: set}", "[a, b]", "[a, a]", "[null]"},
		{`{type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [k, p], items: {type: object,
			required: [k], properties: {k: {type: string}, p: {type: integer, default: 1}}}}`,
			"[{k: a}, {k: a, p: 2}]", "[{k: a}, {k: a, p: 1}]", "[{p: 1}]", "[{k: a, q: 1}]"},
		{`{type: object, properties: {low: {type: integer, default: 3}, high: {type: integer}}, required: [high],
			x-kubernetes-validations: [{rule: self.low < self.high}]}`,
			"{high: 4}", "{high: 3}", "{low: 1, high: 2.0}", "{low: null, high: 2}", "{low: 1}"},
		{`{type: string, maxLength: 40, x-kubernetes-validations: [{rule: 'isQuantity(self)', message: no quantity}]}`,
			"1Gi", "1GB", "much"},
		{`{type: object, properties: {a: {type: string}, b: {type: string}}, oneOf: [{required: [a]}, ` +
			`{required: [b]}]}`,
			"{a: x}", "{a: x, b: x}"},
		{"{type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}",
			"{apiVersion: v1, kind: A, metadata: {name: a}, b: c}", "{kind: A}",
			"{apiVersion: v1, kind: A, metadata: {labels: {a: b c}}}",
			"{apiVersion: v1, kind: A, metadata: {name: 1}}"},
	}
	leaf := leaves[g.IntN(len(leaves))]
	return shape{nested.AsMap(g.yaml(leaf[0])), func() any {
		return g.mostly(leaf[1], slices.Concat(leaf[2:], leaf[2:], []string{"null", "7", "text", "{}", "[]"})...)
	}}
}
