package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
)

// listedSteps is how many steps are named where many share one message.
const listedSteps = 10

// grouped holds steps by what they have in common, in the order in which that first appears.
type grouped[K comparable] struct {
	keys  []K
	steps map[K][]*upup.Step
}

func (g *grouped[K]) add(key K, step *upup.Step) {
	if g.steps == nil {
		g.steps = map[K][]*upup.Step{}
	}
	if g.steps[key] == nil {
		g.keys = append(g.keys, key)
	}
	g.steps[key] = append(g.steps[key], step)
}

func groupBy(steps []*upup.Step, keyOf func(*upup.Step) string) (g grouped[string]) {
	for _, step := range steps {
		g.add(keyOf(step), step)
	}
	return g
}

func where(steps []*upup.Step, holds func(*upup.Step) bool) []*upup.Step {
	return slices.DeleteFunc(slices.Clone(steps), func(step *upup.Step) bool { return !holds(step) })
}

func markOf(action upup.Action) mark {
	switch action {
	case upup.Create:
		return added
	case upup.Update:
		return changed
	case upup.Replace:
		return replaced
	case upup.Delete:
		return removed
	default:
		return noted
	}
}

// stepList only names the steps.
func stepList(depth int, steps []*upup.Step, limit int) (e entry) {
	for _, step := range steps {
		e = append(e, line{depth: depth, mark: markOf(step.Action), text: string(step.Address)})
	}
	return e.cut(limit, "and %d more")
}

// byCause gives one entry for each cause: the steps, and then what they share.
func byCause(causes grouped[string]) (entries []entry) {
	for _, cause := range causes.keys {
		e := stepList(0, causes.steps[cause], listedSteps)
		if cause != "" {
			e = append(e, message(1, normal, cause)...)
		}
		entries = append(entries, e)
	}
	return entries
}

// detail is how much is shown of a step.
type detail int

const (
	brief detail = iota // in a folded plan
	usual
	everything
)

func stepEntries(steps []*upup.Step, level detail) (entries []entry) {
	unverified := byUnverified(steps)
	for _, step := range steps {
		entries = append(entries, stepEntry(step, level, len(unverified.steps[step.Unverified]) == 1))
	}
	return append(entries, unverifiedEntries(steps, 2)...)
}

func byUnverified(steps []*upup.Step) grouped[string] {
	unverified := where(steps, func(s *upup.Step) bool { return s.Unverified != "" && s.Action != upup.NoOp })
	return groupBy(unverified, func(s *upup.Step) string { return s.Unverified })
}

// unverifiedEntries gives each reason once that at least so many steps have.
func unverifiedEntries(steps []*upup.Step, least int) (entries []entry) {
	reasons := byUnverified(steps)
	for _, why := range reasons.keys {
		if n := len(reasons.steps[why]); n >= least {
			entries = append(entries, message(0, faint, fmt.Sprintf("unverified (%d of these changes): %s", n, why)))
		}
	}
	return entries
}

func stepEntry(step *upup.Step, level detail, sayUnverified bool) entry {
	e := entry{{mark: markOf(step.Action), text: string(step.Address), tone: bold}}
	say := func(t tone, label string, texts ...string) {
		for _, text := range texts {
			if text != "" {
				e = append(e, message(1, t, label+": "+text)...)
			}
		}
	}
	if step.Adopts && step.Action != upup.NoOp {
		e[0].text += " (adopt)"
	}
	if step.Disowns {
		e[0].text += " (disown)"
	}
	if step.Hook != "" {
		e[0].text += " (" + step.Hook + " hook)"
	}
	if step.Kept != "" {
		say(yellow, "kept", step.Kept)
		say(cyan, "if deleted", step.Effects...)
		needed := step.KeptFor
		if level == brief && slices.Equal(needed, []upup.Key{step.Address}) {
			needed = []upup.Key{"ADDRESS"} // so that many can share the line
		}
		purpose := "to delete it"
		if step.Hook != "" {
			purpose = "to run it, and delete its addon"
		}
		say(normal, purpose, quoted(flagsFor(upup.AllowDestructive, needed)))
		return e
	}
	e = append(e, stepFields(step, level)...)
	if step.Action == upup.Create || step.Action == upup.Delete || level == brief {
		e[0].aside = step.Why // these come by the dozen, and mostly for one reason
	} else {
		say(normal, "why", step.Why)
	}
	say(yellow, "access", step.Access)
	if level == brief && step.Restarts > 0 && len(step.Effects) == 1 { // an upgrade has one for each workload
		e[0].aside = strings.TrimPrefix(step.Why+"; "+step.Effects[0], "; ")
	} else {
		say(cyan, "effect", step.Effects...)
	}
	if sayUnverified {
		say(faint, "unverified", step.Unverified)
	}
	say(yellow, "warning", step.Warnings...)
	for _, guard := range step.Guards {
		switch {
		case guard.Granted:
			say(yellow, "allowed", guard.Reason)
		case guard.Consent == "" || level == brief: // the plan's end has the flags
			say(alarm, "refused", guard.Reason)
		default:
			say(alarm, "refused", fmt.Sprintf("%s (needs %s)", guard.Reason, quoted(hint(guard, step))))
		}
	}
	return e
}
