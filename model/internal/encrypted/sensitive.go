package encrypted

import (
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Sensitive returns, for each object, the fields that differ in its masked copy, which is the same object built from
// stand-ins. All values count in an object that has no masked copy, so pass none if that build failed.
func Sensitive(objects, maskedCopies []*unstructured.Unstructured) [][]nested.Pointer {
	type identity struct {
		kind            schema.GroupVersionKind
		namespace, name string
	}
	identify := func(o *unstructured.Unstructured) identity {
		return identity{o.GroupVersionKind(), o.GetNamespace(), o.GetName()}
	}
	byIdentity := map[identity]*unstructured.Unstructured{}
	for _, maskedCopy := range maskedCopies {
		byIdentity[identify(maskedCopy)] = maskedCopy
	}
	matched, renamed := make([]map[string]any, len(objects)), map[[2]string]bool{}
	for i, object := range objects {
		if maskedCopy := byIdentity[identify(object)]; maskedCopy != nil {
			matched[i] = maskedCopy.Object
		} else if len(maskedCopies) == len(objects) && maskedCopies[i].GroupVersionKind() == object.GroupVersionKind() {
			// Its name follows its content, as with kustomize's hashes. A name is shown, and so is a reference to it.
			matched[i], renamed[[2]string{object.GetName(), maskedCopies[i].GetName()}] = maskedCopies[i].Object, true
		}
	}
	pointers := make([][]nested.Pointer, len(objects))
	for i, object := range objects {
		if byIdentity[identify(object)] == object { // Builds share what comes out the same.
			continue
		}
		c := comparison{renamed: renamed, custom: kubeapi.IsCustom(kubeapi.KindOf(object))}
		c.compare(object.Object, matched[i], "")
		pointers[i] = c.differing
	}
	return pointers
}

type comparison struct {
	renamed   map[[2]string]bool
	custom    bool
	differing []nested.Pointer
}

func (c *comparison) compare(value, maskedCopy any, pointer nested.Pointer) {
	switch pointer {
	case "/apiVersion", "/kind", "/metadata/name", "/metadata/namespace":
		return
	}
	switch value := value.(type) {
	case nil:
		return
	case map[string]any:
		other := nested.AsMap(maskedCopy)
		if pointer == "" || pointer == "/metadata" || other != nil && !c.hasSecretKeys(value, other, pointer) {
			for _, key := range slices.Sorted(maps.Keys(value)) {
				c.compare(value[key], other[key], pointer.Child(key))
			}
			return
		}
	case []any:
		if other, _ := maskedCopy.([]any); len(other) == len(value) {
			for i := range value {
				c.compare(value[i], other[i], pointer.Child(strconv.Itoa(i)))
			}
			return
		}
	case string:
		if other, isText := maskedCopy.(string); isText && (value == other || c.renamed[[2]string{value, other}]) {
			return
		}
	default:
		if value == maskedCopy {
			return
		}
	}
	c.differing = append(c.differing, pointer)
}

// hasSecretKeys reports whether a map may have a key that comes from a secret, which a pointer must not spell out. Any
// key that the masked copy lacks may. The exception is a struct of Kubernetes, whose fields a secret can only turn on.
func (c *comparison) hasSecretKeys(content, maskedCopy map[string]any, at nested.Pointer) bool {
	parts := at.Parts()
	return hasMore(content, maskedCopy) && (c.custom || kubeapi.IsMapField(parts[len(parts)-1]) ||
		hasMore(maskedCopy, content))
}

func hasMore(content, other map[string]any) bool {
	for key := range content {
		if _, found := other[key]; !found {
			return true
		}
	}
	return false
}
