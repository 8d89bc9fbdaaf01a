package yamlfile

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// maxSearched is the largest file in which the line of a syntax error is searched for by parsing again.
const maxSearched = 64 << 10

// explain returns the line of a syntax error, and its cause with a remedy.
func explain(text []byte, err error) (line int, cause string) {
	var (
		parserError  = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
		templateTag  = regexp.MustCompile(`\{[{%#]`)
		bareVariable = regexp.MustCompile(`[\[{](.*[,:])?[^"',:]*\$\{vars\.`)
		tabIndent    = regexp.MustCompile(`^[ -]*\t`)
		bareSymbol   = regexp.MustCompile("(^|[:,-] |[\\[{,])\\s*(::|[*@%`])")
		conflictMark = regexp.MustCompile(`^(<{7}|={7}|>{7})`)
	)
	parts := parserError.FindStringSubmatch(err.Error())
	line, _ = strconv.Atoi(parts[1]) // zero when the parser names none
	cause = parts[2]
	if strings.HasPrefix(cause, "exceeded max depth") {
		return max(line, 1), fmt.Sprintf("nested deeper than the limit of %d levels: is it the right file?", maxDepth)
	}

	// The parser names the start of the enclosing block, or nothing. The shortest beginning
	// of the file that fails in the same way ends at the mistake itself.
	lines := slices.Collect(bytes.Lines(text))
	if len(text) <= maxSearched {
		line = 1 + sort.Search(len(lines)-1, func(last int) bool {
			_, again := parse(bytes.Join(lines[:last+1], nil))
			return again != nil && again.Error() == err.Error()
		})
	}
	line = min(max(line, 1), len(lines))

	switch culprit := lines[line-1]; {
	case strings.HasPrefix(cause, "unknown anchor"):
		return line, "this alias has no anchor: define the anchor above it, or quote text that starts with *"
	case strings.HasPrefix(cause, "control characters"):
		return line, "this line has a control character: save the file as UTF-8 text"
	case bytes.HasPrefix(culprit, []byte("```")):
		return line, "the file has a Markdown fence: remove the lines with ```"
	case bytes.Contains(bytes.Join(lines[max(line-2, 0):line], nil), []byte("\u00a0")):
		return line, "a no-break space (U+00A0) here or on the line above: replace it with a plain space"
	case conflictMark.Match(culprit):
		return line, "the file has a merge conflict marker: resolve the conflict"
	case bareVariable.Match(culprit):
		return line, "not valid YAML (" + cause +
			"): inside [...] or {...}, put quotes around text that holds ${vars.NAME}"
	case templateTag.Match(culprit):
		return line, "this looks like a template: render it to plain YAML first"
	case tabIndent.Match(culprit):
		return line, "there is a tab in the indentation: indent with spaces"
	case bareSymbol.Match(culprit):
		return line, "not valid YAML (" + cause + "): put quotes around text that starts with *, @, %, ` or ::"
	}
	return line, "not valid YAML (" + cause + "): check the indentation, quotes and brackets here and just above"
}
