package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
)

// listedVersions is how many charts, and how many images, a group's line names.
const listedVersions = 6

// overview gives a line for each group that changes.
func overview(groups folder[string]) (lines []string) {
	for _, name := range groups.keys {
		steps := groups.steps[name]
		c, restarts := count(steps), 0
		if c.planned() == "" {
			continue
		}
		var versions folder[upup.Field]
		for _, step := range steps {
			if step.Action != upup.NoOp {
				restarts += step.Restarts
				for _, version := range step.Versions {
					versions.add(version, step)
				}
			}
		}
		parts := []string{c.planned(), tally(amount{c.Refused, "refused"}), versionList(versions, "chart"), versionList(versions, "image")}
		if restarts > 0 {
			parts = append(parts, "restarts "+plural(restarts, "pod"))
		}
		lines = append(lines, name+": "+strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; "))
	}
	return lines
}

// versionList names the versions of one kind: those that move first, and among them those that most steps have.
func versionList(versions folder[upup.Field], kind string) string {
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
	return kind + "s " + firstOf(names, listedVersions)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func firstOf(names []string, listed int) string {
	if len(names) > listed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:listed], ", "), len(names)-listed)
	}
	return strings.Join(names, ", ")
}
