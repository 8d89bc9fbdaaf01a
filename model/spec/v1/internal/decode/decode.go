// Package decode reads parsed YAML into Go values, by the struct tags that package v1 describes.
package decode

import (
	"iter"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/model/yamlfile"
)

// maxKey is the length of the longest key in Kubernetes, a label's.
const maxKey = 317

// Document returns a document as a T. Unlike the YAML library it goes on after an error, notes each field's line,
// and lets the Go type decide what a scalar means, so that 1.30, no and 007 stay text where text is wanted.
func Document[T any](root field.Field, node *yaml.Node) *T {
	out := new(T)
	root.Type = reflect.TypeFor[T]()
	root.Place(node.Line)
	decode(root, node, reflect.ValueOf(out).Elem(), "")
	return out
}

// Defaults returns a struct as it would be read from `{}`.
func Defaults[T any]() *T { return Document[T](field.Root(""), &yaml.Node{Kind: yaml.MappingNode}) }

func decode(at field.Field, node *yaml.Node, out reflect.Value, tag reflect.StructTag) {
	if at.Full() || !checkTag(at, node) {
		return
	}
	if node.LineComment != "" && at.Notes != nil {
		at.Notes[at.Path] = node.LineComment
	}
	switch kind := out.Kind(); {
	case kind == reflect.Interface:
		*out.Addr().Interface().(*any) = freeForm(at, node)
	case kind == reflect.Pointer:
		out.Set(reflect.New(out.Type().Elem()))
		decode(at, node, out.Elem(), tag)
	case kind == reflect.Map:
		decodeMap(at, node, out, tag)
	case kind == reflect.Slice:
		decodeList(at, node, out, tag)
	case HasFields(out.Type()):
		decodeStruct(at, node, out)
	default:
		decodeScalar(at, node, out, tag)
	}
}

