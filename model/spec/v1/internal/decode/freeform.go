package decode

import (
	"math"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
)

// freeForm returns the JSON value of a node. With no type to go by, YAML's own rules hold.
func freeForm(at field.Field, node *yaml.Node) any {
	if at.Full() || !checkTag(at, node) {
		return nil
	}
	if len(at.Path) > 4*maxKey {
		at.At("").ErrorAt(node.Line, "the path to this value is longer than the limit of %d bytes: nest it less deeply",
			4*maxKey)
		return nil
	}
	switch node.Kind {
	case yaml.MappingNode:
		object := map[string]any{}
		for key, value := range entries(at, node, at.Key) {
			object[key] = freeForm(at.Key(key), value)
		}
		return object
	case yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, item := range node.Content {
			at.Index(i).Place(item.Line)
			list[i] = freeForm(at.Index(i), item)
		}
		return list
	default:
		return freeScalar(at, node)
	}
}

func freeScalar(at field.Field, node *yaml.Node) any {
	var (
		truth   bool
		integer int64
		number  float64
	)
	switch tag := node.ShortTag(); {
	case tag == "!!null":
		return nil
	case tag == "!!bool" && node.Decode(&truth) == nil:
		return truth
	case tag == "!!int" && node.Decode(&integer) == nil:
		return integer
	case tag == "!!float" && node.Decode(&number) == nil && !math.IsNaN(number) && !math.IsInf(number, 0):
		return number
	case tag == "!!bool" || tag == "!!int" || tag == "!!float":
		at.Refuse("%q has no JSON value: put it in quotes if it is text", node.Value)
	}
	return node.Value
}

// withYAML11Booleans returns a copy in which a bare yes, no, on, off, y or n is a boolean, as it is to Helm.
func withYAML11Booleans(node *yaml.Node) *yaml.Node {
	out := *node
	out.Content = make([]*yaml.Node, len(node.Content))
	for i, child := range node.Content {
		out.Content[i] = withYAML11Booleans(child)
	}
	var truth bool
	if node.Kind == yaml.ScalarNode && node.Style == 0 && node.ShortTag() == "!!str" && node.Decode(&truth) == nil {
		out.Tag, out.Value = "!!bool", strconv.FormatBool(truth)
	}
	return &out
}
