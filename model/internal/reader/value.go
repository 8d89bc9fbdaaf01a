package reader

import (
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/yamlfile"
)

// value converts a node to a JSON value by the rules of YAML 1.1, as kubectl does.
func (d document) value(node *yaml.Node) (any, error) {
	switch node = yamlfile.Resolve(node); node.Kind {
	case yaml.MappingNode:
		return d.mapping(node)
	case yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, item := range node.Content {
			var err error
			if list[i], err = d.value(item); err != nil {
				return nil, err
			}
		}
		return list, nil
	default:
		return d.scalar(node)
	}
}

func (d document) mapping(node *yaml.Node) (map[string]any, error) {
	content := make(map[string]any, len(node.Content)/2)
	var merged map[string]bool // the keys that came from <<, which a later key may override
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].Tag == "!!merge" && pair[0].Value == "<<" {
			more, err := d.merge(pair[1])
			if err != nil {
				return nil, err
			}
			if merged == nil {
				merged = map[string]bool{}
			}
			for key, value := range more {
				content[key], merged[key] = value, true
			}
			continue
		}
		key, err := d.key(pair[0])
		if err != nil {
			return nil, err
		}
		value, err := d.value(pair[1])
		if err != nil {
			return nil, err
		}
		// Rendered charts often repeat a label with the same value, which leaves no doubt about the meaning.
		if former, repeated := content[key]; repeated && !merged[key] && !d.rendered &&
			!reflect.DeepEqual(former, value) {
			return nil, d.duplicateKey(node, pair[0], key)
		}
		content[key] = value
		delete(merged, key)
	}
	return content, nil
}

func (d document) duplicateKey(mapping, second *yaml.Node, key string) error {
	first := mapping
	for pair := range slices.Chunk(mapping.Content, 2) {
		if other, _ := d.key(pair[0]); other == key {
			first = pair[0]
			break
		}
	}
	return d.errorf(second.Line, "duplicate key%s, which line %d gives another value: remove one",
		quoteKey(key), d.offset+first.Line)
}

// merge returns the keys that the value of << brings in. Of several maps, the first to have a key wins.
func (d document) merge(node *yaml.Node) (map[string]any, error) {
	sources := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		sources = node.Content
	}
	merged := map[string]any{}
	for _, source := range slices.Backward(sources) {
		if yamlfile.Resolve(source).Kind != yaml.MappingNode {
			return nil, d.errorf(source.Line, "<< merges maps only: give it a map, or a list of maps")
		}
		content, err := d.mapping(yamlfile.Resolve(source))
		if err != nil {
			return nil, err
		}
		maps.Copy(merged, content)
	}
	return merged, nil
}

func (d document) key(node *yaml.Node) (string, error) {
	if scalar := yamlfile.Resolve(node); scalar.Kind == yaml.ScalarNode {
		value, err := d.scalar(scalar)
		switch value := value.(type) {
		case string:
			return value, err
		case bool:
			return strconv.FormatBool(value), err
		case int64:
			return strconv.FormatInt(value, 10), err
		case float64:
			return strconv.FormatFloat(value, 'g', -1, 32), err
		}
	}
	if err := d.templateError(); err != nil {
		return "", err
	}
	return "", d.errorf(node.Line, "a key must be text: put quotes around it, or around a value that starts with {{")
}

func (d document) scalar(node *yaml.Node) (any, error) {
	if node.Style == 0 || node.Tag == "!!bool" {
		switch node.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return true, nil
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return false, nil
		}
	}
	if node.Tag == "!!str" || node.Tag == "!!timestamp" {
		return node.Value, nil
	}
	var value any
	if node.Decode(&value) != nil {
		return nil, d.errorf(node.Line, "the value does not fit its tag: put quotes around text that starts with !")
	}
	// JSON would carry other bytes to the server as U+FFFD, which loses them.
	if text, isText := value.(string); isText && !utf8.ValidString(text) {
		return nil, d.errorf(node.Line,
			"this !!binary value is not UTF-8 text: remove the tag, and keep the base64 in a field for bytes, "+
				"such as a Secret's data or a ConfigMap's binaryData")
	}
	switch number := value.(type) {
	case int:
		return int64(number), nil
	case uint64:
		return float64(number), nil
	case float64:
		if math.IsNaN(number) || math.IsInf(number, 0) {
			return nil, d.errorf(node.Line, "JSON has no such number: put quotes around it if it is text")
		}
		if number == math.Trunc(number) && math.Abs(number) < math.MaxInt64 {
			return int64(number), nil // 1.0 reaches the server as 1
		}
	}
	return value, nil
}

// checkProperties refuses text that YAML has taken for a tag or an anchor, and so left out of the value. kubectl reads
// `password: !abc` and `password: &abc` as empty.
func (d document) checkProperties(root *yaml.Node) error {
	var emptyAnchors []*yaml.Node
	aliased := map[*yaml.Node]bool{}
	for stack := []*yaml.Node{root}; len(stack) > 0; {
		node := stack[len(stack)-1]
		stack = append(stack[:len(stack)-1], node.Content...)
		switch {
		case node.Style&yaml.TaggedStyle != 0 && !isStandardTag(node.Tag):
			return d.errorf(node.Line,
				"YAML reads what starts with ! as a tag, and this one is unknown: put quotes around it if it is text")
		case node.Kind == yaml.AliasNode:
			aliased[node.Alias] = true
		case node.Anchor != "" && node.Tag == "!!null" && node.Value == "":
			emptyAnchors = append(emptyAnchors, node)
		}
	}
	for _, node := range emptyAnchors {
		if !aliased[node] {
			return d.errorf(node.Line,
				"YAML reads what starts with & as an anchor, which leaves this value empty: put quotes around it "+
					"if it is text")
		}
	}
	return nil
}

func isStandardTag(tag string) bool {
	switch tag {
	case "!!map", "!!seq", "!!str", "!!null", "!!bool", "!!int", "!!float",
		"!!binary", "!!merge", "!!omap", "!!pairs", "!!set", "!!timestamp", "!!value":
		return true
	}
	return false
}
