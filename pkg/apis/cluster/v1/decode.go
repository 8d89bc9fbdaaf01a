package v1

import (
	"encoding"
	"encoding/json"
	"iter"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/pkg/yamlfile"
)

// maxKey is the length of the longest key in Kubernetes, a label's.
const maxKey = 317

type structField struct {
	reflect.StructField
	key string
}

func (f structField) required() bool { return f.Tag.Get("required") == "true" }

// isSection reports whether the field is on by being present.
func (f structField) isSection() bool {
	return f.Type.Kind() == reflect.Pointer && hasFields(f.Type.Elem())
}

// fieldsOf lists the fields of a struct that a spec can set, with those of embedded structs.
func fieldsOf(t reflect.Type) []structField {
	var fields []structField
	for _, f := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(f.Tag.Get("json"), ","); key != "" && key != "-" {
			fields = append(fields, structField{f, key})
		}
	}
	return fields
}

func keysOf(fields []structField) []string {
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.key
	}
	return keys
}

// hasFields reports whether t is a struct that is read field by field, not one that reads itself.
func hasFields(t reflect.Type) bool {
	return t.Kind() == reflect.Struct &&
		!reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) &&
		!reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}

// decode stores node in out. Unlike the YAML library it goes on after an error, notes each field's line,
// and lets the Go type decide what a scalar means, so that 1.30, no and 007 stay text where text is wanted.
func decode(at field, node *yaml.Node, out reflect.Value, tag reflect.StructTag) {
	if at.problems.full() || !checkTag(at, node) {
		return
	}
	if node.LineComment != "" && at.problems.kind == reflect.TypeFor[Cluster]() {
		at.problems.notes[at.path] = node.LineComment
	}
	switch target := out.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		decodeText(at, node, target)
		return
	case json.Unmarshaler:
		decodeJSON(at, node, target)
		return
	case *Values:
		node = withYAML11Booleans(node)
	case *any:
		*target = freeForm(at, node)
		return
	}
	switch out.Kind() {
	case reflect.Pointer:
		out.Set(reflect.New(out.Type().Elem()))
		decode(at, node, out.Elem(), tag)
	case reflect.Struct:
		decodeStruct(at, node, out)
	case reflect.Map:
		decodeMap(at, node, out, tag)
	case reflect.Slice:
		decodeList(at, node, out, tag)
	default:
		decodeScalar(at, node, out, tag)
	}
}

