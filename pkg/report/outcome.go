package report

import (
	"cmp"
	"io"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// listedDone is up to how many finished changes are named after a run that did not finish them all.
const listedDone = 50

// Outcome writes how an execution ended: what was done, and what was not and why.
func Outcome(w io.Writer, result *upup.Result, style Style) error {
	ended, causes := map[upup.State][]*upup.Step{}, map[*upup.Step]string{}
	for _, event := range result.Outcomes {
		ended[event.State], causes[event.Step] = append(ended[event.State], event.Step), cause(event)
	}
	done := ended[upup.Done]

	var out strings.Builder
	if !result.OK() && len(done) > 0 {
		renderBlocks(&out, style, block{"Done:", green, doneEntries(done)})
	}
	var undone []amount
	section := func(state upup.State, title string, t tone) {
		renderBlocks(&out, style, block{title, t, byCause(groupBy(ended[state], func(s *upup.Step) string {
			return causes[s]
		}))})
		undone = append(undone, amount{len(ended[state]), string(state)})
	}
	section(upup.Excused, "Excused by their lifecycle:", yellow)
	section(upup.Held, "Held, and not deleted:", yellow)
	section(upup.Skipped, "Skipped:", yellow)
	section(upup.Interrupted, "Interrupted:", yellow)
	section(upup.Failed, "Failed:", alarm)
	if result.Err != nil {
		renderBlocks(&out, style, block{
			"The run did not end cleanly:", alarm, []entry{message(0, normal, result.Err.Error())},
		})
	}

	last := "Applied: " + cmp.Or(count(done).done(), "nothing") + "."
	if rest := tally(undone...); rest != "" {
		last += " Not done: " + rest + "."
	}
	if last = style.paint(bold, last); !result.OK() {
		last = unfinished(result, style)
	}
	_, err := io.WriteString(w, out.String()+last+"\n")
	return err
}

// unfinished returns the last lines of a run that did not finish: what it wrote, and what is left.
func unfinished(result *upup.Result, style Style) string {
	const named = 5
	var written []*upup.Step
	titles, left := []string{"Not ready", "Not written", "Not started"}, map[string][]string{}
	for _, event := range result.Outcomes {
		if event.Written || event.State == upup.Done {
			written = append(written, event.Step)
		}
		title := "Not started"
		switch {
		case event.State == upup.Done:
			continue
		case event.Written || event.Step.Action == upup.NoOp && event.Step.Err == nil &&
			(event.Step.Await || event.State == upup.Failed):
			title = "Not ready"
		case event.State == upup.Failed || event.State == upup.Excused || event.Tried:
			title = "Not written"
		}
		left[title] = append(left[title], printable.Line(string(event.Step.Address)))
	}
	lines := []string{style.paint(alarm, "Not finished. Written: "+cmp.Or(count(written).done(), "nothing")+".")}
	for _, title := range titles {
		if len(left[title]) > 0 {
			lines = append(lines, title+": "+printable.List(left[title], named)+".")
		}
	}
	return strings.Join(lines, "\n")
}

// doneEntries names the steps or, of many, counts those of each group and names only what was destroyed.
func doneEntries(done []*upup.Step) (entries []entry) {
	if len(done) <= listedDone {
		return []entry{stepList(0, done, listedDone)}
	}
	groups := groupBy(done, groupOf)
	for _, name := range groups.keys {
		steps := groups.steps[name]
		e := entry{{text: name + ": " + cmp.Or(count(steps).done(), "ready")}}
		destroyed := where(steps, func(s *upup.Step) bool {
			return s.Action == upup.Delete || s.Action == upup.Replace
		})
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
