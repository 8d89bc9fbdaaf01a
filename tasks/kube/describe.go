package kube

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/upup"
)

// view returns a copy of an object without what is not its content: status, versions, marks and aliases.
func view(object *unstructured.Unstructured) map[string]any {
	content := maps.Clone(object.Object)
	delete(content, "status")
	metadata := maps.Clone(mapAt(content, "metadata"))
	for _, key := range serverMetadata() {
		delete(metadata, key)
	}
	content["metadata"] = metadata
	content = clone(content)
	delete(mapAt(content, "metadata", "annotations"), "deprecated.daemonset.template.generation")
	stripMarks(content)
	if pod := podSpecOf(content); pod["serviceAccount"] == pod["serviceAccountName"] {
		delete(pod, "serviceAccount")
	}
	return content
}

// managed returns the part of a live object that the item is about.
func (t *Target) managed(it *item, live *unstructured.Unstructured) map[string]any {
	var mine, all fieldSet
	for _, m := range managersOf(live) {
		all = union(all, m.fields())
		if m.holdsMarks() || m.name() == t.owner.manager() || it.rewrite != nil && slices.Contains(it.rewrite.from, m.name()) {
			mine = union(mine, m.fields())
		}
	}
	want := it.want
	if want == nil {
		want = it.identity()
	}
	part := asMap(managedPart(live.Object, want.Object, mine, all))
	if replicasOf(want) == nil {
		delete(mapAt(part, "spec"), "replicas")
	}
	return view(&unstructured.Unstructured{Object: part})
}

// identity returns an object with nothing but the item's name.
func (it *item) identity() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(it.kind)
	object.SetNamespace(it.namespace)
	object.SetName(it.name)
	return object
}

// describe adds what people and saved plans need to a step whose action is settled.
func (p *planner) describe(it *item) {
	step := it.step
	if step.Action == upup.NoOp {
		return
	}
	live := it.live
	if step.Action == upup.Create {
		live = nil
	}
	if it.want != nil {
		step.After = it.redact(view(it.want))
	}
	if live != nil {
		step.Before = it.redact(p.managed(it, live))
	}
	switch step.Action {
	case upup.Create:
		step.Fields = highlights(it, view(it.creation()))
	case upup.Replace:
		step.Effects = append(step.Effects, "the object is gone for a moment and gets a new UID")
		fallthrough
	case upup.Update:
		step.Effects = append(step.Effects, podEffects(it)...)
	case upup.Delete:
		step.Effects = append(step.Effects, podEffects(it)...)
		if spec := mapAt(live.Object, "spec"); spec["volumeClaimTemplates"] != nil &&
			stringAt(spec, "persistentVolumeClaimRetentionPolicy", "whenDeleted") != "Delete" {
			step.Effects = append(step.Effects, "its pods' claims and their data are kept")
		}
	}
	if _, isEtcd := it.task.(*EtcdEndpoint); isEtcd {
		describeEtcd(step, live, it.want)
	}
}

// highlights picks the fields of a new object that people look for.
func highlights(it *item, content map[string]any) []upup.Field {
	var fields []upup.Field
	add := func(value any, path ...any) {
		if value != nil {
			fields = append(fields, it.redactField(difference{path: path, after: value}))
		}
	}
	spec := mapAt(content, "spec")
	if pod := podSpecOf(content); pod != nil {
		add(spec["replicas"], "spec", "replicas")
		for _, container := range listAt(pod, "containers") {
			add(asMap(container)["image"], "containers", listItem{label: stringAt(asMap(container), "name")}, "image")
		}
	}
	switch it.kind.GroupKind().String() {
	case "Service":
		for _, key := range []string{"type", "clusterIP", "externalIPs", "externalName"} {
			add(spec[key], "spec", key)
		}
	case "Secret", "ConfigMap":
		const mostKeys, longest = 10, 2000
		data := mapAt(content, "data")
		for _, key := range slices.Sorted(maps.Keys(data))[:min(len(data), mostKeys)] {
			if text := stringAt(data, key); len(text) > longest {
				add(fmt.Sprintf("(%d bytes)", len(text)), "data", key)
			} else {
				add(data[key], "data", key)
			}
		}
		if len(data) > mostKeys {
			add(fmt.Sprintf("(%d more keys)", len(data)-mostKeys), "data")
		}
	}
	return fields
}

// podEffects says what a change of a live workload does to its pods.
func podEffects(it *item) []string {
	if !isWorkload(it.kind.GroupKind()) {
		return nil
	}
	pods := "its pods"
	for _, path := range [][]string{{"spec", "replicas"}, {"status", "desiredNumberScheduled"}} {
		if count, ok := valueAt(it.live.Object, path...).(int64); ok {
			if pods = fmt.Sprintf("its %d pods", count); count == 1 {
				pods = "its pod"
			}
			if count == 0 {
				return nil
			}
		}
	}
	rolls := slices.ContainsFunc(it.step.Fields, func(f upup.Field) bool { return strings.HasPrefix(f.Path, "spec.template") })
	switch {
	case it.step.Action == upup.Delete:
		return []string{"stops " + pods}
	case it.step.Action == upup.Replace:
		return []string{"restarts " + pods + ", all at once"}
	case rolls && stringAt(it.live.Object, "spec", "updateStrategy", "type") != "OnDelete" && !hasAnyPrefix(it.kind.Kind, "Replica", "Job"):
		return []string{"restarts " + pods}
	}
	return nil
}
