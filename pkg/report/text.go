// Package report shows plans and their execution: as text, JSON and Markdown, and as live progress.
//
// The same plan always gives the same bytes. No value can send anything but visible text to a terminal.
package report

import (
	"io"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/report/terminal"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// Style says how text may be decorated, and how much of a plan is shown.
type Style struct {
	Color bool
	// Full shows every field, however long that makes the plan.
	Full bool
	// Fold folds what is routine even in a short plan, unless Full is set.
	Fold bool
	// Command is the one that a Markdown page is from, if that is not a plan.
	Command string
}

// StyleFor returns the style that suits w.
func StyleFor(w io.Writer) Style { return Style{Color: terminal.Of(w).Color} }

// Text writes the plan for a person: a line for each group, the changes, whatever stands in their way, and one line of
// counts. The closing lines follow that. Of a long plan, what is routine is folded and comes after the other changes.
func Text(w io.Writer, plan *upup.Plan, style Style, closing ...string) error {
	return TextParts(w, []Part{{Plan: plan}}, summary(plan), style, closing...)
}

// Part is steps and remarks that are shown under one title, as those are that several clusters have in common.
type Part struct {
	Title string
	Plan  *upup.Plan
}

// Heading is the line that stands above a part.
func Heading(title string, style Style) string {
	return style.paint(bold, "== "+printable.Line(title)) + "\n\n"
}

// TextParts is [Text] for several parts with one summary.
func TextParts(w io.Writer, parts []Part, summary string, style Style, closing ...string) error {
	var out strings.Builder
	shown := whole
	for _, part := range parts {
		if part.Title != "" {
			out.WriteString(Heading(part.Title, style))
		}
		shown = max(shown, renderPlan(&out, part.Plan, style))
	}
	out.WriteString(style.paint(bold, printable.Line(summary)) + "\n")
	for _, text := range closing {
		out.WriteString(text + "\n")
	}
	if shown != whole {
		out.WriteString(shown.note("--full") + "\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// renderPlan writes all of a plan's text but its last lines.
func renderPlan(out *strings.Builder, plan *upup.Plan, style Style) form {
	l := layOut(plan, style)
	for _, text := range l.overview {
		out.WriteString(printable.Line(text) + "\n")
	}
	if len(l.overview) > 0 {
		out.WriteByte('\n')
	}
	for _, s := range l.sections {
		renderBlocks(out, style, block{s.name, bold, slices.Concat(s.destructive, s.changes)})
	}
	for _, s := range l.sections {
		renderBlocks(out, style, block{s.name + ", folded", bold, s.routine})
	}
	renderBlocks(out, style, additionsBlock(additionsOf(plan), style.Full), suspendedBlock(plan), warningBlock(plan),
		unevaluatedBlock(plan), shortfallBlock(plan), refusalBlock(plan))
	return l.form
}
