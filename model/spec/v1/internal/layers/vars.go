package layers

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/yamlfile"
)

// Vars are a document's variables. Once it is merged, they are safe for concurrent use.
type Vars struct {
	byName map[string]*variable
	order  []string
}

type variable struct {
	value  *yaml.Node
	origin string // for people
	state  state
	uses   []string // the variables in its value
	used   atomic.Bool
}

type state int

const (
	written state = iota // its value may still hold references
	resolving
	resolved
)

var namePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_-]{0,62}$`)
})

const (
	nameAdvice = "use at most 63 letters, digits, underscores and hyphens"
	givenToRun = "given to this run"
)

func (v *Vars) set(name string, to *variable) {
	if v.byName[name] == nil {
		v.order = append(v.order, name)
	}
	v.byName[name] = to
}

// define sets the variables of a mapping. Each replaces an earlier one whole.
func (d *Document) define(vars *yaml.Node) {
	if yamlfile.IsNull(vars) {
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
			seen[name] = true
			d.Vars.set(name, &variable{value: entry[1], origin: "set in " + d.Files.Source(line)})
		}
	}
}

// override sets variables from text that is no YAML, and in which nothing is replaced.
func (d *Document) override(values map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		former := &yaml.Node{Kind: yaml.ScalarNode, Line: 1}
		if v := d.Vars.byName[name]; v != nil {
			former = v.value
		}
		switch value := typed(values[name], former); {
		case !namePattern().MatchString(name):
			d.problemf(1, "vars", "%q, given to this run, cannot name a variable: %s", name, nameAdvice)
		case value == nil:
			d.problemf(former.Line, "vars."+name,
				"is a list or a mapping, and the value given to this run is not the same: write it in YAML's "+
					"[brackets] or {braces}")
		default:
			d.Vars.set(name, &variable{value: value, origin: givenToRun, state: resolved})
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

// isOldBoolean reports whether text without quotes is a truth value to Helm and kubectl.
func isOldBoolean(value string) bool {
	var truth bool
	return len(value) <= len("off") &&
		(&yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}).Decode(&truth) == nil && value != ""
}

// clone copies a value without its comments, and shows each new node to visit.
func clone(node *yaml.Node, visit func(*yaml.Node)) *yaml.Node {
	out := &yaml.Node{Kind: node.Kind, Style: node.Style, Tag: node.Tag, Value: node.Value, Line: node.Line,
		Content: slices.Clone(node.Content)}
	for i, child := range out.Content {
		out.Content[i] = clone(child, visit)
	}
	visit(out)
	return out
}

func (v *Vars) use(names []string) {
	for _, name := range names {
		if used := v.byName[name]; !used.used.Swap(true) {
			v.use(used.uses)
		}
	}
}

// IsEmpty reports whether there are no variables.
func (v *Vars) IsEmpty() bool { return len(v.order) == 0 }

// Used reports whether a variable has gone into the document, or into a node that [Vars.Substitute] was given.
func (v *Vars) Used(name string) bool { return v.byName[name] != nil && v.byName[name].used.Load() }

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
