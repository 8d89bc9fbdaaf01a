package revision

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

var errConcurrentRun = errors.New(
	"another run has stored a revision meanwhile, so nothing was changed: look at the history, and run again")

// ExplainRollback adds to the plan of a rollback what the history says about it. It fails if the history has grown
// since the revision was chosen.
func (s *Snapshot) ExplainRollback(store *history.Store, plan *upup.Plan) error {
	if latest := store.Latest(); latest == nil || latest.Number != s.latest {
		return errConcurrentRun
	}
	replaceReasons(plan)
	plan.Warnings = append(plan.Warnings, s.rollbackWarnings(store, plan)...)
	return nil
}

// replaceReasons replaces the targets' reasons, which speak of a spec.
func replaceReasons(plan *upup.Plan) {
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
func (s *Snapshot) rollbackWarnings(store *history.Store, plan *upup.Plan) (warnings []string) {
	to := s.Stored
	if to.Outcome != history.Succeeded {
		warnings = append(warnings,
			fmt.Sprintf("the run of revision %d did not succeed: this goes to what it wanted", to.Number))
	}
	gap, sensitive := store.Gap() || s.RecordsWritten, map[string]bool{}
	for _, later := range store.Revisions {
		if later.Number <= to.Number {
			continue
		}
		gap = gap || later.Gap
		steps, _ := store.Changes(later) // one that is damaged is no obstacle
		for _, step := range steps {
			if step.Action == upup.Update && plan.Scope.Includes(step.Addon) &&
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

// UndoneRollbacks warns of the changes to what a rollback was the last to change.
func UndoneRollbacks(store *history.Store, plan *upup.Plan) (warnings []string) {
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
