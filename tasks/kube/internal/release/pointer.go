package release

import (
	"slices"
	"strconv"

	"github.com/clusterctl/clusterctl/upup/nested"
)

// counterpart returns what another state of an object has for the field at a JSON Pointer into want, or nil. A list's
// item is found by its name, if it has one.
func counterpart(want, other any, pointer nested.Pointer) any {
	for _, part := range pointer.Parts() {
		list, isList := want.([]any)
		if !isList {
			want, other = nested.AsMap(want)[part], nested.AsMap(other)[part]
			continue
		}
		others, _ := other.([]any)
		i, _ := strconv.Atoi(part)
		if i >= len(list) {
			return nil
		}
		want = list[i]
		if name := nested.String(nested.AsMap(want), "name"); name != "" {
			i = slices.IndexFunc(others, func(item any) bool { return nested.AsMap(item)["name"] == name })
		}
		if i < 0 || i >= len(others) {
			return nil
		}
		other = others[i]
	}
	return other
}

// set replaces the value at a JSON Pointer's parts, if there is one.
func set(content any, parts []string, value any) any {
	if len(parts) == 0 {
		return value
	}
	switch content := content.(type) {
	case map[string]any:
		if child, found := content[parts[0]]; found {
			content[parts[0]] = set(child, parts[1:], value)
		}
	case []any:
		if i, _ := strconv.Atoi(parts[0]); i < len(content) {
			content[i] = set(content[i], parts[1:], value)
		}
	}
	return content
}
