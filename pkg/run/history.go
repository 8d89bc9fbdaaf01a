package run

import (
	"context"
	"fmt"

	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
)

// History returns a cluster's revisions. It needs no spec. owner, if set, is whose they must be.
func History(ctx context.Context, owner string, opts Options) (*history.Store, error) {
	connection, reader, err := connect(&kubeapi.Kubeconfigs{}, opts.Kubeconfig, opts.Context)
	if err != nil {
		return nil, err
	}
	store, err := kube.ReadHistory(ctx, reader)
	if err != nil {
		return nil, err
	}
	if latest := store.Last(history.Readable); latest != nil && owner != "" && latest.Cluster.Owner != owner {
		return nil, fmt.Errorf(
			"the revisions at %s are those of %q, and the spec describes %q: choose another context of the kubeconfig",
			connection.Config.Host, latest.Cluster.Owner, owner)
	}
	return store, nil
}

// recall reads the revisions, unless they can have no bearing on the run, and adds what they say of a plan to it.
func (r *run) recall(ctx context.Context, plan *upup.Plan) error {
	keepsNone := r.spec.Cluster.Spec.History.Limit == 0
	if r.kube == nil || r.opts.Repair != nil ||
		!r.writes && !keepsNone && len(plan.Changes()) == 0 && r.spec.restored == nil {
		return nil
	}
	r.history, r.historyErr = r.kube.History(ctx)
	switch {
	case r.history == nil:
	case r.spec.restored != nil:
		if latest := r.history.Latest(); latest == nil || latest.Number != r.spec.restored.latest {
			return errOutrun
		}
		explainRollback(plan)
		plan.Warnings = append(plan.Warnings, r.rollbackWarnings(plan)...)
	case keepsNone && r.history.Latest() != nil:
		plan.Warnings = append(plan.Warnings,
			fmt.Sprintf("spec.history.limit is 0, so this removes the revisions that the cluster has: %d",
				len(r.history.Revisions)))
	case !r.teardown && !r.disowns():
		plan.Warnings = append(plan.Warnings, undoneRollbacks(r.history, plan)...)
	}
	return nil
}
