package sops

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// StandIn returns a value with a YAML tag such as !!int that differs from the actual one, unless that is empty text.
func StandIn(tag string, length int, actual string) *yaml.Node {
	choices, found := map[string][2]string{
		"!!bool": {"true", "false"}, "!!int": {"1", "2"}, "!!float": {"1.5", "2.5"},
	}[tag]
	if !found {
		// It passes for a name, and for the base64 of text. Its length is about the real one, which ciphertext shows
		// anyway.
		tag, choices = "!!str", [2]string{strings.Repeat("bnl0", (length+3)/4), strings.Repeat("dnl0", (length+3)/4)}
	}
	if strings.EqualFold(actual, choices[0]) {
		choices[0] = choices[1]
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: tag, Value: choices[0]}
}
