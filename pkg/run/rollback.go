package run

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/model"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

var errOutrun = errors.New(
	"another run has stored a revision meanwhile, so nothing was changed: look at the history, and run again")

// LoadRevision returns a spec whose [Update] is the rollback to a revision or, for 0, to the last good one before the
// cluster's present state. owner is as for [History].
func LoadRevision(ctx context.Context, owner string, number int, opts Options) (*Spec, *history.Revision, error) {
	store, err := History(ctx, owner, opts)
	if err != nil {
		return nil, nil, err
	}
	recordsWritten := len(opts.Addons) == 0 && opts.Only != Kubernetes && recordsWrittenSince(ctx, store, opts)
	revision, err := chooseRevision(store, number, recordsWritten)
	if err != nil {
		return nil, nil, err
	}
	spec, err := Restore(store, revision)
	if err != nil {
		return nil, nil, err
	}
	spec.restored.recordsWritten = recordsWritten
	return spec, revision, nil
}

func chooseRevision(store *history.Store, number int, recordsWritten bool) (*history.Revision, error) {
	if latest := store.Latest(); number == 0 && latest != nil {
		outrun := store.Gap() || recordsWritten && !latest.RecordsInherited
		// Where the one that is meant may be unreadable, going further back would be a guess.
		meant := store.Last(func(r *history.Revision) bool {
			return (r != latest || outrun) && (r.Good() || r.Err != nil)
		})
		if meant == nil {
			return nil, fmt.Errorf("no revision before the latest, %d, succeeded, %w", latest.Number, history.ErrChoose)
		}
		if number = meant.Number; meant.Err != nil {
			return nil, fmt.Errorf("%w, %w", meant.Err, history.ErrChoose)
		}
	}
	revision, err := store.Find(number)
	if err == nil && revision.Partial {
		return nil, fmt.Errorf("revision %d does not describe the whole cluster, %w", number, history.ErrChoose)
	}
	return revision, err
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

// Restore returns the spec that a revision stands for. What is suspended, and how much is kept, is as it is now.
func Restore(store *history.Store, revision *history.Revision) (*Spec, error) {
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

// recordsWrittenSince reports whether a run for DNS alone has left the zone other than the current revision has it.
// What keeps it from telling is for the rollback's own plan to report.
func recordsWrittenSince(ctx context.Context, store *history.Store, opts Options) bool {
	current := store.Current()
	if current == nil || current.Cluster.Zone == "" {
		return false
	}
	spec, err := specOfTasks(store, current, tasksOf(store, current).Records())
	if err != nil {
		return false
	}
	result, _ := Plan(ctx, spec, Options{Only: DNS, Scaleway: opts.Scaleway})
	return result != nil && slices.ContainsFunc(result.Plan.Changes(), func(step *upup.Step) bool {
		return !step.Drift && (step.Action != upup.Update || step.Adopts || len(step.Fields) > 0)
	})
}

// explainRollback replaces the targets' reasons, which speak of a spec.
func explainRollback(plan *upup.Plan) {
	for _, step := range plan.Changes() {
		switch {
		case step.Action == upup.Delete:
			step.Why = "not in that revision"
		case step.Drift && step.Action != upup.Create:
			step.Why = "as that revision had it, before someone changed it by hand"
		default:
			step.Why = "as that revision had it"
		}
	}
}

// rollbackWarnings says what the revisions alone can tell of a rollback's limits.
func (r *run) rollbackWarnings(plan *upup.Plan) (warnings []string) {
	store, to := r.history, r.spec.restored.revision
	if to.Outcome != history.Succeeded {
		warnings = append(warnings,
			fmt.Sprintf("the run of revision %d did not succeed: this goes to what it wanted", to.Number))
	}
	gap, sensitive := store.Gap() || r.spec.restored.recordsWritten, map[string]bool{}
	for _, later := range store.Revisions {
		if later.Number <= to.Number {
			continue
		}
		gap = gap || later.Gap
		steps, _ := store.Changes(later) // one that is damaged is no obstacle
		for _, step := range steps {
			if step.Action == upup.Update && r.scope.includes(step.Addon) &&
				slices.ContainsFunc(step.Fields, isSensitiveChange) {
				sensitive[string(step.Address)] = true
			}
		}
	}
	if gap {
		warnings = append(warnings, fmt.Sprintf("the history has a gap after revision %d: %s. This undoes that run too",
			to.Number, history.GapCause))
	}
	if len(sensitive) > 0 {
		warnings = append(warnings, fmt.Sprintf(
			"this cannot undo the changes of sensitive values since revision %d, in %s", to.Number, firstOf(sensitive)))
	}
	if zone := store.Last(history.Readable).Cluster.Zone; zone != "" && to.Cluster.Zone == "" &&
		len(plan.Scope.Only) == 0 {
		warnings = append(warnings,
			fmt.Sprintf("revision %d holds no records, so the zone %s is left as it is", to.Number, zone))
	}
	return warnings
}

// isSensitiveChange leaves out the annotation that restarts a workload, which every plan works out anew.
func isSensitiveChange(f upup.Field) bool {
	return f.Before.Kind == upup.Sensitive && f.After.Kind == upup.Sensitive &&
		!strings.Contains(f.Path, redact.SecretsAnnotation)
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
			warnings = append(warnings,
				fmt.Sprintf("this would undo the rollback to revision %d that %s made in revision %d, for %s",
					revision.To, revision.User, revision.Number, firstOf(undone)))
		}
	}
	return warnings
}

func firstOf(names map[string]bool) string { return printable.List(slices.Sorted(maps.Keys(names)), 5) }
