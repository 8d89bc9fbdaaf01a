package kube

import (
	"fmt"
	"slices"

	quantity "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// settled reports that applying want would certainly not change live, so that no dry run is needed. It holds when the
// manifest is the one last applied (the digest is among the compared annotations), every value in it is live, and
// our entry in managedFields names exactly its fields: any edit by someone else takes the field out of that entry.
// In doubt it says no.
func (o owner) settled(want, live *unstructured.Unstructured) bool {
	entry := o.entry(live)
	if entry == nil || entry["apiVersion"] != want.GetAPIVersion() || isEnding(live) ||
		slices.ContainsFunc(managersOf(live), func(m manager) bool { return m.isUpdateOf(o) }) {
		return false
	}
	owned := entry.fields()
	if handsOverReplicas(want, live, owned) {
		want = withReplicasOf(want, live)
	}
	return coversMap(want.Object, live.Object, owned, "")
}

func covers(want, live any, owned fieldSet, parent, name string) bool {
	if owned.children() == 0 {
		return owned != nil && matches(want, live, parent, name, anyExtra)
	}
	wantList, isList := want.([]any)
	if !isList {
		return asMap(want) != nil && coversMap(asMap(want), asMap(live), owned, name)
	}
	// Ownership does not move when items are reordered, so their order is compared too.
	liveList, _ := live.([]any)
	if len(liveList) != len(wantList) || owned.children() != len(wantList) {
		return false
	}
	for i := range wantList {
		if !covers(wantList[i], liveList[i], owned.item(liveList[i]), parent, name+"[]") {
			return false
		}
	}
	return true
}

func coversMap(want, live map[string]any, owned fieldSet, name string) bool {
	tracked := 0
	for key, value := range want {
		node := owned.field(key)
		if node == nil && isIdentity(name, key) {
			continue
		}
		if tracked++; !covers(value, live[key], node, name, key) {
			return false
		}
	}
	return tracked == owned.children()
}

// isIdentity reports the fields that no manager is ever recorded for.
func isIdentity(parent, key string) bool {
	return parent == "" && (key == "apiVersion" || key == "kind") || parent == "metadata" && (key == "name" || key == "namespace")
}

func anyExtra(string) bool { return true }

// matches reports whether live is what the server makes of want: it drops empty values, respells quantities, and
// adds defaults, which extra tells from other keys.
func matches(want, live any, parent, name string, extra func(key string) bool) bool {
	if live == nil {
		return isEmpty(want) || want == explicitNull{}
	}
	switch want := want.(type) {
	case map[string]any:
		for key, value := range want {
			if !matches(value, asMap(live)[key], name, key, extra) {
				return false
			}
		}
		for key := range asMap(live) {
			if _, stated := want[key]; !stated && !extra(key) {
				return false
			}
		}
		return asMap(live) != nil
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
	x, errX := quantity.ParseQuantity(fmt.Sprint(a))
	y, errY := quantity.ParseQuantity(fmt.Sprint(b))
	return errX == nil && errY == nil && x.Cmp(y) == 0
}
