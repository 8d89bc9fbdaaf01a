package report

import (
	"cmp"
	"fmt"
	"html"
	"io"
	"math"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

const (
	// markdownLimit, in bytes, leaves room for a few lines of the user's in GitHub's 65,536 characters a comment.
	markdownLimit = 60_000
	// markdownWidth is how long a line may be once the plan has to be shortened.
	markdownWidth = 400
)

// Markdown writes the plan as a pull request comment: counts, obstacles and destructive changes first, then each group
// collapsed. Of a long plan, only what is routine is collapsed. Values stand only in code blocks, where they cannot
// become markup, links or mentions.
func Markdown(w io.Writer, plan *upup.Plan, style Style) error {
	_, err := io.WriteString(w, pageOf(plan, style).fit())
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
			if len(b.entries) > 0 && part.Title != "" {
				page.open[i].entries = append(page.open[i].entries, entry{{mark: "@@", text: part.Title}})
			}
			page.open[i].entries = append(page.open[i].entries, b.entries...)
		}
		for _, b := range own.collapsed {
			page.collapsed = append(page.collapsed, block{
				title: strings.TrimPrefix(part.Title+": "+b.title, ": "), entries: b.entries,
			})
		}
		page.form = max(page.form, own.form)
	}
	return page
}

func pageOf(plan *upup.Plan, style Style) markdownPage {
	l := layOut(plan, style)
	destructive, others := block{title: "Destructive changes:"}, block{title: "Other changes to review:"}
	var collapsed []block
	for _, s := range l.sections {
		b := block{title: s.name + ": " + cmp.Or(s.counts.planned(), "nothing to change"), entries: s.changes}
		if l.form != whole {
			destructive.entries, others.entries, b.entries = append(destructive.entries,
				s.destructive...), append(others.entries, s.changes...), s.routine
		}
		if len(b.entries) > 0 {
			collapsed = append(collapsed, b)
		}
	}
	if l.form == whole {
		destructive.entries = destructiveEntries(plan)
	}
	groups := block{title: "Overview:"}
	for _, text := range l.overview {
		groups.entries = append(groups.entries, entry{{text: text}})
	}
	return markdownPage{
		subject: cmp.Or(style.Command, "plan"), summary: summary(plan), form: l.form, collapsed: collapsed,
		open: []block{
			groups, refusalBlock(plan), unevaluatedBlock(plan), shortfallBlock(plan), notReadyBlock(plan), destructive,
			others, additionsBlock(additionsOf(plan), style.Full), suspendedBlock(plan), warningBlock(plan),
		},
	}
}

func destructiveEntries(plan *upup.Plan) (entries []entry) {
	for _, step := range plan.Changes() {
		if destructive, why := isDestructive(step); destructive {
			e := entry{{mark: markOf(step.Action), text: string(step.Address), aside: why}}
			for _, lost := range step.Cascade {
				e = append(e, line{
					depth: 1, mark: removed, text: lost, aside: "not owned by clusterctl, and deleted with it",
				})
			}
			entries = append(entries, e.cut(1+listedSteps, "and %d more"))
		}
	}
	return entries
}

type markdownPage struct {
	subject, summary, table string
	open, collapsed         []block
	form                    form
}

// budget is how much of a page is shown.
type budget struct {
	width     int // characters a line
	lines     int // lines an entry of a collapsed block
	collapsed int // entries a collapsed block, and collapsed blocks
	open      int // entries an open block, and lines an entry there
}

// fit shortens the page until it is within the limit. Details go first, and what stands in the open goes last.
func (p markdownPage) fit() string {
	b := budget{math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt}
	text := p.render(b, "")
	notice := "> **This plan is shortened to fit a comment.** `clusterctl update --full` prints all of it.\n\n"
	if p.subject == "diff" {
		notice = strings.NewReplacer("plan", p.subject, "update", p.subject).Replace(notice)
	}
	const start = 1024
	for b = (budget{markdownWidth, start, start, start}); len(text) > markdownLimit; {
		text = p.render(b, notice)
		switch {
		case b.lines > 1:
			b.lines /= 4
		case b.collapsed > 0:
			b.collapsed /= 2
		default:
			b.open /= 2
		}
	}
	return text
}

func (p markdownPage) render(b budget, notice string) string {
	var out strings.Builder
	fmt.Fprintf(&out, "### clusterctl %s\n\n**%s**\n\n%s%s", p.subject, p.summary, notice, p.table)
	for _, open := range p.open {
		if len(open.entries) > 0 {
			fmt.Fprintf(&out, "#### %s\n\n%s\n", strings.TrimSuffix(open.title, ":"),
				codeBlock(open.entries, b.open, b.open, b.width))
		}
	}
	for i, collapsed := range p.collapsed {
		if i == b.collapsed {
			fmt.Fprintf(&out, "Groups not shown: %d.\n\n", len(p.collapsed)-i)
			break
		}
		fmt.Fprintf(&out, "<details><summary><code>%s</code></summary>\n\n%s\n</details>\n\n",
			html.EscapeString(printable.Clip(printable.Line(collapsed.title), b.width)),
			codeBlock(collapsed.entries, b.collapsed, b.lines, b.width))
	}
	return strings.TrimRight(out.String()+p.form.note("`--full`"), "\n") + "\n"
}

func codeBlock(entries []entry, maxEntries, maxLines, width int) string {
	var code strings.Builder
	for _, e := range entries[:min(len(entries), maxEntries)] {
		for _, l := range e[:min(len(e), maxLines)] {
			code.WriteString(printable.Clip(diffLine(l), width) + "\n")
		}
		if len(e) > maxLines && maxLines > 1 {
			fmt.Fprintf(&code, "        ... lines not shown: %d\n", len(e)-maxLines)
		}
	}
	if len(entries) > maxEntries {
		fmt.Fprintf(&code, "    ... and %d more\n", len(entries)-maxEntries)
	}
	longest, run := 2, 0
	for _, c := range []byte(code.String()) {
		if run++; c != '`' {
			run = 0
		}
		longest = max(longest, run)
	}
	fence := strings.Repeat("`", longest+1)
	return fence + "diff\n" + code.String() + fence + "\n"
}

// diffLine puts the mark in the first column, where a diff's highlighter looks for it.
func diffLine(l line) string {
	text := fmt.Sprintf("%-3s %s%s", l.mark, strings.Repeat(" ", l.depth*indentWidth), printable.Line(l.text))
	if l.aside != "" {
		text += "  # " + printable.Line(l.aside)
	}
	return text
}
