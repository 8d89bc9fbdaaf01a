package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
)

// foldUpdates takes out of updates and replacements the fields that many of them share, and those that their target
// calls routine. It returns the steps that have something left to say, and entries for what it took out.
func foldUpdates(steps []*upup.Step) (rest []*upup.Step, entries []entry) {
	steps, under := withoutRepeats(steps)
	sharers := sharersOf(steps)
	var routine []*upup.Step
	routineFields := 0
	for _, step := range steps {
		left := slices.DeleteFunc(slices.Clone(step.Fields), func(f upup.Field) bool { return f.Routine })
		if n := len(step.Fields) - len(left); n > 0 {
			routine, routineFields = append(routine, step), routineFields+n
		}
		left = slices.DeleteFunc(left, func(f upup.Field) bool { return len(sharers.steps[f]) >= many })
		if len(left) > 0 || len(step.Fields) == 0 || step.Action == upup.Replace || step.Access != "" ||
			len(step.Effects)+len(step.Warnings) > 0 {
			rest = append(rest, withFields(step, left))
		}
	}
	entries = sharedEntries(sharers, under)
	if len(routine) > 0 {
		entries = append(entries, entry{{mark: changed, text: byKind(routine, listedSteps), tone: bold},
			routineLine(routineFields)})
	}
	return rest, entries
}

func sharersOf(steps []*upup.Step) (sharers grouped[upup.Field]) {
	for _, step := range steps {
		for _, field := range step.Fields {
			// Hidden values only look alike.
			if !field.Routine && field.Before.Kind != upup.Sensitive && field.After.Kind != upup.Sensitive {
				sharers.add(field, step)
			}
		}
	}
	return sharers
}

// withoutRepeats drops each field that repeats a shared one deeper down, as a pod template does its workload's labels.
// It also returns under which paths each shared field was repeated.
func withoutRepeats(steps []*upup.Step) (cut []*upup.Step, under map[upup.Field][]string) {
	sharers, under := sharersOf(steps), map[upup.Field][]string{}
	for _, step := range steps {
		shared := map[upup.Field]bool{}
		for _, field := range step.Fields {
			shared[field] = len(sharers.steps[field]) >= many
		}
		cut = append(cut, withFields(step, slices.DeleteFunc(slices.Clone(step.Fields), func(field upup.Field) bool {
			for outer, more := field, true; more; {
				if _, outer.Path, more = strings.Cut(outer.Path, "."); more && shared[outer] {
					under[outer] = append(under[outer], strings.TrimSuffix(field.Path, "."+outer.Path))
					return true
				}
			}
			return false
		})))
	}
	return cut, under
}

// sharedEntries gives one entry for each set of steps that share fields.
func sharedEntries(sharers grouped[upup.Field], under map[upup.Field][]string) (entries []entry) {
	places := map[string]int{}
	for _, field := range sharers.keys {
		steps := sharers.steps[field]
		if len(steps) < many {
			continue
		}
		key := fmt.Sprint(addresses(steps))
		if _, known := places[key]; !known {
			places[key], entries = len(entries), append(entries, entry{
				{mark: changed, text: byKind(steps, listedSteps), tone: bold},
			})
		}
		lines := fieldLines(field, brief)
		if parents := slices.Compact(slices.Sorted(slices.Values(under[field]))); len(parents) > 0 {
			lines[0].aside = "also under " + strings.Join(parents, ", ")
		}
		entries[places[key]] = append(entries[places[key]], lines...)
	}
	return entries
}

func addresses(steps []*upup.Step) (all []upup.Key) {
	for _, step := range steps {
		all = append(all, step.Address)
	}
	return all
}
