package upup

import "slices"

// Action is what a step does to its object.
type Action string

// The actions. NoOp is the zero value.
const (
	NoOp    Action = ""
	Create  Action = "create"
	Update  Action = "update"
	Replace Action = "replace" // delete, then create
	Delete  Action = "delete"
)

// Step is what a plan says about one task. It is plain data, and holds no secret value.
//
// Each block of fields has one author. After planning nobody writes to a step.
type Step struct {
	// The target writes what it found. The engine only cuts that down: a lifecycle, or a deletion that is kept, turns
	// Action into NoOp and clears what no longer applies. It also adds Guards and Warnings of its own, and grants
	// guards.

	Action Action
	// Adopts is set on an update or replacement that takes over an object that was not ours.
	Adopts bool
	// Disowns is set on an update that only removes our marks, and leaves the object to others.
	Disowns bool
	// Owned is set when the object exists and is ours. Owned objects are what a mass deletion is measured against.
	Owned bool
	// Uncounted is set on a step that stands for no object, or for one of a part that was not asked about.
	Uncounted bool
	// Before and After are the managed part of the object now and as wanted; nil where there is none. They leave out
	// whatever moves by itself, such as status and versions, because a saved plan is held to them.
	Before, After Document
	// Unknown lists the top-level keys of After whose values are known only after apply.
	Unknown []string
	// Fields lists what differs, without ownership marks. For a creation or deletion it lists the highlights.
	Fields []Field
	// Additions lists what people have added to the object, and what stays. It is no change.
	Additions []Addition
	// Why says where the difference comes from: the spec, or someone else.
	Why string
	// Drift is set when the change undoes what someone else did.
	Drift bool
	// Versions lists what the object runs or comes from, such as "image nginx", with the version now and as wanted.
	Versions []Field
	// Access says what far-reaching access the object gives that it did not before.
	Access string
	// Restarts counts the pods that the change restarts.
	Restarts int
	// Effects say what the operator will notice, such as pods that restart.
	Effects []string
	// Cascade names what is not ours and is lost with the change: objects by address, fields by path.
	// A saved plan is held to it.
	Cascade []string
	// Releases lists the IP addresses and host names that no longer lead to the object after the change.
	Releases []string
	// Unverified says why the server could not check this change beforehand.
	Unverified string
	Warnings   []string
	Guards     []Guard
	// Err is set when the task could not be evaluated. It fails; tasks that do not depend on it still run.
	Err error

	Schedule

	// The engine writes the rest.

	// Address is the task's key, unless the target has set a more exact one.
	Address Key
	Target  string
	Group   string
	Addon   string
	Source  string
	// InputFrom is the task's Meta.Input.
	InputFrom Key
	// Kept says why a deletion was left out of the plan. Its action is then NoOp.
	Kept string
	// KeptFor lists the addresses for which a kept deletion lacks [AllowDestructive]: its own, or those that it
	// encloses. It is empty if that consent would not bring it about.
	KeptFor []Key
	// Ignored is set when a lifecycle or the scope took the task out of the plan's hands. Its action is then NoOp.
	Ignored bool
}

// Schedule says how a step is to be executed. The target writes it, and the engine only reads it.
type Schedule struct {
	// Bundle names a set of changes that must reach the target in one batch, such as a creation and the deletion
	// that makes room for it. In the batch, deletions come first.
	Bundle string
	// Stage orders a target's deletions: lower stages finish first, and negative ones come before all other changes.
	Stage int
	// RequiredReason says why other changes would fail without this one. The plan is refused if a lifecycle takes it
	// out.
	RequiredReason string
	// CascadesTo lists the earlier deletions that this one would bring about by itself, and the hooks that must run for
	// it. It is kept if any of them is.
	CascadesTo []Key
	// Completes names the change that this one is the rest of: a deletion that was interrupted, or a change whose
	// address could not be known yet. Whoever approved that change approved this one.
	Completes Key
	// Hook is the event for which the step runs something, rather than keeps it. It is waited for even with NoWait.
	// One that the target adds to its deletions is ordered and held as they are.
	Hook string
	// Await has an execution wait for the task to be ready although it does not change.
	Await bool
	// Provisional is set on a change that stands in for the task's input, and so is made even if that cannot be had.
	Provisional bool
}

// Refused reports whether a guard stands in the step's way.
func (s *Step) Refused() bool {
	return slices.ContainsFunc(s.Guards, func(guard Guard) bool { return !guard.Granted })
}

// Document is an object as JSON.
type Document map[string]any

// Field is one line of a step's difference.
type Field struct {
	// Path names the field, such as "ttl" or "spec.template.spec.containers[coredns].image".
	Path          string
	Before, After Value
	// Manager names who else set the live value, if that is known.
	Manager string
	// Routine marks one of many details for which the step's effects stand, so that a long plan may only count them.
	Routine bool
}

// Addition is a field that someone has added to an object, and that its task says nothing about.
type Addition struct {
	Address Key    `json:"address"`
	Path    string `json:"path"`
	Manager string `json:"manager"`
}

// Value is one side of a [Field].
type Value struct {
	Kind ValueKind
	Text string
}

// ValueKind says how to read a [Value].
type ValueKind int

// The kinds of value. Absent is the zero value.
const (
	Absent    ValueKind = iota
	String              // Text is the string itself, perhaps of many lines
	JSON                // Text is a number, boolean, list or map as compact JSON
	Unknown             // known after apply; Text names where it will come from
	Sensitive           // never shown; Text is empty
)
