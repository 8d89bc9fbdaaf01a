package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"sigs.k8s.io/yaml"

	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

const (
	// inlineWidth is the longest list or map that is shown on one line.
	inlineWidth = 72
	// A folded plan shows so much of one step, of one value, and of one line on each side of where it differs.
	briefFields, briefLines, briefContext = 200, 40, 40
)

// stepFields shows the fields of a step.
func stepFields(step *upup.Step, level detail) (lines []line) {
	fields := step.Fields
	if level == brief {
		fields = slices.DeleteFunc(slices.Clone(fields), func(f upup.Field) bool { return f.Routine })
	}
	for i, field := range fields {
		if i == briefFields && level != everything {
			lines = append(lines, line{
				depth: 1, text: fmt.Sprintf("... and %d more fields", len(fields)-i), tone: faint,
			})
			break
		}
		lines = append(lines, fieldLines(field, level)...)
	}
	if n := len(step.Fields) - len(fields); n > 0 {
		lines = append(lines, routineLine(n))
	}
	// Its fields are only highlights.
	if level == everything && step.Action == upup.Create && step.After["apiVersion"] != nil {
		manifest, _ := json.Marshal(step.After) // a document holds JSON values only
		lines = append(lines, fieldLines(upup.Field{
			Path: "manifest", After: upup.Value{Kind: upup.JSON, Text: string(manifest)},
		}, level)...)
	}
	return lines
}

func routineLine(fields int) line {
	return line{depth: 1, mark: changed, text: Plural(fields, "field") + " of the schema", tone: faint}
}

func fieldLines(field upup.Field, level detail) []line {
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
	if level == brief {
		before, after = narrowed(before, after)
	}
	if needsLines(before) || needsLines(after) {
		lines := lineDiff(asLines(before), asLines(after))
		// Each of a command's arguments speaks for itself.
		if level == brief && isWordList(before) && isWordList(after) {
			lines = slices.DeleteFunc(lines, func(l line) bool { return l.mark == unmarked })
		}
		if level == brief && len(lines) > briefLines+1 {
			lines = entry(lines).cut(briefLines, "... and %d more lines")
		}
		return append([]line{head}, lines...)
	}
	switch {
	case head.mark == changed:
		head.text += " " + inline(before) + " -> " + inline(after)
	case before.Kind != upup.Absent || after.Kind != upup.Absent:
		value := inline(before) + inline(after)
		if level == brief && head.mark == removed {
			value = printable.Clip(value, screenWidth)
		}
		head.text += " " + value
	}
	return []line{head}
}

// isWordList reports whether a value is a list of lines, none of which is a flag that has its value in the next.
func isWordList(value upup.Value) bool {
	var words []string
	if value.Kind != upup.JSON || json.Unmarshal([]byte(value.Text), &words) != nil {
		return false
	}
	for i, word := range words {
		if strings.Contains(word, "\n") ||
			i > 0 && strings.HasPrefix(words[i-1], "-") && !strings.HasPrefix(word, "-") {
			return false
		}
	}
	return true
}

// narrowed makes readable the change of a very long line, such as a dashboard: it breaks JSON into lines, and of other
// text keeps the part that differs.
func narrowed(before, after upup.Value) (_, _ upup.Value) {
	if before.Kind != upup.String || after.Kind != upup.String || needsLines(before) || needsLines(after) ||
		min(len(before.Text), len(after.Text)) < screenWidth {
		return before, after
	}
	var was, is bytes.Buffer
	if json.Indent(&was, []byte(before.Text), "", "  ") == nil &&
		json.Indent(&is, []byte(after.Text), "", "  ") == nil && was.String() != is.String() {
		before.Text, after.Text = was.String(), is.String()
		return before, after
	}
	a, b := []rune(before.Text), []rune(after.Text)
	start, end := 0, 0
	for start < min(len(a), len(b)) && a[start] == b[start] {
		start++
	}
	for start+end < min(len(a), len(b)) && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	if start > briefContext {
		a, b = append([]rune("…"), a[start-briefContext:]...), append([]rune("…"), b[start-briefContext:]...)
	}
	if end > briefContext {
		a, b = append(a[:len(a)-end+briefContext], '…'), append(b[:len(b)-end+briefContext], '…')
	}
	before.Text, after.Text = string(a), string(b)
	return before, after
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

// lineDiff shows the lines that differ, with a few around them. The library's diff takes O(n log n) however many do.
func lineDiff(before, after string) (lines []line) {
	if before == after { // values of different types that read alike
		return append(lineDiff(before, ""), lineDiff("", after)...)
	}
	if before == "" || after == "" || strings.HasSuffix(before, "\n") == strings.HasSuffix(after, "\n") {
		// Or a last line would differ from itself once another follows.
		before, after = terminated(before), terminated(after)
	}
	skipped := line{depth: 2, text: "...", tone: faint}
	next := 1 // the first line of before that is not shown yet
	_, hunks, _ := strings.Cut(string(diff.Diff("", []byte(before), "", []byte(after))), "+++ \n")
	for text := range strings.Lines(hunks) {
		shown := line{depth: 2, text: strings.TrimSuffix(text[1:], "\n")}
		switch text[0] {
		case '@':
			var from, count int
			_, _ = fmt.Sscanf(text, "@@ -%d,%d", &from, &count) // that is how each hunk starts
			if from > next {
				lines = append(lines, skipped)
			}
			next = from + count
			continue
		case '\\':
			lines[len(lines)-1].aside = "no final newline"
			continue
		case '+':
			shown.mark, shown.tone = added, green
		case '-':
			shown.mark, shown.tone = removed, red
		}
		lines = append(lines, shown)
	}
	if before != "" && next <= strings.Count(strings.TrimSuffix(before, "\n"), "\n")+1 {
		lines = append(lines, skipped)
	}
	return lines
}

func terminated(text string) string {
	if text == "" {
		return ""
	}
	return strings.TrimSuffix(text, "\n") + "\n"
}
