package upup

import "slices"

// State is how far a step has come.
type State string

// The states. The first three are transient; a step ends in one of the others.
const (
	Started  State = "started"
	Retrying State = "retrying" // its write met a transient error
	Waiting  State = "waiting"  // it is not ready yet

	Done        State = "done"
	Excused     State = "excused" // a permission was denied, and its lifecycle allows that
	Failed      State = "failed"
	Skipped     State = "skipped"     // something that it depends on failed
	Held        State = "held"        // a deletion that it was not safe to make
	Interrupted State = "interrupted" // the run was cancelled first
)

// Event reports that a step has reached a state. An unchanged step has events only if it is waited for, or fails.
type Event struct {
	Step  *Step
	State State
	// Tried is set once the change has been sent, and Written once the target has accepted it.
	Tried, Written bool
	// Err gives the reason for every state but Started and Done.
	Err error
}

// Result is how an execution ended.
type Result struct {
	// Outcomes holds, in the plan's order, the last event of each change, and of each unchanged step that failed or
	// was still to be waited for.
	Outcomes []Event
	// Err is set when a target's bookkeeping failed.
	Err error
}

// OK reports whether everything that the plan holds was done.
func (r *Result) OK() bool {
	return r.Err == nil && !slices.ContainsFunc(r.Outcomes, func(e Event) bool {
		return e.State != Done && e.State != Excused
	})
}
