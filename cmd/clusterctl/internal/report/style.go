// Package report shows plans and their execution: as text, JSON and Markdown, and as live progress.
//
// The same plan always gives the same bytes. No value can send anything but visible text to a terminal.
package report

import (
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/clusterctl/clusterctl/internal/printable"
)

// Style says how text may be decorated, and how much of a plan is shown.
type Style struct {
	Color bool
	// Full shows every field, however long that makes the plan.
	Full bool
}

// StyleFor returns the style that suits w: colour on a terminal, unless NO_COLOR is set.
func StyleFor(w io.Writer) Style {
	_, isTerminal := terminal(w)
	return Style{Color: isTerminal && os.Getenv("NO_COLOR") == ""}
}

// terminal returns w's descriptor if it is a terminal that understands escape sequences.
func terminal(w io.Writer) (int, bool) {
	file, ok := w.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return 0, false
	}
	fd := int(file.Fd())
	return fd, term.IsTerminal(fd)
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

// oneLine is [printable.Text] for text that must not start a line of its own, where it could pass for part of the plan.
func oneLine(text string) string { return strings.ReplaceAll(printable.Text(text), "\n", `\n`) }

// clip shortens text to at most limit characters.
func clip(text string, limit int) string {
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	return string([]rune(text)[:max(limit-1, 0)]) + "…"
}
