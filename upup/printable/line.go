package printable

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode/utf8"
)

// Line is [Text] for text that must not start a line of its own, where it could pass for part of a report.
func Line(text string) string { return strings.ReplaceAll(Text(text), "\n", `\n`) }

// Clip shortens text to at most limit characters.
func Clip(text string, limit int) string {
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	return string([]rune(text)[:max(limit-1, 0)]) + "…"
}

// Table aligns rows in columns. No cell can start a column or a line of its own.
func Table(rows [][]string) string {
	var aligned, out strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(columns, strings.ReplaceAll(Line(cell), "\t", " ")+"\t")
		}
		fmt.Fprintln(columns)
	}
	_ = columns.Flush() // into memory
	for line := range strings.Lines(aligned.String()) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return out.String()
}
