package release

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// A release can be running without a state: Helm or another tool has installed it, or a version of ours that kept no
// state, or its record is lost. It is rendered as it was then, as far as anything tells. If that is what is live, the
// state is stored and nothing changes. Otherwise the run is an upgrade.

// begin gives a release that neither we nor Helm have a state for its first one.
func (r *Release) begin(ctx context.Context, v *view) error {
	r.state = record.State{Revision: 1, Install: true, Renewed: r.state.Renewed}
	if r.stateless = r.isRunning(ctx); !r.stateless {
		r.operation = record.Install
	} else if last := r.cluster.LastState(ctx, r.id()); last != nil && r.stored.Highest == 0 {
		r.state = record.State{Revision: last.Revision, Install: last.Install, Renewed: maps.Clone(last.Renewed)}
		r.Chart.KeepBuild(last.ChartVersion)
		r.last = r.render(ctx, v, r.occasion())
	}
	return r.live.err()
}

// isRunning reports whether the release is installed, going by the objects that exist just while it is.
func (r *Release) isRunning(ctx context.Context) bool {
	const sample = 50
	if _, offline := r.cluster.(emptyCluster); offline {
		return false
	}
	// Another release of the same entry may have left objects of the same names.
	moved := slices.ContainsFunc(r.cluster.Records(ctx).All, func(s *record.Stored) bool {
		return s.Addon == r.Addon && s.State != nil && s.ID != r.id()
	})
	if moved {
		return false
	}
	if r.last.err != nil { // A chart can refuse to be installed over itself.
		return r.last.foundOwn()
	}
	manifests := slices.DeleteFunc(slices.Clone(r.last.manifests), func(m *kube.Manifest) bool {
		return m.Hook != nil || !kube.ShowsInstall(m.Object) || r.isCRD(addressOf(m))
	})
	if namespaced := slices.DeleteFunc(slices.Clone(manifests), func(m *kube.Manifest) bool {
		return namespaceOf(m) == ""
	}); len(namespaced) > 0 {
		manifests = namespaced
	}
	manifests = manifests[:min(len(manifests), sample)]
	objects := make([]map[string]any, len(manifests))
	parallel.For(len(manifests), requestsAtOnce, func(i int) {
		if m := manifests[i]; namespaceOf(m) == "" || r.live.hasNamespace(ctx, namespaceOf(m)) {
			objects[i], _ = r.live.find(ctx, m.Object.GroupVersionKind(), namespaceOf(m), m.Object.GetName())
		}
	})
	objects = slices.DeleteFunc(objects, func(object map[string]any) bool { return object == nil })
	return 2*len(objects) > len(manifests) || slices.ContainsFunc(objects, r.isOwn)
}

func (r *Release) isCRD(address upup.Key) bool {
	return address.Type() == kubeapi.CRDKind().String() &&
		slices.ContainsFunc(r.CRDs, func(m *kube.Manifest) bool { return addressOf(m) == address })
}

// compareStateless has the releases without a state compared with the cluster, and upgrades those that differ.
func compareStateless(ctx context.Context, releases []*Release, others []*kube.Manifest, v *view) (bool, error) {
	var addons []string
	manifests, undecided := slices.Clone(others), func(r *Release) bool { return r.stateless && !r.compared }
	if !slices.ContainsFunc(releases, undecided) {
		return false, nil
	}
	for _, r := range releases {
		if undecided(r) && r.last.err == nil {
			addons = append(addons, r.Addon)
			// The marks on the live objects depend on what is sensitive. An error stays in the pass.
			_ = r.last.mark(ctx)
		}
		manifests = append(manifests, r.last.pinned()...)
	}
	differences, err := v.cluster.Differences(ctx, manifests, addons)
	if err != nil {
		return false, err
	}
	parallel.Each(releases, func(_ int, r *Release) {
		if !undecided(r) {
			return
		}
		if r.compared = true; r.last.err != nil || r.hookChanged() || r.dropsObject(manifests) ||
			slices.ContainsFunc(differences, r.isChange) {
			r.upgrade(ctx, v)
		}
	})
	return true, nil
}

// isChange reports a difference that only a change of the release's inputs can explain.
func (r *Release) isChange(d kube.Difference) bool {
	switch {
	case d.Addon != r.Addon:
		return false
	case d.Action == upup.Delete:
		return true
	case r.helm != nil && (r.isCRD(d.Address) || d.Action == upup.Create && slices.Contains(r.helm.Objects, d.Address)):
		return false // Helm never upgrades those CRDs, and someone has deleted that object.
	}
	return slices.ContainsFunc(r.last.pinned(), func(m *kube.Manifest) bool {
		return kubeapi.KindOf(m.Object).String() == d.Address.Type() && m.Object.GetName() == d.Name
	})
}

// dropsObject reports whether Helm's release has an object that neither the chart nor the rest of the spec has now.
func (r *Release) dropsObject(spec []*kube.Manifest) bool {
	if r.helm == nil {
		return false
	}
	// Only the server knows whether a custom kind has namespaces, so they are left out of the comparison.
	short := func(address upup.Key) string { return address.Type() + "/" + path.Base(string(address)) }
	present := map[string]bool{}
	for _, m := range spec {
		present[short(addressOf(m))] = true
	}
	for _, address := range r.last.excluded {
		present[short(address)] = true
	}
	return slices.ContainsFunc(r.helm.Objects, func(address upup.Key) bool { return !present[short(address)] })
}

// hookChanged reports whether Helm runs another version of a chart that has an upgrade hook.
func (r *Release) hookChanged() bool {
	return r.helm != nil && r.helm.ChartVersion != cmp.Or(r.Chart.KeptVersion, r.Chart.Version) &&
		slices.ContainsFunc(r.last.manifests, func(m *kube.Manifest) bool {
			return m.Hook != nil && runsOn(m.Hook, record.Upgrade)
		})
}
