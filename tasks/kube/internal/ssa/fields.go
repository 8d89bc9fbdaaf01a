package ssa

import (
	"iter"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/clusterctl/clusterctl/upup/nested"
)

// fields is one node of a set of field paths, for walking the set together with an object. The zero value is empty.
type fields struct {
	member bool // The node itself is in the set.
	below  *fieldpath.Set
}

func rootOf(set *fieldpath.Set) fields { return fields{below: set} }

// exists reports whether the set holds the node, or anything below it.
func (f fields) exists() bool { return f.member || f.granular() }

// granular reports whether the set tells the parts of the value apart.
func (f fields) granular() bool { return f.below != nil && !f.below.Empty() }

// whole reports a value that is held as one.
func (f fields) whole() bool { return f.member && !f.granular() }

func (f fields) child(element fieldpath.PathElement) fields {
	if f.below == nil {
		return fields{}
	}
	below, _ := f.below.Children.Get(element)
	return fields{f.below.Members.Has(element), below}
}

func (f fields) at(path ...string) fields {
	for _, name := range path {
		f = f.child(fieldpath.FieldNameElement(name))
	}
	return f
}

func (f fields) along(path fieldpath.Path) fields {
	for _, element := range path {
		f = f.child(element)
	}
	return f
}

// elements yields each field or item directly below the node.
func (f fields) elements() iter.Seq[fieldpath.PathElement] {
	return func(yield func(fieldpath.PathElement) bool) {
		if f.below == nil {
			return
		}
		more := true
		f.below.Members.Iterate(func(e fieldpath.PathElement) { more = more && yield(e) })
		f.below.Children.Iterate(func(e fieldpath.PathElement) { more = more && (f.below.Members.Has(e) || yield(e)) })
	}
}

func (f fields) count() (n int) {
	for range f.elements() {
		n++
	}
	return n
}

// elementOf returns the name that the set has for a live list's item.
func (f fields) elementOf(item any) (fieldpath.PathElement, bool) {
	for element := range f.elements() {
		if names(element, item) {
			return element, true
		}
	}
	return fieldpath.PathElement{}, false
}

func (f fields) item(item any) fields {
	if element, found := f.elementOf(item); found {
		return f.child(element)
	}
	return fields{}
}

// names reports whether an element stands for a live list's item.
func names(element fieldpath.PathElement, item any) bool {
	if element.Key == nil {
		return element.Value != nil && equals(*element.Value, item)
	}
	return !slices.ContainsFunc(*element.Key, func(key value.Field) bool {
		return !equals(key.Value, nested.AsMap(item)[key.Name])
	})
}

func equals(a value.Value, b any) bool {
	switch b := b.(type) {
	case string:
		return a.IsString() && a.AsString() == b
	case nil, bool, int64, float64:
		return value.Equals(a, value.NewValueInterface(b))
	}
	return reflect.DeepEqual(a.Unstructured(), b)
}

// sameItem reports whether a manifest's list item stands for a live one, by the keys that the sets use for this list.
func sameItem(wanted, live any, sets ...fields) bool {
	for _, set := range sets {
		for element := range set.elements() {
			if element.Key == nil {
				continue
			}
			return !slices.ContainsFunc(*element.Key, func(key value.Field) bool {
				stated := nested.AsMap(wanted)[key.Name]
				if stated == nil && key.Name == "protocol" {
					stated = "TCP"
				}
				return stated != nil && !reflect.DeepEqual(stated, nested.AsMap(live)[key.Name])
			})
		}
	}
	return reflect.DeepEqual(wanted, live)
}

// statedItem returns the item of a manifest's list that stands for a live one, or nil.
func statedItem(want, live any, set fields) any {
	list, _ := want.([]any)
	if i := slices.IndexFunc(list, func(wanted any) bool { return sameItem(wanted, live, set) }); i >= 0 {
		return list[i]
	}
	return nil
}

// descend returns what a live value and a manifest's have at one of the node's elements.
func (f fields) descend(element fieldpath.PathElement, live, want any) (liveChild, wantChild any) {
	liveChild = valueAt(live, element)
	if element.FieldName != nil {
		return liveChild, valueAt(want, element)
	}
	return liveChild, statedItem(want, liveChild, f)
}

