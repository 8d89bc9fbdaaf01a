package kube

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// ReadHistory returns a cluster's revisions, whoever manages it.
func ReadHistory(ctx context.Context, reader *kubeapi.Client) (*history.Store, error) {
	if _, err := reader.Version(ctx); err != nil {
		return nil, err
	}
	stored, err := inventory.Read(ctx, reader)
	if err != nil {
		return nil, err
	}
	return history.Read(ctx, reader, nil, stored.Revision)
}

// History follows Plan, and returns the revisions in a store that can be written. It is nil if the cluster was not
// evaluated. A teardown removes them with the inventory.
func (t *Target) History(ctx context.Context) (store *history.Store, err error) {
	if t.applier == nil {
		return nil, nil
	}
	store, err = history.Read(ctx, t.opts.Remembering, t.writer, t.applier.MarkedRevision())
	t.applier.History = store
	return store, err
}

// MarkRevision has the execution of the latest plan note in the inventory which revision tells of it. An execution that
// writes without one notes that.
func (t *Target) MarkRevision(number int) { t.applier.Revision = number }

// Obstacles says, for each addon that the latest plan cannot roll back whole, why and what to do. That plan must not be
// executed: call [Target.Skip], and plan again.
func (t *Target) Obstacles() map[string][]string {
	if t.notes == nil {
		return nil
	}
	return t.notes.Obstacles
}

// Unrestored says which sensitive values the latest plan does not roll back, although the rest of their addons goes
// back.
func (t *Target) Unrestored() []string {
	if t.notes == nil {
		return nil
	}
	return t.notes.Unrestored
}

// Skip takes addons out of the scope of the plans to come.
func (t *Target) Skip(addons ...string) { t.opts.Scope.Skip = slices.Concat(t.opts.Scope.Skip, addons) }

// LastWritten implements [tasks.Target]. An object says who wrote each field, so it needs no checksum.
func (t *Target) LastWritten(tasks.Task) tasks.Written { return tasks.Written{} }

// Applied describes an object of ours that the latest plan found, as it was last applied. It returns the task that
// wants the object if that is the same, and nil if there is no such object.
func (t *Target) Applied(wanted tasks.Task, address upup.Key) tasks.Task {
	key := address
	if wanted != nil {
		key = wanted.Meta().Key
	}
	change := t.applier.Change(key)
	switch {
	case change == nil || !change.Exists:
		return nil
	case change.Unchanged:
		return wanted
	case change.Live == nil:
		return nil
	}
	m := &Manifest{}
	if like, ok := wanted.(*Manifest); ok {
		if *m = *like; m.State != nil { // The generated values that are wanted may not be the live ones.
			m.Release, m.Kept = new(*m.Release), nil
			m.Release.Record = nil
		}
	}
	m.Addon, m.Protect, m.Object = marks.Addon(change.Live), marks.Protected(change.Live),
		ssa.NewPair(t.owner(), change.Identity(), change.Live).Extract()
	m.Sensitive, m.StoredSensitive = nested.Pointers(m.Object.Object, redact.Stored(change.Live)), nil
	removeConfigChecksum(m.Object)
	return m
}

// removeConfigChecksum takes out what the planner adds to a workload. The first release's is a digest of Secrets.
func removeConfigChecksum(workload *unstructured.Unstructured) {
	delete(nested.Map(workload.Object, "spec", "template", "metadata", "annotations"), redact.SecretsAnnotation)
}
