// Package sops recognizes the files that SOPS has encrypted, and decrypts them with the sops program.
package sops

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

// Format is how an encrypted file is stored, by the name that sops has for it.
type Format string

const (
	NotEncrypted Format = ""
	YAML         Format = "yaml"
	JSON         Format = "json"
	Dotenv       Format = "dotenv"
	INI          Format = "ini"
	Binary       Format = "binary"
)

// maxBytes is room for a Secret of the largest size, which is in base64 twice over here.
const maxBytes = 4 << 20

// Value matches an encrypted value. Its groups are the ciphertext in base64, and the type.
var Value = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`ENC\[AES256_GCM,data:([^,]*),iv:[^,]*,tag:[^,]*,type:(\w+)\]`)
})

var errStripped = errors.New(
	"holds values that SOPS encrypted, but not the sops section that decrypts them: restore the file as sops wrote it")

// IsValue reports whether a text is one encrypted value and nothing else.
func IsValue(text string) bool {
	return strings.HasPrefix(text, "ENC[") && Value().FindString(text) == text
}

// FormatOf says whether a file is encrypted, and how. It goes by the content, since such files get all sorts of names.
// An error's text is to follow the file's name.
func FormatOf(name string, data []byte) (Format, error) {
	hasLine := func(start string) bool { return regexp.MustCompile(`(?m)^` + start).Match(data) }
	switch {
	case !bytes.Contains(data, []byte("ENC[AES256_GCM,")):
		return NotEncrypted, nil
	case len(data) > maxBytes:
		return NotEncrypted, fmt.Errorf(
			"holds encrypted values and is larger than %d MiB, which is the limit: split it", maxBytes>>20)
	case hasLine(`sops_mac=ENC\[`):
		return Dotenv, nil
	case hasLine(`\[sops\]\r?$`):
		return INI, nil
	case hasLine(`[\w.-]+ *= *ENC\[AES256_GCM,`):
		return NotEncrypted, errStripped
	}
	documents, err := Documents(data)
	if err != nil {
		return NotEncrypted, errors.New(
			"holds encrypted values, but is not valid YAML or JSON: look for a merge conflict, or restore the file")
	}
	kinds := map[string]bool{}
	for _, document := range documents {
		kinds[Field(document, "kind").Value] = true
	}
	switch delete(kinds, ""); {
	case len(kinds) == 1 && kinds["SopsSecret"]:
		return NotEncrypted, nil // it is made to reach the cluster as it is, where its operator has the key
	case !slices.ContainsFunc(documents, func(document *yaml.Node) bool {
		return IsValue(Field(document, "sops", "mac").Value)
	}):
		if slices.ContainsFunc(documents, holdsValue) {
			return NotEncrypted, errStripped
		}
		return NotEncrypted, nil // the text of an encrypted file, as a value
	case documents[0].Style&yaml.FlowStyle == 0:
		return YAML, nil
	case len(documents[0].Content) == 4 && Field(documents[0], "data").Kind == yaml.ScalarNode &&
		!strings.EqualFold(path.Ext(name), ".json"):
		return Binary, nil
	}
	return JSON, nil
}

func holdsValue(node *yaml.Node) bool {
	return IsValue(node.Value) || slices.ContainsFunc(node.Content, holdsValue)
}

// Documents parses YAML or JSON. Its error may quote the text.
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

// Field returns the node at a path of keys, or an empty one.
func Field(node *yaml.Node, path ...string) *yaml.Node {
	if len(path) == 0 {
		return node
	}
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		if node.Content[i].Value == path[0] {
			return Field(node.Content[i+1], path[1:]...)
		}
	}
	return &yaml.Node{}
}
