package layers

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/yamlfile"
)

// YAML returns the document as one file that means the same, with the top keys in the given order. With origins, a
// comment after each value says where it came from.
func (d *Document) YAML(order []string, origins bool) ([]byte, error) {
	p := printer{d, origins, !d.Vars.IsEmpty() || needsExpansion(d.Root)}
	root := p.node(d.Root, true)
	entries := slices.Collect(slices.Chunk(root.Content, 2))
	slices.SortStableFunc(entries, func(a, b []*yaml.Node) int {
		return slices.Index(order, a[0].Value) - slices.Index(order, b[0].Value)
	})
	root.Content = slices.Concat(entries...)
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(root), encoder.Close())
	return out.Bytes(), err
}

type printer struct {
	*Document
	origins bool
	escapes bool // references in the printed file will be replaced
}

func (p printer) node(node *yaml.Node, isValue bool) *yaml.Node {
	out := &yaml.Node{Kind: node.Kind, Value: node.Value, Content: slices.Clone(node.Content)}
	for i, child := range out.Content {
		out.Content[i] = p.node(child, node.Kind != yaml.MappingNode || i%2 == 1)
	}
	switch {
	case node.Kind != yaml.ScalarNode:
	case isSensitive(node):
		out.Value = "(sensitive)"
	case yamlfile.IsNull(node) && node.Value == "":
		out.Value = "null"
	case node.ShortTag() == "!!str":
		if p.escapes {
			out.Value = strings.ReplaceAll(node.Value, prefix, "$"+prefix)
		}
		out.Tag = "!!str" // so the encoder quotes what would be read as another type
		if node.Style != 0 && isOldBoolean(node.Value) || strings.Contains(node.Value, "\n") {
			out.Style = yaml.DoubleQuotedStyle
		} else if node.Value == "$inherit" {
			out.Style = yaml.TaggedStyle
		}
	case node.Style&yaml.TaggedStyle != 0:
		out.Tag = node.Tag
	}
	if p.origins && isValue && len(node.Content) == 0 {
		out.LineComment = p.origin(node)
	}
	return out
}

func (p printer) origin(node *yaml.Node) string {
	origin := p.Files.Source(node.Line)
	if node.LineComment == givenToRun {
		origin = givenToRun
	} else if node.LineComment != "" {
		origin += "; " + node.LineComment
	}
	if strings.ContainsFunc(origin, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(origin)
	}
	return origin
}