func decodeList(at field.Field, node *yaml.Node, out reflect.Value, tag reflect.StructTag) {
	if node.Kind != yaml.SequenceNode {
		at.Refuse(`must be a list, not %s: start each item with "- ", or put them in [brackets]`, Describe(node))
		return
	}
	out.Set(reflect.MakeSlice(out.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		at := at.Index(i)
		at.Place(item.Line)
		if yamlfile.IsNull(item) && out.Type().Elem().Kind() != reflect.Interface {
			at.Refuse("is empty: remove it, or put it in quotes if it is text")
		} else {
			decode(at, item, out.Index(i), tag)
		}
	}
}

func decodeMap(at field.Field, node *yaml.Node, out reflect.Value, tag reflect.StructTag) {
	if node.Kind != yaml.MappingNode {
		at.Refuse("must be a mapping, not %s: write key: value", Describe(node))
		return
	}
	if tag.Get("booleans") == "yaml1.1" {
		node = withYAML11Booleans(node)
	}
	out.Set(reflect.MakeMap(out.Type()))
	for key, value := range entries(at, node, at.Key) {
		element := reflect.New(out.Type().Elem()).Elem()
		if !yamlfile.IsNull(value) {
			decode(at.Key(key), value, element, tag)
		}
		out.SetMapIndex(reflect.ValueOf(key).Convert(out.Type().Key()), element)
	}
}

// entries yields a mapping's usable entries, and notes their lines at the paths that under gives.
func entries(at field.Field, mapping *yaml.Node, under func(key string) field.Field) iter.Seq2[string, *yaml.Node] {
	return func(yield func(string, *yaml.Node) bool) {
		seen := map[string]int{}
		for i := 0; i < len(mapping.Content) && !at.Full(); i += 2 {
			key, value := mapping.Content[i], mapping.Content[i+1]
			first, isDuplicate := seen[key.Value]
			switch {
			case key.Kind != yaml.ScalarNode:
				at.ErrorAt(key.Line, "a key must be text, not %s: if this is a template, render it first",
					Describe(key))
			case !isKnownTag(key):
				at.ErrorAt(key.Line, "%s", unknownTag)
			case len(key.Value) > maxKey:
				at.ErrorAt(key.Line, "a key is longer than the limit of %d bytes: shorten it", maxKey)
			case isDuplicate:
				_, first = at.Files.Locate(first)
				under(key.Value).ErrorAt(key.Line, "duplicate key, already set on line %d: keep one of them", first)
			default:
				seen[key.Value] = key.Line
				under(key.Value).Place(key.Line)
				if !yield(key.Value, value) {
					return
				}
			}
		}
	}
}

func decodeStruct(at field.Field, node *yaml.Node, out reflect.Value) {
	fields := FieldsOf(out.Type())
	if node.Kind != yaml.MappingNode && !yamlfile.IsNull(node) {
		refuseSection(at, node, out)
		node = &yaml.Node{} // the defaults are still set, for what is validated against them
	}
	given := matchFields(at, node, fields)
	var missing []StructField
	for _, f := range fields {
		value, isGiven := given[f.Key]
		target := out.FieldByIndex(f.Index)
		switch {
		case f.Required() && isEmpty(value) && !HasFields(f.Type):
			missing = append(missing, f)
		case !yamlfile.IsNull(value), isGiven && f.IsSection():
			decode(at.Child(f.Key), value, target, f.Tag)
		case f.Tag.Get("default") != "":
			decodeDefault(at.Child(f.Key), target, f.Tag)
		case HasFields(f.Type) && f.Required():
			decodeStruct(at.Child(f.Key), &yaml.Node{}, target)
		case HasFields(f.Type):
			decodeStruct(field.Root(""), &yaml.Node{}, target)
		}
		if isGiven && yamlfile.IsNull(value) && !f.IsSection() {
			at.Child(f.Key).Blank()
		}
	}
	if enabled, _ := switchOf(out); enabled != nil && !*enabled {
		return
	}
	for _, f := range missing {
		at.Child(f.Key).Refuse("is required: %s", howToSet(f, given[f.Key]))
	}
}

// switchOf returns the field by which a struct is turned off, if it has one.
func switchOf(section reflect.Value) (enabled *bool, found bool) {
	if value := section.FieldByName("Enabled"); value.IsValid() {
		return reflect.TypeAssert[*bool](value)
	}
	return nil, false
}

// matchFields returns the values by field. A misspelt key is reported and then read as the field
// that it resembles, so that the mistakes under it are found too and none follows from its absence.
func matchFields(at field.Field, node *yaml.Node, fields []StructField) map[string]*yaml.Node {
	keys := KeysOf(fields)
	given := map[string]*yaml.Node{}
	for key, value := range entries(at, node, at.Child) {
		if slices.Contains(keys, key) {
			given[key] = value
			continue
		}
		at.Child(key).Errorf("unknown field: %s", suggestField(at, key, keys))
		if meant := meantField(key, keys); meant != "" && yamlfile.Find(node, meant) == nil {
			given[meant] = value
			at.Child(meant).Place(at.Child(key).Line())
		}
	}
	return given
}

func refuseSection(at field.Field, node *yaml.Node, out reflect.Value) {
	_, hasSwitch := switchOf(out)
	switch on, isBool := yamlfile.Bool(node); {
	case isBool && hasSwitch:
		at.Refuse("must be a mapping, not true or false: write {enabled: %t}", on)
	case node.Kind == yaml.SequenceNode:
		at.Refuse(`must be a mapping, not a list: write its fields as key: value, without "- "`)
	default:
		at.Refuse("must be a mapping, not %s: write its fields under it, as key: value with a space after the colon",
			Describe(node))
	}
}

func decodeDefault(at field.Field, out reflect.Value, tag reflect.StructTag) {
	var err error
	node, scratch := &yaml.Node{Kind: yaml.ScalarNode, Value: tag.Get("default")}, field.Root("")
	if !out.CanUint() { // A spec may have thousands of TTLs, and a parser for each would be slow.
		var document yaml.Node
		if err = yaml.Unmarshal([]byte(node.Value), &document); err == nil {
			node = document.Content[0]
		}
	}
	if err == nil {
		decode(scratch, node, out, tag)
	}
	if err != nil || len(scratch.Problems()) > 0 {
		at.Refuse("its default %q is broken: set it, and report this bug", tag.Get("default"))
	}
}

func isEmpty(node *yaml.Node) bool {
	return yamlfile.IsNull(node) || node.Value == "" && len(node.Content) == 0 && isKnownTag(node)
}

func howToSet(f StructField, given *yaml.Node) string {
	switch choices := ChoicesOf(f.Tag); {
	case len(choices) == 1:
		return "set it to " + choices[0]
	case len(choices) > 1:
		return "use one of " + strings.Join(choices, ", ")
	case f.Type.Kind() == reflect.Slice:
		return "list at least one"
	case given == nil:
		return "add it"
	case given.Value != "":
		return "YAML reads " + given.Value + " as no value, so put it in quotes if it is text"
	}
	return "give it a value"
}
