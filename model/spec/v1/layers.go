package v1

import (
	"reflect"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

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
			{{"path"}, {"url"}, {"kustomize"}, {"chart", "releaseName", "valuesFiles", "values"}},
		}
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

// Substitution returns the function that treats the references in a parsed file of an entry as the entry asks, or nil
// if there is nothing to do. The function returns about how many bytes it added, which is 0 if it changed nothing. Its
// error is a [FieldError] without a file. It is safe for concurrent use.
func (c *Cluster) Substitution(entry *Manifest) func(root *yaml.Node) (added int, err error) {
	vars := c.vars()
	substitute := vars.Substitute
	switch {
	case entry.Substitutes():
	case entry.Substitute == SubstituteNothing || vars.IsEmpty():
		return nil
	default:
		substitute = vars.RefuseReferences
	}
	return func(root *yaml.Node) (int, error) {
		added, problem := substitute(root)
		if problem != nil {
			return added, FieldError{Line: problem.Line, Path: problem.Path, Message: problem.Message}
		}
		return added, nil
	}
}

// UsesVar reports whether a variable has gone into the merged spec or, so far, into a file of an entry.
func (c *Cluster) UsesVar(name string) bool { return c.vars().Used(name) }

func (c *Cluster) vars() *layers.Vars {
	if c.document == nil {
		return &layers.Vars{}
	}
	return c.document.Vars
}
