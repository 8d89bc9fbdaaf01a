package report

import (
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"sigs.k8s.io/yaml"

	"github.com/clusterctl/clusterctl/upup"
)

const (
	// inlineWidth is the longest list or map that is shown on one line.
	inlineWidth  = 72
	contextLines = 3
)

func fieldLines(field upup.Field) []line {
	head := line{depth: 1, mark: changed, text: field.Path + ":"}
	if field.Manager != "" {
		head.aside = "set by " + field.Manager
	}
	before, after := field.Before, field.After
	switch {
	case before.Kind == upup.Absent:
		head.mark = added
	case after.Kind == upup.Absent:
		head.mark = removed
	case before == after && before.Kind != upup.Sensitive:
		head.mark = unmarked
		before = upup.Value{}
	}
	if needsLines(before) || needsLines(after) {
		return append([]line{head}, lineDiff(asLines(before), asLines(after))...)
	}
	switch {
	case head.mark == changed:
		head.text += " " + inline(before) + " -> " + inline(after)
	case before.Kind != upup.Absent || after.Kind != upup.Absent:
		head.text += " " + inline(before) + inline(after)
	}
	return []line{head}
}

func inline(value upup.Value) string {
	switch value.Kind {
	case upup.Absent:
		return ""
	case upup.String:
		return strconv.Quote(value.Text)
	case upup.Unknown:
		if value.Text == "" {
			return "(known after apply)"
		}
		return "(known after apply) from " + value.Text
	case upup.JSON:
		return value.Text
	default:
		return "(sensitive)"
	}
}

func needsLines(value upup.Value) bool {
	return value.Kind == upup.String && strings.Contains(strings.TrimSuffix(value.Text, "\n"), "\n") ||
		value.Kind == upup.JSON && len(value.Text) > inlineWidth
}

func asLines(value upup.Value) string {
	switch value.Kind {
	case upup.Absent, upup.String:
		return value.Text
	case upup.JSON:
		if text, err := yaml.JSONToYAML([]byte(value.Text)); err == nil {
			return string(text)
		}
	default:
	}
	return inline(value) + "\n"
}

// lineDiff shows the lines that differ, with a few around them.
func lineDiff(before, after string) []line {
	if before == after { // values of different types that read alike
		return append(lineDiff(before, ""), lineDiff("", after)...)
	}
	// The edits are the library's own, so they are consistent with the text.
	diff, _ := udiff.ToUnifiedDiff("", "", before, udiff.Lines(before, after), contextLines)
	endsDiffer := before != "" && after != "" && strings.HasSuffix(before, "\n") != strings.HasSuffix(after, "\n")
	var lines []line
	skipped := line{depth: 2, text: "...", tone: faint}
	next := 1 // the first line of before that is not shown yet
	for _, hunk := range diff.Hunks {
		if hunk.FromLine > next {
			lines = append(lines, skipped)
		}
		next = hunk.FromLine
		for _, l := range hunk.Lines {
			text, ended := strings.CutSuffix(l.Content, "\n")
			shown := line{depth: 2, text: text}
			switch l.Kind {
			case udiff.Insert:
				shown.mark, shown.tone = added, green
			case udiff.Delete:
				shown.mark, shown.tone = removed, red
				next++
			case udiff.Equal:
				next++
			}
			if endsDiffer && !ended {
				shown.aside = "no final newline"
			}
			lines = append(lines, shown)
		}
	}
	if before != "" && next <= strings.Count(strings.TrimSuffix(before, "\n"), "\n")+1 {
		lines = append(lines, skipped)
	}
	return lines
}
