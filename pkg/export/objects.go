package export

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
)

// Objects returns the Kubernetes objects as YAML, each after those that it depends on.
//
// Unless showSecrets is set, an object that has sensitive values becomes a comment: with stand-ins for values it
// could be applied over the real one.
func Objects(owner string, graph *upup.Graph, showSecrets bool) (Output, error) {
	out := Output{Name: "objects.yaml", Private: showSecrets}
	text := bytes.NewBufferString(header("#", owner))
	for _, task := range graph.Tasks() {
		object, meta := objectOf(task), task.Meta()
		if object == nil {
			continue
		}
		hidden := !showSecrets && redact.Object(object, manifestOf(task).SensitivePaths(), func(string, any) any {
			return redact.Hidden
		})
		document, err := encodeYAML(object.Object)
		if err != nil {
			return Output{}, fmt.Errorf("%s: %w", meta.Key, err)
		}
		if !hidden {
			text.WriteString("---\n" + document)
			continue
		}
		out.Notes = append(out.Notes,
			fmt.Sprintf("%s is commented out: --show-secrets includes it, with its values", meta.Key))
		text.WriteString("# ---\n")
		for line := range strings.Lines(document) {
			text.WriteString("# " + line)
		}
	}
	out.Data = text.Bytes()
	return out, nil
}

func encodeYAML(content map[string]any) (string, error) {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(withExactStrings(content)); err != nil {
		return "", err
	}
	err := encoder.Close()
	return text.String(), err
}

// exactString is written in double quotes. The encoder's own choice of style does not read back as the same text
// for "<<", for leading white space in a block, or for Unicode's other line breaks.
type exactString string

func (s exactString) MarshalYAML() (any, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: string(s)}, nil
}

func withExactStrings(value any) any {
	switch value := value.(type) {
	case map[string]any:
		out := make(map[any]any, len(value))
		for key, child := range value {
			out[withExactStrings(key)] = withExactStrings(child)
		}
		return out
	case []any:
		out := slices.Clone(value)
		for i := range out {
			out[i] = withExactStrings(out[i])
		}
		return out
	case string:
		unusual := func(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' }
		if value == "<<" || strings.TrimLeft(value, " \t\n") != value || strings.ContainsFunc(value, unusual) {
			return exactString(value)
		}
	}
	return value
}
