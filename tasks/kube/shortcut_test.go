package kube_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

// subjects have keyed, atomic and defaulted parts of every sort.
var subjects = map[string]string{
	"deployments": edit(deployment, "serviceAccountName: web", `nodeSelector: {disk: ssd}
      automountServiceAccountToken: false
      tolerations: [{key: a, operator: Exists}, {key: b, value: x}]
      initContainers: [{name: one, image: i, args: [x, z], ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53}]}, {name: two, image: i}]`,
		"{name: B, value: b}", `{name: B, value: ""}, {name: C, valueFrom: {fieldRef: {fieldPath: metadata.name}}}`),
	"services":   edit(service, "port: 80}", "port: 80}, {name: dns, port: 53, protocol: UDP}"),
	"configmaps": edit(configMap, "name: settings", "name: settings, labels: {tier: web}"),
	"networkpolicies": `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: p, namespace: $NS},
	  spec: {podSelector: {}, ingress: [{ports: [{port: 80}], from: [{podSelector: {matchLabels: {a: b}}}]}]}}`,
}

var shortcutScenarios = []scenario{{"shortcut-agrees-with-the-dry-run", func(c *cluster) {
	random := rand.New(rand.NewPCG(1, 2))
	config := c.world.RESTConfig()
	config.WarningHandler = rest.NoWarnings{}
	client := dynamic.NewForConfigOrDie(config)
	verdicts := map[bool]int{}
	for round := range 240 {
		plural := []string{"deployments", "services", "deployments", "networkpolicies", "deployments", "configmaps"}[round%6]
		tasks := c.tasks(subjects[plural])
		desired := tasks[0].(kube.Task).Desired()
		objects := client.Resource(desired.GroupVersionKind().GroupVersion().WithResource(plural)).Namespace(c.namespace)
		if trouble := c.execute(c.plan(tasks)); trouble != "" {
			c.Fatal(trouble)
		}
		live, err := objects.Get(c.Context(), desired.GetName(), metav1.GetOptions{})
		if err != nil {
			c.Fatal(err)
		}
		desired.SetLabels(live.GetLabels())
		desired.SetAnnotations(live.GetAnnotations())

		var edits []string
		for range 1 + random.IntN(2) {
			section := map[bool]string{true: "data", false: "spec"}[plural == "configmaps"]
			live.Object[section] = mutate(random, live.Object[section], section, &edits)
		}
		live.SetResourceVersion("")
		if live, err = objects.Update(c.Context(), live, metav1.UpdateOptions{FieldManager: "someone"}); err == nil {
			body, _ := json.Marshal(desired.Object)
			result, err := objects.Patch(c.Context(), desired.GetName(), types.ApplyPatchType, body,
				metav1.PatchOptions{FieldManager: "clusterctl/" + c.owner, Force: new(true), DryRun: []string{metav1.DryRunAll}})
			differs := err != nil || !reflect.DeepEqual(content(live), content(result))
			plan := c.plan(tasks)
			if ours := plan.Steps()[0].Action != upup.NoOp; ours != differs {
				c.Errorf("round %d, %s after %q: the dry run differs: %v (%v), but the plan is:\n%s", round, plural, edits, differs, err, c.show(plan))
			}
			verdicts[differs]++
		}
		if err := objects.Delete(c.Context(), desired.GetName(), metav1.DeleteOptions{}); err != nil {
			c.Fatal(err)
		}
	}
	if verdicts[true] < 40 || verdicts[false] < 15 {
		c.Errorf("too few edits of one sort were valid: %v", verdicts)
	}
}}}

func content(object *unstructured.Unstructured) []any {
	return []any{object.Object["spec"], object.Object["data"]}
}

// mutate edits, deletes, adds or reorders something at a random place below value.
func mutate(random *rand.Rand, value any, path string, edits *[]string) any {
	note := func(what string) { *edits = append(*edits, what+" "+path) }
	switch value := value.(type) {
	case map[string]any:
		keys := slices.Sorted(maps.Keys(value))
		// The pod's spec is where most of the variety is.
		for _, rich := range []string{"template", "spec", "containers", "initContainers"} {
			if value[rich] != nil {
				keys = append(keys, rich, rich, rich, rich, rich, rich)
			}
		}
		if len(keys) == 0 || random.IntN(12) == 0 {
			note("add to")
			value["extra"], value["matchLabels"] = "x", map[string]any{"extra": "x"}
			if random.IntN(2) == 0 {
				delete(value, "matchLabels")
			}
			return value
		}
		key := keys[random.IntN(len(keys))]
		if random.IntN(7) == 0 {
			note("delete " + key + " of")
			delete(value, key)
		} else {
			value[key] = mutate(random, value[key], path+"."+key, edits)
		}
		return value
	case []any:
		switch i := random.IntN(max(len(value), 1)); {
		case len(value) > 1 && random.IntN(3) == 0:
			note("reorder")
			slices.Reverse(value)
		case len(value) == 0 || random.IntN(8) == 0:
			note("extend")
			return slices.Insert(value, i, any(map[string]any{"name": "extra", "image": "x", "key": "x", "port": int64(99)}))
		case random.IntN(8) == 0:
			note("shorten")
			return slices.Delete(value, i, i+1)
		default:
			value[i] = mutate(random, value[i], fmt.Sprint(path, ".", i), edits)
		}
		return value
	case string:
		note("edit")
		return value + "1"
	case int64:
		note("edit")
		return value + 1
	case bool:
		note("edit")
		return !value
	}
	return value
}
