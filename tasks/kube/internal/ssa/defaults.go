package ssa

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// The server fills in a default once, and an apply never touches it again, also where it was derived from a field
// that has changed since. Which values are such defaults only the server knows. These functions prepare the questions.

// Unowned returns the values of an object that no manager holds: defaults, and what admission has added.
// Scaling records no manager for a count that had none, so what may be a count is left out.
func Unowned(object *unstructured.Unstructured) *fieldpath.Set {
	set, custom := &fieldpath.Set{}, kubeapi.IsCustom(kubeapi.KindOf(object))
	var walk func(path fieldpath.Path, owned fields, current any)
	walk = func(path fieldpath.Path, owned fields, current any) {
		list, _ := current.([]any)
		switch _, number := current.(int64); {
		case owned.whole(), number && (custom || path.String() == ".spec.replicas"):
		case !owned.exists() && len(nested.AsMap(current)) == 0:
			if len(path) > 2 || !isMetadata(path) && (len(path) > 1 || !isIdentity("", *path[0].FieldName)) {
				set.Insert(path.Copy())
			}
		default:
			for key, child := range nested.AsMap(current) {
				walk(append(path, fieldpath.FieldNameElement(key)), owned.at(key), child)
			}
			for _, item := range list {
				if element, found := owned.elementOf(item); found {
					walk(append(path, element), owned.child(element), item)
				}
			}
		}
	}
	walk(nil, rootOf(union(managersOf(object), everyone)), View(object))
	return set
}

// OutsideMetadata returns a set without its labels and annotations.
func OutsideMetadata(set *fieldpath.Set) *fieldpath.Set {
	return set.RecursiveDifference(fieldpath.NewSet(fieldpath.MakePathOrDie("metadata")))
}

// Without returns a copy of an object without the values of a set, and without the maps that only these made up.
func Without(object *unstructured.Unstructured, set *fieldpath.Set) *unstructured.Unstructured {
	content, _ := withoutEmptied(object.Object, set, func(at fieldpath.Path, parent any) bool {
		return len(at) > 1 && nested.AsMap(parent) != nil && isEmpty(parent)
	})
	return &unstructured.Unstructured{Object: content}
}

// Differing returns those paths of a set at which two objects differ.
func Differing(set *fieldpath.Set, a, b *unstructured.Unstructured) *fieldpath.Set {
	differing := &fieldpath.Set{}
	for path := range set.All() {
		if !reflect.DeepEqual(valueAt(a.Object, path...), valueAt(b.Object, path...)) {
			differing.Insert(path.Copy())
		}
	}
	return differing
}

// Present returns those paths of a set at which an object has a value.
func Present(set *fieldpath.Set, object *unstructured.Unstructured) *fieldpath.Set {
	return Differing(set, object, &unstructured.Unstructured{})
}

// Unknown stands for a value that is known only after apply. From says what it comes from.
type Unknown struct{ From string }

func (Unknown) MarshalJSON() ([]byte, error) { return []byte(`"(known after apply)"`), nil }

// ByServer is a value that the server or a webhook chooses anew at each write.
func ByServer() Unknown { return Unknown{"the API server"} }

// WithUnknown returns a copy of an object in which the values of a set are [ByServer].
func WithUnknown(object *unstructured.Unstructured, set *fieldpath.Set) *unstructured.Unstructured {
	content := rootOf(set).replace(object.Object, func(any) any { return ByServer() })
	return &unstructured.Unstructured{Object: nested.AsMap(content)}
}

// isVolatile reports a value that nobody owns and that a webhook sets anew at every write, such as a time.
func (p Pair) isVolatile(d Difference) bool {
	return d.Before != nil && d.After != nil && d.Path.has("annotations") &&
		!slices.ContainsFunc(p.managers, func(m manager) bool { return m.fields().holds(p.Live.Object, d.Path) })
}
