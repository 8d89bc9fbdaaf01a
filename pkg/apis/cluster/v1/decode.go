package v1

import (
	"encoding"
	"encoding/json"
	"net/netip"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

type structField struct {
	reflect.StructField
	key string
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

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// decode stores node in out. Unlike the YAML library it goes on after an error, notes each field's line,
// and lets the Go type decide what a scalar means, so that 1.30, no and 007 stay text where text is wanted.
func decode(at field, node *yaml.Node, out reflect.Value, tag reflect.StructTag) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	switch target := out.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		if err := target.UnmarshalText([]byte(node.Value)); err != nil || node.Value == "" {
			switch target.(type) {
			case *netip.Addr:
				at.refuse("%q is not an IP address", node.Value)
			default:
				at.refuse("%q is not valid", node.Value)
			}
		}
		return
	case json.Unmarshaler, *any:
		var value any
		if err := node.Decode(&value); err != nil {
			at.refuse("%v", err)
		}
		data, _ := json.Marshal(value)
		if err := json.Unmarshal(data, target); err != nil {
			at.refuse("%v", err)
		}
		return
	}
	switch out.Kind() {
	case reflect.Pointer:
		out.Set(reflect.New(out.Type().Elem()))
		decode(at, node, out.Elem(), tag)
	case reflect.Struct:
		decodeStruct(at, node, out)
	case reflect.Map:
		out.Set(reflect.MakeMap(out.Type()))
		for i := 0; i+1 < len(node.Content); i += 2 {
			key, value := node.Content[i], reflect.New(out.Type().Elem()).Elem()
			at.problems.lines[at.key(key.Value).path] = key.Line
			decode(at.key(key.Value), node.Content[i+1], value, tag)
			out.SetMapIndex(reflect.ValueOf(key.Value).Convert(out.Type().Key()), value)
		}
	case reflect.Slice:
		if node.Kind != yaml.SequenceNode {
			at.refuse("must be a list")
			return
		}
		out.Set(reflect.MakeSlice(out.Type(), len(node.Content), len(node.Content)))
		for i, item := range node.Content {
			at.problems.lines[at.index(i).path] = item.Line
			decode(at.index(i), item, out.Index(i), tag)
		}
	case reflect.String:
		out.SetString(node.Value)
		if enum := tag.Get("enum"); enum != "" {
			for choice := range strings.SplitSeq(enum, ",") {
				if strings.EqualFold(choice, node.Value) {
					out.SetString(choice)
					return
				}
			}
			at.refuse("unknown value %q: %s", node.Value, suggest(node.Value, strings.Split(enum, ",")))
		}
	default:
		if err := node.Decode(out.Addr().Interface()); err != nil {
			at.refuse("%s is not a %s", strconv.Quote(node.Value), out.Kind())
		}
	}
}

func decodeStruct(at field, node *yaml.Node, out reflect.Value) {
	fields := fieldsOf(out.Type())
	var keys []string
	for _, f := range fields {
		keys = append(keys, f.key)
	}
	given := map[string]*yaml.Node{}
	for i := 0; i+1 < len(node.Content); i += 2 {
		key := node.Content[i]
		at.problems.lines[at.child(key.Value).path] = key.Line
		given[key.Value] = node.Content[i+1]
		if closest(key.Value, keys) != key.Value {
			at.child(key.Value).refuse("unknown field: %s", suggest(key.Value, keys))
		}
	}
	var missing []string
	for _, f := range fields {
		value, target := given[f.key], out.FieldByIndex(f.Index)
		isSection := f.Type.Kind() == reflect.Pointer && f.Type.Elem().Kind() == reflect.Struct
		switch {
		case value != nil && (isSection || !isNull(value)):
			decode(at.child(f.key), value, target, f.Tag)
		case f.Tag.Get("required") != "":
			missing = append(missing, f.key)
		case f.Tag.Get("default") != "":
			var fallback yaml.Node
			if yaml.Unmarshal([]byte(f.Tag.Get("default")), &fallback) == nil {
				decode(newRoot(""), fallback.Content[0], target, f.Tag)
			}
		case f.Type.Kind() == reflect.Struct:
			decodeStruct(newRoot(""), &yaml.Node{}, target)
		}
	}
	if section, ok := out.Interface().(switched); ok && section.isOff() {
		return
	}
	for _, key := range missing {
		at.child(key).refuse("is required: add it")
	}
}
