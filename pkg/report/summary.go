package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// counts sorts steps by what happens to them. Each is counted once, bar Refused and NotReady, which cut across the
// others.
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
		case step.Uncounted:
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

// Planned counts a plan's changes in words. It is empty if there are none.
func Planned(plan *upup.Plan) string { return count(plan.Steps()).planned() }

// NotReady counts the steps that an earlier run has left unready.
func NotReady(plan *upup.Plan) int { return count(plan.Steps()).NotReady }

// whyNotReady is about an unchanged step that an earlier run left unready. For any other it returns "".
func whyNotReady(step *upup.Step) string {
	if !step.Await || step.Action != upup.NoOp {
		return ""
	}
	return cmp.Or(strings.Join(step.Warnings, "\n"), "it did not become ready in an earlier run")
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
	case len(plan.Shortfalls) > 0:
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
	case len(plan.Shortfalls) > 0:
		text += " The plan is incomplete: not everything can be rolled back."
	}
	return strings.TrimSpace(text + scopeNote(plan))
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
	if plan.LacksTargets && len(plan.Targets) == 1 {
		text += " Only " + plan.Targets[0].Name + " was looked at."
	}
	return text
}

// listedVersions is how many charts, and how many images, a group's line names.
const listedVersions = 6

// overview gives a line for each group that changes. It ends with the group's remark, if there is one.
func overview(groups grouped[string], remarks map[string]string) (lines []string) {
	for _, name := range groups.keys {
		steps := groups.steps[name]
		c, restarts := count(steps), 0
		if c.planned() == "" {
			continue
		}
		var versions grouped[upup.Field]
		for _, step := range steps {
			if step.Action != upup.NoOp {
				restarts += step.Restarts
				for _, version := range step.Versions {
					versions.add(version, step)
				}
			}
		}
		parts := []string{c.planned(), tally(amount{c.Refused, "refused"}), versionList(versions, "chart"),
			versionList(versions, "image")}
		if restarts > 0 {
			parts = append(parts, "restarts "+Plural(restarts, "pod"))
		}
		lines = append(lines, name+": "+strings.Join(slices.DeleteFunc(parts, func(part string) bool {
			return part == ""
		}), "; ")+remarks[name])
	}
	return lines
}

// versionList names the versions of one kind: those that move first, and among them those that most steps have.
func versionList(versions grouped[upup.Field], kind string) string {
	stays := func(v upup.Field) int {
		if v.Before.Kind == upup.Absent || v.Before == v.After {
			return 1
		}
		return 0
	}
	sorted := slices.SortedStableFunc(slices.Values(versions.keys), func(a, b upup.Field) int {
		return cmp.Or(stays(a)-stays(b), len(versions.steps[b])-len(versions.steps[a]))
	})
	var names []string
	said := map[upup.Field]bool{}
	for _, v := range sorted {
		name, ofKind := strings.CutPrefix(v.Path, kind+" ")
		switch target := (upup.Field{Path: v.Path, After: v.After}); {
		case !ofKind:
		case stays(v) == 0:
			names, said[target] = append(names, fmt.Sprintf("%s %s -> %s", name, v.Before.Text, v.After.Text)), true
		case !said[target]:
			names, said[target] = append(names, name+" "+v.After.Text), true
		}
	}
	switch len(names) {
	case 0:
		return ""
	case 1:
		return kind + " " + names[0]
	}
	return kind + "s " + printable.List(names, listedVersions)
}

// Plural counts a noun whose plural ends in s.
func Plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
