package kube

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// To a built-in kind a null field is an absent one. In a custom resource it can be a value, as in a Helm release that
// turns a chart's default off; but where the schema has no place for it, a server-side apply is rejected.

// explicitNull stands for a null that counts, since nil reads as a missing field everywhere.
type explicitNull struct{}

func (explicitNull) MarshalJSON() ([]byte, error) { return []byte("null"), nil }

// mayHoldNulls reports whether a CRD could define the kind.
func mayHoldNulls(kind schema.GroupKind) bool {
	return isCustom(kind) && kind != kindCRD() && kind != kindAPIService()
}

// settleNulls keeps the nulls of a wanted object that its schema would store, and drops the others.
func (p *planner) settleNulls(ctx context.Context, it *item, in resource) {
	if !mayHoldNulls(it.kind.GroupKind()) {
		return
	}
	eachNull(it.want.Object, nil, func(parent map[string]any, path []string) {
		root, err := p.schemas.get(it.kind, func() (map[string]any, error) { return p.schemaOf(ctx, in) })
		if err != nil {
			it.step.Err = err
		}
		if key := path[len(path)-1]; storesNull(root, path) {
			parent[key] = explicitNull{}
		} else {
			delete(parent, key)
		}
	})
}

// schemaOf returns the schema that a kind has after this plan, or nil if no CRD defines it.
func (p *planner) schemaOf(ctx context.Context, in resource) (map[string]any, error) {
	var crd map[string]any
	if provider := p.providers[in.GroupKind()]; provider != nil {
		crd = provider.want.Object
	} else if in.plural != "" {
		crds := resource{kindCRD().WithVersion("v1"), "customresourcedefinitions", false}
		live, err := p.reader.get(ctx, crds, "", in.plural+"."+in.Group)
		if err != nil {
			return nil, explain(ignoreNotFound(err))
		}
		crd = live.Object
	}
	for _, version := range listAt(crd, "spec", "versions") {
		if asMap(version)["name"] == in.Version {
			return mapAt(asMap(version), "schema", "openAPIV3Schema"), nil
		}
	}
	return nil, nil
}

// anyItem is the part of a path that leads into a list.
const anyItem = "[]"

func storesNull(node map[string]any, path []string) bool {
	for _, key := range path {
		child := mapAt(node, "properties", key)
		if key == anyItem {
			child = mapAt(node, "items")
		} else if child == nil {
			child = mapAt(node, "additionalProperties")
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
			eachNull(section, nil, func(parent map[string]any, path []string) { parent[path[len(path)-1]] = explicitNull{} })
		}
	}
}
