package upup

import (
	"fmt"
	"slices"
)

// Consent is a permission that the user gives for one kind of risky change.
type Consent string

// The consents, spelt as their flags are.
const (
	Adopt            Consent = "adopt"
	ForceConflicts   Consent = "force-conflicts"
	AllowDestructive Consent = "allow-destructive"
	// AllowMassDeletion is the part of AllowDestructive that lifts only the guard against deleting too much at once.
	AllowMassDeletion Consent = "allow-mass-deletion"
	// RemoveAdditions lifts no guard. A target that is given it removes what it would list as [Step.Additions].
	RemoveAdditions Consent = "remove-additions"
	// Regenerate is given to whatever builds the graph: no [Grant] lifts its guards.
	Regenerate Consent = "regenerate"
)

// Guard is an objection to a change. Unless it is granted, the whole plan is refused before its first change.
type Guard struct {
	// Reason gives the cause and, if no consent lifts the guard, what to do.
	Reason string
	// Consent lifts the guard. If it is empty, nothing does.
	Consent Consent
	// Hint, if set, has the flags that lift the guard, where the consent and the step's address do not tell them.
	Hint string
	// Narrower, if set, lifts the guard too, and allows less than Consent does.
	Narrower Consent
	// Keep makes a deletion without consent drop out of the plan instead of refusing it.
	Keep bool
	// Denied marks an objection to a write that the credentials may not make. [WarnIfInsufficientAccess] lifts it.
	Denied bool
	// Proportional marks an objection to the share of a target's objects that a plan deletes.
	Proportional bool
	// Granted is set by the engine.
	Granted bool
}

// Grant gives a consent for one address or, if Address is empty, for all.
type Grant struct {
	Consent Consent
	Address Key
}

// Deleting more than massDeletionPercent of at least massDeletionFloor objects looks like the wrong spec.
const (
	massDeletionFloor   = 10
	massDeletionPercent = 30
)

// applyGrants grants the guards that the user consented to, and sets aside the deletions that are to be kept.
func (o *PlanOptions) applyGrants(step *Step, key Key) {
	var keeping []Guard
	for i := range step.Guards {
		guard := &step.Guards[i]
		guard.Granted = o.grants(*guard, key) || o.grants(*guard, step.Address)
		if guard.Keep && !guard.Granted {
			keeping = append(keeping, *guard)
		}
	}
	if len(keeping) == 0 {
		return
	}
	step.Action, step.Kept, step.Guards = NoOp, keeping[0].Reason, nil
	if !slices.ContainsFunc(keeping, func(g Guard) bool { return g.Consent != AllowDestructive }) {
		step.KeptFor = []Key{step.Address}
	}
}

func (o *PlanOptions) grants(guard Guard, address Key) bool {
	if o.Teardown && guard.Consent == AllowDestructive && !guard.Keep {
		return true
	}
	return slices.ContainsFunc(o.Grants, func(g Grant) bool {
		return g.Consent != "" && g.Consent != Regenerate &&
			(g.Consent == guard.Consent || g.Consent == guard.Narrower) && (g.Address == "" || g.Address == address)
	})
}

// guardMassDeletion objects to each deletion when a target would lose too much at once.
func (o *PlanOptions) guardMassDeletion(entries []entry) {
	var owned int
	var deletions []*Step
	for _, e := range entries {
		if !e.step.Owned {
			continue
		}
		owned++
		if e.step.Action == Delete && e.step.Bundle == "" {
			deletions = append(deletions, e.step)
		}
	}
	if o.Teardown || owned < massDeletionFloor || len(deletions)*100 <= owned*massDeletionPercent {
		return
	}
	guard := Guard{
		Consent: AllowDestructive, Narrower: AllowMassDeletion, Proportional: true,
		Reason: fmt.Sprintf("the plan deletes %d of the %d objects that this cluster owns in %s, which is over %d%%",
			len(deletions), owned, deletions[0].Target, massDeletionPercent),
	}
	for _, step := range deletions {
		guard.Granted = o.grants(guard, step.Address)
		step.Guards = append(step.Guards, guard)
	}
}
