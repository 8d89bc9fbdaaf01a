package importer

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/yamlfile"
)

// maxErrors is where an import stops collecting: a file with more is not of the format at all.
const maxErrors = 50

// value is a place in the imported files, whether or not they say anything there. Reading one of the
// wrong shape records an error and gives the zero value, so that an importer reads as a list of mappings.
type value struct {
	c    *conversion
	file string
	line int
	path string
	// layers are what each file says here. Mappings are merged; of anything else, the last counts.
	layers []layer
	keys   []*yaml.Node // the keys that lead here
	// isRepeated says that one mapping has the key twice, which kops and reclass both allow.
	isRepeated bool
}

type layer struct {
	file string
	node *yaml.Node
}

func (v value) node() *yaml.Node {
	if len(v.layers) == 0 {
		return nil
	}
	return v.layers[len(v.layers)-1].node
}

func (v value) exists() bool { return !yamlfile.IsNull(v.node()) }

func (v value) is(kind yaml.Kind) bool { return v.exists() && v.node().Kind == kind }

// or returns v, or other if the files do not set v.
func (v value) or(other value) value {
	if v.exists() || !other.exists() {
		return v
	}
	return other
}

// under returns the merge of two mappings, in which over wins.
func (v value) under(over value) value {
	if !over.exists() {
		return v
	}
	over.layers, over.keys = slices.Concat(v.layers, over.layers), slices.Concat(v.keys, over.keys)
	return over
}

// peek returns what lies under a path of keys, or nothing where there is no mapping. Letter case does not
// count, as the versions of kops differ in little else.
func (v value) peek(keys ...string) value {
	for _, key := range keys {
		child := value{c: v.c, file: v.file, line: v.line, path: strings.TrimPrefix(v.path+"."+key, ".")}
		for _, parent := range v.layers {
			var found []*yaml.Node
			for i := 0; parent.node.Kind == yaml.MappingNode && i < len(parent.node.Content); i += 2 {
				if strings.EqualFold(parent.node.Content[i].Value, key) {
					child.isRepeated = child.isRepeated || found != nil
					found = parent.node.Content[i : i+2]
					child.keys = append(child.keys, found[0])
				}
			}
			if found != nil && (!yamlfile.IsNull(found[1]) || !child.exists()) {
				child.file, child.line = parent.file, found[0].Line
				child.path = strings.TrimPrefix(v.path+"."+found[0].Value, ".")
				child.layers = append(child.layers, layer{parent.file, found[1]})
			}
		}
		v = child
	}
	return v
}

// get is peek for an importer: it follows references, and what is not a mapping on the way is an error.
func (v value) get(keys ...string) value {
	for _, key := range keys {
		if v.exists() && !v.is(yaml.MappingNode) {
			v.fail("must be a mapping: write its fields under it, as key: value")
		}
		v.dismiss()
		child := v.peek(key)
		if child.isRepeated {
			child.note("is set twice in one mapping; the last counts")
		}
		v = v.c.references.follow(child)
	}
	return v
}

// dismiss keeps the value from being listed as left out.
func (v value) dismiss() {
	for _, key := range v.keys {
		v.c.asked[key] = true
	}
}

// names returns the keys of a mapping that pass a test, each once.
func (v value) names(pass func(key *yaml.Node) bool) []string {
	var names []string
	seen := map[string]bool{}
	for _, l := range v.layers {
		for i := 0; l.node.Kind == yaml.MappingNode && i < len(l.node.Content); i += 2 {
			if key := l.node.Content[i]; key.Kind == yaml.ScalarNode && !seen[key.Value] && pass(key) {
				names, seen[key.Value] = append(names, key.Value), true
			}
		}
	}
	return names
}

// maxItems bounds the lists and maps that are carried over, each item of which is looked up by itself.
const maxItems = 1000

func (v value) mapKeys() []string {
	v.dismiss()
	names := v.names(func(*yaml.Node) bool { return true })
	switch {
	case v.exists() && !v.is(yaml.MappingNode):
		v.fail("must be a mapping: write key: value")
	case len(names) > maxItems:
		v.fail("has more than the limit of %d entries: remove some", maxItems)
		return nil
	}
	return names
}

// items returns a list's items. A single value counts as a list of one.
func (v value) items() []value {
	v.dismiss()
	switch {
	case !v.exists():
		return nil
	case !v.is(yaml.SequenceNode):
		return []value{v}
	case len(v.node().Content) > maxItems:
		v.fail("has more than the limit of %d items: remove some", maxItems)
		return nil
	}
	var items []value
	for i, node := range v.node().Content {
		item := value{c: v.c, file: v.file, line: node.Line, path: v.path + "[" + strconv.Itoa(i) + "]",
			layers: []layer{{v.file, node}}}
		if item.exists() {
			items = append(items, v.c.references.follow(item))
		}
	}
	return items
}

func (v value) text() string {
	v.dismiss()
	switch node := v.node(); {
	case !v.exists():
	case node.Kind != yaml.ScalarNode:
		v.fail("must be a single value: if the file is a template, render it first")
	case strings.Contains(node.Value, "{{") && !strings.Contains(node.Value, "\n"):
		v.fail("holds a template: render the file first")
	case !strings.HasPrefix(node.ShortTag(), "!!"), strings.HasPrefix(node.Value, "-----BEGIN"):
		v.fail("is tagged or encrypted: write it as plain text")
	default:
		return v.c.references.expand(v, node.Value)
	}
	return ""
}

func (v value) texts() []string {
	var texts []string
	for _, item := range v.items() {
		texts = append(texts, item.text())
	}
	return texts
}

func (v value) domain() string { return strings.ToLower(strings.TrimSuffix(v.text(), ".")) }

func (v value) truth(absent bool) bool {
	if !v.exists() {
		v.dismiss()
		return absent
	}
	text := v.text()
	truth, ok := yamlfile.Bool(&yaml.Node{Value: text})
	if !ok && text != "" && text != "0" && text != "1" {
		v.fail("is not a boolean: write true or false")
	}
	return truth || text == "1"
}

func (v value) number() int {
	text := v.text()
	number, err := strconv.Atoi(text)
	if err != nil && text != "" {
		v.fail("is not a whole number: write digits only")
	}
	return number
}

func (v value) say(format string, args ...any) string {
	place := v.file + ": "
	if v.line > 0 {
		place = v.file + ":" + strconv.Itoa(v.line) + ": "
	}
	if v.path != "" {
		place += v.path + ": "
	}
	return place + fmt.Sprintf(format, args...)
}

func (v value) fail(format string, args ...any) {
	message := v.say(format, args...)
	if len(v.c.errs) < maxErrors && !slices.ContainsFunc(v.c.errs, func(err error) bool {
		return err.Error() == message
	}) {
		v.c.errs = append(v.c.errs, errors.New(message))
	}
}

func (v value) note(format string, args ...any) {
	if note := v.say(format, args...); !slices.Contains(v.c.result.Notes, note) {
		v.c.result.Notes = append(v.c.result.Notes, note)
	}
}

// leaveOut gives the reason why a value, if there is one, is not in the spec.
func (v value) leaveOut(format string, args ...any) {
	if v.dismiss(); v.exists() {
		v.c.result.LeftOut = append(v.c.result.LeftOut, v.say(format, args...))
	}
}

// leaveOutRest lists the keys of a mapping that the importer has not dealt with.
func (v value) leaveOutRest() {
	v.dismiss()
	if rest := v.names(func(key *yaml.Node) bool { return !v.c.asked[key] }); len(rest) > 0 {
		v.leaveOut("%s", strings.Join(rest, ", "))
	}
}
