package report

import (
	"fmt"
	"regexp"
	"strings"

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
			e = append(e, line{depth: 1, tone: bold, text: "to allow it: " + consentFlag(guard.Consent, steps...)})
		}
		b.entries = append(b.entries, e)
	}
	return b
}

var shellWord = regexp.MustCompile(`^[\w./:,@-]+$`)

// consentFlag returns the flag that allows these steps, ready to paste into a shell. It is the bare flag, which allows
// all of their kind, if they are too many to name or an address cannot stand in a list.
func consentFlag(consent upup.Consent, steps ...*upup.Step) string {
	addresses := make([]string, len(steps))
	for i, step := range steps {
		addresses[i] = string(step.Address)
	}
	list := strings.Join(addresses, ",")
	switch {
	case len(steps) > listedSteps || strings.Count(list, ",") >= len(steps) || oneLine(list) != list:
		return "--" + string(consent)
	case shellWord.MatchString(list):
		return fmt.Sprintf("--%s=%s", consent, list)
	default:
		return fmt.Sprintf("--%s='%s'", consent, strings.ReplaceAll(list, "'", `'\''`))
	}
}
