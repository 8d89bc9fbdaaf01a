package export

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/clusterctl/clusterctl/upup"
)

// diagram is a graph as it is drawn. Nodes are numbered so that each comes after its dependencies.
type diagram struct {
	keys    []upup.Key
	groups  []string
	members map[string][]int
	arrows  []arrow
}

// arrow leads from a task to one that comes after it.
type arrow struct {
	from, to int
	kind     arrowKind
}

type arrowKind int

const (
	whenReady arrowKind = iota
	whenWritten
	givesValue
)

func diagramOf(graph *upup.Graph) *diagram {
	d := &diagram{members: map[string][]int{}}
	index := map[upup.Key]int{}
	var dependencies [][]int
	for to, task := range graph.Tasks() {
		meta := task.Meta()
		index[meta.Key], d.keys = to, append(d.keys, meta.Key)
		if d.members[meta.Group] == nil {
			d.groups = append(d.groups, meta.Group)
		}
		d.members[meta.Group] = append(d.members[meta.Group], to)

		var direct []int
		for _, key := range meta.Dependencies() {
			direct = append(direct, index[key])
		}
		slices.Sort(direct)
		direct = slices.Compact(direct)
		implied := ancestors(dependencies, direct)
		direct = slices.DeleteFunc(direct, func(from int) bool { return implied[from] && d.keys[from] != meta.Input })
		dependencies = append(dependencies, direct)
		for _, from := range direct {
			kind := whenWritten
			if d.keys[from] == meta.Input {
				kind = givesValue
			} else if slices.Contains(meta.Needs, d.keys[from]) {
				kind = whenReady
			}
			d.arrows = append(d.arrows, arrow{from, to, kind})
		}
	}
	return d
}

// ancestors returns what the sorted nodes depend on, as far back as the first of them. An arrow from one of those
// would add only clutter.
func ancestors(dependencies [][]int, nodes []int) map[int]bool {
	found := map[int]bool{}
	for queue := slices.Clone(nodes); len(queue) > 0; queue = queue[1:] {
		for _, node := range dependencies[queue[0]] {
			if node >= nodes[0] && !found[node] {
				found[node], queue = true, append(queue, node)
			}
		}
	}
	return found
}

// label returns a node's kind, without its API group, and its name.
func label(key upup.Key) (kind, name string) {
	kind, name, _ = strings.Cut(string(key), "/")
	kind, _, _ = strings.Cut(kind, ".")
	return kind, name
}

// escapeLabel writes as a numbered entity whatever could be syntax in either language.
func escapeLabel(text, entityFormat string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case !unicode.IsGraphic(r):
			out.WriteRune(unicode.ReplacementChar)
		case unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" ./-", r):
			out.WriteRune(r)
		default:
			fmt.Fprintf(&out, entityFormat, r)
		}
	}
	return out.String()
}

// DOT returns the graph for Graphviz.
func DOT(graph *upup.Graph) string {
	escape := func(text string) string { return strings.ReplaceAll(escapeLabel(text, "&#%d;"), "&#92;", `\\`) }
	d := diagramOf(graph)
	var out strings.Builder
	out.WriteString(`digraph tasks {
  graph [rankdir=LR, nodesep=0.12, ranksep=0.6, fontname="Helvetica-Bold", labeljust=l, ` +
		`style="rounded,filled", color="#b6c2cf", fillcolor="#f3f6f9"]
  node [shape=box, style="rounded,filled", fillcolor=white, color="#57606a", fontname=Helvetica, ` +
		`fontsize=11, height=0.4]
  edge [color="#57606a", arrowsize=0.7, fontname=Helvetica, fontsize=10]
`)
	for i, group := range d.groups {
		fmt.Fprintf(&out, "  subgraph cluster_%d {\n    label=\"%s\"\n", i, escape(group))
		for _, node := range d.members[group] {
			kind, name := label(d.keys[node])
			fmt.Fprintf(&out, "    n%d [label=\"%s\\n%s\", tooltip=\"%s\"]\n", node, escape(kind), escape(name),
				escape(string(d.keys[node])))
		}
		out.WriteString("  }\n")
	}
	styles := [...]string{whenReady: "", whenWritten: " [style=dashed]", givesValue: " [style=bold, label=value]"}
	for _, a := range d.arrows {
		fmt.Fprintf(&out, "  n%d -> n%d%s\n", a.from, a.to, styles[a.kind])
	}
	return out.String() + "}\n"
}

// Mermaid returns the graph as a Mermaid flowchart.
func Mermaid(graph *upup.Graph) string {
	escape := func(text string) string { return escapeLabel(text, "#%d;") }
	d := diagramOf(graph)
	var out strings.Builder
	out.WriteString("flowchart LR\n")
	for i, group := range d.groups {
		fmt.Fprintf(&out, "  subgraph g%d[\"%s\"]\n", i, escape(group))
		for _, node := range d.members[group] {
			kind, name := label(d.keys[node])
			fmt.Fprintf(&out, "    n%d[\"%s<br>%s\"]\n", node, escape(kind), escape(name))
		}
		out.WriteString("  end\n")
	}
	styles := [...]string{whenReady: "-->", whenWritten: "-.->", givesValue: "==>|value|"}
	for _, a := range d.arrows {
		fmt.Fprintf(&out, "  n%d %s n%d\n", a.from, styles[a.kind], a.to)
	}
	return out.String()
}