// holds reports whether the set has the live value at a path, or a part of it.
func (f fields) holds(live map[string]any, path Path) bool {
	current := any(live)
	for _, part := range path {
		if !f.exists() || f.whole() && !isEmpty(current) {
			break
		}
		if !part.isItem {
			f, current = f.at(part.name), nested.AsMap(current)[part.name]
			continue
		}
		list, _ := current.([]any)
		if part.index < 0 || part.index >= len(list) {
			return false
		}
		f, current = f.item(list[part.index]), list[part.index]
	}
	return f.exists()
}

// overlaps reports whether the set holds any value that the manifest states too.
func (f fields) overlaps(wanted any) bool {
	if !f.granular() {
		return f.member && !isEmpty(wanted)
	}
	if list, ok := wanted.([]any); ok {
		return slices.ContainsFunc(list, func(item any) bool { return f.item(item).overlaps(item) })
	}
	for name, child := range nested.AsMap(wanted) {
		if f.at(name).overlaps(child) {
			return true
		}
	}
	return false
}

// covers reports whether the set has all that another has.
func (f fields) covers(other fields) bool {
	return (f.member || !other.member) &&
		(!other.granular() || f.below != nil && other.below.Difference(f.below).Empty())
}

// outermost returns the members at or below a path that lie within no other there.
func (f fields) outermost(path fieldpath.Path) *fieldpath.Set {
	node := f.along(path)
	if node.member {
		return fieldpath.NewSet(path)
	}
	set := &fieldpath.Set{}
	for element := range node.elements() {
		set = set.Union(f.outermost(append(slices.Clip(path), element)))
	}
	return set
}

// around returns the path of what holds a field that the server has named, as in spec.containers[0].image. It goes
// only as far as the set knows the items on the way. A field of the second level, such as spec.ports, stands for
// itself.
func (f fields) around(content any, field string) (path fieldpath.Path) {
	parts := strings.FieldsFunc(field, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
	for _, part := range parts[:max(len(parts)-1, min(len(parts), 2))] {
		element, known := fieldpath.FieldNameElement(part), true
		if list, isList := content.([]any); isList {
			i, err := strconv.Atoi(part)
			if known = err == nil && i >= 0 && i < len(list); known {
				element, known = f.elementOf(list[i])
			}
		}
		if !known {
			break
		}
		path, f, content = append(path, element), f.child(element), valueAt(content, element)
	}
	return path
}

// valueAt returns the value at a path of an object, or nil.
func valueAt(content any, path ...fieldpath.PathElement) any {
	for _, element := range path {
		list, _ := content.([]any)
		if element.FieldName != nil {
			content = nested.AsMap(content)[*element.FieldName]
		} else if i := slices.IndexFunc(list, func(item any) bool { return names(element, item) }); i >= 0 {
			content = list[i]
		} else {
			return nil
		}
	}
	return content
}

// replace returns a copy of a value in which each member of the set is what with returns for it. Nil removes it.
func (f fields) replace(current any, with func(any) any) any {
	if f.whole() {
		return with(current)
	}
	switch current := current.(type) {
	case map[string]any:
		out := make(map[string]any, len(current))
		for key, child := range current {
			if kept := f.at(key).replace(child, with); kept != nil || child == nil {
				out[key] = kept
			}
		}
		return out
	case []any:
		out := make([]any, 0, len(current))
		for _, item := range current {
			if kept := f.item(item).replace(item, with); kept != nil || item == nil {
				out = append(out, kept)
			}
		}
		return out
	}
	return current
}

// without returns a copy of an object without the leaves of a set.
func without(content map[string]any, set *fieldpath.Set) map[string]any {
	return nested.AsMap(rootOf(set).replace(content, func(any) any { return nil }))
}

// withoutEmptied is without, and then takes out each map or list that this has emptied. It returns all that is gone.
func withoutEmptied(
	content map[string]any, set *fieldpath.Set, emptied func(fieldpath.Path, any) bool,
) (_ map[string]any, gone *fieldpath.Set) {
	content, gone = without(content, set), set
	for !set.Empty() {
		parents := &fieldpath.Set{}
		for path := range set.All() {
			if parent := path[:len(path)-1]; len(parent) > 0 && emptied(parent, valueAt(content, parent...)) {
				parents.Insert(parent.Copy())
			}
		}
		content, set, gone = without(content, parents), parents, gone.Union(parents)
	}
	return content, gone
}
