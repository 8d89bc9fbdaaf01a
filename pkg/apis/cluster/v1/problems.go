package v1

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/pkg/apis/cluster/v1/internal/layers"
)

// origin remembers where each field of a spec stands. A line here, as in a node, is a position among the files.
type origin struct {
	files layers.Files
	lines map[string]int // by field path
}

// line returns the line of a field or, if the file leaves it out, of the nearest field around it.
func (o *origin) line(path string) int {
	for ; path != ""; path = parentPath(path) {
		if line, found := o.lines[path]; found {
			return line
		}
	}
	return max(o.lines[""], 1)
}

func parentPath(path string) string { return path[:max(strings.LastIndexAny(path, ".["), 0)] }

// Source returns "file:line" for a field path such as spec.dns.records[2].name, where a map's key is
// written [key]. For a field that the file leaves out it is the line of the nearest field around it.
func (c *Cluster) Source(fieldPath string) string {
	if c.origin == nil {
		return fieldPath
	}
	return c.origin.files.Source(c.origin.line(fieldPath))
}

// FieldError is one mistake in a spec.
type FieldError struct {
	File string
	Line int
	// Path is the field's path, as [Cluster.Source] takes it. It is empty for the document as a whole.
	Path string
	// Message is the cause, and what to do.
	Message string
}

func (e FieldError) Error() string {
	if e.Path == "" {
		return fmt.Sprintf("%s:%d: %s", e.File, e.Line, printable(e.Message))
	}
	return fmt.Sprintf("%s:%d: %s: %s", e.File, e.Line, printable(e.Path), printable(e.Message))
}

// maxProblems is where reading stops: a file with more is not a spec with mistakes.
const maxProblems = 200

// problems collects all that is wrong with one spec.
type problems struct {
	origin
	kind    reflect.Type      // of the document
	notes   map[string]string // by path, which variables went into a value
	found   []FieldError
	refused map[string]bool // paths whose value was not read; what follows from that is not worth reporting
	blank   map[string]bool // paths of keys without a value, which count as left out
}

func newRoot(files ...string) field {
	return field{problems: &problems{
		origin: origin{files, map[string]int{}}, kind: reflect.TypeFor[Cluster](),
		notes: map[string]string{}, refused: map[string]bool{}, blank: map[string]bool{},
	}}
}

func (p *problems) full() bool { return len(p.found) >= maxProblems }

func (p *problems) err() error {
	slices.SortStableFunc(p.found, func(a, b FieldError) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Path, b.Path))
	})
	var errs []error
	for _, found := range slices.Compact(p.found) {
		found.File, found.Line = p.files.Locate(found.Line)
		if note := p.notes[found.Path]; note != "" {
			found.Message += " (" + note + ")"
		}
		errs = append(errs, found)
	}
	if p.full() {
		errs = append(errs, fmt.Errorf("%s: stopped after %d errors", p.files[0], maxProblems))
	}
	return errors.Join(errs...)
}

// printable keeps a message that quotes the user's text on one line, short and harmless to a terminal.
func printable(text string) string {
	const longest = 1000
	if len(text) > longest {
		text = text[:longest/2] + " ... " + text[len(text)-longest/2:]
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

// field is a place in the spec, present in the file or not, that errors can be reported at.
type field struct {
	path     string
	problems *problems
}

func (f field) child(name string) field {
	return field{strings.TrimPrefix(f.path+"."+name, "."), f.problems}
}

func (f field) index(i int) field { return f.key(strconv.Itoa(i)) }

func (f field) key(key string) field { return field{f.path + "[" + key + "]", f.problems} }

// root returns the top of the document, for an error that belongs to another subject's field.
func (f field) root() field { return field{"", f.problems} }

func (f field) line() int { return f.problems.line(f.path) }

// lineFrom returns the field's line for a message about another field, with its file if that is not the same.
func (f field) lineFrom(other field) string {
	file, line := f.problems.files.Locate(f.line())
	if otherFile, _ := f.problems.files.Locate(other.line()); file != otherFile {
		return fmt.Sprintf("%d of %s", line, file)
	}
	return strconv.Itoa(line)
}

// isSet reports whether the file has this field, as opposed to a default.
func (f field) isSet() bool {
	_, found := f.problems.lines[f.path]
	return found && !f.problems.blank[f.path]
}

// place notes that the field stands where node does.
func (f field) place(node *yaml.Node) { f.problems.lines[f.path] = node.Line }

// isRefused reports whether the value here, or one around it, has an error already and was left zero.
func (f field) isRefused() bool {
	for path := f.path; path != ""; path = parentPath(path) {
		if f.problems.refused[path] {
			return true
		}
	}
	return false
}

// errorf reports a mistake, worded as "cause: what to do". The file, line and path are put before it.
func (f field) errorf(format string, args ...any) {
	if !f.isRefused() {
		f.errorAt(f.line(), format, args...)
	}
}

func (f field) errorAt(line int, format string, args ...any) {
	if !f.problems.full() {
		f.problems.found = append(f.problems.found, FieldError{Line: line, Path: f.path, Message: fmt.Sprintf(format, args...)})
	}
}

// refuse is errorf for a value that cannot be used at all. Later errors at or under it are dropped.
func (f field) refuse(format string, args ...any) {
	f.errorf(format, args...)
	f.problems.refused[f.path] = true
}
