package patch

import (
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Manifest is [Apply] for a manifest that may have sensitive fields. Their pointers follow the items of a list that
// the patch reorders, and no error shows their values.
func Manifest(m *kube.Manifest, p v1.Patch) (*kube.Manifest, error) {
	paths := m.SensitivePaths()
	object, err := Apply(m.Object, p)
	if err != nil {
		marked := &unstructured.Unstructured{Object: nested.Clone(m.Object.Object)}
		redact.Store(marked, paths)
		return nil, redact.New(marked, nil).Error(err)
	}
	if p.Patch == nil { // a merge moves nothing
		secrets, before := split(m.Object, paths)
		_, after := split(object, paths)
		for value := range secrets {
			if value != "" && after[value] > before[value] {
				return nil, errors.New(
					"it would move or copy a sensitive value to where it is not hidden: change the source instead")
			}
		}
	}
	patched := *m
	patched.Object = object
	patched.Sensitive = nested.Pointers(object.Object, paths)
	return &patched, nil
}

// split counts the texts of an object: those that are sensitive, and the others.
func split(object *unstructured.Unstructured, paths []nested.Path) (hidden, shown map[string]int) {
	hidden, shown = map[string]int{}, map[string]int{}
	content := nested.Clone(object.Object)
	redact.Values(content, paths, func(_ string, value any) any {
		nested.Each(value, func(text string) { hidden[text]++ })
		return nil
	})
	nested.Each(content, func(text string) { shown[text]++ })
	return hidden, shown
}
