package report

import (
	"fmt"

	"github.com/clusterctl/clusterctl/upup"
)

// additionsOf returns what people have added to a plan's objects. It is not nil, for JSON's sake.
func additionsOf(plan *upup.Plan) []upup.Addition {
	additions := []upup.Addition{}
	for _, target := range plan.Targets {
		for _, step := range target.Steps {
			additions = append(additions, step.Additions...)
		}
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
		if more := len(e) - 1 - listedFields; more > 0 {
			e = append(e[:1+listedFields], message(1, faint, fmt.Sprintf("and %d more, which -o json lists", more))...)
		}
		b.entries = append(b.entries, e)
	}
	if more := len(objects) - listedObjects; more > 0 {
		b.entries = append(b.entries, message(0, faint, fmt.Sprintf("and %d more objects, which -o json lists", more)))
	}
	if len(objects) > 0 {
		b.entries = append(b.entries, message(0, normal, "These stay. Put them in the spec, or have an update remove them with --remove-additions."))
	}
	return b
}
