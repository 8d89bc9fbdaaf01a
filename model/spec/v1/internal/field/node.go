package field

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// Find returns the node at a path of keys with dots between them, or nil.
func Find(node *yaml.Node, path string) *yaml.Node {
	for key := range strings.SplitSeq(path, ".") {
		i := IndexOf(node, key)
		if i < 0 {
			return nil
		}
		node = node.Content[i+1]
	}
	return node
}

// IndexOf returns the place of a key in a mapping's content, or -1.
func IndexOf(node *yaml.Node, key string) int {
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		if node.Content[i].Value == key {
			return i
		}
	}
	return -1
}
