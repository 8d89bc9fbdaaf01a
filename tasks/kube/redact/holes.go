package redact

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/upup/nested"
)

// Holes returns the paths at which a manifest must be left blank to be stored, given the JSON Pointers of its sensitive
// fields. Each names one value in any state of the object: a list whose items have no names is one hole.
func Holes(object *unstructured.Unstructured, pointers []string) []string {
	if len(pointers) == 0 && !isSecret(object.Object) {
		return nil
	}
	marked := nested.Copy(object.Object, true)
	Object(&unstructured.Unstructured{Object: nested.AsMap(marked)}, pointers, func(string, any) any {
		return Masked{}
	})
	var found []string
	var walk func(value any, at string)
	walk = func(value any, at string) {
		switch value := value.(type) {
		case Masked:
			found = append(found, at)
		case map[string]any:
			for key, child := range value {
				walk(child, at+pointerOf([]string{key}))
			}
		case []any:
			for i, item := range value {
				walk(item, at+"/"+strconv.Itoa(i))
			}
		}
	}
	walk(marked, "")
	var holes []string
	for _, path := range Paths(object, found) {
		list, _, _ := strings.Cut(path+"/", "/"+everyItem+"/")
		holes = append(holes, strings.TrimSuffix(list, "/")+"/") // so that what is below a hole sorts right after it
	}
	slices.Sort(holes)
	var outermost []string
	for _, hole := range holes {
		if n := len(outermost); n == 0 || !strings.HasPrefix(hole, outermost[n-1]+"/") {
			outermost = append(outermost, strings.TrimSuffix(hole, "/"))
		}
	}
	return outermost
}
