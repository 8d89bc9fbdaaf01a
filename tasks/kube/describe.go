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
	if mayHoldNulls(object.GroupVersionKind().GroupKind()) {
		content = asMap(copyJSON(content, true))
		markNulls(content)
	}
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
		step.Effects = slices.Concat(step.Effects, []string{"the object is gone for a moment and gets a new UID"}, podEffects(it), claimEffects(live))
	case upup.Update:
		step.Effects = append(step.Effects, podEffects(it)...)
	case upup.Delete:
		step.Effects = slices.Concat(step.Effects, podEffects(it), claimEffects(live))
	}
	if _, isEtcd := it.task.(*EtcdEndpoint); isEtcd {
		describeEtcd(step, live, it.want)
	} else if successor := p.items[etcdKey(etcdClusterOf(it))]; successor != nil && step.Action == upup.Delete {
		guardMajority(step, etcdView(live), etcdView(successor.want)) // the cluster moves to another namespace
	}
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

// claimEffects says what becomes of a StatefulSet's data when it is deleted.
func claimEffects(live *unstructured.Unstructured) []string {
	switch {
	case takesItsClaims(live):
		return []string{"its pods' claims and their data are deleted"}
	case valueAt(live.Object, "spec", "volumeClaimTemplates") != nil:
		return []string{"its pods' claims and their data are kept"}
	}
	return nil
}
