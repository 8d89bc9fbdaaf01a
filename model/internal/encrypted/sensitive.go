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

// Sensitive returns, for each object, the JSON Pointers of the fields that are not the same when it is built from
// stand-ins. All values count in an object that has no twin, so pass no twins if that build failed.
func Sensitive(objects, twins []*unstructured.Unstructured) [][]nested.Pointer {
	type identity struct {
		kind            schema.GroupVersionKind
		namespace, name string
	}
	identify := func(o *unstructured.Unstructured) identity {
		return identity{o.GroupVersionKind(), o.GetNamespace(), o.GetName()}
	}
	byIdentity := map[identity]*unstructured.Unstructured{}
	for _, twin := range twins {
		byIdentity[identify(twin)] = twin
	}
	matched, renamed := make([]map[string]any, len(objects)), map[[2]string]bool{}
	for i, object := range objects {
		if twin := byIdentity[identify(object)]; twin != nil {
			matched[i] = twin.Object
		} else if len(twins) == len(objects) && twins[i].GroupVersionKind() == object.GroupVersionKind() {
			// Its name follows its content, as with kustomize's hashes. A name is shown, and so is a reference to it.
			matched[i], renamed[[2]string{object.GetName(), twins[i].GetName()}] = twins[i].Object, true
		}
	}
	pointers := make([][]nested.Pointer, len(objects))
	for i, object := range objects {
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

func (c *comparison) compare(value, twin any, pointer nested.Pointer) {
	switch pointer {
	case "/apiVersion", "/kind", "/metadata/name", "/metadata/namespace":
		return
	}
	switch value := value.(type) {
	case nil:
		return
	case map[string]any:
		other := nested.AsMap(twin)
		if pointer == "" || pointer == "/metadata" || other != nil && !c.hasSecretKeys(value, other, pointer) {
			for _, key := range slices.Sorted(maps.Keys(value)) {
				c.compare(value[key], other[key], pointer.Child(key))
			}
			return
		}
	case []any:
		if other, _ := twin.([]any); len(other) == len(value) {
			for i := range value {
				c.compare(value[i], other[i], pointer.Child(strconv.Itoa(i)))
			}
			return
		}
	case string:
		if other, isText := twin.(string); isText && (value == other || c.renamed[[2]string{value, other}]) {
			return
		}
	default:
		if value == twin {
			return
		}
	}
	c.differing = append(c.differing, pointer)
}

// hasSecretKeys reports whether a map may have a key that comes from a secret, which a pointer must not spell out. Any
// key that the twin lacks may, unless Kubernetes fixes the map's keys, so that a secret can only turn them on and off.
func (c *comparison) hasSecretKeys(content, twin map[string]any, at nested.Pointer) bool {
	parts := at.Parts()
	return hasMore(content, twin) && (c.custom || kubeapi.IsMapField(parts[len(parts)-1]) || hasMore(twin, content))
}

func hasMore(content, other map[string]any) bool {
	for key := range content {
		if _, found := other[key]; !found {
			return true
		}
	}
	return false
}
