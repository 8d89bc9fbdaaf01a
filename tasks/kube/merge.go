package kube

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// merge works out locally what an apply would make of a live object if we owned the fields in mine. It is the body of
// a rewrite, and the plan's best guess where the server cannot be asked.
type merge struct {
	mine, others fieldSet
	// dropUnowned leaves out what no manager holds, which is mostly defaults, so that the server chooses them afresh.
	dropUnowned bool
	// sameManifest says that nothing was dropped from the manifest, so whatever else a value of ours holds is a default.
	sameManifest bool
}

func (m merge) object(want, live *unstructured.Unstructured) *unstructured.Unstructured {
	merged := m.maps(want.Object, live.Object, m.mine, m.others, "")
	metadata := mapAt(merged, "metadata")
	for _, key := range append(serverMetadata(), "finalizers", "ownerReferences") {
		if _, stated := metadata[key]; !stated && valueAt(live.Object, "metadata", key) != nil {
			metadata[key] = valueAt(live.Object, "metadata", key)
		}
	}
	delete(mapAt(metadata, "annotations"), lastAppliedAnnotation)
	// Whoever holds these, losing them would scale the workload, restart its pods or lose its history.
	for _, path := range [][]string{
		{"spec", "replicas"},
		{"spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"},
		{"metadata", "annotations", "deployment.kubernetes.io/revision"},
		{"metadata", "annotations", "deprecated.daemonset.template.generation"},
	} {
		if value := valueAt(live.Object, path...); value != nil && valueAt(merged, path...) == nil {
			ensureMap(merged, path[:len(path)-1]...)[path[len(path)-1]] = value
		}
	}
	return &unstructured.Unstructured{Object: merged}
}

func (m merge) value(want, live any, mine, others fieldSet, parent, name string) any {
	wantList, isList := want.([]any)
	liveList, wasList := live.([]any)
	granular := mine.children()+others.children() > 0
	switch {
	case granular && isList && wasList:
		return m.lists(wantList, liveList, mine, others, name)
	case asMap(want) != nil && asMap(live) != nil && (granular || mine == nil && others == nil):
		return m.maps(asMap(want), asMap(live), mine, others, name)
	case live != nil && matches(want, live, parent, name, m.isDefault):
		return copyWithoutNulls(live)
	}
	return copyWithoutNulls(want)
}

// isDefault reports whether a key inside a value that is replaced whole is likely the server's addition.
func (m merge) isDefault(key string) bool {
	return m.sameManifest || slices.Contains([]string{
		"apiGroup", "apiVersion", "creationTimestamp", "defaultMode", "divisor", "expirationSeconds", "kind", "protocol",
		"rollingUpdate", "scope", "status", "volumeMode",
	}, key)
}

func (m merge) maps(want, live map[string]any, mine, others fieldSet, name string) map[string]any {
	out := make(map[string]any, len(live))
	for key, value := range want {
		out[key] = m.value(value, live[key], mine.field(key), others.field(key), name, key)
	}
	for key, value := range live {
		if _, stated := want[key]; stated {
			continue
		}
		if left := m.leftover(value, mine.field(key), others.field(key), key); left != nil {
			out[key] = left
		}
	}
	return out
}

func (m merge) lists(want, live []any, mine, others fieldSet, name string) []any {
	out := make([]any, len(want))
	paired := make([]bool, len(live))
	for i, item := range want {
		out[i] = copyWithoutNulls(item)
		if j := slices.IndexFunc(live, func(l any) bool { return sameItem(item, l, mine, others) }); j >= 0 {
			paired[j] = true
			out[i] = m.value(item, live[j], mine.item(live[j]), others.item(live[j]), "", name)
		}
	}
	for j, item := range live {
		// An item that we drop goes whole, unless another manager holds the item itself and not just a field of it.
		theirs := others.item(item)
		if paired[j] || mine.item(item) != nil && theirs.children() == len(theirs) && !theirs.whole() {
			continue
		}
		if theirs != nil || !m.dropUnowned {
			out = slices.Insert(out, min(j, len(out)), copyWithoutNulls(item))
		}
	}
	return out
}

// leftover returns what stays of a live value that the manifest does not state, or nil.
func (m merge) leftover(live any, mine, others fieldSet, name string) any {
	switch {
	case name == "caBundle": // an injector's, also when a restore has blurred that
	case others == nil && (mine != nil || m.dropUnowned):
		return nil
	case mine.children() == 0:
	case asMap(live) != nil:
		return m.maps(nil, asMap(live), mine, others, name)
	default:
		list, _ := live.([]any)
		return m.lists(nil, list, mine, others, name)
	}
	return copyWithoutNulls(live)
}

// managedPart returns the part of a live value that the manifest states or that mine holds. It needs no dry run, so
// a plan made with read-only credentials records the same former values as the run that applies it.
func managedPart(live, want any, mine, all fieldSet) any {
	if all.children() == 0 && (all != nil || asMap(want) == nil) {
		return copyWithoutNulls(live)
	}
	if liveList, isList := live.([]any); isList {
		wantList, _ := want.([]any)
		out := []any{}
		for _, item := range liveList {
			var wanted any
			if i := slices.IndexFunc(wantList, func(w any) bool { return sameItem(w, item, all) }); i >= 0 {
				wanted = wantList[i]
			}
			if wanted != nil || mine.item(item) != nil {
				out = append(out, managedPart(item, wanted, mine.item(item), all.item(item)))
			}
		}
		return out
	}
	if asMap(live) == nil {
		return live
	}
	out := map[string]any{}
	for key, value := range asMap(live) {
		if wanted := asMap(want)[key]; value != nil && (wanted != nil || mine.field(key) != nil) {
			out[key] = managedPart(value, wanted, mine.field(key), all.field(key))
		}
	}
	return out
}
