package controller

import (
	"context"
	"fmt"
	"sync"

	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/upup"
)

// held is the revision that the cluster is held to. Nothing changes it once it is made.
type held struct {
	revision *history.Revision
	spec     *run.Spec
	tasks    map[upup.Key]upup.Task
	// withHooks has the addons that have any.
	withHooks map[string]bool
	// labels are those of its metrics.
	labels map[string]bool
	// overrides take the objects with holes out of each plan's hands.
	overrides map[string]upup.Lifecycle
}

func newHeld(revision *history.Revision, spec *run.Spec, tasks []upup.Task) *held {
	h := &held{revision, spec, map[upup.Key]upup.Task{}, map[string]bool{}, map[string]bool{},
		map[string]upup.Lifecycle{}}
	for _, task := range tasks {
		key := task.Meta().Key
		h.tasks[key], h.labels[labelOf(task.Meta().Addon)] = task, true
		if m, ok := task.(*kube.Manifest); ok {
			if h.withHooks[m.Addon] = h.withHooks[m.Addon] || m.Hook != nil; len(m.Holes) > 0 {
				h.overrides[string(key)] = upup.Ignore
			}
		}
	}
	return h
}

func (h *held) is(revision *history.Revision) bool {
	return h != nil && revision != nil && h.revision.Number == revision.Number && h.revision.Digest == revision.Digest
}

// doubt says why no revision describes the cluster, or returns "".
func doubt(store *history.Store) string {
	switch latest := store.Latest(); {
	case store.Current() != nil:
		return ""
	case latest == nil:
		return "the cluster has no revision: it waits for an update to store one"
	case latest.Err != nil:
		return fmt.Sprintf("%v: it waits for an update to store another", latest.Err)
	case store.Gap():
		return fmt.Sprintf("after revision %d, %s: it waits for an update that stores one",
			latest.Number, history.GapCause)
	case latest.Outcome == history.Interrupted:
		return fmt.Sprintf("the run of revision %d is under way, or was interrupted: it waits for a run to succeed",
			latest.Number)
	case latest.Partial:
		return fmt.Sprintf("revision %d does not describe the whole cluster: it waits for an update", latest.Number)
	default:
		return fmt.Sprintf("the run of revision %d failed: it waits for a run to succeed", latest.Number)
	}
}

// hold makes the store's current revision the one that is held and watched.
func (l *loop) hold(ctx context.Context, store *history.Store) error {
	if l.held.is(store.Current()) {
		return nil
	}
	l.release()
	spec, err := run.Restore(store, store.Current())
	if err != nil {
		return err
	}
	graph, err := spec.Graph(ctx, run.Events{})
	if err != nil {
		return err
	}
	h := newHeld(store.Current(), spec, graph.Tasks())
	ctx, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	l.watchTasks(ctx, &watching, h)
	if h.revision.Cluster.Zone != "" {
		watching.Go(func() { l.pollZone(ctx, h) })
	}
	l.held, l.stopHeld = h, func() { stop(); watching.Wait() }
	l.Log.Info("Holding", "revision", h.revision.Number, "tasks", len(h.tasks))
	return nil
}

// release stops watching the held revision, and forgets all that was found of it.
func (l *loop) release() {
	l.stopHeld()
	l.held, l.stopHeld = nil, func() {}
	clear(l.findings)
	clear(l.backoff)
	l.dnsFailure = nil
	l.setOutage(nil)
}
