package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// many is from how many steps on it pays to say once what they share.
const many = 3

// concern is why a step deserves a look, from the most pressing down.
type concern int

const (
	destroys concern = iota
	objected         // refused, or allowed by a consent
	changesHands
	drifted
	isHook
	gainsAccess
	changesFields
	remarked
	isNew
)

func concernOf(step *upup.Step) concern {
	destructive, _ := isDestructive(step)
	switch {
	case step.Hook != "" && step.Action != upup.NoOp && len(step.Guards) == 0:
		return isHook
	case destructive:
		return destroys
	case step.Adopts || step.Disowns:
		return changesHands
	case len(step.Guards) > 0:
		return objected
	case step.Action == upup.NoOp:
		return remarked
	case step.Drift:
		return drifted
	case step.Access != "":
		return gainsAccess
	case step.Action == upup.Update || step.Bundle != "":
		return changesFields
	case len(step.Effects)+len(step.Warnings) > 0:
		return remarked
	}
	return isNew
}

// isDestructive also says why, where the action does not.
func isDestructive(step *upup.Step) (destructive bool, why string) {
	if step.Adopts && slices.ContainsFunc(step.Fields, func(f upup.Field) bool {
		return f.Before.Kind != upup.Absent
	}) {
		why = "adopting it overwrites what someone else wrote"
	}
	for _, guard := range step.Guards {
		if guard.Consent == upup.AllowDestructive {
			why = guard.Reason
		}
	}
	return why != "" || step.Action == upup.Delete || step.Action == upup.Replace, why
}

// grain is how new objects are listed.
type grain int

const (
	perObject grain = iota // with their fields
	perKind
	perGroup
)

// fold shortens one group. Every step that deserves a look keeps its name and what is to be said of it.
func fold(name string, steps []*upup.Step, listing grain) section {
	var by [isNew + 1][]*upup.Step
	var updates []*upup.Step
	for _, step := range steps {
		c := concernOf(step)
		if step.Action == upup.Create && listing != perObject && step.Bundle == "" {
			step = withFields(step, nil)
		}
		if step.Action == upup.Update && (c == gainsAccess || c == changesFields) ||
			step.Action == upup.Replace && c == destroys && !step.Adopts && !step.Drift {
			updates = append(updates, step)
		} else {
			by[c] = append(by[c], step)
		}
	}
	s := section{name: name, counts: count(steps)}
	updates, s.routine = foldUpdates(updates)
	for _, step := range updates {
		by[concernOf(step)] = append(by[concernOf(step)], step)
	}
	for c, steps := range by {
		switch c := concern(c); {
		case c == destroys:
			s.destructive = alike(steps)
		case c == isHook:
			s.changes = append(s.changes, hookEntries(steps)...)
		case c == isNew && listing != perObject:
			s.routine = append(s.routine, newEntries(steps, listing)...)
		default:
			s.changes = append(s.changes, alike(steps)...)
		}
	}
	if unverified := unverifiedEntries(steps, 1); len(s.routine) > 0 {
		s.routine = append(s.routine, unverified...)
	} else {
		s.changes = append(s.changes, unverified...)
	}
	return s
}

func withFields(step *upup.Step, fields []upup.Field) *upup.Step {
	cut := *step
	cut.Fields = fields
	return &cut
}

// alike names each step, and says once what holds for many of them.
func alike(steps []*upup.Step) (entries []entry) {
	var same grouped[string]
	own := map[*upup.Step]entry{}
	for _, step := range steps {
		own[step] = stepEntry(step, brief, false)
		same.add(fmt.Sprintf("%#v", own[step][1:]), step)
	}
	for _, key := range same.keys {
		steps := same.steps[key]
		details := own[steps[0]][1:]
		if len(steps) < many || len(details) == 0 {
			for _, step := range steps {
				entries = append(entries, own[step])
			}
			continue
		}
		var e entry
		for _, step := range steps {
			e = append(e, own[step][0])
		}
		entries = append(entries, slices.Concat(e, entry{
			{depth: 1, text: fmt.Sprintf("each of these %d:", len(steps)), tone: faint},
		}, details))
	}
	return entries
}

