package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/internal/planfile"
	"github.com/clusterctl/clusterctl/upup"
)

// refusalBlock says once more all that stops the plan, with the flags that would allow it.
func refusalBlock(plan *upup.Plan) block {
	b := block{title: "Refused:", tone: alarm}
	var guards folder[upup.Guard]
	for _, target := range plan.Targets {
		if target.Refusal != "" {
			b.entries = append(b.entries, message(0, normal, target.Name+": "+target.Refusal))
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
	if consent == upup.Regenerate {
		for _, step := range steps {
			flags = append(flags, "--regenerate="+strings.TrimPrefix(step.Group, "addon "))
		}
		slices.Sort(flags)
		return slices.Compact(flags)
	}
	if consent == upup.AllowMassDeletion || consent != upup.AllowDestructive && len(steps) > addressesPerFlag {
		return []string{"--" + string(consent)}
	}
	for chunk := range slices.Chunk(steps, addressesPerFlag) {
		var addresses []string
		for _, step := range chunk {
			addresses = append(addresses, planfile.Escape(step.Address))
		}
		flags = append(flags, fmt.Sprintf("--%s=%s", consent, strings.Join(addresses, ",")))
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
