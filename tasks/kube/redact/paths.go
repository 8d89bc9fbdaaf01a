package redact

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/upup/nested"
)

// PathsAnnotation holds an object's sensitive paths as a JSON list, so that they outlast its entry in the spec.
const PathsAnnotation = "clusterctl.dev/sensitive"

// Store puts paths on an object.
func Store(object *unstructured.Unstructured, paths []nested.Path) {
	if len(paths) > 0 {
		text, _ := json.Marshal(paths) // Strings always marshal.
		nested.EnsureMap(object.Object, "metadata", "annotations")[PathsAnnotation] = string(text)
	}
}

// Stored returns the paths that are on an object.
func Stored(object *unstructured.Unstructured) []nested.Path {
	text := nested.String(object.Object, "metadata", "annotations", PathsAnnotation)
	var paths []nested.Path
	if text != "" && json.Unmarshal([]byte(text), &paths) != nil {
		// The list is damaged, so anything may be sensitive.
		return []nested.Path{"/data", "/binaryData", "/spec"}
	}
	return paths
}
