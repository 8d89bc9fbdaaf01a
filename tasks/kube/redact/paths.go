package redact

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/upup/nested"
)

// PathsAnnotation holds an object's sensitive paths as a JSON list, so that they outlast its entry in the spec.
//
// A path is a JSON Pointer, except that a list's item goes by its name or, if it has none, by "*" for all items.
// Positions would point elsewhere once someone adds an item.
const PathsAnnotation = "clusterctl.dev/sensitive"

const everyItem = "*"

// Paths turns JSON Pointers into an object into paths that hold for any state of it.
func Paths(object *unstructured.Unstructured, pointers []string) []string {
	var paths []string
	for _, pointer := range pointers {
		var path strings.Builder
		value, parts := any(object.Object), Split(pointer)
		for i, part := range parts {
			list, isList := value.([]any)
			value = nested.AsMap(value)[part]
			if index, err := strconv.Atoi(part); isList && err == nil && index >= 0 && index < len(list) {
				value, part = list[index], nested.String(nested.AsMap(list[index]), "name")
				// The name cannot stand for the item where it is itself what is sensitive.
				item := pointerOf(parts[:i+1])
				if part == "" || slices.Contains(pointers, item) || slices.Contains(pointers, item+"/name") {
					part = everyItem
				}
			}
			path.WriteString(pointerOf([]string{part}))
		}
		paths = append(paths, path.String())
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Pointers is the reverse of [Paths]: it returns the JSON Pointers of the values that an object has at the paths.
func Pointers(object *unstructured.Unstructured, paths []string) (pointers []string) {
	var walk func(value any, at, rest []string)
	walk = func(value any, at, rest []string) {
		if len(rest) == 0 {
			pointers = append(pointers, pointerOf(at))
			return
		}
		if child := nested.AsMap(value)[rest[0]]; child != nil {
			walk(child, append(at, rest[0]), rest[1:])
		}
		list, _ := value.([]any)
		for i, item := range list {
			if rest[0] == everyItem || nested.String(nested.AsMap(item), "name") == rest[0] {
				walk(item, append(at, strconv.Itoa(i)), rest[1:])
			}
		}
	}
	for _, path := range paths {
		walk(object.Object, nil, Split(path))
	}
	return pointers
}

// Store puts paths on an object.
func Store(object *unstructured.Unstructured, paths []string) {
	if len(paths) > 0 {
		text, _ := json.Marshal(paths) // strings always marshal
		nested.EnsureMap(object.Object, "metadata", "annotations")[PathsAnnotation] = string(text)
	}
}

// Stored returns the paths that are on an object.
func Stored(object *unstructured.Unstructured) []string {
	text := nested.String(object.Object, "metadata", "annotations", PathsAnnotation)
	var paths []string
	if text != "" && json.Unmarshal([]byte(text), &paths) != nil {
		return []string{"/data", "/binaryData", "/spec"} // damaged, so anything may be
	}
	return paths
}

// Split returns the parts of a JSON Pointer.
func Split(pointer string) []string {
	parts := strings.Split(pointer, "/")[1:]
	for i, part := range parts {
		parts[i] = strings.ReplaceAll(strings.ReplaceAll(part, "~1", "/"), "~0", "~")
	}
	return parts
}

func pointerOf(parts []string) string {
	var pointer strings.Builder
	for _, part := range parts {
		pointer.WriteString("/" + strings.ReplaceAll(strings.ReplaceAll(part, "~", "~0"), "/", "~1"))
	}
	return pointer.String()
}

// Replace puts what replace returns in place of each value at a path. key is the value's key, or that of its list.
func Replace(content map[string]any, path string, replace func(key string, value any) any) {
	replaceBelow(content, "", Split(path), replace)
}

func replaceBelow(value any, key string, path []string, replace func(string, any) any) any {
	if len(path) == 0 {
		return replace(key, value)
	}
	switch value := value.(type) {
	case map[string]any:
		if child := value[path[0]]; child != nil {
			value[path[0]] = replaceBelow(child, path[0], path[1:], replace)
		}
	case []any:
		for i, item := range value {
			if path[0] == everyItem || nested.String(nested.AsMap(item), "name") == path[0] {
				value[i] = replaceBelow(item, key, path[1:], replace)
			}
		}
	}
	return value
}
