package reader

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// parseJSON gives a stream of JSON values the form of parsed YAML, so that all later steps serve both. The YAML
// parser cannot do it: it refuses streams, and characters that are escaped as surrogate pairs.
func (d document) parseJSON() ([]*yaml.Node, error) {
	tokens := json.NewDecoder(bytes.NewReader(d.text))
	tokens.UseNumber()
	stream := &yaml.Node{}
	open := []*yaml.Node{stream}
	line, counted := 1, 0
	for {
		token, err := tokens.Token()
		offset := int(tokens.InputOffset())
		line, counted = line+bytes.Count(d.text[counted:offset], []byte("\n")), offset
		switch {
		case errors.Is(err, io.EOF) && len(open) == 1:
			return stream.Content, nil
		case err != nil:
			return nil, d.errorf(line, "invalid JSON, here or just below: check the commas, quotes and brackets")
		case token == json.Delim('}') || token == json.Delim(']'):
			open = open[:len(open)-1]
			continue
		}
		node, parent := nodeOf(token), open[len(open)-1]
		node.Line, parent.Content = line, append(parent.Content, node)
		if node.Kind != yaml.ScalarNode {
			if open = append(open, node); len(open) > maxDepth+1 {
				return nil, d.errorf(line, "%w", errTooDeep)
			}
		}
	}
}

func nodeOf(token json.Token) *yaml.Node {
	switch token := token.(type) {
	case json.Delim:
		if token == '{' {
			return &yaml.Node{Kind: yaml.MappingNode}
		}
		return &yaml.Node{Kind: yaml.SequenceNode}
	case string:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: token}
	case json.Number:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: token.String()}
	case bool:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.FormatBool(token)}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
}
