package clusterctl

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/clusterctl/clusterctl/internal/history"
	"github.com/clusterctl/clusterctl/internal/kubeapi"
	"github.com/clusterctl/clusterctl/model"
	v1 "github.com/clusterctl/clusterctl/pkg/apis/cluster/v1"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

// readHistory needs no spec. owner, if set, is whose the revisions must be.
func readHistory(ctx context.Context, owner string, opts Options) (*history.Store, error) {
	connection, err := connect(&kubeapi.Kubeconfigs{}, opts.Kubeconfig, opts.Context)
	if err != nil {
		return nil, err
	}
	reader, _, err := kubeapi.NewClients(connection.Config, "")
	if err != nil {
		return nil, err
	}
	store, err := kube.ReadHistory(ctx, reader)
	if err != nil {
		return nil, err
	}
	if latest := store.Last(history.Readable); latest != nil && owner != "" && latest.Cluster.Owner != owner {
		return nil, fmt.Errorf("the revisions at %s are those of %q, and the spec describes %q: choose another context of the kubeconfig",
			connection.Config.Host, latest.Cluster.Owner, owner)
	}
	return store, nil
}

// restored is where a spec comes from that is in no file.
type restored struct {
	revision *history.Revision
	tasks    history.Tasks
	// latest is the newest revision that there was when this one was chosen.
	latest int
	// recordsWritten is set if a run for DNS alone has come after the last revision that looked at the records.
	recordsWritten bool
}

// specFrom returns the spec that a revision stands for. What is suspended, and how much is kept, is as it is now.
func specFrom(store *history.Store, revision *history.Revision) (*Spec, error) {
	tasks, err := store.Tasks(revision)
	if err != nil {
		return nil, err
	}
	return specOfTasks(store, revision, tasks)
}

func specOfTasks(store *history.Store, revision *history.Revision, tasks history.Tasks) (_ *Spec, err error) {
	then, now := revision.Cluster, store.Last(history.Readable).Cluster
	cluster := &v1.Cluster{Metadata: v1.Metadata{Name: then.Name}, Spec: v1.ClusterSpec{
		OwnerID: then.Owner, Kubernetes: &v1.Kubernetes{Version: then.Version}, History: v1.History{Limit: now.Limit},
	}}
	if then.Zone != "" {
		cluster.Spec.DNS = &v1.DNS{Zone: then.Zone, RecordQuota: then.RecordQuota}
	}
	addons := map[string]bool{}
	for _, task := range tasks {
		addons[task.Addon] = false
	}
	for _, name := range now.Suspended {
		addons[name] = true
	}
	delete(addons, "")
	for _, name := range slices.Sorted(maps.Keys(addons)) {
		cluster.Spec.Manifests = append(cluster.Spec.Manifests, v1.Manifest{Name: name, Suspend: addons[name]})
	}
	spec := &Spec{Cluster: cluster, name: fmt.Sprintf("revision %d", revision.Number)}
	spec.restored = &restored{revision: revision, tasks: tasks, latest: store.Latest().Number}
	spec.graph, err = model.Restore(cluster, tasks, spec.name)
	return spec, err
}

// recall reads the revisions, unless they can have no bearing on the run, and adds what they say of a plan to it.
func (r *run) recall(ctx context.Context, plan *upup.Plan) error {
	keepsNone := r.spec.Cluster.Spec.History.Limit == 0
	if r.kube == nil || r.repairs != nil || !r.writes && !keepsNone && len(plan.Changes()) == 0 && r.spec.restored == nil {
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
		plan.Warnings = append(plan.Warnings, fmt.Sprintf("spec.history.limit is 0, so this removes the revisions that the cluster has: %d", len(r.history.Revisions)))
	case !r.teardown && !r.disowns():
		plan.Warnings = append(plan.Warnings, undoneRollbacks(r.history, plan)...)
	}
	return nil
}
