package export

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// These match the paths at which built-in kinds hold a ResourceList, and a single quantity. "*" is a list's item.
var (
	resourceListPath = regexp.MustCompile(
		`(/resources/(limits|requests)|/spec/(overhead|hard|capacity)|^/overhead/podFixed|` +
			`^/spec/limits/\*/(max|min|default|defaultRequest|maxLimitRequestRatio))$`)
	quantityPath = regexp.MustCompile(`(/emptyDir/sizeLimit|/resourceFieldRef/divisor|/target/(value|averageValue)|` +
		`/scale(Up|Down)/tolerance|^/capacity|^/maximumVolumeSize)$|/capacity/requests/.+`)
	// A quantity with a longer exponent is slow to parse, and the server refuses it anyway.
	longExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)
)

// canonicalizeQuantities spells quantities as the server stores them, such as 500m for 0.5. kubernetes_manifest fails
// when it reads back anything else. Custom resources are stored as they are sent.
func canonicalizeQuantities(object *unstructured.Unstructured) {
	if slices.Contains([]string{"", "apps", "autoscaling", "batch", "node.k8s.io", "resource.k8s.io", "storage.k8s.io"},
		object.GroupVersionKind().Group) {
		withCanonicalQuantities(object.Object, "", false)
	}
}

func withCanonicalQuantities(value any, path string, inResourceList bool) any {
	switch value := value.(type) {
	case map[string]any:
		isResourceList := resourceListPath.MatchString(path)
		for key, child := range value {
			// Their keys are the user's, and can read like a path.
			if key != "labels" && key != "annotations" && key != "data" {
				value[key] = withCanonicalQuantities(child, path+"/"+key, isResourceList)
			}
		}
	case []any:
		for i, item := range value {
			value[i] = withCanonicalQuantities(item, path+"/*", false)
		}
	case string, int64, float64:
		if !inResourceList && !quantityPath.MatchString(path) || longExponent.MatchString(fmt.Sprint(value)) {
			break
		}
		text, isText := value.(string)
		if !isText {
			number, _ := json.Marshal(value) // as the server would get it
			text = string(number)
		}
		if quantity, err := resource.ParseQuantity(text); err == nil {
			if inResourceList {
				quantity.RoundUp(resource.Milli)
			}
			return quantity.String()
		}
	}
	return value
}
