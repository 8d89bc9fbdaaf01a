package model

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/clusterctl/clusterctl/model/internal/helm/release"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
)

// shareCRDs gives one owner to each object that a chart has in its crds folder and that another entry has too. Users
// cannot remove it from a published chart, and Helm would install both charts. The first entry keeps it, but a copy
// outside a crds folder comes before all of them. It runs after exclude, so that an excluded copy does not count.
func shareCRDs(entries []*entry) {
	inFolder := map[*kube.Manifest]bool{}
	for _, e := range entries {
		if e.release == nil || e.err != nil {
			continue
		}
		keys := map[upup.Key]bool{}
		for _, crd := range e.release.CRDs {
			keys[kubeapi.AddressOf(crd.Object)] = true
		}
		for _, m := range e.manifests {
			if m.Hook == nil && keys[kubeapi.AddressOf(m.Object)] {
				inFolder[m] = true
			}
		}
	}
	if len(inFolder) == 0 {
		return
	}
	owners := map[upup.Key]*kube.Manifest{}
	for _, e := range entries {
		for _, m := range e.manifests {
			if key := m.Meta().Key; e.err == nil && (owners[key] == nil || inFolder[owners[key]] && !inFolder[m]) {
				owners[key] = m
			}
		}
	}
	for _, e := range entries {
		var warnings []string // One object carries those about the whole chart.
		e.manifests = slices.DeleteFunc(e.manifests, func(m *kube.Manifest) bool {
			if !inFolder[m] {
				return false
			}
			owner := owners[m.Meta().Key]
			if owner.Addon == m.Addon {
				return false
			}
			if !reflect.DeepEqual(owner.Whole(), m.Whole()) {
				owner.Warnings = append(slices.Clip(owner.Warnings),
					fmt.Sprintf("addon %s has a different copy of %s, and the copy of addon %s is the one that is "+
						"applied: to apply the other, add it to the exclude of %[3]s",
						m.Addon, m.Object.GetName(), owner.Addon))
			}
			owner.Protect, warnings = owner.Protect || m.Protect, append(warnings, m.Warnings...)
			return true
		})
		release.Warn(e.manifests, warnings)
	}
}
