// Package sops recognizes the files that SOPS has encrypted, and decrypts them with the sops program.
package sops

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/yamlfile"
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

// OperatorKind is the kind that is made to reach the cluster encrypted, where its operator has the key.
const OperatorKind = "SopsSecret"

const valueStart = "ENC[AES256_GCM,"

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

// ciphertext matches a value with the very form that sops writes, and so no mention of one in a manual.
var ciphertext = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`ENC\[AES256_GCM,data:[\w+/=]*,iv:[\w+/=]{16,},tag:[\w+/=]{24},type:\w+\]`)
})

// HoldsCiphertext reports whether a text has an encrypted value anywhere in it.
func HoldsCiphertext(text string) bool {
	return strings.Contains(text, valueStart) && ciphertext().MatchString(text)
}

// FormatOf says whether a file is encrypted, and how. It goes by the content, since such files get all sorts of names.
// An error's text is to follow the file's name.
func FormatOf(name string, data []byte) (Format, error) {
	hasLine := func(start string) bool { return regexp.MustCompile(`(?m)^` + start).Match(data) }
	extension := strings.ToLower(path.Ext(name))
	switch {
	case !bytes.Contains(data, []byte(valueStart)) || !ciphertext().Match(data):
		return NotEncrypted, nil
	case len(data) > maxBytes:
		return NotEncrypted, fmt.Errorf(
			"holds encrypted values and is larger than %d MiB, which is the limit: split it", maxBytes>>20)
	case hasLine("```"):
		return NotEncrypted, nil // Sops writes no such line, so this is a manual with an example in it.
	case hasLine(`sops_mac=ENC\[`):
		return Dotenv, nil
	case hasLine(`\[sops\]\r?$`):
		return INI, nil
	case hasLine(`[\w.-]+ *= *ENC\[AES256_GCM,`):
		return NotEncrypted, errStripped
	}
	documents, err := yamlfile.Documents(data)
	switch {
	case err == nil:
	case hasLine(`<{7}`), hasLine(`\s*"?sops"?:`), slices.Contains([]string{".yaml", ".yml", ".json"}, extension):
		return NotEncrypted, errors.New(
			"holds encrypted values, but is not valid YAML or JSON: look for a merge conflict, or restore the file")
	default:
		return NotEncrypted, nil
	}
	kinds := map[string]bool{}
	for _, document := range documents {
		kinds[yamlfile.Field(document, "kind").Value] = true
	}
	switch delete(kinds, ""); {
	case len(kinds) == 1 && kinds[OperatorKind]:
		return NotEncrypted, nil
	case !slices.ContainsFunc(documents, func(document *yaml.Node) bool {
		return IsValue(yamlfile.Field(document, "sops", "mac").Value)
	}):
		if slices.ContainsFunc(documents, holdsValue) {
			return NotEncrypted, errStripped
		}
		return NotEncrypted, nil // the text of an encrypted file, as a value
	case documents[0].Style&yaml.FlowStyle == 0:
		return YAML, nil
	case len(documents[0].Content) == 4 && yamlfile.Field(documents[0], "data").Kind == yaml.ScalarNode &&
		extension != ".json":
		return Binary, nil
	}
	return JSON, nil
}

func holdsValue(node *yaml.Node) bool {
	return IsValue(node.Value) || slices.ContainsFunc(node.Content, holdsValue)
}
