package layers

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/model/yamlfile"
)

// prefix starts a reference. With another $ before it, it is only text.
const prefix = "${vars."

// expansion replaces references in place.
type expansion struct {
	*Vars
	size     // of what has been put in
	problemf func(line int, path, format string, args ...any)
	uses     map[*yaml.Node][]string // the variables that went into each node
	path     []string
	trail    []string // the variables being resolved
}

// Substitute replaces the references in a parsed file, and returns about how many bytes that added, or the first
// problem.
func (v *Vars) Substitute(root *yaml.Node) (added int, first *field.Problem) {
	x := &expansion{Vars: v, uses: map[*yaml.Node][]string{},
		problemf: func(line int, path, format string, args ...any) {
			if first == nil {
				first = &field.Problem{Line: line, Path: path, Message: fmt.Sprintf(format, args...)}
			}
		}}
	x.walk(root)
	for _, names := range x.uses {
		v.use(names)
	}
	const bytesPerValue = 32
	return x.text + x.values*bytesPerValue, first
}

// RefuseReferences is [Vars.Substitute] for a file in which nothing is to be replaced. A reference to a variable that
// exists is a problem there, since it was most likely not meant as text.
func (v *Vars) RefuseReferences(root *yaml.Node) (added int, first *field.Problem) {
	yamlfile.Each(root, func(node *yaml.Node) {
		for before, rest, found := strings.Cut(node.Value, prefix); found && first == nil; {
			name, _, closed := strings.Cut(rest[:min(len(rest), maxReference)], "}")
			if closed && v.byName[name] != nil && !strings.HasSuffix(before, "$") {
				first = &field.Problem{Line: node.Line,
					Message: fmt.Sprintf("${vars.%s} would be applied as text: add "+
						"`substitute: true` to the entry to replace it, or `substitute: false` to keep it", name)}
			}
			before, rest, found = strings.Cut(rest, prefix)
		}
	})
	return 0, first
}

// maxReference is how far the end of a reference is searched for.
const maxReference = 1000

func (x *expansion) refuse(node *yaml.Node, format string, args ...any) {
	x.problemf(node.Line, strings.TrimPrefix(strings.Join(x.path, ""), "."), format, args...)
}

func (x *expansion) resolveAll() {
	for _, name := range x.order {
		x.resolve(name)
	}
}

// resolve replaces the references in a variable's own value.
func (x *expansion) resolve(name string) {
	v, path := x.byName[name], x.path
	if v.state != written {
		return
	}
	v.state, x.path, x.trail = resolving, []string{"vars.", name}, append(x.trail, name)
	x.walk(v.value)
	yamlfile.Each(v.value, func(node *yaml.Node) { v.uses = append(v.uses, x.uses[node]...) })
	v.state, x.path, x.trail = resolved, path, x.trail[:len(x.trail)-1]
}

func (x *expansion) countUses(root *yaml.Node) {
	yamlfile.Each(root, func(node *yaml.Node) { x.use(x.uses[node]) })
}

func (x *expansion) walk(node *yaml.Node) {
	if node.Kind == yaml.ScalarNode {
		x.replace(node, true)
		return
	}
	for i, child := range node.Content {
		switch {
		case node.Kind != yaml.MappingNode:
			x.path = append(x.path, "["+strconv.Itoa(i)+"]")
		case i%2 == 0:
			x.replace(child, false)
			continue
		default:
			x.path = append(x.path, "."+node.Content[i-1].Value)
		}
		x.walk(child)
		x.path = x.path[:len(x.path)-1]
	}
}

// replace puts values in place of a scalar's references. One that stands alone keeps its type, unless the scalar is a
// key or is tagged !!str.
func (x *expansion) replace(node *yaml.Node, isValue bool) {
	isTagged := node.Style&yaml.TaggedStyle != 0
	if !strings.Contains(node.Value, prefix) || node.Kind != yaml.ScalarNode || isTagged && node.Tag != "!!str" ||
		x.exceeded() {
		return
	}
	var out strings.Builder
	var names []string
	for rest := node.Value; out.Len() <= maxText; {
		before, after, found := strings.Cut(rest, prefix)
		if out.WriteString(before); !found {
			break
		}
		if strings.HasSuffix(before, "$") {
			out.WriteString(prefix[1:])
			rest = after
			continue
		}
		name, after, closed := strings.Cut(after, "}")
		value := x.lookup(node, name, closed)
		switch {
		case value == nil:
			return
		case isValue && !isTagged && len(node.Value) == len(prefix+name+"}"):
			x.put(node, value, []string{name})
			return
		case value.Kind != yaml.ScalarNode:
			x.refuse(node, "the variable %s is a list or a mapping, which cannot be part of a text: let it stand alone",
				name)
			return
		}
		out.WriteString(value.Value)
		names, rest = append(names, name), after
	}
	x.put(node, text(out.String(), 0), slices.Compact(slices.Sorted(slices.Values(names))))
}

func (x *expansion) put(node, value *yaml.Node, names []string) {
	var notes []string
	for _, name := range names {
		notes = append(notes, "vars."+name+" is "+x.byName[name].origin)
	}
	note, anchor := strings.Join(notes, ", "), node.Anchor
	*node = *clone(value, func(copied *yaml.Node) {
		x.add(copied)
		x.uses[copied], copied.Line, copied.LineComment = names, node.Line, note
	})
	if x.uses[node], node.Anchor = names, anchor; x.exceeded() {
		x.refuse(node, "the variables expand past the limit of %d values or %d MiB: use smaller ones, or fewer",
			maxValues, maxText>>20)
	}
}

// lookup returns a variable's value, or reports why there is none. It quotes nothing but a name.
func (x *expansion) lookup(at *yaml.Node, name string, closed bool) *yaml.Node {
	const literal = "write $${vars. if this is only text"
	v := x.byName[name]
	switch {
	case !closed || v == nil && !namePattern().MatchString(name):
		x.refuse(at, "a reference is ${vars.NAME}, with nothing else between the braces: correct it, or %s", literal)
	case v == nil:
		x.refuse(at, "there is no variable %q: %s, or %s", name, x.advice(), literal)
	case v.state == resolving:
		x.refuse(at, "the variables form a cycle: %s -> %s: give one of them a value",
			strings.Join(x.trail[slices.Index(x.trail, name):], " -> "), name)
	case yamlfile.IsNull(v.value):
		x.refuse(at, `the variable %s, %s, has no value: give it one in a later layer, a fleet or this run, or "" `+
			`for empty text`, name, v.origin)
	default:
		if x.resolve(name); !x.exceeded() {
			return v.value
		}
	}
	return nil
}

func (x *expansion) advice() string {
	const mostListed = 20
	if len(x.order) == 0 || len(x.order) > mostListed {
		return "add it to vars"
	}
	return "add it to vars, use one of " + strings.Join(x.order, ", ")
}
