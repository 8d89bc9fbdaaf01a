package controller

import (
	"context"
	"fmt"
	"reflect"
	"sync"

	"github.com/clusterctl/clusterctl/pkg/revision"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// desiredRevision is the revision that the controller keeps the cluster at. Nothing changes it once it is made.
type desiredRevision struct {
	revision *history.Revision
	snapshot *revision.Snapshot
	tasks    map[upup.Key]tasks.Task
	// withHooks has the addons that have any.
	withHooks map[string]bool
	// labels are those of its metrics.
	labels map[string]bool
	// unhealthy has the addons that a run has not finished, which are left as they are. "" stands for the records.
	unhealthy []string
}

func newDesiredRevision(snapshot *revision.Snapshot, unhealthy []string) *desiredRevision {
	h := &desiredRevision{
		revision: snapshot.Stored, snapshot: snapshot, tasks: map[upup.Key]tasks.Task{}, withHooks: map[string]bool{},
		labels: map[string]bool{}, unhealthy: unhealthy,
	}
	for _, task := range tasks.Of(snapshot.Graph) {
		meta, traits := task.Meta(), task.Traits()
		h.tasks[meta.Key], h.labels[labelOf(meta.Addon)] = task, true
		if traits.Hook {
			h.withHooks[meta.Addon] = true
		}
	}
	return h
}

// is reports whether a revision is the held one, and has not been amended since.
func (h *desiredRevision) is(revision *history.Revision) bool {
	return h != nil && revision != nil && h.revision.Number == revision.Number &&
		h.revision.Digest == revision.Digest &&
		h.revision.Outcome == revision.Outcome &&
		(revision.Format == 1 || reflect.DeepEqual(h.revision.Addons, revision.Addons))
}

// leaves says which addons are left as they are and why, or returns "".
func (h *desiredRevision) leaves() string {
	if h == nil || len(h.unhealthy) == 0 {
		return ""
	}
	var names []string
	for _, name := range h.unhealthy {
		if name == "" {
			names = append(names, "the records")
		} else {
			names = append(names, "the addon "+name)
		}
	}
	return fmt.Sprintf(
		"as of revision %d, a run has failed or not finished for %s: the controller repairs everything else, and "+
			"waits for a run to succeed there", h.revision.Number, printable.List(names, 10))
}

// waitReason says why no revision describes the cluster, or returns "".
func waitReason(store *history.Store) string {
	switch latest := store.Latest(); {
	case store.Current() != nil:
		return ""
	case latest == nil:
		return "the cluster has no revision: the controller waits for an update to store one"
	case latest.Err != nil:
		return fmt.Sprintf("%v: the controller waits for an update to store another revision", latest.Err)
	case store.Gap():
		return fmt.Sprintf("after revision %d, %s: the controller waits for an update that stores a revision",
			latest.Number, history.GapCause)
	default:
		return fmt.Sprintf("revision %d does not describe the whole cluster: the controller waits for an update",
			latest.Number)
	}
}

// hold makes the store's current revision the one that is held and watched.
func (l *loop) hold(ctx context.Context, store *history.Store) error {
	if l.desired.is(store.Current()) {
		return nil
	}
	l.release()
	snapshot, err := run.Restore(ctx, store, revision.Choice{Revision: store.Current()})
	if err != nil {
		return err
	}
	h := newDesiredRevision(snapshot, store.Unhealthy(store.Current()))
	ctx, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	l.watchTasks(ctx, &watching, h)
	if h.revision.Cluster.Zone != "" {
		watching.Go(func() { l.pollZone(ctx, h) })
	}
	l.desired, l.stopWatches = h, func() { stop(); watching.Wait() }
	l.Log.Info("Holding", "revision", h.revision.Number, "tasks", len(h.tasks))
	return nil
}

// release stops watching the held revision, and forgets all that was found of it.
func (l *loop) release() {
	l.stopWatches()
	l.desired, l.stopWatches = nil, func() {}
	clear(l.findings)
	clear(l.backoff)
	l.dnsFailure = nil
	l.setOutage(nil)
}
