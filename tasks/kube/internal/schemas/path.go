package schemas

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/clusterctl/clusterctl/upup/nested"
)

var plainKey = regexp.MustCompile(`^[\w$-]+$`)

// fieldName spells a pointer as Kubernetes does, such as `spec.containers[0].image`.
func fieldName(content map[string]any, at nested.Pointer) string {
	var name strings.Builder
	var value any = content
	for _, part := range at.Parts() {
		switch _, isList := value.([]any); {
		case isList:
			name.WriteString("[" + part + "]")
		case plainKey.MatchString(part):
			name.WriteString("." + part)
		default:
			name.WriteString("[" + strconv.Quote(part) + "]")
		}
		value = child(value, part)
	}
	return strings.TrimPrefix(name.String(), ".")
}

func child(value any, part string) any {
	list, _ := value.([]any)
	if i, err := strconv.Atoi(part); err == nil && i >= 0 && i < len(list) {
		return list[i]
	}
	return nested.AsMap(value)[part]
}

// pointerTo reads a path from Kubernetes' validators. They do not quote a key that has dots or brackets, so only the
// content tells where a key ends.
func pointerTo(content map[string]any, path string) (at nested.Pointer) {
	if path == "<nil>" {
		return ""
	}
	var value any = content
	for path != "" {
		rest, bracketed := strings.CutPrefix(strings.TrimPrefix(path, "."), "[")
		ends := ".["
		if bracketed {
			ends = "]"
		}
		// The longest key that is there wins. A field that is missing ends at the first place that it can.
		end := len(rest)
		for i := len(rest); i > 0; i-- {
			if i == len(rest) || strings.IndexByte(ends, rest[i]) >= 0 {
				end = i
				if _, found := nested.AsMap(value)[rest[:i]]; found {
					break
				}
			}
		}
		value, at, path = child(value, rest[:end]), at.Child(rest[:end]), strings.TrimPrefix(rest[end:], "]")
	}
	return at
}
