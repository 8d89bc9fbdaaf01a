package ssa

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// merge works out locally what an apply would make of a live object, given which fields are ours and which are others'.
type merge struct {
	// dropUnowned leaves out what no manager holds, which is mostly defaults, so that the server chooses them afresh.
	dropUnowned bool
	// isDefault reports whether a key inside a value that is replaced whole is the server's addition.
	isDefault func(key string) bool
}

func (m merge) object(want, live *unstructured.Unstructured, mine, others fields) *unstructured.Unstructured {
	merged := m.maps(want.Object, live.Object, mine, others, "")
	metadata := nested.Map(merged, "metadata")
	for _, key := range serverMetadata() {
		if value := nested.Value(live.Object, "metadata", key); value != nil {
			metadata[key] = value
		}
	}
	delete(nested.Map(metadata, "annotations"), marks.LastApplied)
	// Whoever holds these, losing them would scale the workload, restart its pods, or lose its history or its cleanup.
	for _, path := range [][]string{
		{"spec", "replicas"},
		{"spec", "template", "metadata", "annotations", restartedAt},
		{"metadata", "annotations", "deployment.kubernetes.io/revision"},
		{"metadata", "annotations", "deprecated.daemonset.template.generation"},
		{"metadata", "finalizers"},
		{"metadata", "ownerReferences"},
	} {
		if value := nested.Value(live.Object, path...); value != nil && nested.Value(merged, path...) == nil {
			nested.EnsureMap(merged, path[:len(path)-1]...)[path[len(path)-1]] = value
		}
	}
	return &unstructured.Unstructured{Object: merged}
}

func (m merge) value(want, live any, mine, others fields, parent, name string) any {
	wantList, isList := want.([]any)
	liveList, wasList := live.([]any)
	granular := mine.granular() || others.granular()
	switch {
	case granular && isList && wasList:
		return m.lists(wantList, liveList, mine, others, name)
	case nested.AsMap(want) != nil && nested.AsMap(live) != nil && (granular || !mine.member && !others.member):
		return m.maps(nested.AsMap(want), nested.AsMap(live), mine, others, name)
	case live != nil && matches(want, live, parent, name, m.isDefault):
		return nested.Copy(live, false)
	}
	return nested.Copy(want, false)
}

func (m merge) maps(want, live map[string]any, mine, others fields, name string) map[string]any {
	out := make(map[string]any, len(live))
	for key, value := range want {
		out[key] = m.value(value, live[key], mine.at(key), others.at(key), name, key)
	}
	for key, value := range live {
		if _, stated := want[key]; stated {
			continue
		}
		if left := m.leftover(value, mine.at(key), others.at(key), key); left != nil {
			out[key] = left
		}
	}
	return out
}

func (m merge) lists(want, live []any, mine, others fields, name string) []any {
	out := make([]any, len(want))
	paired := make([]bool, len(live))
	for i, item := range want {
		out[i] = nested.Copy(item, false)
		if j := slices.IndexFunc(live, func(l any) bool { return sameItem(item, l, mine, others) }); j >= 0 {
			paired[j] = true
			out[i] = m.value(item, live[j], mine.item(live[j]), others.item(live[j]), "", name)
		}
	}
	for j, item := range live {
		// An item that we drop goes whole, unless it is just as much another manager's: a part of one means nothing.
		ours, theirs := mine.item(item), others.item(item)
		if paired[j] || ours.exists() && (!theirs.member || !theirs.covers(ours)) {
			continue
		}
		if theirs.exists() || !m.dropUnowned {
			out = slices.Insert(out, min(j, len(out)), nested.Copy(item, false))
		}
	}
	return out
}

// leftover returns what stays of a live value that the manifest does not state, or nil.
func (m merge) leftover(live any, mine, others fields, name string) any {
	list, isList := live.([]any)
	switch {
	case name == "caBundle": // It belongs to an injector, even if a restore has lost that fact.
	case !others.exists() && (mine.exists() || m.dropUnowned):
		return nil
	case !mine.granular():
	case isList:
		return m.lists(nil, list, mine, others, name)
	case !others.granular(): // They made the map, but all that is in it was ours.
		return nil
	default:
		return m.maps(nil, nested.AsMap(live), mine, others, name)
	}
	return nested.Copy(live, false)
}
