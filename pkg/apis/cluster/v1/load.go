package v1

import (
	"fmt"
	"reflect"

	"go.yaml.in/yaml/v3"
)

// Load reads a spec, fills in its defaults and validates it. The name stands for the file in errors.
// The error joins all that is wrong, one mistake a line, in the order of the file.
func Load(name string, data []byte) (*Cluster, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(document.Content) == 0 {
		return nil, fmt.Errorf("%s: the file is empty: `clusterctl init` writes a spec to start from", name)
	}
	root := newRoot(name)
	cluster := &Cluster{origin: &root.problems.origin}
	decode(root, document.Content[0], reflect.ValueOf(cluster).Elem(), "")
	cluster.setDefaults()
	cluster.validate(root)
	if err := root.problems.err(); err != nil {
		return nil, err
	}
	return cluster, nil
}

func newRoot(file string) field {
	return field{problems: &problems{origin: origin{file, map[string]int{}}, refused: map[string]bool{}}}
}

// withDefaults returns a section as it would be read from `{}`.
func withDefaults[T any]() *T {
	section := new(T)
	decode(newRoot(""), &yaml.Node{Kind: yaml.MappingNode}, reflect.ValueOf(section).Elem(), "")
	return section
}
