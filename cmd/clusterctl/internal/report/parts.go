package report

import (
	"cmp"
	"io"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
)

// Part is steps and remarks that are shown under one title, as those are that several clusters have in common.
type Part struct {
	Title string
	Plan  *upup.Plan
}

// Mentions reports whether a plan's text says anything of a step.
func Mentions(step *upup.Step) bool {
	return isListed(step) || step.Err != nil || len(step.Additions) > 0
}

// Planned counts a plan's changes in words. It is empty if there are none.
func Planned(plan *upup.Plan) string { return count(plan.Steps()).planned() }

// NotReady counts the steps that an earlier run has left unready.
func NotReady(plan *upup.Plan) int { return count(plan.Steps()).NotReady }

// Heading is the line that stands above a part.
func Heading(title string, style Style) string {
	return style.paint(bold, "== "+oneLine(title)) + "\n\n"
}

// TextParts is [Text] for several parts with one summary.
func TextParts(w io.Writer, parts []Part, summary string, style Style, closing ...string) error {
	var out strings.Builder
	folded := false
	for _, part := range parts {
		if part.Title != "" {
			out.WriteString(Heading(part.Title, style))
		}
		folded = renderPlan(&out, part.Plan, style) || folded
	}
	out.WriteString(style.paint(bold, oneLine(summary)) + "\n")
	for _, text := range closing {
		out.WriteString(text + "\n")
	}
	if folded {
		out.WriteString("What is routine is folded. To see every field, add --full.\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// MarkdownParts is [Markdown] likewise, after a table that is never shortened. Each open block gathers those of all
// parts, so that their number does not grow.
func MarkdownParts(w io.Writer, parts []Part, summary, table string, style Style) error {
	_, err := io.WriteString(w, partsPage(parts, summary, table, style).fit())
	return err
}

func partsPage(parts []Part, summary, table string, style Style) markdownPage {
	page := pageOf(&upup.Plan{}, style)
	page.summary, page.table = summary, table+"\n"
	for _, part := range parts {
		own := pageOf(part.Plan, style)
		for i, b := range own.open {
			if len(b.entries) > 0 {
				page.open[i].entries = append(append(page.open[i].entries, entry{{mark: "@@", text: part.Title}}), b.entries...)
			}
		}
		for _, b := range own.folded {
			page.folded = append(page.folded, block{title: part.Title + ": " + b.title, entries: b.entries})
		}
		page.closing = cmp.Or(page.closing, own.closing)
	}
	return page
}
