package kube

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
)

// difference is one place where two objects differ.
type difference struct {
	path          []any // map keys (string) and list items (listItem)
	before, after any
}

// listItem names an item of a list in a path.
type listItem struct {
	label string
	index int // in the list before; -1 if the item is new
}

// differences compares two JSON objects, down to the smallest parts that people can name.
func differences(before, after map[string]any) []difference {
	var d differ
	d.maps(nil, before, after)
	return d.found
}

type differ struct{ found []difference }

func (d *differ) values(path []any, before, after any) {
	beforeList, wasList := before.([]any)
	afterList, isList := after.([]any)
	switch {
	case reflect.DeepEqual(before, after):
	case comparableMaps(path, before, after):
		d.maps(path, asMap(before), asMap(after))
	case wasList && isList && d.lists(path, beforeList, afterList):
	default:
		d.found = append(d.found, difference{slices.Clone(path), before, after})
	}
}

// comparableMaps reports whether to go into a map key by key. A list item that comes or goes is shown whole.
func comparableMaps(path []any, before, after any) bool {
	if asMap(before) != nil && asMap(after) != nil {
		return true
	}
	_, inList := path[len(path)-1].(listItem)
	return !inList && (before == nil && len(asMap(after)) > 0 || after == nil && len(asMap(before)) > 0)
}

func (d *differ) maps(path []any, before, after map[string]any) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		d.values(append(path, key), before[key], after[key])
	}
}

// lists compares lists of maps by the items' names or else by position. It declines other lists.
func (d *differ) lists(path []any, before, after []any) bool {
	beforeNames, afterNames := itemNames(before), itemNames(after)
	if beforeNames == nil || afterNames == nil {
		if len(before) != len(after) || asMap(before[0]) == nil {
			return false
		}
		for i := range before {
			d.values(append(path, listItem{fmt.Sprint(i), i}), before[i], after[i])
		}
		return true
	}
	var keptBefore, keptAfter []any
	for i, name := range beforeNames {
		var item any
		if j := slices.Index(afterNames, name); j >= 0 {
			item, keptBefore = after[j], append(keptBefore, name)
		}
		d.values(append(path, listItem{name, i}), before[i], item)
	}
	for j, name := range afterNames {
		if slices.Contains(beforeNames, name) {
			keptAfter = append(keptAfter, name)
		} else {
			d.values(append(path, listItem{name, -1}), nil, after[j])
		}
	}
	if !slices.Equal(keptBefore, keptAfter) {
		d.found = append(d.found, difference{append(slices.Clone(path), listItem{"order", -1}), keptBefore, keptAfter})
	}
	return true
}

// itemNames returns the names of a list's items, or nil unless each has its own.
func itemNames(list []any) []string {
	names := make([]string, 0, len(list))
	for _, item := range list {
		name := stringAt(asMap(item), "name")
		if name == "" || slices.Contains(names, name) {
			return nil
		}
		names = append(names, name)
	}
	return names
}

func (d difference) field() upup.Field {
	var path strings.Builder
	for _, part := range d.path {
		switch part := part.(type) {
		case listItem:
			fmt.Fprintf(&path, "[%s]", part.label)
		case string:
			if strings.ContainsAny(part, ".[] ") {
				fmt.Fprintf(&path, "[%q]", part)
			} else {
				path.WriteString("." + part)
			}
		}
	}
	return upup.Field{Path: strings.TrimPrefix(path.String(), "."), Before: valueOf(d.before), After: valueOf(d.after)}
}

func diffDocuments(before, after map[string]any) []upup.Field {
	var fields []upup.Field
	for _, d := range differences(before, after) {
		fields = append(fields, d.field())
	}
	return fields
}

func valueOf(value any) upup.Value {
	switch value := value.(type) {
	case nil:
		return upup.Value{}
	case string:
		return upup.Value{Kind: upup.String, Text: value}
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it was decoded from JSON
	return upup.Value{Kind: upup.JSON, Text: strings.TrimSuffix(text.String(), "\n")}
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}
