package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
)

// Text writes the plan for a person: the changes by group, then whatever stands in their way, then one line of counts.
func Text(w io.Writer, plan *upup.Plan, style Style) error {
	var out strings.Builder
	renderBlocks(&out, style, groupBlocks(plan)...)
	renderBlocks(&out, style, additionsBlock(additionsOf(plan)), suspendedBlock(plan), warningBlock(plan), unevaluatedBlock(plan), refusalBlock(plan))
	out.WriteString(style.paint(bold, oneLine(summary(plan))) + "\n")
	_, err := io.WriteString(w, out.String())
	return err
}

func groupBlocks(plan *upup.Plan) []block {
	var blocks []block
	groups := groupsOf(plan)
	for _, name := range groups.keys {
		blocks = append(blocks, groupBlock(name, groups.steps[name]))
	}
	return blocks
}

// groupsOf gathers the steps about which there is something to say.
func groupsOf(plan *upup.Plan) folder[string] {
	var groups folder[string]
	for _, step := range plan.Steps() {
		if step.Action != upup.NoOp || step.Kept != "" || len(step.Warnings) > 0 || step.Refused() || step.Await {
			groups.add(cmp.Or(step.Group, step.Target), step)
		}
	}
	return groups
}

func groupBlock(name string, steps []*upup.Step) block {
	var unverified folder[string]
	for _, step := range steps {
		if step.Unverified != "" && step.Action != upup.NoOp {
			unverified.add(step.Unverified, step)
		}
	}
	b := block{title: name, tone: bold}
	for _, step := range steps {
		b.entries = append(b.entries, stepEntry(step, len(unverified.steps[step.Unverified]) == 1))
	}
	for _, why := range unverified.keys {
		if n := len(unverified.steps[why]); n > 1 {
			b.entries = append(b.entries, message(0, faint, fmt.Sprintf("unverified (%d of these changes): %s", n, why)))
		}
	}
	return b
}

func stepEntry(step *upup.Step, sayUnverified bool) entry {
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
	if step.Kept != "" {
		say(yellow, "kept", step.Kept)
		say(cyan, "if deleted", step.Effects...)
		return e
	}
	const listedFields = 200 // a large CRD's upgrade can change thousands of descriptions
	for _, field := range step.Fields[:min(len(step.Fields), listedFields)] {
		e = append(e, fieldLines(field)...)
	}
	if more := len(step.Fields) - listedFields; more > 0 {
		e = append(e, message(1, faint, fmt.Sprintf("... and %d more fields, which -o json lists", more))...)
	}
	if step.Action == upup.Create || step.Action == upup.Delete {
		e[0].aside = step.Why // these come by the dozen, and mostly for one reason
	} else {
		say(normal, "why", step.Why)
	}
	say(cyan, "effect", step.Effects...)
	if sayUnverified {
		say(faint, "unverified", step.Unverified)
	}
	say(yellow, "warning", step.Warnings...)
	for _, guard := range step.Guards {
		switch {
		case guard.Granted:
			say(yellow, "allowed", guard.Reason)
		case guard.Consent == "":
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
