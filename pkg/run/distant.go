package run

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/clusterctl/clusterctl/model"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

// A preview for some addons mostly updates objects that are theirs already. All that can bear on those is in their
// namespaces or is named in dependsOn. So it first does without the distant addons, and starts again with them if it
// finds more than that.

var errNeedsDistant = errors.New("the plan depends on addons that were not read")

// skipDistant has the build and the plan do without the distant addons, if the run is such a preview. It then
// returns the entries that are still read.
func (r *run) skipDistant(ctx context.Context) (near []string) {
	// A variable of the run may be unused, or sensitive, which only all addons together can tell.
	if r.readsAll || r.Mode != ModeUpdate && r.Mode != ModeStatus ||
		r.Approved != nil || len(r.scope.Only) == 0 || len(r.spec.input.Vars) > 0 {
		return nil
	}
	namespaceOf, needed := map[string]string{}, model.Dependencies(r.spec.Cluster, r.scope.Only)
	var others []string
	for _, entry := range r.spec.Cluster.Spec.Manifests {
		namespaceOf[entry.Name] = entry.Namespace
		if !slices.Contains(needed, entry.Name) && (r.spec.input.Member == nil || !entry.Substitutes()) {
			others = append(others, entry.Name)
		}
	}
	for _, name := range r.scope.Only { // A built-in addon, such as the controller, may be made from all the others.
		if _, isEntry := namespaceOf[name]; !isEntry {
			return nil
		}
	}
	if r.distant = kube.Distant(ctx, r.remembering, r.scope.Only, others, namespaceOf); len(r.distant) == 0 {
		return nil
	}
	for _, addon := range r.distant {
		delete(namespaceOf, addon)
	}
	r.from.Skip = func(addon string) bool { _, isNear := namespaceOf[addon]; return !isNear }
	return slices.Sorted(maps.Keys(namespaceOf))
}

// needsDistant reports whether a plan that was made without the distant addons might be another with them.
func (r *run) needsDistant(plan *upup.Plan) bool {
	isRecord := func(step *upup.Step) bool { return step.Target != Kubernetes && r.scope.Includes(step.Addon) }
	return !plan.Evaluated() || plan.Refused() || len(r.scope.Unread) > 0 || r.kube.NeedsDistant() ||
		slices.ContainsFunc(plan.Steps(), isRecord) // Addons can share a host name.
}
