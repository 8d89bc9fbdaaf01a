package ssa

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// withoutFilledValues returns a manifest that no longer asks for the empty values which someone has filled in since.
// Publishers leave a key of a Secret, or a field of a custom resource, empty for their operator to write.
func withoutFilledValues(owner marks.Owner, want, live *unstructured.Unstructured) *unstructured.Unstructured {
	kind := kubeapi.KindOf(want)
	isSecret := kind == kubeapi.SecretKind()
	if !isSecret && !kubeapi.IsCustomResource(kind) {
		return want
	}
	fillers := &fieldpath.Set{}
	for _, e := range entriesOf(live) {
		if !e.main() || e.name() == owner.Manager() {
			continue
		}
		// People fill in Secrets too, but their edit of a custom resource is drift. A restorer, which holds our
		// marks, stands for all who wrote before it.
		if m := e.parse(); m.holdsMarks() || !m.isInstaller() && (isSecret || !m.isPerson()) {
			fillers = fillers.Union(m.set)
		}
	}
	if fillers.Empty() {
		return want
	}
	content := maps.Clone(want.Object)
	for key, value := range want.Object {
		if key == "metadata" || isSecret && key != "data" {
			continue
		}
		if content[key] = leaveFilled(value, live.Object[key], rootOf(fillers).at(key)); isSecret &&
			isBlank(content[key]) && !isBlank(value) {
			delete(content, key)
		}
	}
	return &unstructured.Unstructured{Object: content}
}

// leaveFilled returns a copy of a wanted value without the blanks that the holders of theirs have filled in. A part
// cannot be left out of a value that is held as one, so there the blank takes the live content.
func leaveFilled(want, live any, theirs fields) any {
	switch {
	case !theirs.exists() || live == nil:
		return want
	case isBlank(want) && theirs.whole():
		return live
	}
	below := func(child fields) fields {
		if theirs.whole() {
			return theirs
		}
		return child
	}
	switch want := want.(type) {
	case map[string]any:
		out := make(map[string]any, len(want))
		for key, value := range want {
			filled := nested.AsMap(live)[key]
			if !isBlank(value) || filled == nil || isBlank(filled) || !theirs.at(key).whole() {
				out[key] = leaveFilled(value, filled, below(theirs.at(key)))
			}
		}
		return out
	case []any:
		out := slices.Clone(want)
		items, _ := live.([]any)
		for i, item := range want {
			j := slices.IndexFunc(items, func(l any) bool { return sameItem(item, l, theirs) })
			if theirs.whole() && len(items) == len(want) {
				j = i
			}
			if j >= 0 {
				out[i] = leaveFilled(item, items[j], below(theirs.item(items[j])))
			}
		}
		return out
	}
	return want
}

// isBlank reports whether a value is an empty string, list or map. False and zero are choices, not blanks.
func isBlank(value any) bool {
	return value != nil && value != false && value != int64(0) && isEmpty(value)
}
