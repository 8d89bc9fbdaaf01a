package ssa

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// disowned names the entry that takes the place of ours, and that holds only the object's name. An object without any
// entry would have all its fields given to "before-first-apply", with which the next owner's apply conflicts.
const disowned = "disowned"

// Disowning returns a merge patch of an object's metadata. It removes our marks and our hold on its fields.
func Disowning(owner marks.Owner, live *unstructured.Unstructured) map[string]any {
	stub := newManager(disowned, "Update", live.GetAPIVersion(), "metadata", "name")
	others := slices.DeleteFunc(managersOf(live), func(m manager) bool {
		return m.name() == owner.Manager() || m.name() == disowned
	})
	patch := map[string]any{"managedFields": encode(append([]manager{stub}, others...))}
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
