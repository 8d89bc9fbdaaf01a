package importer

import (
	"encoding/json"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Text is quoted unless it is certain to read back: a word, or a block of printable lines.
var (
	plainWord  = regexp.MustCompile(`^[A-Za-z/][\w./@-]*$`)
	plainBlock = regexp.MustCompile(`^[!-~][ -~]*\n([ -~\n]*[!-~]\n?)?$`)
)

// valuesNode spells values so that Helm, which reads YAML 1.1, gets the same ones back.
func valuesNode(content any) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch content := content.(type) {
	case map[string]any:
		node.Kind = yaml.MappingNode
		for _, key := range slices.Sorted(maps.Keys(content)) {
			node.Content = append(node.Content, valuesNode(key), valuesNode(content[key]))
		}
	case []any:
		node.Kind = yaml.SequenceNode
		for _, item := range content {
			node.Content = append(node.Content, valuesNode(item))
		}
	case string:
		node.Value, node.Style = content, yaml.DoubleQuotedStyle
		reserved := []string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
		if plainBlock.MatchString(content) {
			node.Style = yaml.LiteralStyle
		} else if plainWord.MatchString(content) && !slices.Contains(reserved, strings.ToLower(content)) {
			node.Style = 0
		}
	default:
		text, _ := json.Marshal(content) // a number, a truth value or null, which came from JSON
		node.Value = string(text)
	}
	return node
}

// largeIntegers returns the paths of the numbers that print differently when they come from a file than from --set.
func largeIntegers(content any, path string) (paths []string) {
	switch content := content.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(content)) {
			paths = append(paths, largeIntegers(content[key], strings.TrimPrefix(path+"."+key, "."))...)
		}
	case []any:
		for i, item := range content {
			paths = append(paths, largeIntegers(item, path+"["+strconv.Itoa(i)+"]")...)
		}
	case int64:
		return largeIntegers(float64(content), path)
	case float64:
		if math.Abs(content) >= 1e6 && content == math.Trunc(content) {
			return []string{path}
		}
	}
	return paths
}
