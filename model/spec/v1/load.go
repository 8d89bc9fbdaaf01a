package v1

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/decode"
	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/model/spec/v1/internal/layers"
	"github.com/clusterctl/clusterctl/model/yamlfile"
	"github.com/clusterctl/clusterctl/upup/suggest"
)

// Load reads a spec, fills in its defaults and validates it. The name stands for the file in errors.
// Unless the file cannot be read as a spec at all, the error joins a [FieldError] for each mistake, in the file's
// order. It reads no other file, so a spec that extends one needs a [Loader].
func Load(name string, data []byte) (*Cluster, error) { return Loader{}.Load(name, data) }

// Loader is what goes into a spec besides its own file.
type Loader struct {
	// Dir is the spec's folder in Files, absolute and without links.
	Dir string
	// Files holds the layers and the files of variables. Without it, a spec can name neither.
	Files fs.FS
	// Member, from [LoadFleet], brings a fleet's variables.
	Member *Member
	// VarFiles win over the variables of the spec and the fleet, in order.
	VarFiles []VarFile
	// Vars win over all others. Each takes the type of the value that it replaces.
	Vars map[string]string
}

// Load is [Load] for a spec with layers and variables. An error names the layer that caused it.
func (l Loader) Load(name string, data []byte) (*Cluster, error) {
	documents, err := parseSpec(name, data)
	if err != nil {
		return nil, err
	}
	in := layers.Input{Name: name, Dir: l.Dir, Files: l.Files, Root: documents[0], Parse: parseLayer,
		Shape: clusterShape(), Own: neverInherited(), VarFiles: l.VarFiles, Overrides: l.Vars,
		TakesSensitive: func(path string) bool { return takesSensitive().MatchString(path) }}
	in.OuterName, in.OuterVars = l.Member.variables()
	stack, err := layers.Read(in)
	if err != nil {
		return nil, err
	}
	var problems []field.Problem
	if len(documents) > 1 {
		problems = append(problems, field.Problem{Line: documents[1].Line, Message: secondDocument})
	}
	return assemble(stack, true, problems...)
}

// assemble merges, decodes and validates a spec. Its error includes the problems that are known already.
func assemble(stack *layers.Stack, masked bool, problems ...field.Problem) (*Cluster, error) {
	document := stack.Merge(masked)
	var node *yaml.Node
	if len(document.Problems) == 0 {
		node = document.WithFluxValues()
	}
	root := field.Root(document.Files...)
	root.Notes = map[string]string{} // a comment there says which variables went into a value
	for _, problem := range slices.Concat(problems, document.Problems) {
		root.Add(problem)
	}
	if len(document.Problems) > 0 {
		return nil, errorOf(root)
	}
	cluster := decode.Document[Cluster](root, node)
	if !root.Full() {
		cluster.setDefaults()
		cluster.validate(root)
	}
	if err := errorOf(root); err != nil {
		return nil, err
	}
	cluster.root, cluster.document, cluster.stack = root, document, stack
	return cluster, nil
}

// Source returns "file:line" for a field path such as spec.dns.records[2].name, where a map's key is
// written [key]. For a field that the file leaves out it is the line of the nearest field around it.
func (c *Cluster) Source(fieldPath string) string {
	if c.document == nil {
		return fieldPath
	}
	return c.root.Files.Source(c.root.At(fieldPath).Line())
}

// FieldError is one mistake in a spec.
type FieldError struct {
	File string
	Line int
	// Path is the field's path, as [Cluster.Source] takes it. It is empty for the document as a whole.
	Path string
	// Message is the cause, and what to do.
	Message string
}

func (e FieldError) Error() string {
	if e.Path == "" {
		return fmt.Sprintf("%s:%d: %s", e.File, e.Line, printable(e.Message))
	}
	return fmt.Sprintf("%s:%d: %s: %s", e.File, e.Line, printable(e.Path), printable(e.Message))
}

// printable keeps a message that quotes the user's text on one line, short and harmless to a terminal.
func printable(text string) string {
	const longest = 1000
	if len(text) > longest {
		text = text[:longest/2] + " ... " + text[len(text)-longest/2:]
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

// errorOf joins a document's problems.
func errorOf(root field.Field) error {
	var errs []error
	for _, problem := range root.Problems() {
		file, line := root.Files.Locate(problem.Line)
		errs = append(errs, FieldError{file, line, problem.Path, problem.Message})
	}
	if root.Full() {
		errs = append(errs, fmt.Errorf("%s: stopped after %d errors", root.Files[0], field.MaxProblems))
	}
	return errors.Join(errs...)
}

const secondDocument = "the file has a second YAML document: a spec is one document, and Kubernetes objects go in " +
	"files that spec.manifests names"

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

// refuseOtherFormats gives one useful error for a file of which every field would be wrong.
func refuseOtherFormats(name string, documents []*yaml.Node) error {
	first := documents[0]
	if first.Kind == yaml.SequenceNode {
		documents = first.Content // as `kops get -o json` prints
	}
	for _, document := range documents {
		if isKops(document) {
			return fmt.Errorf("%s:%d: this is a kops file: `clusterctl import kops %[1]s` turns it into a spec",
				name, document.Line)
		}
	}
	if first.Kind != yaml.MappingNode {
		return fmt.Errorf("%s:%d: this is %s, not a spec: `clusterctl init` writes one to start from", name,
			first.Line, decode.Describe(first))
	}
	version := yamlfile.Find(first, "apiVersion")
	if version == nil {
		isPillarKey := func(key string) bool { return yamlfile.Find(first, key) != nil }
		if yamlfile.Find(first, "spec") == nil && slices.ContainsFunc([]string{
			"kubernetes", "parameters", "classes", "local",
		}, isPillarKey) {
			return fmt.Errorf("%s:%d: this is a salt pillar: `clusterctl import salt %[1]s` turns it into a spec",
				name, first.Line)
		}
		return nil
	}
	group, _, _ := strings.Cut(APIVersion, "/")
	switch given := strings.ToLower(version.Value); {
	case given == APIVersion || given == "":
	case strings.HasPrefix(given, group+"/"):
		return fmt.Errorf(
			"%s:%d: apiVersion: this clusterctl reads %s, not %q: upgrade clusterctl if the spec is newer",
			name, version.Line, APIVersion, version.Value)
	case strings.HasPrefix(given, "cluster.x-k8s.io/"):
		return fmt.Errorf("%s:%d: this file is for Cluster API, whose command is also named clusterctl: use that one",
			name, version.Line)
	case suggest.Closest(given, []string{APIVersion}) == "":
		return fmt.Errorf("%s:%d: apiVersion: %q is not that of a spec: use %s, and name files of Kubernetes "+
			"objects in spec.manifests",
			name, version.Line, version.Value, APIVersion)
	}
	return nil
}

func isKops(document *yaml.Node) bool {
	if version := yamlfile.Find(document, "apiVersion"); version != nil {
		return strings.HasPrefix(version.Value, "kops.k8s.io/") || strings.HasPrefix(version.Value, "kops/")
	}
	return yamlfile.Find(document, "spec", "cloudProvider") != nil // the first kops files had no version
}
