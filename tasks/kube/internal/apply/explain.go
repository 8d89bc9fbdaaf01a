package apply

import (
	"context"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/readiness"
	"github.com/clusterctl/clusterctl/upup"
)

// Explain returns what the cluster tells of why the object of a step is not ready. It follows the execution.
func (a *Applier) Explain(ctx context.Context, step *upup.Step) []string {
	for _, p := range a.changes {
		waitedFor := p.Want != nil && p.probed && !p.done
		if hookRan := p.Task.Hook != nil && !p.writtenAt.IsZero() && !p.finished; (waitedFor || hookRan) &&
			(p.Task.Meta.Key == step.Address || p.Step.Address == step.Address) {
			return a.cluster.Tracker.Explain(ctx, readiness.Object{
				Resource: p.Resource, Namespace: p.Namespace, Name: p.Name,
			})
		}
	}
	return nil
}
