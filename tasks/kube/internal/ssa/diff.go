package ssa

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Path leads to a field as people name it, such as spec.containers[web].image.
type Path []pathPart

type pathPart struct {
	name   string
	isItem bool
	index  int // This is the item's place in the old list, or -1 if it is new.
}

func (p Path) Key(name string) Path { return append(slices.Clip(p), pathPart{name: name}) }

func (p Path) Item(name string, index int) Path {
	return append(slices.Clip(p), pathPart{name, true, index})
}

// PathTo returns the path that a JSON Pointer into an object is shown as.
func PathTo(value any, pointer nested.Pointer) (path Path) {
	for _, part := range pointer.Parts() {
		list, _ := value.([]any)
		i, err := strconv.Atoi(part)
		if err != nil || i < 0 || i >= len(list) {
			path, value = path.Key(part), nested.AsMap(value)[part]
			continue
		}
		if names := itemNames(list); names != nil {
			part = names[i]
		}
		path, value = path.Item(part, i), list[i]
	}
	return path
}

// StartsWith reports whether the path leads through these keys.
func (p Path) StartsWith(keys ...string) bool {
	return len(p) >= len(keys) && slices.EqualFunc(p[:len(keys)], keys, func(part pathPart, key string) bool {
		return part.name == key
	})
}

// Name returns the nth key or item, or "".
func (p Path) Name(n int) string {
	if n >= len(p) {
		return ""
	}
	return p[n].name
}

func (p Path) within(other Path) bool {
	return len(p) >= len(other) && slices.Equal(p[:len(other)], other)
}

func (p Path) has(key string) bool { return slices.Contains(p, pathPart{name: key}) }

func (p Path) String() string {
	var text strings.Builder
	for _, part := range p {
		switch {
		case part.isItem:
			fmt.Fprintf(&text, "[%s]", part.name)
		case strings.ContainsAny(part.name, ".[] "):
			fmt.Fprintf(&text, "[%q]", part.name)
		default:
			text.WriteString("." + part.name)
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// Difference is one place where two objects differ.
type Difference struct {
	Path          Path
	Before, After any
}

// parts returns the places that change. A list without names is shown whole, but those who hold only items that stay
// are not affected. A new item stands for the list itself, which someone may hold as one.
func (d Difference) parts() []Path {
	before, _ := d.Before.([]any)
	after, _ := d.After.([]any)
	if len(before) == 0 || len(after) == 0 || d.Path[len(d.Path)-1].isItem {
		return []Path{d.Path}
	}
	paths := []Path{d.Path.Item("", -1)}
	for i, item := range before {
		if !slices.ContainsFunc(after, func(kept any) bool { return reflect.DeepEqual(item, kept) }) {
			paths = append(paths, d.Path.Item("", i))
		}
	}
	return paths
}

// Differences compares two JSON objects, down to the smallest parts that people can name.
func Differences(before, after map[string]any) []Difference {
	var d differ
	d.maps(nil, before, after)
	return d.found
}

type differ struct{ found []Difference }

func (d *differ) values(path Path, before, after any) {
	beforeList, wasList := before.([]any)
	afterList, isList := after.([]any)
	beforeMap, afterMap := nested.AsMap(before), nested.AsMap(after)
	switch {
	case reflect.DeepEqual(before, after):
	// A list item that comes or goes is shown whole, a map key by key.
	case beforeMap != nil && afterMap != nil,
		!path[len(path)-1].isItem && (before == nil && len(afterMap) > 0 || after == nil && len(beforeMap) > 0):
		d.maps(path, beforeMap, afterMap)
	case wasList && isList && d.lists(path, beforeList, afterList):
	default:
		d.found = append(d.found, Difference{path, before, after})
	}
}

func (d *differ) maps(path Path, before, after map[string]any) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		d.values(path.Key(key), before[key], after[key])
	}
}

func isMasked(value any) bool { _, is := value.(redact.Masked); return is }

// lists compares lists of maps by the items' names or else by position. It declines other lists, unless they have a
// masked item: shown whole, both could look the same.
func (d *differ) lists(path Path, before, after []any) bool {
	beforeNames, afterNames := itemNames(before), itemNames(after)
	if beforeNames == nil || afterNames == nil {
		if len(before) != len(after) || nested.AsMap(before[0]) == nil && !slices.ContainsFunc(before, isMasked) {
			return false
		}
		for i := range before {
			d.values(path.Item(strconv.Itoa(i), i), before[i], after[i])
		}
		return true
	}
	var keptBefore, keptAfter []any
	for i, name := range beforeNames {
		var item any
		if j := slices.Index(afterNames, name); j >= 0 {
			item, keptBefore = after[j], append(keptBefore, name)
		}
		d.values(path.Item(name, i), before[i], item)
	}
	for j, name := range afterNames {
		if slices.Contains(beforeNames, name) {
			keptAfter = append(keptAfter, name)
		} else {
			d.values(path.Item(name, -1), nil, after[j])
		}
	}
	if !slices.Equal(keptBefore, keptAfter) {
		d.found = append(d.found, Difference{path.Item("order", -1), keptBefore, keptAfter})
	}
	return true
}

// itemNames returns the names of a list's items, or nil unless each has its own.
func itemNames(list []any) []string {
	names := make([]string, 0, len(list))
	for _, item := range list {
		name := nested.String(nested.AsMap(item), "name")
		if name == "" || slices.Contains(names, name) {
			return nil
		}
		names = append(names, name)
	}
	return names
}

// Field returns the difference as a plan shows it. The objects must have been masked by the same redactor.
func (d Difference) Field(r *redact.Redactor) upup.Field {
	field := upup.Field{Path: d.Path.String(), Before: ValueOf(d.Before), After: ValueOf(d.After)}
	field.Before.Text, field.After.Text = r.Value(field.Before.Text), r.Value(field.After.Text)
	return field
}

// Fields compares two documents that hold nothing sensitive.
func Fields(before, after map[string]any) []upup.Field {
	var fields []upup.Field
	for _, d := range Differences(before, after) {
		fields = append(fields, d.Field(redact.New(nil, nil)))
	}
	return fields
}

func ValueOf(value any) upup.Value {
	switch value := value.(type) {
	case nil:
		return upup.Value{}
	case string:
		return upup.Value{Kind: upup.String, Text: value}
	case Unknown:
		return upup.Value{Kind: upup.Unknown, Text: value.From}
	case redact.Masked:
		if unknown, is := value.Value.(Unknown); is {
			return ValueOf(unknown)
		}
		return upup.Value{Kind: upup.Sensitive}
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It was decoded from JSON.
	return upup.Value{Kind: upup.JSON, Text: strings.TrimSuffix(text.String(), "\n")}
}
