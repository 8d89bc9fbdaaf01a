package layers

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/fluxcd/pkg/envsubst"
	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/model/yamlfile"
)

const fluxSwitch = "kustomize.toolkit.fluxcd.io/substitute"

// SubstituteAsFlux is [Vars.Substitute] for references such as ${NAME} and ${NAME:=default}. It leaves alone the text
// that a ${vars.NAME} of the spec has given.
func (v *Vars) SubstituteAsFlux(root *yaml.Node) (added int, first *field.Problem) {
	return v.expand(func(x *expansion) { x.walkAsFlux(root, true) })
}

func (x *expansion) walkAsFlux(node *yaml.Node, isValue bool) {
	for _, marks := range []string{"labels", "annotations"} {
		if yamlfile.Field(node, "metadata", marks, fluxSwitch).Value == "disabled" {
			return
		}
	}
	for i, child := range node.Content {
		x.walkAsFlux(child, node.Kind != yaml.MappingNode || i%2 == 1)
	}
	if node.Kind != yaml.ScalarNode || !strings.Contains(node.Value, "$") ||
		strings.HasPrefix(node.LineComment, notePrefix) || x.exceeded() {
		return
	}
	result, used, err := x.evaluate(node.Value)
	if err != nil {
		x.refuse(node, "%v", err)
		return
	}
	if result == node.Value {
		return
	}
	value := text(result, 0)
	if isValue && node.Style&yaml.TaggedStyle == 0 && isPrintedBare(node.Value) {
		// Flux prints the object, replaces the references and parses it again, so such a value can change its type.
		if documents, err := yamlfile.Parse("", []byte("value: "+result)); err == nil && len(documents) == 1 {
			value = yamlfile.Field(documents[0], "value")
		}
	} else if unquoted := strings.Trim(result, `"'`); isValue && isPrintedBare(node.Value) && unquoted != result {
		// Only text is taken here, but quotes that a variable brings are still YAML's.
		_ = yaml.Unmarshal([]byte(result), &value.Value) // If it is no quoted text, it stays as it is.
	}
	x.put(node, value, used)
}

func isPrintedBare(value string) bool {
	printed, err := yaml.Marshal(value)
	return err == nil && !bytes.ContainsAny(printed[:1], `"'|>!`)
}

var errFluxSyntax = errors.New(
	"this is not a reference that Flux can read: write ${NAME} or ${NAME:=default}, or $${ if it is only text")

// evaluate quotes nothing in its error but a variable's name.
func (x *expansion) evaluate(template string) (result string, used []*variable, err error) {
	defer func() {
		if recover() != nil { // The library does not check all of a substring's bounds.
			err = errFluxSyntax
		}
	}()
	var unset string
	var wrongType error
	result, err = envsubst.Eval(template, func(name string) (string, bool) {
		found, _ := x.find(name)
		if found == nil || yamlfile.IsNull(found.value) {
			unset = name
			return "", false
		}
		if found.value.Kind != yaml.ScalarNode {
			wrongType = fmt.Errorf("the variable %s is a list or a mapping, and Flux's variables are text", name)
		}
		used = append(used, found)
		return strings.ReplaceAll(found.value.Value, "\n", ""), true
	})
	switch {
	case err == nil:
		return result, used, wrongType
	case unset != "" && namePattern().MatchString(unset):
		return "", nil, fmt.Errorf("there is no variable %q: %s, give it a default, or write $${ if this is only text",
			unset, x.advice())
	}
	return "", nil, errFluxSyntax
}
