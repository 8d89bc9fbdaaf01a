package revision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

var errConcurrentRun = errors.New(
	"another run stored a revision in the meantime, so nothing was changed: check `clusterctl history`, and run again")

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
			step.Why = "restores that revision, undoing a change that someone made by hand"
		default:
			step.Why = "as that revision had it"
		}
	}
}

// rollbackWarnings says what the revisions alone can tell of a rollback's limits.
func (s *Snapshot) rollbackWarnings(store *history.Store, plan *upup.Plan) []string {
	to, warnings := s.Stored, slices.Clone(s.notes)
	for _, r := range store.Revisions {
		var names []string
		for _, entry := range s.Cluster.Spec.Manifests {
			if name := entry.Name; s.choice.of(name).Number == r.Number && plan.Scope.Covers(name) &&
				slices.Contains(store.Unhealthy(r), nameIn(store, name, r)) {
				names = append(names, name)
			}
		}
		if len(names) > 0 {
			warnings = append(warnings,
				fmt.Sprintf("revision %d, or a run before it, did not succeed for the addon %s: this rollback "+
					"returns to a state that was not healthy", r.Number, strings.Join(names, ", ")))
		} else if r.Number == to.Number && plan.Scope.Includes("") && slices.Contains(store.Unhealthy(r), "") {
			warnings = append(warnings,
				fmt.Sprintf("the run of revision %d did not succeed: this rollback applies what that run "+
					"tried to apply", r.Number))
		}
	}
	if store.Gap() || s.RecordsWritten || store.Last(func(r *history.Revision) bool {
		return r.Gap && r.Number > to.Number
	}) != nil {
		warnings = append(warnings,
			fmt.Sprintf("the history has a gap after revision %d: %s. This rollback undoes that run too",
				to.Number, history.GapCause))
	}
	if zone := store.Last(history.Readable).Cluster.Zone; zone != "" && to.Cluster.Zone == "" &&
		len(plan.Scope.Only) == 0 {
		warnings = append(warnings,
			fmt.Sprintf("revision %d holds no records, so the zone %s is left as it is", to.Number, zone))
	}
	return warnings
}

// UndoneRollbacks warns of the changes that bring back what a rollback took away, if no run has changed that since.
func UndoneRollbacks(
	ctx context.Context, store *history.Store, graph *upup.Graph, plan *upup.Plan,
) (warnings []string) {
	first := slices.IndexFunc(store.Revisions, func(r *history.Revision) bool { return r.To != 0 })
	if first < 0 {
		return nil
	}
	pending := map[upup.Key]*upup.Step{}
	for _, step := range plan.Changes() {
		pending[step.Address] = step
	}
	for i := len(store.Revisions) - 1; i >= first; i-- {
		revision, undone := store.Revisions[i], map[int]map[string]bool{}
		// The plan does not show sensitive values, so the stored ones have to tell.
		sameSecret := func(address upup.Key) bool {
			task := tasks.Find(graph, address)
			if task == nil || i == 0 || store.ReadValues(ctx) != nil {
				return true
			}
			wanted, _ := task.Encode(func(upup.Key) bool { return false })
			return kube.BringsBack(wanted, tasksOf(store, store.Revisions[i-1])[address],
				tasksOf(store, revision)[address])
		}
		steps, _ := store.Changes(revision) // a damaged one says nothing
		for _, step := range steps {
			if next := pending[step.Address]; next != nil && revision.To != 0 && undoes(next, step, sameSecret) {
				to := cmp.Or(revision.Addons[step.Addon].To, revision.To)
				if undone[to] == nil {
					undone[to] = map[string]bool{}
				}
				undone[to][string(step.Address)] = true
			}
			delete(pending, step.Address)
		}
		for _, to := range slices.Sorted(maps.Keys(undone)) {
			warnings = append(warnings,
				fmt.Sprintf("this would undo the rollback to revision %d that %s made in revision %d, for %s",
					to, revision.User, revision.Number, firstOf(undone[to])))
		}
	}
	return warnings
}

// undoes reports whether a change brings back something that an earlier change of the same object took away.
func undoes(next, earlier *upup.Step, sameSecret func(upup.Key) bool) bool {
	switch {
	case next.Drift:
		return false
	case earlier.Action == upup.Create:
		return next.Action == upup.Delete
	case earlier.Action == upup.Delete:
		return next.Action == upup.Create
	case next.Action == upup.Create || next.Action == upup.Delete:
		return false
	}
	taken, secret := map[string]upup.Value{}, false
	for _, f := range earlier.Fields {
		taken[f.Path] = f.Before
	}
	for _, f := range next.Fields {
		switch before, found := taken[f.Path]; {
		case !found || before != f.After || strings.Contains(f.Path, redact.SecretsAnnotation):
		case f.After.Kind == upup.Sensitive:
			secret = true
		default:
			return true
		}
	}
	return secret && sameSecret(next.Address)
}

func firstOf(names map[string]bool) string { return printable.List(slices.Sorted(maps.Keys(names)), 5) }
