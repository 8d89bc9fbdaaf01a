package layers

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/yamlfile"
)

// Vars are the variables of a document, or of one of its entries. Once it is merged, they are safe for concurrent use.
type Vars struct {
	byName map[string]*variable
	order  []string
	parent *Vars // of an entry's own
	used   *sync.Map
}

func newVars(used *sync.Map) *Vars { return &Vars{byName: map[string]*variable{}, used: used} }

func (v *Vars) child() *Vars { return &Vars{byName: map[string]*variable{}, parent: v} }

type variable struct {
	name   string
	scope  *Vars
	value  *yaml.Node
	origin string // for people
	state  state
	uses   []*variable // those in its value
	used   atomic.Bool
}

type state int

const (
	written state = iota // its value may still hold references
	resolving
	resolved
)

var namePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}$`)
})

const (
	nameAdvice = "use at most 63 letters, digits, underscores, hyphens and dots"
	givenToRun = "given to this run"
)

func (v *Vars) set(to *variable) {
	if to.scope = v; v.byName[to.name] == nil {
		v.order = append(v.order, to.name)
	}
	v.byName[to.name] = to
}

// find returns the variable that a reference such as db.host starts with, and the rest of it. The longest name wins.
func (v *Vars) find(reference string) (found *variable, rest string) {
	for ; v != nil; v = v.parent {
		for end := len(reference); end > 0; end = strings.LastIndex(reference[:end], ".") {
			if found := v.byName[reference[:end]]; found != nil {
				return found, reference[end:]
			}
		}
	}
	return nil, ""
}

// descend returns what a path such as .host or .0 leads to in a value, or nil. A key may have dots in it.
func descend(value *yaml.Node, path string) *yaml.Node {
	if path == "" {
		return value
	}
	for end := len(path); end > 0; end = strings.LastIndex(path[:end], ".") {
		child := yamlfile.Find(value, path[1:end])
		if i, err := strconv.ParseUint(path[1:end], 10, 31); err == nil && value.Kind == yaml.SequenceNode &&
			int(i) < len(value.Content) {
			child = value.Content[i]
		}
		if child != nil {
			return descend(child, path[end:])
		}
	}
	return nil
}

// define sets the variables of a mapping. Each replaces an earlier one whole.
func (d *Document) define(into *Vars, vars *yaml.Node, state state) {
	if yamlfile.IsNull(vars) || into.parent != nil && vars.Kind == yaml.ScalarNode { // that may yet be a reference
		return
	}
	if vars.Kind != yaml.MappingNode {
		d.problemf(vars.Line, "vars", "must be a mapping: write name: value")
		return
	}
	seen := map[string]bool{}
	for entry := range slices.Chunk(vars.Content, 2) {
		switch name, line := entry[0].Value, entry[0].Line; {
		case !namePattern().MatchString(name):
			d.problemf(line, "vars", "%q cannot name a variable: %s", name, nameAdvice)
		case seen[name]:
			d.problemf(line, "vars."+name, "duplicate key: keep one of them")
		default:
			if former := into.byName[name]; former != nil {
				inherit(former.value, entry[1])
			}
			seen[name] = true
			into.set(&variable{name: name, value: entry[1], origin: "set in " + d.Files.Source(line), state: state})
		}
	}
}

func (d *Document) defineFile(file varFile, values *yaml.Node) {
	for entry := range slices.Chunk(values.Content, 2) {
		// YAML reads {password:secret} as a key.
		if !namePattern().MatchString(entry[0].Value) {
			d.problemf(entry[0].Line, "", "this key cannot name a variable: %s", nameAdvice)
			return
		}
	}
	if file.terraform {
		d.define(d.Vars, values, resolved)
	} else {
		d.define(d.Vars, values, written)
	}
}

// override sets variables from text that is no YAML, and in which nothing is replaced. One that replaces a sensitive
// value is sensitive too.
func (d *Document) override(values map[string]string, masked bool) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		former := &yaml.Node{Kind: yaml.ScalarNode, Line: 1}
		if v, rest := d.Vars.find(name); v != nil {
			former = cmp.Or(descend(v.value, rest), former)
		}
		switch value := typed(values[name], former); {
		case !namePattern().MatchString(name):
			d.problemf(1, "vars", "%q, given to this run, cannot name a variable: %s", name, nameAdvice)
		case value == nil:
			d.problemf(former.Line, "vars."+name,
				"is a list or a mapping, but the value given to this run is not: write that value in YAML's "+
					"[brackets] or {braces}")
		default:
			standIn := copyOf(value)
			if markSensitive(value, standIn, holdsSensitive(former)); masked {
				value = standIn
			}
			d.Vars.set(&variable{name: name, value: value, origin: givenToRun, state: resolved})
		}
	}
}

// typed gives text the type of the value that it replaces, where it can have that. With none to go by, only true, false
// and integers in their one spelling are other than text, so 1.30 and 007 lose nothing.
func typed(value string, former *yaml.Node) *yaml.Node {
	if former.Kind != yaml.ScalarNode {
		documents, err := yamlfile.Parse("", []byte(value))
		if err != nil || len(documents) != 1 || documents[0].Kind != former.Kind {
			return nil
		}
		return clone(documents[0], func(copied *yaml.Node) { copied.Line = former.Line })
	}
	plain := &yaml.Node{Kind: yaml.ScalarNode, Value: value, Line: former.Line}
	integer, _ := strconv.ParseInt(value, 10, 64)
	switch tag := former.ShortTag(); {
	case tag == "!!str" && (former.Style != 0 || !isOldBoolean(former.Value)):
	case value == "true" || value == "false" || value == strconv.FormatInt(integer, 10):
		return plain
	case (tag == "!!int" || tag == "!!float") && plain.ShortTag() == "!!float" && json.Valid([]byte(value)):
		return plain
	}
	return text(value, former.Line)
}

// isOldBoolean reports whether text without quotes is a boolean to Helm and kubectl.
func isOldBoolean(value string) bool {
	var truth bool
	return len(value) <= len("off") &&
		(&yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}).Decode(&truth) == nil && value != ""
}

// clone copies a value without its comments, and shows each new node to visit.
func clone(node *yaml.Node, visit func(*yaml.Node)) *yaml.Node {
	out := &yaml.Node{Kind: node.Kind, Style: node.Style, Tag: node.Tag, Value: node.Value, Line: node.Line,
		Content: slices.Clone(node.Content)}
	if isSensitive(node) {
		out.FootComment = sensitiveMark
	}
	for i, child := range out.Content {
		out.Content[i] = clone(child, visit)
	}
	visit(out)
	return out
}

func copyOf(node *yaml.Node) *yaml.Node {
	if node == nil {
		return nil
	}
	return clone(node, func(*yaml.Node) {})
}

func use(variables []*variable) {
	for _, v := range variables {
		if v.used.Swap(true) {
			continue
		}
		if use(v.uses); v.scope.parent == nil {
			v.scope.used.Store(v.name, true)
		}
	}
}

// IsEmpty reports whether there are no variables.
func (v *Vars) IsEmpty() bool { return len(v.order) == 0 && (v.parent == nil || v.parent.IsEmpty()) }

// Used reports whether a variable has gone into the document, or into a node that [Vars.Substitute] was given.
func (v *Vars) Used(name string) bool {
	_, used := v.used.Load(name)
	return used
}

// addTo puts the final values into a document.
func (v *Vars) addTo(root *yaml.Node) {
	if len(v.order) == 0 {
		return
	}
	vars := &yaml.Node{Kind: yaml.MappingNode, Line: root.Line}
	for _, name := range v.order {
		value := v.byName[name].value
		if v.byName[name].origin == givenToRun {
			yamlfile.Each(value, func(node *yaml.Node) { node.LineComment = givenToRun })
		}
		vars.Content = append(vars.Content, text(name, value.Line), value)
	}
	root.Content = append(root.Content, text("vars", root.Line), vars)
}
