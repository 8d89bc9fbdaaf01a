package kube

// These accessors read decoded JSON without copying it. What is missing, or of another type, reads as empty.

func asMap(value any) map[string]any {
	m, _ := value.(map[string]any)
	return m
}

func valueAt(content map[string]any, path ...string) any {
	var value any = content
	for _, key := range path {
		value = asMap(value)[key]
	}
	return value
}

func mapAt(content map[string]any, path ...string) map[string]any {
	return asMap(valueAt(content, path...))
}

func listAt(content map[string]any, path ...string) []any {
	list, _ := valueAt(content, path...).([]any)
	return list
}

func stringAt(content map[string]any, path ...string) string {
	text, _ := valueAt(content, path...).(string)
	return text
}

// ensureMap returns the map at path, making it and its parents where they are missing.
func ensureMap(content map[string]any, path ...string) map[string]any {
	for _, key := range path {
		child := asMap(content[key])
		if child == nil {
			child = map[string]any{}
			content[key] = child
		}
		content = child
	}
	return content
}

// copyWithoutNulls copies a value deeply. To Kubernetes a null field is an absent one.
func copyWithoutNulls(value any) any { return copyJSON(value, false) }

func copyJSON(value any, keepNulls bool) any {
	switch value := value.(type) {
	case map[string]any:
		out := make(map[string]any, len(value))
		for key, child := range value {
			if child != nil || keepNulls {
				out[key] = copyJSON(child, keepNulls)
			}
		}
		return out
	case []any:
		out := make([]any, len(value))
		for i, child := range value {
			out[i] = copyJSON(child, keepNulls)
		}
		return out
	}
	return value
}

func clone(content map[string]any) map[string]any { return asMap(copyWithoutNulls(content)) }
