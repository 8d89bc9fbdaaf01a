package v1

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/pkg/apis/cluster/v1/internal/layers"
	"github.com/clusterctl/clusterctl/pkg/yamlfile"
)

// Load reads a spec, fills in its defaults and validates it. The name stands for the file in errors.
// Unless the file cannot be read as a spec at all, the error joins a [FieldError] for each mistake, in the file's order.
// It reads no other file, so a spec that extends one needs a [Loader].
func Load(name string, data []byte) (*Cluster, error) { return Loader{}.Load(name, data) }

// Loader is what goes into a spec besides its own file.
type Loader struct {
	// Dir is the spec's folder, absolute and without links. Its layers are read from there.
	Dir string
	// Member, from [LoadFleet], brings a fleet's variables.
	Member *Member
	// Vars win over all others. Each takes the type of the value that it replaces.
	Vars map[string]string
}

// Load is [Load] for a spec with layers and variables. An error names the layer that caused it.
func (l Loader) Load(name string, data []byte) (*Cluster, error) {
	documents, err := parseSpec(name, data)
	if err != nil {
		return nil, err
	}
	in := layers.Input{Name: name, Dir: l.Dir, Root: documents[0], Parse: parseLayer, Shape: clusterShape(), Own: neverInherited(), Overrides: l.Vars}
	in.OuterName, in.OuterVars = l.Member.variables()
	document, err := layers.Merge(in)
	if err != nil {
		return nil, err
	}
	root := newRoot(document.Files...)
	if len(documents) > 1 {
		root.errorAt(documents[1].Line, secondDocument)
	}
	for _, problem := range document.Problems {
		field{problem.Path, root.problems}.errorAt(problem.Line, "%s", problem.Message)
	}
	cluster := &Cluster{origin: &root.problems.origin, document: document}
	if len(document.Problems) == 0 {
		root.place(document.Root)
		decode(root, document.Root, reflect.ValueOf(cluster).Elem(), "")
		if !root.problems.full() {
			cluster.setDefaults()
			cluster.validate(root)
		}
	}
	if err := root.problems.err(); err != nil {
		return nil, err
	}
	return cluster, nil
}

const secondDocument = "a second document: a spec is one document, and Kubernetes objects go in files that spec.manifests names"

// parse returns a file's documents, of which the first is a mapping that is meant for us.
func parse(name string, data []byte) ([]*yaml.Node, error) {
	documents, err := yamlfile.Parse(name, data)
	if err != nil {
		return nil, err
	}
	if len(documents) == 0 {
		return nil, fmt.Errorf("%s: the file is empty: `clusterctl init` writes a spec to start from", name)
	}
	return documents, refuseOtherFormats(name, documents)
}

func parseSpec(name string, data []byte) ([]*yaml.Node, error) {
	documents, err := parse(name, data)
	if err != nil {
		return nil, err
	}
	if isFleet(documents[0]) {
		return nil, fmt.Errorf("%s:%d: %w", name, documents[0].Line, ErrFleet)
	}
	return documents, nil
}

func parseLayer(name string, data []byte) (*yaml.Node, error) {
	switch documents, err := parseSpec(name, data); {
	case errors.Is(err, ErrFleet): // the spec itself is none
		return nil, fmt.Errorf("%s: a fleet cannot be a layer: remove it from extends", name)
	case err != nil:
		return nil, err
	case len(documents) > 1:
		return nil, FieldError{File: name, Line: documents[1].Line, Message: secondDocument}
	default:
		return documents[0], nil
	}
}

// withDefaults returns a section as it would be read from `{}`.
func withDefaults[T any]() *T {
	section := new(T)
	decode(newRoot(""), &yaml.Node{Kind: yaml.MappingNode}, reflect.ValueOf(section).Elem(), "")
	return section
}

// refuseOtherFormats gives one useful error for a file of which every field would be wrong.
func refuseOtherFormats(name string, documents []*yaml.Node) error {
	first := documents[0]
	if first.Kind == yaml.SequenceNode {
		documents = first.Content // as `kops get -o json` prints
	}
	for _, document := range documents {
		if isKops(document) {
			return fmt.Errorf("%s:%d: this is a kops file: `clusterctl import kops %[1]s` turns it into a spec", name, document.Line)
		}
	}
	if first.Kind != yaml.MappingNode {
		return fmt.Errorf("%s:%d: this is %s, not a spec: `clusterctl init` writes one to start from", name, first.Line, describe(first))
	}
	version := lookup(first, "apiVersion")
	if version == nil {
		isPillarKey := func(key string) bool { return lookup(first, key) != nil }
		if lookup(first, "spec") == nil && slices.ContainsFunc([]string{"kubernetes", "parameters", "classes", "local"}, isPillarKey) {
			return fmt.Errorf("%s:%d: this is a salt pillar: `clusterctl import salt %[1]s` turns it into a spec", name, first.Line)
		}
		return nil
	}
	group, _, _ := strings.Cut(APIVersion, "/")
	switch given := strings.ToLower(version.Value); {
	case given == APIVersion || given == "":
	case strings.HasPrefix(given, group+"/"):
		return fmt.Errorf("%s:%d: apiVersion: this clusterctl reads %s, not %q: upgrade clusterctl if the spec is newer",
			name, version.Line, APIVersion, version.Value)
	case strings.HasPrefix(given, "cluster.x-k8s.io/"):
		return fmt.Errorf("%s:%d: this file is for Cluster API, whose command is also named clusterctl: use that one", name, version.Line)
	case closest(given, []string{APIVersion}) == "":
		return fmt.Errorf("%s:%d: apiVersion: %q is not that of a spec: use %s, and name files of Kubernetes objects in spec.manifests",
			name, version.Line, version.Value, APIVersion)
	}
	return nil
}

func isKops(document *yaml.Node) bool {
	if version := lookup(document, "apiVersion"); version != nil {
		return strings.HasPrefix(version.Value, "kops.k8s.io/") || strings.HasPrefix(version.Value, "kops/")
	}
	spec := lookup(document, "spec") // the first kops files had no version
	return spec != nil && lookup(spec, "cloudProvider") != nil
}

func lookup(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}
