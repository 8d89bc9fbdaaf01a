package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
)

// counts sorts steps by what happens to them. Each is counted once, bar Refused and NotReady, which cut across the others.
type counts struct {
	Create       int `json:"create"`
	Update       int `json:"update"`
	Adopt        int `json:"adopt"`
	Disown       int `json:"disown,omitempty"`
	Replace      int `json:"replace"`
	Delete       int `json:"delete"`
	Unchanged    int `json:"unchanged"`
	Kept         int `json:"kept"`
	Ignored      int `json:"ignored"`
	NotEvaluated int `json:"not_evaluated"`
	Refused      int `json:"refused"`
	NotReady     int `json:"not_ready"`
}

func count(steps []*upup.Step) counts {
	var c counts
	for _, step := range steps {
		switch {
		case step.Action == upup.Create:
			c.Create++
		case step.Action == upup.Update && step.Adopts:
			c.Adopt++
		case step.Disowns:
			c.Disown++
		case step.Action == upup.Update:
			c.Update++
		case step.Action == upup.Replace:
			c.Replace++
		case step.Action == upup.Delete:
			c.Delete++
		case step.Err != nil:
			c.NotEvaluated++
		case step.Kept != "":
			c.Kept++
		case step.Ignored:
			c.Ignored++
		case !step.Refused() && step.Hook == "":
			c.Unchanged++
		}
		if step.Refused() {
			c.Refused++
		}
		if whyNotReady(step) != "" {
			c.NotReady++
		}
	}
	return c
}

// whyNotReady is about an unchanged step that an earlier run left unready. For any other it returns "".
func whyNotReady(step *upup.Step) string {
	if !step.Await || step.Action != upup.NoOp {
		return ""
	}
	return cmp.Or(strings.Join(step.Warnings, "\n"), "an earlier run left it unready")
}

func (c counts) planned() string {
	return tally(amount{c.Create, "to create"}, amount{c.Update, "to update"}, amount{c.Adopt, "to adopt"},
		amount{c.Disown, "to disown"}, amount{c.Replace, "to replace"}, amount{c.Delete, "to delete"})
}

func (c counts) done() string {
	return tally(amount{c.Create, "created"}, amount{c.Update, "updated"}, amount{c.Adopt, "adopted"},
		amount{c.Disown, "disowned"}, amount{c.Replace, "replaced"}, amount{c.Delete, "deleted"})
}

type amount struct {
	n    int
	what string
}

// tally lists the amounts that are not zero.
func tally(amounts ...amount) string {
	var parts []string
	for _, a := range amounts {
		if a.n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", a.n, a.what))
		}
	}
	return strings.Join(parts, ", ")
}

// summary is the plan's last line. It says "No changes." only of a plan that can vouch for it.
func summary(plan *upup.Plan) string {
	c := count(plan.Steps())
	text := c.planned()
	rest := tally(amount{c.Unchanged, "unchanged"}, amount{c.Kept, "kept"}, amount{c.Ignored, "left alone"})
	switch {
	case text != "" && rest != "":
		text = "Plan: " + text + "; " + rest + "."
	case text != "":
		text = "Plan: " + text + "."
	case plan.Evaluated() && !plan.Refused() && c.NotReady > 0:
		text = "Nothing to change."
	case plan.Evaluated() && !plan.Refused():
		text = "No changes."
	}
	if c.NotReady > 0 {
		text += fmt.Sprintf(" Not ready since an earlier run: %d.", c.NotReady)
	}
	switch {
	case plan.Refused():
		text += " The plan is refused: nothing will be written."
	case !plan.Evaluated():
		text += " The plan is incomplete: what was not evaluated may differ from the spec."
	}
	return strings.TrimSpace(text + scopeNote(plan))
}
