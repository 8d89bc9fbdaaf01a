package report

import (
	"cmp"
	"math"
	"slices"

	"github.com/clusterctl/clusterctl/upup"
)

const (
	// oneScreen is how many lines of changes are shown as they are. Past it, what is routine is folded.
	oneScreen = 50
	// twoScreens is up to where new objects are shown one by one, and a plan with nothing routine stays as it is.
	twoScreens = 90
	// fewChanges is up to how many changes that holds whatever their length.
	fewChanges = 20
	// screenWidth is what a line may take before it counts as several.
	screenWidth = 160
)

// layout is what is shown of a plan's steps, in any format.
type layout struct {
	overview []string
	sections []section
	form     form
}

// form says how far a plan was too long to be shown as it is.
type form int

const (
	whole     form = iota
	shortened      // each step has its name, but perhaps not all of its fields
	folded         // and some entries stand for many routine steps
)

// note ends a report that leaves something out. The flag comes spelt for the format.
func (f form) note(flag string) string {
	switch f {
	case folded:
		return "Routine changes are folded. To see every field, add " + flag + "."
	case shortened:
		return "To see every field, add " + flag + "."
	default:
		return ""
	}
}

// section is what is shown of one addon or zone. While the plan is whole, all of it is in changes.
type section struct {
	name   string
	counts counts
	// destructive and changes name each step that deserves a look. In routine, one entry stands for many.
	destructive, changes, routine []entry
}

// layOut decides what is shown. It reads nothing but the plan, and changes nothing in it.
func layOut(plan *upup.Plan, style Style) layout {
	groups, level, full := groupsOf(plan), usual, style.Full
	if full {
		level = everything
	}
	l, lines, room := layout{overview: overview(groups, nil)}, 0, twoScreens
	if len(plan.Changes()) <= fewChanges {
		room = math.MaxInt
	}
	for _, name := range groups.keys {
		if lines > room && !full {
			break
		}
		s := section{name: name, counts: count(groups.steps[name]), changes: stepEntries(groups.steps[name], level)}
		l.sections, lines = append(l.sections, s), lines+height(s.changes)
	}
	if full || lines <= oneScreen && !style.Fold {
		return l
	}
	switch sections, counted := foldWithBulk(groups, room); {
	case counted != nil || slices.ContainsFunc(sections, func(s section) bool { return len(s.routine) > 0 }):
		return layout{overview(groups, counted), sections, folded}
	case lines > room || lines > totalHeight(sections)+oneScreen: // the second is for long values that were cut
		return layout{l.overview, sections, shortened}
	}
	return l
}

// groupsOf gathers the steps about which there is something to say.
func groupsOf(plan *upup.Plan) grouped[string] {
	return groupBy(where(plan.Steps(), isListed), groupOf)
}

func isListed(step *upup.Step) bool {
	return step.Action != upup.NoOp || step.Kept != "" || len(step.Warnings) > 0 || step.Refused() || step.Await
}

// Mentions reports whether a plan's text says anything of a step.
func Mentions(step *upup.Step) bool {
	return isListed(step) || step.Err != nil || len(step.Additions) > 0
}

func groupOf(step *upup.Step) string { return cmp.Or(step.Group, step.Target) }

// foldGroups folds each group. What room is left goes to new objects, those of the shortest groups first. If there is
// none even for their kinds, they get one line a group.
func foldGroups(groups grouped[string], room int) []section {
	foldAll := func(listing grain) (sections []section) {
		for _, name := range groups.keys {
			sections = append(sections, fold(name, groups.steps[name], listing))
		}
		return sections
	}
	sections := foldAll(perKind)
	if room -= totalHeight(sections); room < 0 {
		return foldAll(perGroup)
	}
	type alternative struct {
		index, extra int
		section      section
	}
	var detailed []alternative
	for i, s := range sections {
		if n := s.counts.Create; n > 0 && n < twoScreens {
			other := fold(s.name, groups.steps[s.name], perObject)
			detailed = append(detailed, alternative{i, other.height() - s.height(), other})
		}
	}
	slices.SortStableFunc(detailed, func(a, b alternative) int { return a.extra - b.extra })
	for _, a := range detailed {
		if room -= a.extra; room >= 0 {
			sections[a.index] = a.section
		}
	}
	return sections
}

// height counts a section's lines, with its headings and its line in the overview.
func (s section) height() int {
	const headings = 5
	return headings + height(s.destructive) + height(s.changes) + height(s.routine)
}

func totalHeight(sections []section) (lines int) {
	for _, s := range sections {
		lines += s.height()
	}
	return lines
}

func height(entries []entry) (lines int) {
	for _, e := range entries {
		for _, l := range e {
			lines += 1 + len(l.text)/screenWidth
		}
	}
	return lines
}
