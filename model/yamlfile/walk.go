package yamlfile

import (
	"go.yaml.in/yaml/v3"
)

// Find returns the node at a path of keys, or nil. It follows aliases.
func Find(node *yaml.Node, keys ...string) *yaml.Node {
	if node, found := descend(node, keys); found {
		return node
	}
	return nil
}

// Field is [Find] for a caller that only reads the result: a node that is missing is an empty one.
func Field(node *yaml.Node, keys ...string) *yaml.Node {
	if node, found := descend(node, keys); found {
		return node
	}
	return &yaml.Node{}
}

// Line returns the line of the node at a path of keys, or else that of the last node on the way there.
func Line(node *yaml.Node, keys ...string) int {
	node, _ = descend(node, keys)
	return node.Line
}

func descend(node *yaml.Node, keys []string) (last *yaml.Node, found bool) {
	node = Resolve(node)
	for _, key := range keys {
		i := IndexOf(node, key)
		if i < 0 {
			return node, false
		}
		node = Resolve(node.Content[i+1])
	}
	return node, true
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

// Resolve returns the node that an alias stands for, and any other node itself.
func Resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// Each visits a node and then all nodes below it. It does not follow aliases.
func Each(node *yaml.Node, visit func(*yaml.Node)) {
	visit(node)
	for _, child := range node.Content {
		Each(child, visit)
	}
}
