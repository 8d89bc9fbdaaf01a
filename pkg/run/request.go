package run

import (
	"context"
	"errors"
	"fmt"

	"github.com/clusterctl/clusterctl/pkg/planfile"
	"github.com/clusterctl/clusterctl/pkg/revision"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/upup"
)

// Mode is the kind of a run.
type Mode int

const (
	// ModeUpdate makes the targets match a spec.
	ModeUpdate Mode = iota
	// ModeDelete removes all that the cluster owns.
	ModeDelete
	// ModeDisown removes our marks from what [Options.Disown] or [Options.DisownAddons] names.
	ModeDisown
	// ModeStatus plans an update, and reads [Result.Health] off that plan.
	ModeStatus
	// ModeRollback makes the targets match an earlier revision, and stores that as a new one.
	ModeRollback
	// ModeRepair puts back what differs from the current revision, and stores none.
	ModeRepair
)

// String returns the name of the command that runs in this mode. Revisions store it.
func (m Mode) String() string {
	return [...]string{"update", "delete", "disown", "status", "rollback", "repair"}[m]
}

func (m Mode) fromRevision() bool { return m == ModeRollback || m == ModeRepair }

// wantsNothing reports whether the plan is made for an empty graph. The spec's tasks then only say where to look.
func (m Mode) wantsNothing() bool { return m == ModeDelete || m == ModeDisown }

// Request says what a run is to do. The commands, fleets and the controller each fill one in and call [Do].
type Request struct {
	Mode Mode
	// Execute takes the lock and makes the changes. Without it the run is a preview, which writes nothing.
	Execute bool

	// The graph comes from Revision in ModeRollback and ModeRepair, and from Spec in the other modes.
	Spec     *Spec
	Revision *revision.Snapshot

	// Approved, if set, is a saved plan. The run takes its options from there, and ends with [ErrStale] if it would
	// make a change that is not in that plan. A saved rollback also names its own Revision.
	Approved *planfile.Saved

	// Simulation, if set, takes the place of the targets. It goes only with ModeUpdate.
	Simulation *Simulation

	// Filter, if set, takes steps out of the plan as [upup.PlanOptions.Filter] does. It is also told what was last
	// written for the step's task.
	Filter func(*upup.Step, upup.Key, tasks.Written) bool
	// Locked, if set, is called once the run has the lock, and before it plans. An error ends the run.
	Locked func(context.Context) error
}

// ApplyRequest returns the request that executes a saved plan. A saved rollback needs no spec.
func ApplyRequest(saved *planfile.Saved, spec *Spec) Request {
	if saved.Rollback != 0 {
		return Request{Mode: ModeRollback, Execute: true, Approved: saved}
	}
	return Request{Mode: ModeUpdate, Execute: true, Spec: spec, Approved: saved}
}

// check refuses a request whose parts contradict each other or the options.
func (q Request) check(opts Options) error {
	savedRollback := q.Approved != nil && q.Approved.Rollback != 0
	switch {
	case opts.disowns() && q.Mode != ModeDisown:
		return errors.New("only Plan and Update can disown")
	case !opts.disowns() && q.Mode == ModeDisown:
		return errors.New("nothing is named to disown")
	case q.Mode.fromRevision() && (q.Spec != nil || q.Revision == nil && !savedRollback):
		return fmt.Errorf("%s needs a revision, and no spec", q.Mode)
	case !q.Mode.fromRevision() && (q.Spec == nil || q.Revision != nil):
		return fmt.Errorf("%s needs a spec, and no revision", q.Mode)
	case q.Approved != nil && q.Mode != ApplyRequest(q.Approved, nil).Mode:
		return fmt.Errorf("the saved plan is not one for %s", q.Mode)
	case q.Execute && q.Mode == ModeStatus:
		return errors.New("status has nothing to execute")
	}
	return nil
}
