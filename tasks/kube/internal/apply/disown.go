package apply

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
)

// disown removes our marks and our hold on the object's fields in one write, if they are still those of the plan.
func (a *Applier) disown(ctx context.Context, p *progress) error {
	done := func(live *unstructured.Unstructured) bool { return marks.OwnerOf(live) == "" && ssa.Disowned(live) }
	return a.conditionally(ctx, p, p.Live, func(live *unstructured.Unstructured) error {
		if live.GetUID() != p.Live.GetUID() || !marks.Same(live, p.Live) && !done(live) {
			return errStale
		}
		return nil
	}, func(live *unstructured.Unstructured) error {
		if done(live) { // An earlier attempt's answer was lost.
			return nil
		}
		return a.writer.PatchMetadata(ctx, p.Resource, live, ssa.Disowning(a.cluster.Owner, live))
	})
}
