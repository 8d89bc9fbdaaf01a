package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/planfile"
	"github.com/clusterctl/clusterctl/upup"
)

// refusalBlock says once more all that stops the plan, with the flags that would allow it.
func refusalBlock(plan *upup.Plan) block {
	b := block{title: "Refused:", tone: alarm}
	var guards grouped[upup.Guard]
	for _, target := range plan.Targets {
		if target.Refusal != "" {
			b.say(target.Name + ": " + target.Refusal)
		}
		for _, step := range target.Steps {
			for _, guard := range step.Guards {
				if !guard.Granted {
					guards.add(guard, step)
				}
			}
		}
	}
	for _, guard := range guards.keys {
		steps := guards.steps[guard]
		e := append(stepList(0, steps, listedSteps), message(1, normal, guard.Reason)...)
		if guard.Consent != "" {
			e = append(e, line{depth: 1, tone: bold, text: "to allow it: " + quoted(hint(guard, steps...))})
		}
		b.entries = append(b.entries, e)
	}
	return b
}

// addressesPerFlag keeps one argument far below what a system allows.
const addressesPerFlag = 100

// hint returns the narrowest flags that lift a guard from these steps. They never change what the plan does.
//
// A bare --allow-destructive would: it also deletes what is shown as kept. No other consent has such a reach, so
// there the bare flag stands in for a list that nobody would read.
func hint(guard upup.Guard, steps ...*upup.Step) (flags []string) {
	consent := cmp.Or(guard.Narrower, guard.Consent)
	if guard.Hint != "" {
		return strings.Fields(guard.Hint)
	}
	if consent == upup.AllowMassDeletion || consent != upup.AllowDestructive && len(steps) > addressesPerFlag {
		return []string{"--" + string(consent)}
	}
	return flagsFor(consent, addresses(steps))
}

func flagsFor(consent upup.Consent, addresses []upup.Key) (flags []string) {
	for chunk := range slices.Chunk(addresses, addressesPerFlag) {
		var escaped []string
		for _, address := range chunk {
			escaped = append(escaped, planfile.Escape(address))
		}
		flags = append(flags, fmt.Sprintf("--%s=%s", consent, strings.Join(escaped, ",")))
	}
	return flags
}

// quoted makes a hint ready to paste into a shell.
func quoted(flags []string) string {
	for i, flag := range flags {
		if name, list, _ := strings.Cut(flag, "="); strings.Contains(list, "*") {
			flags[i] = name + "='" + list + "'"
		}
	}
	return strings.Join(flags, " ")
}

// additionsOf returns what people have added to a plan's objects. It is not nil, for JSON's sake.
func additionsOf(plan *upup.Plan) []upup.Addition {
	additions := []upup.Addition{}
	for _, step := range plan.Steps() {
		additions = append(additions, step.Additions...)
	}
	return additions
}

// additionsBlock lists additions by object. Their values are not shown, since people put passwords there.
func additionsBlock(additions []upup.Addition, full bool) block {
	listedObjects, listedFields := 25, listedSteps
	if full {
		listedObjects, listedFields = len(additions), len(additions)
	}
	var objects []entry
	for i, addition := range additions {
		if i == 0 || addition.Address != additions[i-1].Address {
			objects = append(objects, entry{{mark: noted, text: string(addition.Address), tone: bold}})
		}
		last := &objects[len(objects)-1]
		*last = append(*last, line{depth: 1, text: addition.Path, aside: "by " + addition.Manager})
	}
	b := block{title: "Added by hand, and not in the spec:", tone: yellow}
	for _, e := range objects[:min(len(objects), listedObjects)] {
		b.entries = append(b.entries, e.cut(1+listedFields, "and %d more, which -o json lists"))
	}
	if more := len(objects) - listedObjects; more > 0 {
		b.entries = append(b.entries, message(0, faint, fmt.Sprintf("and %d more objects, which -o json lists", more)))
	}
	if len(objects) > 0 {
		b.say("These are kept. Add them to the spec, or remove them with `clusterctl update --remove-additions`.")
	}
	return b
}

// suspendedBlock names the addons that the spec has frozen, so that none is forgotten.
func suspendedBlock(plan *upup.Plan) block {
	b := block{title: "Suspended:", tone: yellow}
	for _, name := range plan.Scope.Suspended {
		b.say("addon " + name + " is suspended, and left as it is")
	}
	return b
}

func warningBlock(plan *upup.Plan) block {
	b := block{title: "Warnings:", tone: yellow}
	for _, target := range plan.Targets {
		for _, warning := range target.Warnings {
			b.say(target.Name + ": " + warning)
		}
	}
	b.say(plan.Warnings...)
	return b
}

func shortfallBlock(plan *upup.Plan) block {
	b := block{title: "Not rolled back:", tone: alarm}
	b.say(plan.Shortfalls...)
	return b
}

func unevaluatedBlock(plan *upup.Plan) block {
	b := block{title: "Not evaluated:", tone: alarm}
	for _, target := range plan.Targets {
		switch {
		case target.Err != nil && len(target.Steps) > 0:
			b.say(fmt.Sprintf("part of %s: %v", target.Name, target.Err))
		case target.Err != nil:
			b.say(fmt.Sprintf("%s: %v", target.Name, target.Err))
		}
	}
	failed := where(plan.Steps(), func(s *upup.Step) bool { return s.Err != nil })
	causes := groupBy(failed, func(s *upup.Step) string { return s.Err.Error() })
	for i, e := range byCause(causes) {
		steps := causes.steps[causes.keys[i]]
		for j, step := range steps[:min(len(steps), listedSteps)] {
			e[j].aside = step.Source
		}
		b.entries = append(b.entries, e)
	}
	return b
}

func notReadyBlock(plan *upup.Plan) block {
	unready := where(plan.Steps(), func(s *upup.Step) bool { return whyNotReady(s) != "" })
	return block{title: "Not ready:", entries: byCause(groupBy(unready, whyNotReady))}
}
