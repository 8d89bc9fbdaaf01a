package ssa

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// To a built-in kind a null field is an absent one. In a custom resource it can be a value, as in a Helm release that
// turns a chart's default off; but where the schema has no place for it, a server-side apply is rejected.

// explicitNull stands for a null that counts, since nil reads as a missing field everywhere.
type explicitNull struct{}

func (explicitNull) MarshalJSON() ([]byte, error) { return []byte("null"), nil }

// MayHoldNulls reports whether a CRD could define the kind.
func MayHoldNulls(kind schema.GroupKind) bool {
	return kubeapi.IsCustomResource(kind)
}

// SettleNulls keeps the nulls of a manifest that its schema would store, and drops the others. It asks for the schema
// only if there is a null.
func SettleNulls(content map[string]any, openAPISchema func() map[string]any) {
	eachNull(content, nil, func(parent map[string]any, path []string) {
		if key := path[len(path)-1]; storesNull(openAPISchema(), path) {
			parent[key] = explicitNull{}
		} else {
			delete(parent, key)
		}
	})
}

// anyItem is the part of a path that leads into a list.
const anyItem = "[]"

func storesNull(node map[string]any, path []string) bool {
	for _, key := range path {
		child := nested.Map(node, "properties", key)
		if key == anyItem {
			child = nested.Map(node, "items")
		} else if child == nil {
			child = nested.Map(node, "additionalProperties")
		}
		if child == nil {
			return node["x-kubernetes-preserve-unknown-fields"] == true
		}
		node = child
	}
	return node["nullable"] == true
}

// eachNull visits the null fields in a value. The last part of each path is the field's key in its parent.
func eachNull(value any, path []string, visit func(parent map[string]any, path []string)) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			if child == nil {
				visit(value, append(path, key))
			} else {
				eachNull(child, append(path, key), visit)
			}
		}
	case []any:
		for _, child := range value {
			eachNull(child, append(path, anyItem), visit)
		}
	}
}

// markNulls makes the nulls in the spec of a custom resource from the server show in a comparison.
func markNulls(content map[string]any) {
	for key, section := range content {
		if key != "metadata" && key != "status" {
			eachNull(section, nil, func(parent map[string]any, path []string) {
				parent[path[len(path)-1]] = explicitNull{}
			})
		}
	}
}
