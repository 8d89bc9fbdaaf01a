package layers

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/model/yamlfile"
)

const (
	// prefix starts a reference. With another $ before it, it is only text.
	prefix      = "${vars."
	defaultMark = ":-"
	// notePrefix starts the comment of a node that a variable went into.
	notePrefix = "vars."
)

// expansion replaces references in place.
type expansion struct {
	*Vars
	size     // of what has been put in
	problemf func(line int, path, format string, args ...any)
	// uses has the variables that went into each node. A node that is in it is final.
	uses   map[*yaml.Node][]*variable
	path   []string
	trail  []*variable  // those being resolved
	active []*yaml.Node // the values being replaced
}

// Substitute replaces the references in a parsed file, and returns about how many bytes that added, or the first
// problem.
func (v *Vars) Substitute(root *yaml.Node) (added int, first *field.Problem) {
	return v.expand(func(x *expansion) { x.walk(root) })
}

func (v *Vars) expand(walk func(*expansion)) (added int, first *field.Problem) {
	x := &expansion{Vars: v, uses: map[*yaml.Node][]*variable{},
		problemf: func(line int, path, format string, args ...any) {
			if first == nil {
				first = &field.Problem{Line: line, Path: path, Message: fmt.Sprintf(format, args...)}
			}
		}}
	walk(x)
	for _, variables := range x.uses {
		use(variables)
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
			name, _, _ = strings.Cut(name, defaultMark)
			if known, _ := v.find(name); closed && known != nil && namePattern().MatchString(name) &&
				!strings.HasSuffix(before, "$") {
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
		x.resolve(x.byName[name])
	}
}

// resolve replaces the references in a variable's own value.
func (x *expansion) resolve(v *variable) {
	if v.state != written {
		return
	}
	v.state = resolving
	x.within(v, v.value)
	yamlfile.Each(v.value, func(node *yaml.Node) {
		inherit(nil, node)
		v.uses = append(v.uses, x.uses[node]...)
	})
	v.state = resolved
}

// within replaces the references in a variable's value, or in a part of it.
func (x *expansion) within(v *variable, part *yaml.Node) {
	scope, path := x.Vars, x.path
	x.Vars, x.path, x.trail = v.scope, []string{"vars.", v.name}, append(x.trail, v)
	x.walk(part)
	x.Vars, x.path, x.trail = scope, path, x.trail[:len(x.trail)-1]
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
		isSensitive(node) || x.exceeded() {
		return
	}
	if _, isFinal := x.uses[node]; isFinal {
		return
	}
	x.active = append(x.active, node)
	defer func() { x.active = x.active[:len(x.active)-1] }()
	var out strings.Builder
	var used []*variable
	result := text("", 0)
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
		reference, after, closed := strings.Cut(after, "}")
		v, value := x.lookup(node, reference, closed)
		if v != nil && !slices.Contains(used, v) {
			used = append(used, v)
		}
		switch {
		case value == nil:
			x.keep(node) // so that it is reported once
			return
		case isValue && !isTagged && len(node.Value) == len(prefix+reference+"}"):
			x.put(node, value, used)
			return
		case value.Kind != yaml.ScalarNode:
			x.refuse(node, "the variable %s is a list or a mapping, so it cannot be part of a longer text: use the "+
				"reference as the whole value",
				reference)
			return
		case isSensitive(value):
			result.FootComment = sensitiveMark
		}
		out.WriteString(value.Value)
		rest = after
	}
	result.Value = out.String()
	x.put(node, result, used)
}

// keep makes a node final as it is.
func (x *expansion) keep(node *yaml.Node) {
	if _, isFinal := x.uses[node]; !isFinal {
		x.uses[node] = nil
	}
}

func (x *expansion) put(node, value *yaml.Node, used []*variable) {
	var notes []string
	for _, v := range used {
		notes = append(notes, notePrefix+v.name+" is "+v.origin)
	}
	slices.Sort(notes)
	note, anchor := strings.Join(notes, ", "), node.Anchor
	*node = *clone(value, func(copied *yaml.Node) {
		x.add(copied)
		x.uses[copied], copied.Line, copied.LineComment = used, node.Line, note
	})
	if x.uses[node], node.Anchor = used, anchor; x.exceeded() {
		x.refuse(node, "the variables expand past the limit of %d values or %d MiB: use smaller ones, or fewer",
			maxValues, maxText>>20)
	}
}

// lookup returns what a reference stands for, or reports why there is nothing. It quotes nothing but a name.
func (x *expansion) lookup(at *yaml.Node, reference string, closed bool) (*variable, *yaml.Node) {
	const literal = "write $${vars. if this is only text"
	name, fallback, hasDefault := strings.Cut(reference, defaultMark)
	if !closed || !referencePattern().MatchString(name) || strings.Contains(fallback, prefix) {
		x.refuse(at, "a reference is ${vars.NAME} or ${vars.NAME:-TEXT}, with nothing else between the braces: "+
			"correct it, or %s", literal)
		return nil, nil
	}
	v, path := x.find(name)
	if v != nil && v.scope.parent != nil && len(x.trail) > 0 && x.trail[len(x.trail)-1] == v {
		if outer, outerPath := v.scope.parent.find(name); outer != nil { // An entry builds on the spec's variable.
			v, path = outer, outerPath
		}
	}
	var value *yaml.Node
	if v != nil {
		x.resolve(v)
		value = descend(v.value, path)
	}
	if v != nil && v.state == resolving {
		// One key of a mapping may use another.
		if x.isActive(value) || value == nil && x.isActive(v.value) && v.value.Kind == yaml.ScalarNode {
			x.refuseCycle(at, v)
			return nil, nil
		} else if value != nil {
			x.within(v, value)
		}
	}
	switch {
	case x.exceeded():
	case hasDefault && (yamlfile.IsNull(value) || value.Kind == yaml.ScalarNode && value.Value == ""):
		return v, typed(fallback, &yaml.Node{Kind: yaml.ScalarNode})
	case v == nil:
		x.refuse(at, "there is no variable %q: %s, or %s", name, x.advice(), literal)
	case value == nil:
		x.refuse(at, "the variable %s, %s, has no %q in it: correct the path, or give a default after :-", v.name,
			v.origin, path[1:])
	case yamlfile.IsNull(value):
		x.refuse(at, `the variable %s, %s, has no value: give it one in a later layer, a fleet or this run, or "" `+
			`for empty text`, name, v.origin)
	default:
		return v, value
	}
	return nil, nil
}

var referencePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\w[\w./-]{0,255}$`) })

func (x *expansion) isActive(value *yaml.Node) bool {
	return value != nil && (slices.Contains(x.active, value) || slices.ContainsFunc(value.Content, x.isActive))
}

func (x *expansion) refuseCycle(at *yaml.Node, v *variable) {
	var names []string
	for _, step := range x.trail[slices.Index(x.trail, v):] {
		names = append(names, step.name)
	}
	x.refuse(at, "the variables form a cycle: %s -> %s: give one of them a value", strings.Join(names, " -> "), v.name)
}

func (x *expansion) advice() string {
	const mostListed = 20
	names := x.order
	if x.parent != nil {
		names = slices.Concat(names, x.parent.order)
	}
	if len(names) == 0 || len(names) > mostListed {
		return "add it to vars"
	}
	return "add it to vars, use one of " + strings.Join(names, ", ")
}
