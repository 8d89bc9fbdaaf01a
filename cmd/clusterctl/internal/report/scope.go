package report

import (
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
)

// suspendedBlock names the addons that the spec has frozen, so that none is forgotten.
func suspendedBlock(plan *upup.Plan) block {
	b := block{title: "Suspended:", tone: yellow}
	for _, name := range plan.Scope.Suspended {
		b.entries = append(b.entries, message(0, normal, "addon "+name+" is suspended, and left as it is"))
	}
	return b
}

// scopeNote is the end of a plan's last line: what it did not look at.
func scopeNote(plan *upup.Plan) (text string) {
	addons := func(names []string) string {
		if names = slices.Compact(slices.Sorted(slices.Values(names))); len(names) == 1 {
			return "addon " + names[0] + " was"
		}
		return "addons " + strings.Join(names, ", ") + " were"
	}
	switch scope := plan.Scope; {
	case len(scope.Only) > 0:
		return " Only " + addons(scope.Only) + " looked at."
	case len(scope.Skip) > 0:
		text = " The " + addons(scope.Skip) + " skipped."
	}
	if plan.Partial && len(plan.Targets) == 1 {
		text += " Only " + plan.Targets[0].Name + " was looked at."
	}
	return text
}
