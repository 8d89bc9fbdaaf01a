// Package yamlfile parses the YAML files that describe a cluster, within limits and with errors that
// name the line and the remedy. No error quotes the file, which may hold passwords.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes is the size of the largest file that Parse takes.
const MaxBytes = 1 << 20

// These limits count what an alias stands for each time that it is used.
const (
	maxDepth  = 100
	maxValues = 200_000
	maxText   = 8 << 20
)

// Parse returns the documents that are not empty. Aliases and merge keys are resolved, so each node
// is a scalar, a sequence or a mapping. Duplicate keys are kept. The name stands for the file in errors.
func Parse(name string, data []byte) ([]*yaml.Node, error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("%s: the file is larger than the limit of %d MiB: is it the right file?",
			name, MaxBytes>>20)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	// The parser cannot be stopped halfway, and each of these marks can cost it hundreds of bytes.
	marks := 0
	for _, mark := range []string{"\n", ",", "[", "{", "- ", "?"} {
		marks += bytes.Count(text, []byte(mark))
	}
	if marks > maxValues {
		return nil, fmt.Errorf("%s: the file is past the limit of %d lines, commas and brackets: is it the right file?",
			name, maxValues)
	}
	text = respell(text)
	documents, err := parse(text)
	if err != nil {
		line, cause := explain(text, err)
		return nil, fmt.Errorf("%s:%d: %s", name, line, cause)
	}
	r := resolver{file: name}
	for i := range documents {
		if documents[i], err = r.resolve(documents[i], 0); err != nil {
			return nil, err
		}
	}
	return documents, nil
}

func parse(text []byte) ([]*yaml.Node, error) {
	documents, err := Documents(text)
	return slices.DeleteFunc(documents, IsNull), err
}

// Documents parses YAML or JSON as it is, with its aliases and empty documents. Unlike [Parse] it has no limits, and
// its error may quote the text.
func Documents(text []byte) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document.Content...)
	}
}

// IsNull reports whether a node is missing, null or a key's empty value.
func IsNull(node *yaml.Node) bool { return node == nil || node.ShortTag() == "!!null" }

// Bool reads a truth value in any spelling that YAML has had, quoted or not.
func Bool(node *yaml.Node) (value, ok bool) {
	switch strings.ToLower(node.Value) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	return false, false
}

// resolver replaces aliases and merge keys, and counts what the file expands to.
type resolver struct {
	file         string
	values, text int
}

func (r *resolver) errorf(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", r.file, node.Line, fmt.Sprintf(format, args...))
}

func (r *resolver) resolve(node *yaml.Node, depth int) (*yaml.Node, error) {
	if node.Kind == yaml.AliasNode {
		target := *node.Alias
		target.Line = node.Line
		node = &target
	}
	r.values++
	r.text += len(node.Value)
	switch {
	case depth > maxDepth:
		return nil, r.errorf(node,
			"nested deeper than the limit of %d levels: flatten it, or look for an alias inside its own anchor",
			maxDepth)
	case r.values > maxValues || r.text > maxText:
		return nil, r.errorf(node,
			"the file is past the limit of %d values or %d MiB, counting each use of an alias: use fewer",
			maxValues, maxText>>20)
	case strings.ContainsRune(node.Value, utf8.RuneError):
		return nil, r.errorf(node, "this text is not UTF-8: save the file as UTF-8")
	}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 && strings.ContainsAny(child.Value, "\u00a0\u200b\ufeff") {
			return nil, r.errorf(child,
				"a no-break or zero-width space in a key or its indentation: type the line again")
		}
		resolved, err := r.resolve(child, depth+1)
		if err != nil {
			return nil, err
		}
		node.Content[i] = resolved
	}
	if node.Kind == yaml.MappingNode {
		return node, r.merge(node)
	}
	return node, nil
}

// merge replaces each << by the entries that it brings. A mapping's own keys win, then the earlier source.
func (r *resolver) merge(mapping *yaml.Node) error {
	var own, sources []*yaml.Node
	taken := map[string]bool{}
	for i := 0; i < len(mapping.Content); i += 2 {
		switch key, value := mapping.Content[i], mapping.Content[i+1]; {
		case key.ShortTag() != "!!merge":
			own, taken[key.Value] = append(own, key, value), true
		case value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		default:
			sources = append(sources, value)
		}
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return r.errorf(source, "<< can merge only mappings: give it the alias of one, or a list of those")
		}
		start := len(own)
		for i := 0; i < len(source.Content); i += 2 {
			if !taken[source.Content[i].Value] {
				own = append(own, source.Content[i:i+2]...)
			}
		}
		for i := start; i < len(own); i += 2 {
			taken[own[i].Value] = true
		}
		if r.values += len(own) - start; r.values > maxValues {
			return r.errorf(source, "with its merge keys expanded, the file is past the limit of %d values: use fewer",
				maxValues)
		}
	}
	mapping.Content = own
	return nil
}
