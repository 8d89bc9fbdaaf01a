package kube_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	random := rand.New(rand.NewPCG(*seed, 2))
	plurals := []string{"deployments", "services", "deployments", "networkpolicies", "deployments", "configmaps"}
	var tasks []upup.Task
	for i := range 240 {
		tasks = append(tasks, c.tasks(subjects[plurals[i%len(plurals)]])...)
		tasks[i].(*kube.Manifest).Object.SetName(fmt.Sprint("subject-", i))
	}
	c.same(c.execute(c.plan(tasks)))

	differs, edits, verdicts := map[upup.Key]bool{}, map[upup.Key][]string{}, map[bool]int{}
	for i, task := range tasks {
		plural, desired := plurals[i%len(plurals)], task.(kube.Task).Desired()
		objects, section := c.objects(desired,
			plural), map[bool]string{true: "data", false: "spec"}[plural == "configmaps"]
		live, err := objects.Get(c.Context(), desired.GetName(), metav1.GetOptions{})
		c.must(err)
		desired.SetLabels(live.GetLabels())
		desired.SetAnnotations(live.GetAnnotations())

		var made []string
		for range 1 + random.IntN(2) {
			live.Object[section] = mutate(random, live.Object[section], section, &made)
		}
		live.SetResourceVersion("")
		if live, err = objects.Update(c.Context(), live, metav1.UpdateOptions{FieldManager: "someone"}); err == nil {
			result, err := objects.Apply(c.Context(), desired.GetName(), desired,
				metav1.ApplyOptions{FieldManager: "clusterctl/" + c.owner, Force: true,
					DryRun: []string{metav1.DryRunAll}})
			verdict := err != nil || !reflect.DeepEqual(live.Object[section], result.Object[section])
			differs[task.Meta().Key], edits[task.Meta().Key] = verdict, made
			verdicts[verdict]++
		}
	}
	for _, step := range c.plan(tasks).Steps() {
		if step.Err != nil || (step.Action != upup.NoOp) != differs[step.Address] {
			c.Errorf("%s after %q: the dry run differs: %v, but the plan has %s %v %v",
				step.Address, edits[step.Address], differs[step.Address], step.Action, step.Fields, step.Err)
		}
	}
	if verdicts[true] < 40 || verdicts[false] < 15 {
		c.Errorf("too few edits of one sort were valid: %v", verdicts)
	}
}}}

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
			return slices.Insert(value, i,
				any(map[string]any{"name": "extra", "image": "x", "key": "x", "port": int64(99)}))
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
