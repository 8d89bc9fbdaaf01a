// Package nested reads decoded JSON without copying it. What is missing, or of another type, reads as empty.
package nested

// AsMap returns a value as a map, or nil.
func AsMap(value any) map[string]any {
	m, _ := value.(map[string]any)
	return m
}

func Value(content map[string]any, path ...string) any {
	var value any = content
	for _, key := range path {
		value = AsMap(value)[key]
	}
	return value
}

func Map(content map[string]any, path ...string) map[string]any {
	return AsMap(Value(content, path...))
}

func List(content map[string]any, path ...string) []any {
	list, _ := Value(content, path...).([]any)
	return list
}

// Maps returns the items of the list at path.
func Maps(content map[string]any, path ...string) (items []map[string]any) {
	for _, item := range List(content, path...) {
		items = append(items, AsMap(item))
	}
	return items
}

// Item returns the first item of a list whose key has the value, or nil.
func Item(list []any, key, value string) map[string]any {
	for _, item := range list {
		if AsMap(item)[key] == value {
			return AsMap(item)
		}
	}
	return nil
}

func String(content map[string]any, path ...string) string {
	text, _ := Value(content, path...).(string)
	return text
}

// EnsureMap returns the map at path, making it and its parents where they are missing.
func EnsureMap(content map[string]any, path ...string) map[string]any {
	for _, key := range path {
		child := AsMap(content[key])
		if child == nil {
			child = map[string]any{}
			content[key] = child
		}
		content = child
	}
	return content
}

// Copy copies a value deeply. Without keepNulls it leaves out null fields, which to Kubernetes are absent ones.
func Copy(value any, keepNulls bool) any {
	switch value := value.(type) {
	case map[string]any:
		out := make(map[string]any, len(value))
		for key, child := range value {
			if child != nil || keepNulls {
				out[key] = Copy(child, keepNulls)
			}
		}
		return out
	case []any:
		out := make([]any, len(value))
		for i, child := range value {
			out[i] = Copy(child, keepNulls)
		}
		return out
	}
	return value
}

// Clone copies a map deeply, without its null fields.
func Clone(content map[string]any) map[string]any { return AsMap(Copy(content, false)) }

// Each visits every T in a value, at any depth, and a map or a list before what it holds.
func Each[T any](value any, visit func(T)) {
	if found, ok := value.(T); ok {
		visit(found)
	}
	switch value := value.(type) {
	case map[string]any:
		for _, child := range value {
			Each(child, visit)
		}
	case []any:
		for _, child := range value {
			Each(child, visit)
		}
	}
}

// ReplaceText puts what replace returns in place of each string in a value, at any depth. It changes maps and lists in
// place.
func ReplaceText(value any, replace func(string) string) any {
	switch value := value.(type) {
	case string:
		return replace(value)
	case []any:
		for i, item := range value {
			value[i] = ReplaceText(item, replace)
		}
	case map[string]any:
		for key, item := range value {
			value[key] = ReplaceText(item, replace)
		}
	}
	return value
}
