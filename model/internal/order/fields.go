package order

import (
	"k8s.io/apimachinery/pkg/labels"

	"github.com/clusterctl/clusterctl/upup/nested"
)

// all returns the values of type T at a path.
func all[T any](content map[string]any, path nested.Path) (found []T) {
	for _, value := range nested.All(content, path) {
		if typed, ok := value.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

// first returns the first of [all], or the zero value.
func first[T any](content map[string]any, path nested.Path) (found T) {
	if values := all[T](content, path); len(values) > 0 {
		found = values[0]
	}
	return found
}

func labelsAt(content map[string]any, path nested.Path) labels.Set {
	set := labels.Set{}
	for key, value := range first[map[string]any](content, path) {
		set[key], _ = value.(string)
	}
	return set
}
