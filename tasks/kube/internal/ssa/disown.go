package ssa

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/clusterctl/clusterctl/internal/nested"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/marks"
)

// disowned names the entry that takes the place of ours, and that holds only the object's name. An object without any
// entry would have all its fields given to "before-first-apply", with which the next owner's apply conflicts.
const disowned = "disowned"

// Disowning returns a merge patch of an object's metadata. It removes our marks and our hold on its fields.
func Disowning(owner marks.Owner, live *unstructured.Unstructured) map[string]any {
	managers := []manager{{
		entry{"manager": disowned, "operation": "Update", "apiVersion": live.GetAPIVersion(), "fieldsType": "FieldsV1"},
		fieldpath.NewSet(fieldpath.MakePathOrDie("metadata", "name")),
	}}
	for _, e := range entriesOf(live) {
		if e.name() != owner.Manager() && e.name() != disowned {
			managers = append(managers, e.parse())
		}
	}
	patch := map[string]any{"managedFields": encode(managers)}
	for _, section := range []string{"labels", "annotations"} {
		for key := range nested.Map(live.Object, "metadata", section) {
			if strings.HasPrefix(key, marks.Prefix) {
				nested.EnsureMap(patch, section)[key] = nil
			}
		}
	}
	return patch
}

// Disowned reports whether an object has been disowned, and not adopted since.
func Disowned(live *unstructured.Unstructured) bool {
	return slices.ContainsFunc(entriesOf(live), func(e entry) bool { return e.name() == disowned })
}
