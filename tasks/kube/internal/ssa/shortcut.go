package ssa

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Unchanged reports that applying want would certainly not change live, so that no dry run is needed. It holds when the
// manifest is the one last applied (the digest is among the compared annotations), every value in it is live, and
// our entry in managedFields names exactly its fields: any edit by someone else takes the field out of that entry.
// In doubt it says no.
func Unchanged(owner marks.Owner, want, live *unstructured.Unstructured) bool {
	entries := entriesOf(live)
	i := slices.IndexFunc(entries, func(e entry) bool { return e.isApplyOf(owner) })
	if i < 0 || entries[i]["apiVersion"] != want.GetAPIVersion() || marks.Digest(want) != marks.Digest(live) ||
		kubeapi.IsTerminating(live) {
		return false
	}
	ours := entries[i].parse()
	if slices.ContainsFunc(entries, func(e entry) bool {
		return e.isUpdateOf(owner) || e.isPerson() && !e.parse().set.Intersection(ours.set).Empty()
	}) {
		return false
	}
	if want = withoutFilledValues(owner, want, live); handsOverReplicas(want, live, ours.fields()) {
		want = With(want, "spec", "replicas", Replicas(live))
	}
	return coversMap(want.Object, live.Object, ours.fields(), "")
}

func covers(want, live any, owned fields, parent, name string) bool {
	if !owned.granular() {
		return owned.member && matches(want, live, parent, name, anyExtra)
	}
	wantList, isList := want.([]any)
	if !isList {
		return nested.AsMap(want) != nil && coversMap(nested.AsMap(want), nested.AsMap(live), owned, name)
	}
	// Ownership does not move when items are reordered, so their order is compared too.
	liveList, _ := live.([]any)
	return owned.count() == len(wantList) && slices.EqualFunc(wantList, liveList, func(w, l any) bool {
		return covers(w, l, owned.item(l), parent, name+"[]")
	})
}

func coversMap(want, live map[string]any, owned fields, name string) bool {
	tracked := 0
	for key, value := range want {
		node := owned.at(key)
		if !node.exists() && isIdentity(name, key) {
			continue
		}
		if tracked++; !covers(value, live[key], node, name, key) {
			return false
		}
	}
	return tracked == owned.count()
}

// isIdentity reports the fields that no manager is ever recorded for.
func isIdentity(parent, key string) bool {
	return parent == "" && (key == "apiVersion" || key == "kind") ||
		parent == "metadata" && (key == "name" || key == "namespace")
}

func anyExtra(string) bool { return true }

// Matches reports whether live is what the server may make of want.
func Matches(want, live any) bool { return matches(want, live, "", "", anyExtra) }

// matches reports whether live is what the server makes of want: it drops empty values, respells quantities, and
// adds defaults, which extra tells from other keys.
func matches(want, live any, parent, name string, extra func(key string) bool) bool {
	if live == nil {
		return isEmpty(want) || want == explicitNull{}
	}
	switch want := want.(type) {
	case map[string]any:
		for key, value := range want {
			if !matches(value, nested.AsMap(live)[key], name, key, extra) {
				return false
			}
		}
		for key := range nested.AsMap(live) {
			if _, stated := want[key]; !stated && !extra(key) {
				return false
			}
		}
		return nested.AsMap(live) != nil
	case []any:
		list, isList := live.([]any)
		return isList && slices.EqualFunc(want, list, func(w, l any) bool { return matches(w, l, parent, name, extra) })
	}
	return want == live || isQuantity(parent, name) && sameQuantity(want, live)
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil || value == "" || value == false || value == int64(0)
}

func isQuantity(parent, name string) bool {
	return parent == "requests" || parent == "limits" || parent == "hard" || parent == "capacity" || name == "sizeLimit"
}

func sameQuantity(a, b any) bool {
	x, errX := resource.ParseQuantity(fmt.Sprint(a))
	y, errY := resource.ParseQuantity(fmt.Sprint(b))
	return errX == nil && errY == nil && x.Cmp(y) == 0
}
