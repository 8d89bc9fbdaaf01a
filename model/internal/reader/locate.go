package reader

import (
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/yamlfile"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// locator returns a function that finds the line of a field of the object at a place, or of the nearest field above
// it that is written out. It parses the document again, since it is only called for a mistake, and nodes take much
// memory.
func (d document) locator(start, column int) func(nested.Pointer) string {
	if d.rendered || d.generated {
		return nil
	}
	return func(field nested.Pointer) string {
		var node *yaml.Node
		roots, _ := d.parse(d.countValues()) // It has been parsed before.
		for _, root := range roots {
			yamlfile.Each(root, func(n *yaml.Node) {
				if node == nil && n.Kind == yaml.MappingNode && n.Line == start && n.Column == column {
					node = n
				}
			})
		}
		line := start
		for _, part := range field.Parts() {
			if node == nil {
				break
			}
			node = yamlfile.Resolve(node)
			if i := yamlfile.IndexOf(node, part); i >= 0 {
				line, node = node.Content[i].Line, node.Content[i+1]
			} else if i, err := strconv.Atoi(part); err == nil && node.Kind == yaml.SequenceNode &&
				i < len(node.Content) {
				line, node = node.Content[i].Line, node.Content[i]
			} else {
				break
			}
		}
		return d.source(line)
	}
}