func kindOf(step *upup.Step) string { return step.Address.Type() }

func newEntries(steps []*upup.Step, listing grain) (entries []entry) {
	kinds := groupBy(steps, kindOf)
	if listing == perGroup && len(kinds.keys) >= many {
		return []entry{{{mark: added, text: byKind(steps, len(kinds.keys))}}}
	}
	for _, kind := range slices.Sorted(slices.Values(kinds.keys)) {
		entries = append(entries, entry{{mark: added, text: byKind(kinds.steps[kind], 1)}})
	}
	return entries
}

// byKind describes steps in one line: by their names as far as there is room or, if they differ in kind, by counts.
func byKind(steps []*upup.Step, listedKinds int) string {
	const width = 80
	kinds := groupBy(steps, kindOf)
	var names []string
	switch {
	case len(steps) == 1:
		return string(steps[0].Address)
	case len(kinds.keys) == 1:
		fit, used := 0, 0
		for _, step := range steps {
			_, name, _ := strings.Cut(string(step.Address), "/")
			if names, used = append(names, name), used+len(name); used <= width {
				fit++
			}
		}
		return fmt.Sprintf("%d %s: %s", len(steps), kinds.keys[0], printable.List(names, max(fit, 1)))
	}
	return fmt.Sprintf("%d objects: %s", len(steps), kindCounts(steps, listedKinds))
}

// kindCounts counts steps by kind, the most frequent first.
func kindCounts(steps []*upup.Step, listedKinds int) string {
	kinds := groupBy(steps, kindOf)
	slices.SortStableFunc(kinds.keys, func(a, b string) int {
		return cmp.Compare(len(kinds.steps[b]), len(kinds.steps[a]))
	})
	var names []string
	for _, kind := range kinds.keys {
		names = append(names, fmt.Sprintf("%d %s", len(kinds.steps[kind]), withoutGroup(kind)))
	}
	text := strings.Join(names[:min(len(names), listedKinds)], ", ")
	if len(names) > listedKinds {
		text += " and " + Plural(len(names)-listedKinds, "more kind")
	}
	return text
}

func withoutGroup(kind string) string {
	short, _, _ := strings.Cut(kind, ".")
	return short
}

// hookEntries gives an entry for each event, with its hooks in their order. Those of one name share a line, as a Job's
// account, roles and bindings do.
func hookEntries(steps []*upup.Step) (entries []entry) {
	events := groupBy(steps, func(s *upup.Step) string { return s.Hook })
	isPost := func(event string) int { return strings.Count(event, "post-") }
	slices.SortStableFunc(events.keys, func(a, b string) int { return isPost(a) - isPost(b) })
	nameOf := func(step *upup.Step) string {
		name, _, _ := strings.Cut(string(step.Address)[strings.LastIndexByte(string(step.Address), '/')+1:], "@")
		return name
	}
	said := map[string]bool{} // of a hook that runs for two events
	for _, event := range events.keys {
		e := entry{{mark: noted, text: event + " hooks, in order:", tone: bold}}
		for hooks := events.steps[event]; len(hooks) > 0; {
			n := 1
			for n < len(hooks) && nameOf(hooks[n]) == nameOf(hooks[0]) && hooks[n].Action == hooks[0].Action {
				n++
			}
			head := line{depth: 1, mark: markOf(hooks[0].Action), text: string(hooks[0].Address)}
			var kinds []string
			var details entry
			for _, hook := range hooks[:n] {
				kinds = append(kinds, withoutGroup(hook.Address.Type()))
				if n > 1 { // nothing would say whose they are
					hook = withFields(hook, nil)
				}
				own := stepEntry(hook, brief, false)[1:]
				if key := fmt.Sprint(hook.Address.Type(), nameOf(hook), own); !said[key] {
					said[key], details = true, append(details, own...)
				}
			}
			if n > 1 {
				head.text = nameOf(hooks[0]) + ": " + strings.Join(kinds, ", ")
			}
			for i := range details {
				details[i].depth++
			}
			e, hooks = append(append(e, head), details...), hooks[n:]
		}
		entries = append(entries, e)
	}
	return entries
}
