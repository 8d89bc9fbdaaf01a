// Package revision decides what a run stores as its revision, which revision a rollback goes to, and what that revision
// asks for. Package history keeps the revisions in the cluster.
package revision

import (
	"fmt"
	"maps"
	"slices"

	"github.com/clusterctl/clusterctl/model"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/upup"
)

// Snapshot is a revision in the form that a run takes in place of a spec. Any number of runs may use it at once.
type Snapshot struct {
	Stored *history.Revision
	// Cluster is as much of a spec as a run needs beside the graph.
	Cluster *v1.Cluster
	Graph   *upup.Graph
	// RecordsWritten is set if a run for DNS alone has come after the last revision that looked at the records.
	RecordsWritten bool

	// Missing tells, by addon, of the sensitive values that the graph lacks.
	Missing map[string]history.Missing
	// Saved reports whether a later rollback could bring back the sensitive values that an object has now.
	Saved func(address upup.Key) bool

	choice Choice
	notes  []string
	// tasks are those of the graph, but for host names that were worked out anew. records are those of the revision.
	tasks, records history.Tasks
	// latest is the newest revision that there was when this one was restored.
	latest int
}

// Name is what messages call the revision.
func (s *Snapshot) Name() string { return fmt.Sprintf("revision %d", s.Stored.Number) }

// Numbers returns the revision of each addon if they are not all the same, and otherwise nil.
func (s *Snapshot) Numbers() (numbers map[string]int) {
	if len(s.choice.ByAddon) > 0 {
		numbers = map[string]int{}
		for _, name := range s.choice.Scope.Only {
			numbers[name] = s.choice.of(name).Number
		}
	}
	return numbers
}

// Restore returns what a choice asks for. The suspended addons, the timeouts and the history's limit are as they are
// now. The sensitive values are those that the store has read.
func Restore(store *history.Store, choice Choice, types tasks.Types) (*Snapshot, error) {
	stored, notes, err := choice.tasks(store)
	if err != nil {
		return nil, err
	}
	s, err := restore(store, choice, stored, types)
	if err != nil {
		return nil, err
	}
	s.notes, s.Missing = notes, choice.missing(store, s.tasks)
	s.Saved = func(address upup.Key) bool { return saved(store, address) }
	return s, nil
}

// RestoreRecords is [Restore] for the record sets alone.
func RestoreRecords(store *history.Store, revision *history.Revision, types tasks.Types) (*Snapshot, error) {
	return restore(store, Choice{Revision: revision}, tasksOf(store, revision).Records(), types)
}

func restore(store *history.Store, choice Choice, stored history.Tasks, types tasks.Types) (_ *Snapshot, err error) {
	revision, latest, records := choice.Revision, store.Last(history.Readable), stored.Records()
	then, now := revision.Cluster, latest.Cluster
	cluster := &v1.Cluster{Metadata: v1.Metadata{Name: then.Name}, Spec: v1.ClusterSpec{
		OwnerID: then.Owner, Kubernetes: &v1.Kubernetes{Version: then.Version}, History: v1.History{Limit: now.Limit},
	}}
	narrowed := len(choice.Scope.Only) > 0
	if cluster.Spec.DNS = v1.NewDNS(then.AllZones()); narrowed { // The DNS section is in no addon, so it stays.
		scope := choice.Scope
		scope.Suspended = now.Suspended
		cluster.Spec.DNS, stored = widened(now.DNS, store), withoutHostNames(stored, tasksOf(store, latest), scope)
	}
	suspended := map[string]bool{}
	for _, task := range stored {
		suspended[task.Addon] = false
	}
	for _, name := range now.Suspended {
		suspended[name] = true
	}
	delete(suspended, "")
	for _, name := range slices.Sorted(maps.Keys(suspended)) {
		cluster.Spec.Manifests = append(cluster.Spec.Manifests, v1.Manifest{
			Name: name, Suspend: suspended[name], Timeout: latest.Timeouts[name],
		})
	}
	s := &Snapshot{Stored: revision, Cluster: cluster, choice: choice, tasks: stored, records: records,
		latest: store.Latest().Number}
	if s.Graph, err = model.Restore(cluster, stored, s.Name(), types); err != nil {
		return nil, err
	}
	if cluster.Spec.DNS != nil && !narrowed {
		cluster.Spec.DNS = widened(then.DNS, store)
	}
	return s, nil
}

// tasksOf returns no tasks for a revision that is nil or damaged.
func tasksOf(store *history.Store, revision *history.Revision) history.Tasks {
	if revision != nil {
		if stored, err := store.Tasks(revision); err == nil {
			return stored
		}
	}
	return history.Tasks{}
}
