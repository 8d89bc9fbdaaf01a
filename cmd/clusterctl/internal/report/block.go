package report

import (
	"fmt"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
)

// block is a heading with entries under it. Text and Markdown are two ways to print the same blocks.
type block struct {
	title   string
	tone    tone
	entries []entry
}

// entry is one change or message. Its first line can stand for the whole.
type entry []line

// line holds raw text, which is made safe when it is printed.
type line struct {
	depth int
	mark  mark
	text  string
	tone  tone
	aside string // a remark after the text
}

// mark stands before a line and says what happens to it.
type mark string

const (
	unmarked mark = ""
	added    mark = "+"
	changed  mark = "~"
	removed  mark = "-"
	replaced mark = "-/+"
	noted    mark = "!"
)

func (m mark) tone() tone {
	switch m {
	case added:
		return green
	case removed, replaced:
		return red
	default:
		return yellow
	}
}

func markOf(action upup.Action) mark {
	switch action {
	case upup.Create:
		return added
	case upup.Update:
		return changed
	case upup.Replace:
		return replaced
	case upup.Delete:
		return removed
	default:
		return noted
	}
}

const indentWidth = 4

func (l line) render(style Style) string {
	text := strings.Repeat(" ", l.depth*indentWidth) +
		strings.Repeat(" ", len(replaced)-len(l.mark)) + style.paint(l.mark.tone(), string(l.mark)) +
		" " + style.paint(l.tone, oneLine(l.text))
	if l.aside != "" {
		text += "  " + style.paint(faint, "# "+oneLine(l.aside))
	}
	return text + "\n"
}

// renderBlocks prints each block that has entries, with an empty line after it.
func renderBlocks(out *strings.Builder, style Style, blocks ...block) {
	for _, b := range blocks {
		if len(b.entries) == 0 {
			continue
		}
		out.WriteString(style.paint(b.tone, oneLine(b.title)) + "\n")
		for _, e := range b.entries {
			for _, l := range e {
				out.WriteString(l.render(style))
			}
		}
		out.WriteByte('\n')
	}
}

// message lays out text of any number of lines, with the later ones indented.
func message(depth int, t tone, text string) entry {
	var e entry
	for part := range strings.SplitSeq(strings.TrimRight(text, "\n"), "\n") {
		if len(e) > 0 {
			part = "  " + part
		}
		e = append(e, line{depth: depth, text: part, tone: t})
	}
	return e
}

// listedSteps is how many steps are named where many share one message.
const listedSteps = 10

func stepList(depth int, steps []*upup.Step, limit int) entry {
	var e entry
	for i, step := range steps {
		if i == limit {
			return append(e, line{depth: depth, text: fmt.Sprintf("and %d more", len(steps)-limit), tone: faint})
		}
		e = append(e, line{depth: depth, mark: markOf(step.Action), text: string(step.Address)})
	}
	return e
}

// folder gathers steps by what they have in common, in the order in which that first appears.
type folder[K comparable] struct {
	keys  []K
	steps map[K][]*upup.Step
}

func (f *folder[K]) add(key K, step *upup.Step) {
	if f.steps == nil {
		f.steps = map[K][]*upup.Step{}
	}
	if f.steps[key] == nil {
		f.keys = append(f.keys, key)
	}
	f.steps[key] = append(f.steps[key], step)
}

// byCause gives one entry for each cause: the steps, and then what they share.
func byCause(causes folder[string], t tone) []entry {
	var entries []entry
	for _, cause := range causes.keys {
		e := stepList(0, causes.steps[cause], listedSteps)
		if cause != "" {
			e = append(e, message(1, t, cause)...)
		}
		entries = append(entries, e)
	}
	return entries
}
