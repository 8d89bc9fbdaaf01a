// Package field names the places in a document by paths such as spec.dns.records[2].name, knows their lines, and
// collects the problems that are found at them.
package field

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// MaxProblems is where reading stops: a file with more is not a spec with mistakes.
const MaxProblems = 200

// Problem is one mistake. Its line, like a node's, is a position among [Files].
type Problem struct {
	Line          int
	Path, Message string
}

// Report is what is known of one document. Its maps are by path.
type Report struct {
	Files Files
	// Type is the struct that the document is read into.
	Type reflect.Type
	// Notes, if set, collects the values' comments, which their problems then quote.
	Notes map[string]string

	problems []Problem
	lines    map[string]int
	refused  map[string]bool // values that were not read; what follows from that is not worth reporting
	blank    map[string]bool // keys without a value, which count as left out
}

// Add notes a problem, unless there are too many.
func (r *Report) Add(problem Problem) {
	if !r.Full() {
		r.problems = append(r.problems, problem)
	}
}

// Full reports whether there are so many problems that reading should stop.
func (r *Report) Full() bool { return len(r.problems) >= MaxProblems }

// Problems returns each problem once, in the files' order.
func (r *Report) Problems() []Problem {
	problems := slices.Compact(slices.SortedStableFunc(slices.Values(r.problems), func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Path, b.Path))
	}))
	for i, problem := range problems {
		if note := r.Notes[problem.Path]; note != "" {
			problems[i].Message += " (" + note + ")"
		}
	}
	return problems
}

// Field is a place in a document, present in the file or not, that problems can be reported at.
type Field struct {
	Path string
	*Report
}

// Root returns the top of a new document.
func Root(files ...string) Field {
	return Field{
		Report: &Report{Files: files, lines: map[string]int{}, refused: map[string]bool{}, blank: map[string]bool{}},
	}
}

// Child returns a struct's field, or with dots in the name one further down.
func (f Field) Child(name string) Field { return f.At(strings.TrimPrefix(f.Path+"."+name, ".")) }

func (f Field) Index(i int) Field { return f.Key(strconv.Itoa(i)) }

func (f Field) Key(key string) Field { return f.At(f.Path + "[" + key + "]") }

// At returns the field with a path from the top of the document.
func (r *Report) At(path string) Field { return Field{path, r} }

func (f Field) Parent() Field { return f.At(f.Path[:max(strings.LastIndexAny(f.Path, ".["), 0)]) }

// Place notes the line on which the field stands.
func (f Field) Place(line int) { f.lines[f.Path] = line }

// Blank notes that the field's key has no value.
func (f Field) Blank() { f.blank[f.Path] = true }

// Line returns the line of the field or, if the file leaves it out, of the nearest field around it.
func (f Field) Line() int {
	for ; f.Path != ""; f = f.Parent() {
		if line, found := f.lines[f.Path]; found {
			return line
		}
	}
	return max(f.lines[""], 1)
}

// LineFrom returns the field's line for a message about another field, with its file if that is not the same.
func (f Field) LineFrom(other Field) string {
	file, line := f.Files.Locate(f.Line())
	if otherFile, _ := f.Files.Locate(other.Line()); file != otherFile {
		return fmt.Sprintf("%d of %s", line, file)
	}
	return strconv.Itoa(line)
}

// IsSet reports whether the file has this field, as opposed to a default.
func (f Field) IsSet() bool {
	_, found := f.lines[f.Path]
	return found && !f.blank[f.Path]
}

// IsRefused reports whether the value here, or one around it, has an error already and was left zero.
func (f Field) IsRefused() bool { return f.Path != "" && (f.refused[f.Path] || f.Parent().IsRefused()) }

// Errorf reports a mistake, worded as "cause: what to do". The file, line and path are put before it.
func (f Field) Errorf(format string, args ...any) {
	if !f.IsRefused() {
		f.ErrorAt(f.Line(), format, args...)
	}
}

// ErrorAt is Errorf for a mistake on another line than the field's own.
func (f Field) ErrorAt(line int, format string, args ...any) {
	f.Add(Problem{line, f.Path, fmt.Sprintf(format, args...)})
}

// Refuse is Errorf for a value that cannot be used at all. Later errors at or under it are dropped.
func (f Field) Refuse(format string, args ...any) {
	f.Errorf(format, args...)
	f.refused[f.Path] = true
}
