package clusterctl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/internal/history"
	"github.com/clusterctl/clusterctl/model"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
	"github.com/clusterctl/clusterctl/upup"
)

var errOutrun = errors.New("another run has stored a revision meanwhile, so nothing was changed: look at the history, and run again")

// rollbackSpec returns the spec of a revision or, for 0, of the last good one before the cluster's present state.
func rollbackSpec(ctx context.Context, owner string, number int, opts Options) (*Spec, error) {
	store, err := readHistory(ctx, owner, opts)
	if err != nil {
		return nil, err
	}
	if latest := store.Latest(); number == 0 && latest != nil {
		// Where the one that is meant may be unreadable, going further back would be a guess.
		meant := store.Last(func(r *history.Revision) bool { return (r != latest || store.Gap()) && (r.Good() || r.Err != nil) })
		if meant == nil {
			return nil, fmt.Errorf("no revision before the latest, %d, succeeded, %w", latest.Number, history.ErrChoose)
		}
		if number = meant.Number; meant.Err != nil {
			return nil, fmt.Errorf("%w, %w", meant.Err, history.ErrChoose)
		}
	}
	revision, err := store.Find(number)
	if err != nil {
		return nil, err
	}
	if revision.Partial {
		return nil, fmt.Errorf("revision %d does not describe the whole cluster, %w", number, history.ErrChoose)
	}
	return specFrom(store, revision)
}

// rollbackWarnings says what the revisions alone can tell of a rollback's limits.
func (r *run) rollbackWarnings(plan *upup.Plan) (warnings []string) {
	store, to := r.history, r.spec.restored.revision
	if to.Outcome != history.Succeeded {
		warnings = append(warnings, fmt.Sprintf("the run of revision %d did not succeed: this goes to what it wanted", to.Number))
	}
	gap, sensitive := store.Gap() || r.recordsWrittenSince(), map[string]bool{}
	for _, later := range store.Revisions {
		if later.Number <= to.Number {
			continue
		}
		gap = gap || later.Gap
		steps, _ := store.Changes(later) // one that is damaged is no obstacle
		for _, step := range steps {
			if step.Action == upup.Update && r.scope.coversGroup(step.Group) && slices.ContainsFunc(step.Fields, func(f upup.Field) bool {
				return f.Before.Kind == upup.Sensitive && f.After.Kind == upup.Sensitive
			}) {
				sensitive[string(step.Address)] = true
			}
		}
	}
	if gap {
		warnings = append(warnings, fmt.Sprintf("the history has a gap after revision %d: %s. This undoes that run too", to.Number, history.GapCause))
	}
	if len(sensitive) > 0 {
		warnings = append(warnings, fmt.Sprintf("this cannot undo the changes of sensitive values since revision %d, in %s", to.Number, firstOf(sensitive)))
	}
	if zone := store.Last(history.Readable).Cluster.Zone; zone != "" && to.Cluster.Zone == "" && len(plan.Scope.Only) == 0 {
		warnings = append(warnings, fmt.Sprintf("revision %d holds no records, so the zone %s is left as it is", to.Number, zone))
	}
	return warnings
}

// recordsWrittenSince reports whether a run for DNS alone has come after the last good revision.
func (r *run) recordsWrittenSince() bool {
	current := r.history.Current()
	if r.dns == nil || current == nil || current.Cluster.Zone != r.spec.Cluster.Spec.DNS.Zone {
		return false
	}
	tasks, _ := r.history.Tasks(current)
	maps.DeleteFunc(tasks, func(_ upup.Key, task history.Task) bool { return task.Addon != "" })
	graph, err := model.Restore(r.spec.Cluster, tasks, "")
	return err == nil && slices.ContainsFunc(graph.Tasks(), func(task upup.Task) bool {
		record, ok := task.(*scaleway.DNSRecord)
		if !ok || record.ValuesFrom != "" || record.Placeholder {
			return false
		}
		sum, asWanted := r.dns.LastWritten(record)
		return sum != "" && !asWanted
	})
}

// undoneRollbacks warns of the changes to what a rollback was the last to change.
func undoneRollbacks(store *history.Store, plan *upup.Plan) (warnings []string) {
	first := slices.IndexFunc(store.Revisions, func(r *history.Revision) bool { return r.To != 0 })
	if first < 0 {
		return nil
	}
	pending := map[upup.Key]bool{}
	for _, step := range plan.Changes() {
		pending[step.Address] = !step.Drift
	}
	for _, revision := range slices.Backward(store.Revisions[first:]) {
		steps, _ := store.Changes(revision) // a damaged one says nothing
		undone := map[string]bool{}
		for _, step := range steps {
			if pending[step.Address] && revision.To != 0 {
				undone[string(step.Address)] = true
			}
			delete(pending, step.Address)
		}
		if len(undone) > 0 {
			warnings = append(warnings, fmt.Sprintf("this would undo the rollback to revision %d that %s made in revision %d, for %s",
				revision.To, revision.User, revision.Number, firstOf(undone)))
		}
	}
	return warnings
}

func firstOf(names map[string]bool) string {
	const listed = 5
	sorted := slices.Sorted(maps.Keys(names))
	if len(sorted) > listed {
		sorted = append(sorted[:listed], fmt.Sprintf("and %d more", len(sorted)-listed))
	}
	return strings.Join(sorted, ", ")
}
