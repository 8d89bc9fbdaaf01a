package report

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
)

// listedDone is up to how many finished changes are named after a run that did not finish them all.
const listedDone = 50

// Outcome writes how an execution ended: what was done, and what was not and why.
func Outcome(w io.Writer, result *upup.Result, style Style) error {
	var done []*upup.Step
	causes, totals := map[upup.State]folder[string]{}, map[upup.State]int{}
	for _, event := range result.Outcomes {
		if event.State == upup.Done {
			done = append(done, event.Step)
			continue
		}
		f := causes[event.State]
		f.add(cause(event), event.Step)
		causes[event.State] = f
		totals[event.State]++
	}

	var out strings.Builder
	if !result.OK() && len(done) > 0 {
		renderBlocks(&out, style, block{"Done:", green, doneEntries(done)})
	}
	var undone []amount
	for _, section := range []struct {
		state upup.State
		title string
		tone  tone
	}{
		{upup.Excused, "Excused by their lifecycle:", yellow},
		{upup.Held, "Held, and not deleted:", yellow},
		{upup.Skipped, "Skipped:", yellow},
		{upup.Interrupted, "Interrupted:", yellow},
		{upup.Failed, "Failed:", alarm},
	} {
		renderBlocks(&out, style, block{section.title, section.tone, byCause(causes[section.state], normal)})
		undone = append(undone, amount{totals[section.state], string(section.state)})
	}
	if result.Err != nil {
		renderBlocks(&out, style, block{"The run did not end cleanly:", alarm, []entry{message(0, normal, result.Err.Error())}})
	}

	last, t := "Applied: "+cmp.Or(count(done).done(), "nothing")+".", bold
	if !result.OK() {
		last, t = "Not finished. Done: "+cmp.Or(count(done).done(), "nothing")+".", alarm
	}
	if rest := tally(undone...); rest != "" {
		last += " Not done: " + rest + "."
	}
	out.WriteString(style.paint(t, last) + "\n")
	_, err := io.WriteString(w, out.String())
	return err
}

// doneEntries names the steps or, of many, counts those of each group and names only what was destroyed.
func doneEntries(done []*upup.Step) (entries []entry) {
	if len(done) <= listedDone {
		return []entry{stepList(0, done, listedDone)}
	}
	var groups folder[string]
	for _, step := range done {
		groups.add(groupOf(step), step)
	}
	for _, name := range groups.keys {
		steps := groups.steps[name]
		e := entry{{text: name + ": " + cmp.Or(count(steps).done(), "ready")}}
		destroyed := slices.DeleteFunc(steps, func(s *upup.Step) bool { return s.Action != upup.Delete && s.Action != upup.Replace })
		entries = append(entries, append(e, stepList(1, destroyed, listedSteps)...))
	}
	return entries
}

// cause says why a step did not end well, and whether its target has changed all the same.
func cause(event upup.Event) string {
	if event.Written {
		return "written, but not ready: " + cmp.Or(errorText(event.Err), string(event.State))
	}
	return errorText(event.Err)
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