func decodeList(at field, node *yaml.Node, out reflect.Value, tag reflect.StructTag) {
	if node.Kind != yaml.SequenceNode {
		at.refuse(`must be a list, not %s: start each item with "- ", or put them in [brackets]`, describe(node))
		return
	}
	out.Set(reflect.MakeSlice(out.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		at := at.index(i)
		at.place(item)
		if yamlfile.IsNull(item) && out.Type().Elem().Kind() != reflect.Interface {
			at.refuse("is empty: remove it, or put it in quotes if it is text")
		} else {
			decode(at, item, out.Index(i), tag)
		}
	}
}

func decodeMap(at field, node *yaml.Node, out reflect.Value, tag reflect.StructTag) {
	if node.Kind != yaml.MappingNode {
		at.refuse("must be a mapping, not %s: write key: value", describe(node))
		return
	}
	out.Set(reflect.MakeMap(out.Type()))
	for key, value := range entries(at, node, at.key) {
		element := reflect.New(out.Type().Elem()).Elem()
		if !yamlfile.IsNull(value) {
			decode(at.key(key), value, element, tag)
		}
		out.SetMapIndex(reflect.ValueOf(key).Convert(out.Type().Key()), element)
	}
}

// entries yields a mapping's usable entries, and notes their lines at the paths that under gives.
func entries(at field, mapping *yaml.Node, under func(key string) field) iter.Seq2[string, *yaml.Node] {
	return func(yield func(string, *yaml.Node) bool) {
		seen := map[string]int{}
		for i := 0; i < len(mapping.Content) && !at.problems.full(); i += 2 {
			key, value := mapping.Content[i], mapping.Content[i+1]
			first, isDuplicate := seen[key.Value]
			switch {
			case key.Kind != yaml.ScalarNode:
				at.errorAt(key.Line, "a key must be text, not %s: if this is a template, render it first", describe(key))
			case !isKnownTag(key):
				at.errorAt(key.Line, "%s", unknownTag)
			case len(key.Value) > maxKey:
				at.errorAt(key.Line, "a key is longer than the limit of %d bytes: shorten it", maxKey)
			case isDuplicate:
				_, first = at.problems.files.Locate(first)
				under(key.Value).errorAt(key.Line, "duplicate key, already set on line %d: keep one of them", first)
			default:
				seen[key.Value] = key.Line
				under(key.Value).place(key)
				if !yield(key.Value, value) {
					return
				}
			}
		}
	}
}

func decodeStruct(at field, node *yaml.Node, out reflect.Value) {
	fields := fieldsOf(out.Type())
	if node.Kind != yaml.MappingNode && !yamlfile.IsNull(node) {
		refuseSection(at, node, out)
		node = &yaml.Node{} // the defaults are still set, for what is validated against them
	}
	given := matchFields(at, node, fields)
	var missing []string
	for _, f := range fields {
		value, isGiven := given[f.key]
		target := out.FieldByIndex(f.Index)
		switch {
		case f.required() && isEmpty(value) && !hasFields(f.Type):
			missing = append(missing, f.key)
		case !yamlfile.IsNull(value), isGiven && f.isSection():
			decode(at.child(f.key), value, target, f.Tag)
		case f.Tag.Get("default") != "":
			decodeDefault(at.child(f.key), target, f.Tag)
		case hasFields(f.Type) && f.required():
			decodeStruct(at.child(f.key), &yaml.Node{}, target)
		case hasFields(f.Type):
			decodeStruct(newRoot(""), &yaml.Node{}, target)
		}
		if isGiven && yamlfile.IsNull(value) && !f.isSection() {
			at.problems.blank[at.child(f.key).path] = true
		}
	}
	if section, ok := out.Interface().(switched); ok && section.isOff() {
		return
	}
	for _, f := range fields {
		if slices.Contains(missing, f.key) {
			at.child(f.key).refuse("is required: %s", howToSet(f, given[f.key]))
		}
	}
}

// matchFields returns the values by field. A misspelt key is reported and then read as the field
// that it resembles, so that the mistakes under it are found too and none follows from its absence.
func matchFields(at field, node *yaml.Node, fields []structField) map[string]*yaml.Node {
	keys := keysOf(fields)
	given := map[string]*yaml.Node{}
	for key, value := range entries(at, node, at.child) {
		if slices.Contains(keys, key) {
			given[key] = value
			continue
		}
		at.child(key).errorf("unknown field: %s", suggestField(at, key, keys))
		if meant := meantField(key, keys); meant != "" && lookup(node, meant) == nil {
			given[meant] = value
			at.problems.lines[at.child(meant).path] = at.child(key).line()
		}
	}
	return given
}

func refuseSection(at field, node *yaml.Node, out reflect.Value) {
	_, hasSwitch := out.Interface().(switched)
	switch on, isBool := yamlfile.Bool(node); {
	case isBool && hasSwitch:
		at.refuse("must be a mapping, not a truth value: write {enabled: %t}", on)
	case node.Kind == yaml.SequenceNode:
		at.refuse(`must be a mapping, not a list: write its fields as key: value, without "- "`)
	default:
		at.refuse("must be a mapping, not %s: write its fields under it, as key: value with a space after the colon", describe(node))
	}
}

func decodeDefault(at field, out reflect.Value, tag reflect.StructTag) {
	var document yaml.Node
	scratch := newRoot("")
	err := yaml.Unmarshal([]byte(tag.Get("default")), &document)
	if err == nil {
		decode(scratch, document.Content[0], out, tag)
		err = scratch.problems.err()
	}
	if err != nil {
		at.refuse("its default is broken (%v): set it, and report this bug", err)
	}
}

func isEmpty(node *yaml.Node) bool {
	return yamlfile.IsNull(node) || node.Value == "" && len(node.Content) == 0 && isKnownTag(node)
}

func howToSet(f structField, given *yaml.Node) string {
	switch choices := choicesOf(f.Tag); {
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
