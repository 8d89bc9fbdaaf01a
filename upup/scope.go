package upup

import (
	"slices"
	"strings"
)

// Scope narrows a plan to named parts of its targets, such as addons. What a name stands for is a target's business:
// it answers for all outside the scope with steps that are Ignored. The zero value covers everything.
type Scope struct {
	// Only, unless it is empty, lists all that is covered. Skip lists what is not. Either makes the plan partial.
	Only, Skip []string
	// Within, unless it is nil, lists the parts that are still wanted, and leaves out those that have been removed.
	Within []string
	// Suspended is like Skip, but is part of what is wanted, so the plan is still whole.
	Suspended []string
	// Pending lists those in Skip whose changes came to the spec after this plan was approved without them.
	Pending []string
	// Unread lists the parts outside the scope whose tasks are missing from the graph. Any object may have moved
	// into one of them, so only a teardown deletes anything.
	Unread []string
}

// Covers reports whether a plan may change a part.
func (s Scope) Covers(name string) bool {
	return (len(s.Only) == 0 || slices.Contains(s.Only, name)) && !slices.Contains(s.Skip, name) &&
		!slices.Contains(s.Suspended, name) && !s.Spares(name)
}

// Spares reports whether a part is left out because it has been removed.
func (s Scope) Spares(name string) bool {
	return name != "" && s.Within != nil && !slices.Contains(s.Within, name)
}

// Includes is like Covers for a task's [Meta.Addon]. A task without one is included unless Only is set.
func (s Scope) Includes(addon string) bool {
	return addon != "" && s.Covers(addon) || addon == "" && len(s.Only) == 0
}

// Whole reports whether the scope leaves nothing out.
func (s Scope) Whole() bool { return !s.partial() && len(s.Suspended) == 0 }

func (s Scope) partial() bool { return len(s.Only)+len(s.Skip)+len(s.Unread) > 0 || s.Within != nil }

// guardUnread keeps an object that the graph may lack only because a part of it could not be read.
func (o *PlanOptions) guardUnread(step *Step) {
	if step.Action == Delete && len(o.Scope.Unread) > 0 && !o.Teardown {
		reason := "nothing is pruned, since " + strings.Join(o.Scope.Unread, ", ") + " could not be read"
		step.Guards = append(step.Guards, Guard{Keep: true, Reason: reason})
	}
}
