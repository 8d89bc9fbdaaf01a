package upup

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Lifecycle limits what a plan may do to a task. The empty value means Sync.
type Lifecycle string

// The lifecycles. Only Sync and WarnIfInsufficientAccess let an object be deleted.
const (
	// Sync creates, updates and deletes.
	Sync Lifecycle = "Sync"
	// Ignore does nothing.
	Ignore Lifecycle = "Ignore"
	// WarnIfInsufficientAccess is Sync, but a denied permission is only a warning.
	WarnIfInsufficientAccess Lifecycle = "WarnIfInsufficientAccess"
	// ExistsAndValidates refuses the plan if the object is missing or differs.
	ExistsAndValidates Lifecycle = "ExistsAndValidates"
	// ExistsAndWarnIfChanges warns if the object is missing or differs.
	ExistsAndWarnIfChanges Lifecycle = "ExistsAndWarnIfChanges"
	// CreateOnly creates a missing object and leaves an existing one as it is.
	CreateOnly Lifecycle = "CreateOnly"
)

// ParseLifecycle reads a lifecycle's name, in any letter case.
func ParseLifecycle(name string) (Lifecycle, error) {
	var names []string
	for _, l := range []Lifecycle{Sync, Ignore, WarnIfInsufficientAccess, ExistsAndValidates,
		ExistsAndWarnIfChanges, CreateOnly} {
		if strings.EqualFold(name, string(l)) {
			return l, nil
		}
		names = append(names, string(l))
	}
	return "", fmt.Errorf("unknown lifecycle %q: use one of %s", name, strings.Join(names, ", "))
}

// selectors returns the override keys that apply to a task, the most specific first.
func selectors(meta *Meta, address Key) [5]string {
	kind, _, _ := strings.Cut(meta.Key.Type(), ".")
	return [...]string{string(address), string(meta.Key), meta.Key.Type(), kind, meta.Type}
}

func (o *PlanOptions) lifecycleOf(meta *Meta, address Key) Lifecycle {
	if len(o.Overrides) > 0 {
		for _, selector := range selectors(meta, address) {
			if lifecycle, found := o.Overrides[selector]; found {
				return lifecycle
			}
		}
	}
	return meta.Lifecycle
}

// excuses reports whether the lifecycle turns err into a warning.
func (l Lifecycle) excuses(err error) bool {
	return l == WarnIfInsufficientAccess && errors.Is(err, ErrDenied)
}

// limit cuts a target's step down to what the lifecycle allows.
func (l Lifecycle) limit(step *Step) {
	switch {
	case l == Ignore:
		step.ignore()
	case l.excuses(step.Err):
		warning := "left as it is: " + step.Err.Error()
		step.ignore()
		step.Warnings = []string{warning}
	case l == WarnIfInsufficientAccess:
		step.Guards = slices.DeleteFunc(step.Guards, func(guard Guard) bool { return guard.Denied })
	case l == "" || l == Sync || step.Err != nil || step.Action == NoOp:
	case step.Action == Delete:
		step.ignore()
	case l == CreateOnly:
		if step.Action != Create {
			step.ignore()
		}
	case step.Action != Create && len(step.Fields) == 0:
		step.ignore() // it exists and is equal; only the ownership marks are missing
	default:
		l.object(step)
	}
}

// object handles a missing or differing object under one of the two lifecycles that only look.
func (l Lifecycle) object(step *Step) {
	problem, fields := "differs from the spec", step.Fields
	if step.Action == Create {
		problem, fields = "does not exist", nil
	}
	problem = fmt.Sprintf("it %s, and its lifecycle is %s", problem, l)
	if l == ExistsAndValidates {
		step.Guards = []Guard{
			{Reason: problem + ": make the live state match the spec, or use the lifecycle Sync"},
		}
		return
	}
	step.ignore()
	step.Fields, step.Warnings = fields, []string{problem}
}

func (s *Step) ignore() {
	*s = Step{Address: s.Address, Target: s.Target, Group: s.Group, Addon: s.Addon, Source: s.Source,
		Owned: s.Owned, Before: s.Before, Uncounted: s.Uncounted, Ignored: true}
}
