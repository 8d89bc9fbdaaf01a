package redact

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/upup/nested"
)

// Holes returns the paths at which a manifest must be left blank to be stored, given those of its sensitive
// fields. Each names one value in any state of the object: a list whose items have no names is one hole.
func Holes(object *unstructured.Unstructured, sensitive []nested.Path) []nested.Path {
	if len(sensitive) == 0 && !isSecret(object.Object) {
		return nil
	}
	marked := nested.Copy(object.Object, true)
	Object(&unstructured.Unstructured{Object: nested.AsMap(marked)}, sensitive, func(string, any) any {
		return Masked{}
	})
	var found []nested.Pointer
	var walk func(value any, at nested.Pointer)
	walk = func(value any, at nested.Pointer) {
		switch value := value.(type) {
		case Masked:
			found = append(found, at)
		case map[string]any:
			for key, child := range value {
				walk(child, at.Child(key))
			}
		case []any:
			for i, item := range value {
				walk(item, at.Child(strconv.Itoa(i)))
			}
		}
	}
	walk(marked, "")
	var holes []string
	for _, path := range nested.Paths(object.Object, found) {
		list, _, _ := strings.Cut(string(path)+"/", "/"+nested.EveryItem+"/")
		// With the slash, what is below a hole sorts right after it.
		holes = append(holes, strings.TrimSuffix(list, "/")+"/")
	}
	slices.Sort(holes)
	var outermost []nested.Path
	for _, hole := range holes {
		if n := len(outermost); n == 0 || !strings.HasPrefix(hole, string(outermost[n-1])+"/") {
			outermost = append(outermost, nested.Path(strings.TrimSuffix(hole, "/")))
		}
	}
	return outermost
}
