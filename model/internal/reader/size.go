package reader

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"

	"go.yaml.in/yaml/v3"
)

var (
	errTooDeep         = fmt.Errorf("values are nested more than %d deep, which is the limit", maxDepth)
	errTooManyMappings = fmt.Errorf(
		"the manifests hold more than %d mappings beyond one for every %d bytes, which is the limit: "+
			"keep bulk data as text, in a ConfigMap", maxMappings, bytesPerMapping)
)

// valueBytes is what a value counts for, beside its text.
const valueBytes = 32

// size is what a value comes to with its aliases expanded.
type size struct {
	bytes int64
	depth int
}

type measurer struct {
	document
	anchors              map[*yaml.Node]size
	aliasBytes, mappings int64
	available            int64
}

// countValues estimates a document's values from the marks that come before them, since the parser cannot be stopped
// halfway.
func (d document) countValues() (count int) {
	for _, mark := range []string{"\n", "\r", ",", ":", "[", "{", "- ", "? "} {
		count += bytes.Count(d.text, []byte(mark))
	}
	return count - bytes.Count(d.text, []byte("\r\n"))
}

// checkSize refuses values that are too deep, too dense or whose aliases expand too far, without expanding any.
func (r *Reader) checkSize(d document, roots []*yaml.Node) error {
	m := measurer{document: d, anchors: map[*yaml.Node]size{}, available: maxAliasBytes - r.aliasBytes.Load()}
	for _, root := range roots {
		if _, err := m.measure(root, 0); err != nil {
			return err
		}
	}
	r.aliasBytes.Add(m.aliasBytes)
	if excess := m.mappings - int64(len(d.text)/bytesPerMapping); excess > 0 && r.mappings.Add(excess) > maxMappings {
		return d.errorf(1, "%w", errTooManyMappings)
	}
	return nil
}

func (m *measurer) measure(node *yaml.Node, depth int) (size, error) {
	total := size{bytes: valueBytes + int64(len(node.Value))}
	if node.Kind == yaml.AliasNode {
		var complete bool
		if total, complete = m.anchors[node.Alias]; !complete {
			return total, m.errorf(node.Line, "an alias stands inside its own anchor, or in another document")
		}
		if m.aliasBytes += total.bytes; m.aliasBytes > max(m.available, 0) {
			return total, m.errorf(node.Line, "the manifests' aliases expand to more than %d MiB, which is the limit",
				maxAliasBytes>>20)
		}
	}
	if node.Kind == yaml.MappingNode {
		m.mappings++
	}
	if depth+total.depth > maxDepth {
		return total, m.errorf(node.Line, "%w", errTooDeep)
	}
	for _, child := range node.Content {
		part, err := m.measure(child, depth+1)
		if err != nil {
			return total, err
		}
		total = size{total.bytes + part.bytes, max(total.depth, part.depth+1)}
	}
	if node.Anchor != "" {
		m.anchors[node] = total
	}
	return total, nil
}

// hasTooManyObjects counts a List's items, or a JSON stream's values, at a fraction of the cost of parsing them.
func (d document) hasTooManyObjects() bool {
	const shortestObject = len("- a\n")
	if len(d.text) <= maxObjects*shortestObject {
		return false
	}
	// A search for plain text is a hundred times faster than one for the start of a line.
	if at := bytes.Index(d.text, []byte("\nitems:")); at >= 0 || bytes.HasPrefix(d.text, []byte("items:")) {
		firstListItem := regexp.MustCompile(`(?m)^items:[ \r]*(\n *-)`)
		if first := firstListItem.FindSubmatch(d.text[at+1:]); first != nil {
			return bytes.Count(d.text, first[1]) > maxObjects
		}
	}
	count := 0
	for stream := json.NewDecoder(bytes.NewReader(d.text)); count <= maxObjects; {
		var value struct{ Items []struct{} }
		if stream.Decode(&value) != nil {
			return false
		}
		count += max(len(value.Items), 1)
	}
	return true
}
