package kube

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// fieldSet is a node of a managedFields tree. Its keys are "f:NAME" for a map's field, "k:KEYS" or "v:VALUE" for a
// list's item, and "." for the node itself. Nil means that nothing here is owned; empty means the whole value is.
type fieldSet map[string]any

func (s fieldSet) field(name string) fieldSet { return asMap(s["f:"+name]) }

func (s fieldSet) at(path ...string) fieldSet {
	for _, name := range path {
		s = s.field(name)
	}
	return s
}

func (s fieldSet) whole() bool { return s != nil && len(s) == 0 }

// children counts the fields or items below the node.
func (s fieldSet) children() int {
	if _, found := s["."]; found {
		return len(s) - 1
	}
	return len(s)
}

// item returns the node of a live list's item.
func (s fieldSet) item(value any) fieldSet {
	if node := asMap(s[`k:{"name":"`+stringAt(asMap(value), "name")+`"}`]); node != nil {
		return node
	}
	for key, node := range s {
		if id, keyed := parseItemKey(key); id != nil && (keyed && hasKeys(asMap(value), asMap(id)) || reflect.DeepEqual(id, value)) {
			return asMap(node)
		}
	}
	return nil
}

func parseItemKey(key string) (id any, keyed bool) {
	if !hasAnyPrefix(key, "k:", "v:") || utiljson.Unmarshal([]byte(key[2:]), &id) != nil {
		return nil, false
	}
	return id, key[0] == 'k'
}

func hasKeys(item, keys map[string]any) bool {
	for name, value := range keys {
		if !reflect.DeepEqual(item[name], value) {
			return false
		}
	}
	return true
}

// sameItem reports whether a manifest's list item stands for a live one, by the keys that the sets use for this list.
func sameItem(wanted, live any, sets ...fieldSet) bool {
	for _, set := range sets {
		for key := range set {
			id, keyed := parseItemKey(key)
			if !keyed {
				continue
			}
			for name := range asMap(id) {
				value, stated := asMap(wanted)[name]
				if !stated && name == "protocol" {
					value, stated = "TCP", true
				}
				if stated && !reflect.DeepEqual(value, asMap(live)[name]) {
					return false
				}
			}
			return true
		}
	}
	return reflect.DeepEqual(wanted, live)
}

func union(a, b fieldSet) fieldSet {
	if a == nil {
		return b
	}
	out := maps.Clone(a)
	for key, node := range b {
		out[key] = map[string]any(union(asMap(a[key]), asMap(node)))
	}
	return out
}

// manager is one entry of an object's managedFields.
type manager map[string]any

func managersOf(live *unstructured.Unstructured) []manager {
	var all []manager
	for _, entry := range listAt(live.Object, "metadata", "managedFields") {
		all = append(all, asMap(entry))
	}
	return all
}

func (m manager) name() string     { return stringAt(m, "manager") }
func (m manager) fields() fieldSet { return mapAt(m, "fieldsV1") }

// main reports whether the entry is about the object itself, not its status or scale.
func (m manager) main() bool { return m["subresource"] == nil }

func (m manager) isApplyOf(o owner) bool { return m.name() == o.manager() && m["operation"] == "Apply" }

// isUpdateOf reports an entry that a rewrite of ours leaves until it is finished.
func (m manager) isUpdateOf(o owner) bool {
	return m.name() == o.manager() && m["operation"] == "Update"
}

func (m manager) holdsMarks() bool {
	return m.fields().at("metadata", "annotations", addressAnnotation) != nil
}

// entry returns our own entry, or nil.
func (o owner) entry(live *unstructured.Unstructured) manager {
	for _, m := range managersOf(live) {
		if m.isApplyOf(o) {
			return m
		}
	}
	return nil
}

// owns reports whether the manager holds the live value at a difference's path, or a part of it.
func (m manager) owns(live map[string]any, path []any) bool {
	set, value := m.fields(), any(live)
	for _, part := range path {
		if set == nil || set.whole() && !isEmpty(value) {
			break
		}
		switch part := part.(type) {
		case string:
			set, value = set.field(part), asMap(value)[part]
		case listItem:
			list, _ := value.([]any)
			if part.index < 0 || part.index >= len(list) {
				return false
			}
			set, value = set.item(list[part.index]), list[part.index]
		}
	}
	return set != nil
}

// overlaps reports whether the set holds any value that the manifest states too.
func (s fieldSet) overlaps(wanted any) bool {
	if s == nil || s.whole() {
		return s != nil && !isEmpty(wanted)
	}
	if list, ok := wanted.([]any); ok {
		return slices.ContainsFunc(list, func(item any) bool { return s.item(item).overlaps(item) })
	}
	for name, value := range asMap(wanted) {
		if s.field(name).overlaps(value) {
			return true
		}
	}
	return false
}

// conflictingManagers reads who is in the way from the causes of a conflict, such as `conflict with "kubectl" using v1`.
func conflictingManagers(err error) []string {
	var names []string
	for _, cause := range causesOf(err) {
		if parts := strings.Split(cause.Message, `"`); len(parts) > 2 && !slices.Contains(names, parts[1]) {
			names = append(names, parts[1])
		}
	}
	slices.Sort(names)
	return names
}
