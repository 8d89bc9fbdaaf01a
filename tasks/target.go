package tasks

import (
	"context"

	"github.com/clusterctl/clusterctl/upup"
)

// Target is a system that holds tasks, opened for one run. All methods but Binding speak of the latest plan.
type Target interface {
	// Binding hands the target to the engine under a name.
	Binding(name string) upup.Binding
	// Exists reports whether the object that a step's Before describes is there, whoever owns it now.
	Exists(ctx context.Context, before upup.Document) (bool, error)
	// Applied describes the object at an address as it was last written, or returns nil if it is not ours. wanted is
	// the task that asks for the object, and may be nil.
	Applied(wanted Task, address upup.Key) Task
	// LastWritten tells what a run last wrote for a task. A target that keeps no checksums returns the zero value.
	LastWritten(Task) Written
	// Check says how the object of a task is doing.
	Check(context.Context, Task, *upup.Step) Health
}

// Config is what every target is told about the run that opens it.
type Config struct {
	// OwnerID goes into every ownership mark.
	OwnerID string
	// Prior lists the spec's tasks, of all targets, if the run deletes or disowns and so wants none of them.
	Prior []Task
	// Disown lists the target's addresses whose ownership marks are to be removed.
	Disown []upup.Key
}

// Written describes the last write of an object.
type Written struct {
	// Checksum is empty if the object bears no ownership mark.
	Checksum string
	// AsWanted is set if the write was what the task states.
	AsWanted bool
}

// Health is how the object of one task is doing.
type Health struct {
	// Counted is set if the task counts among the objects or record sets that status reports on.
	Counted bool
	// Problem is empty if the object is as it should be.
	Problem string
	// Zone is set for a record set. Placeholder is its name, if its value only stands in for the real one.
	Zone, Placeholder string
}

// Absence says why a step's object is not there as ours, or returns "".
func Absence(step *upup.Step) string {
	switch {
	case step.Err != nil:
		return step.Err.Error()
	case step.Action == upup.Create:
		return "it does not exist"
	case step.Action != upup.NoOp && !step.Owned:
		return "it already exists, and clusterctl does not own it"
	}
	return ""
}

// Mismatch is like [Absence], but also objects to live values that differ from the spec's.
func Mismatch(step *upup.Step) string {
	if reason := Absence(step); reason != "" || step.Action == upup.NoOp {
		return reason
	}
	if len(step.Unknown) > 0 {
		return "its Service has no address yet"
	}
	return "it differs from the spec"
}
