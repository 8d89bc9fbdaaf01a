package report

import (
	"fmt"
	"strings"

	"github.com/clusterctl/clusterctl/upup/printable"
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

// tone is a terminal's graphic rendition.
type tone string

const (
	normal tone = ""
	bold   tone = "1"
	faint  tone = "2"
	red    tone = "31"
	green  tone = "32"
	yellow tone = "33"
	cyan   tone = "36"
	alarm  tone = "1;31"
)

func (s Style) paint(t tone, text string) string {
	if !s.Color || t == normal || text == "" {
		return text
	}
	return "\x1b[" + string(t) + "m" + text + "\x1b[0m"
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

const indentWidth = 4

func (l line) render(style Style) string {
	text := strings.Repeat(" ", l.depth*indentWidth) +
		strings.Repeat(" ", len(replaced)-len(l.mark)) + style.paint(l.mark.tone(), string(l.mark)) +
		" " + style.paint(l.tone, printable.Line(l.text))
	if l.aside != "" {
		text += "  " + style.paint(faint, "# "+printable.Line(l.aside))
	}
	return text + "\n"
}

// renderBlocks prints each block that has entries, with an empty line after it.
func renderBlocks(out *strings.Builder, style Style, blocks ...block) {
	for _, b := range blocks {
		if len(b.entries) == 0 {
			continue
		}
		out.WriteString(style.paint(b.tone, printable.Line(b.title)) + "\n")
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

// say adds each text as an entry.
func (b *block) say(texts ...string) {
	for _, text := range texts {
		b.entries = append(b.entries, message(0, normal, text))
	}
}

// cut keeps so many lines, and counts the others in one more. The format takes their number.
func (e entry) cut(limit int, format string) entry {
	if len(e) <= limit {
		return e
	}
	return append(e[:limit], line{depth: e[limit].depth, text: fmt.Sprintf(format, len(e)-limit), tone: faint})
}
