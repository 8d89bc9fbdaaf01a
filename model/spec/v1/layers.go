package v1

import (
	"reflect"
	"strings"
	"sync"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/decode"
	"github.com/clusterctl/clusterctl/model/spec/v1/internal/layers"
)

// neverInherited are the fields that say which cluster a spec is for.
func neverInherited() []string {
	return []string{"metadata.name", "spec.ownerID", "spec.kubernetes.context"}
}

var clusterShape = sync.OnceValue(func() *layers.Shape { return shapeOf(reflect.TypeFor[Cluster]()) })

// shapeOf says how the values of a type are merged. A list's items are named things if they have a [Switch].
func shapeOf(t reflect.Type) *layers.Shape {
	switch {
	case t.Kind() == reflect.Pointer:
		return shapeOf(t.Elem())
	case t == reflect.TypeFor[Values]():
		free := &layers.Shape{Rule: layers.Free}
		free.Item = free
		return &layers.Shape{Rule: layers.Map, Item: free}
	case t == reflect.TypeFor[[]Extra]():
		return &layers.Shape{Rule: layers.List, Item: shapeOf(t.Elem())}
	case t.Kind() == reflect.Map:
		return &layers.Shape{Rule: layers.Map, Item: shapeOf(t.Elem())}
	case t == reflect.TypeFor[[]Patch]():
		return &layers.Shape{Rule: layers.Append}
	case t == reflect.TypeFor[[]Record]():
		return &layers.Shape{Rule: layers.Named, Item: shapeOf(t.Elem()), Key: map[string]func(string) string{
			"name": canonicalDNSName, "type": strings.ToUpper,
		}}
	case t.Kind() == reflect.Slice && t.Elem().Implements(reflect.TypeFor[switched]()):
		return &layers.Shape{Rule: layers.Named, Item: shapeOf(t.Elem()), Key: map[string]func(string) string{
			"name": strings.Clone,
		}}
	case !decode.HasFields(t):
		return nil
	}
	shape := &layers.Shape{Rule: layers.Struct, Fields: map[string]*layers.Shape{}}
	for _, f := range decode.FieldsOf(t) {
		shape.Fields[f.Key] = shapeOf(f.Type)
	}
	path := &layers.Shape{Rule: layers.Path}
	switch t {
	case reflect.TypeFor[Manifest]():
		shape.Fields["path"], shape.Fields["kustomize"], shape.Fields["valuesFiles"] = path, path, path
		shape.Alternatives = []layers.Choice{
			{{"path"}, {"url"}, {"kustomize"}, {"chart", "releaseName", "valuesFiles", "valuesFrom", "values"}},
			{{"url"}, {"git"}},
		}
		shape.Inside = map[string]string{"path": "git", "kustomize": "git", "chart": "git"}
	case reflect.TypeFor[Extra]():
		shape.Fields["path"], shape.Fields["kustomize"] = path, path
	case reflect.TypeFor[Chart]():
		shape.Fields["path"] = path
		shape.Alternatives = []layers.Choice{{{"path"}, {"repository", "name", "version"}}}
	case reflect.TypeFor[Record]():
		shape.Alternatives = []layers.Choice{{{"values"}, {"valuesFrom"}}}
	case reflect.TypeFor[ValuesFrom]():
		shape.Alternatives = []layers.Choice{{{"service"}, {"nodes"}}}
	case reflect.TypeFor[API]():
		shape.Alternatives = []layers.Choice{
			{{"addressesFrom"}, {"addresses"}}, {{"addressesFrom"}, {"loadBalancer"}},
			{{"internalAddressesFrom"}, {"internalAddresses"}},
		}
	}
	return shape
}

// Merged returns a spec that was loaded as one YAML file: its layers merged, its variables replaced, and its paths
// starting from its own folder. With origins, a comment after each value says where that came from.
func (c *Cluster) Merged(origins bool) ([]byte, error) {
	return c.document.YAML(decode.KeysOf(decode.FieldsOf(reflect.TypeFor[Cluster]())), origins)
}
