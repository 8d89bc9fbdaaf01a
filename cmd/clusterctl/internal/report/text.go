package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
)

// Text writes the plan for a person: a line for each group, the changes, whatever stands in their way, and one line of
// counts. The closing lines follow that. Of a long plan, what is routine is folded and comes after the other changes.
func Text(w io.Writer, plan *upup.Plan, style Style, closing ...string) error {
	return TextParts(w, []Part{{Plan: plan}}, summary(plan), style, closing...)
}

// renderPlan writes all of a plan's text but its last lines.
func renderPlan(out *strings.Builder, plan *upup.Plan, style Style) (folded bool) {
	l := layOut(plan, style.Full)
	for _, text := range l.overview {
		out.WriteString(oneLine(text) + "\n")
	}
	if len(l.overview) > 0 {
		out.WriteByte('\n')
	}
	for _, s := range l.sections {
		renderBlocks(out, style, block{s.name, bold, slices.Concat(s.destructive, s.changes)})
	}
	for _, s := range l.sections {
		renderBlocks(out, style, block{s.name + ", folded", bold, s.routine})
	}
	renderBlocks(out, style, additionsBlock(additionsOf(plan), style.Full), suspendedBlock(plan), warningBlock(plan), unevaluatedBlock(plan), refusalBlock(plan))
	return l.folded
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

func byUnverified(steps []*upup.Step) (reasons folder[string]) {
	for _, step := range steps {
		if step.Unverified != "" && step.Action != upup.NoOp {
			reasons.add(step.Unverified, step)
		}
	}
	return reasons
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

func warningBlock(plan *upup.Plan) block {
	b := block{title: "Warnings:", tone: yellow}
	for _, target := range plan.Targets {
		for _, warning := range target.Warnings {
			b.entries = append(b.entries, message(0, normal, target.Name+": "+warning))
		}
	}
	for _, warning := range plan.Warnings {
		b.entries = append(b.entries, message(0, normal, warning))
	}
	return b
}

func unevaluatedBlock(plan *upup.Plan) block {
	b := block{title: "Not evaluated:", tone: alarm}
	var causes folder[string]
	for _, target := range plan.Targets {
		switch {
		case target.Err != nil && len(target.Steps) > 0:
			b.entries = append(b.entries, message(0, normal, fmt.Sprintf("part of %s: %v", target.Name, target.Err)))
		case target.Err != nil:
			b.entries = append(b.entries, message(0, normal, fmt.Sprintf("%s: %v", target.Name, target.Err)))
		}
		for _, step := range target.Steps {
			if step.Err != nil {
				causes.add(step.Err.Error(), step)
			}
		}
	}
	for i, e := range byCause(causes, normal) {
		steps := causes.steps[causes.keys[i]]
		for j, step := range steps[:min(len(steps), listedSteps)] {
			e[j].aside = step.Source
		}
		b.entries = append(b.entries, e)
	}
	return b
}
