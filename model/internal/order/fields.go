package order

import (
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// all returns the values of type T at a path such as "spec.volumes.secret", going through every list on the way.
func all[T any](value any, path string) []T {
	switch value := value.(type) {
	case []any:
		var found []T
		for _, item := range value {
			found = append(found, all[T](item, path)...)
		}
		return found
	case map[string]any:
		if key, rest, _ := strings.Cut(path, "."); key != "" {
			return all[T](value[key], rest)
		}
	}
	if found, ok := value.(T); ok && path == "" {
		return []T{found}
	}
	return nil
}

// first returns the first of [all], or the zero value.
func first[T any](value any, path string) (found T) {
	if values := all[T](value, path); len(values) > 0 {
		found = values[0]
	}
	return found
}

func labelsAt(value any, path string) labels.Set {
	set := labels.Set{}
	for key, value := range first[map[string]any](value, path) {
		set[key], _ = value.(string)
	}
	return set
}
