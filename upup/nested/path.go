package nested

import (
	"slices"
	"strconv"
	"strings"
)

// Pointer is a JSON Pointer, such as "/spec/containers/0/image". It finds a list's item by its position, so it holds
// only for the state of the document that it was made for.
type Pointer string

// Path is written like a [Pointer], but finds a list's items by their name, as in "/spec/containers/web/image", or
// takes all of them, as in "/args/*". So it still holds after someone has added an item.
type Path string

// EveryItem is the part of a [Path] that stands for all items of a list.
const EveryItem = "*"

// Parts returns the keys and positions that the pointer is made of.
func (p Pointer) Parts() []string { return split(string(p)) }

// Parts returns the keys and names that the path is made of.
func (p Path) Parts() []string { return split(string(p)) }

// Child returns the pointer to a key or position of the value at p.
func (p Pointer) Child(part string) Pointer { return p + Pointer(join(part)) }

// PathOf returns the path that has these parts.
func PathOf(parts ...string) Path { return Path(join(parts...)) }

func split(text string) []string {
	parts := strings.Split(text, "/")[1:]
	for i, part := range parts {
		parts[i] = strings.ReplaceAll(strings.ReplaceAll(part, "~1", "/"), "~0", "~")
	}
	return parts
}

func join(parts ...string) string {
	var text strings.Builder
	for _, part := range parts {
		text.WriteString("/" + strings.ReplaceAll(strings.ReplaceAll(part, "~", "~0"), "/", "~1"))
	}
	return text.String()
}

// Paths turns pointers into a document into sorted paths. An item goes by [EveryItem] if it has no name, or if the
// pointers include its name, which the path would then give away.
func Paths(content map[string]any, pointers []Pointer) []Path {
	var paths []Path
	for _, pointer := range pointers {
		value, parts, at := any(content), pointer.Parts(), Pointer("")
		for i, part := range parts {
			list, _ := value.([]any)
			value, at = AsMap(value)[part], at.Child(part)
			if index, err := strconv.Atoi(part); err == nil && index >= 0 && index < len(list) {
				value, parts[i] = list[index], String(AsMap(list[index]), "name")
				if parts[i] == "" || slices.Contains(pointers, at) || slices.Contains(pointers, at.Child("name")) {
					parts[i] = EveryItem
				}
			}
		}
		paths = append(paths, PathOf(parts...))
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Pointers returns the pointers to the values that a document has at the paths.
func Pointers(content map[string]any, paths []Path) (pointers []Pointer) {
	for _, path := range paths {
		walk(content, path.Parts(), func(m match) { pointers = append(pointers, Pointer(join(m.at...))) })
	}
	return pointers
}

// All returns the values that a document has at a path.
func All(content map[string]any, path Path) (values []any) {
	if first, _, _ := strings.Cut(strings.TrimPrefix(string(path), "/"), "/"); first != "" && content[first] == nil &&
		!strings.Contains(first, "~") {
		return nil // Most paths end here, and are not worth splitting.
	}
	walk(content, path.Parts(), func(m match) { values = append(values, m.value) })
	return values
}

// Replace puts what replace returns in place of each value at a path. key is the value's key, or that of its list.
func Replace(content map[string]any, path Path, replace func(key string, value any) any) {
	walk(content, path.Parts(), func(m match) { m.set(replace(m.key, m.value)) })
}

// Fill undoes [All]: it puts the values, in order, in place of those at a path. There must be as many of each.
func Fill(content map[string]any, path Path, values []any) {
	walk(content, path.Parts(), func(m match) { m.set(values[0]); values = values[1:] })
}

// match is a value that a path has led to.
type match struct {
	value any
	at    []string
	key   string
	set   func(any)
}

func walk(content map[string]any, parts []string, visit func(match)) {
	var follow func(m match, rest []string)
	follow = func(m match, rest []string) {
		if len(rest) == 0 {
			visit(m)
			return
		}
		switch value := m.value.(type) {
		case map[string]any:
			if key := rest[0]; value[key] != nil {
				follow(match{value[key], append(m.at, key), key, func(v any) { value[key] = v }}, rest[1:])
			}
		case []any:
			for i, item := range value {
				if rest[0] == EveryItem || String(AsMap(item), "name") == rest[0] {
					follow(match{item, append(m.at, strconv.Itoa(i)), m.key, func(v any) { value[i] = v }}, rest[1:])
				}
			}
		}
	}
	follow(match{value: content, set: func(any) {}}, parts)
}
