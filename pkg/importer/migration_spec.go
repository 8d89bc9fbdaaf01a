package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing/fstest"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model"
	"github.com/clusterctl/clusterctl/model/sops"
	"github.com/clusterctl/clusterctl/model/sources"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/importer/internal/tree"
	"github.com/clusterctl/clusterctl/tasks/kube"
)

// lineWidth is about how long a list or a mapping may be to stand on one line.
const lineWidth = 90

// finish leaves out the entries that a spec cannot have, orders the others, and prints the spec.
func (m *migration) finish(what string) (*Result, error) {
	if err := cmp.Or(context.Cause(m.ctx), errors.Join(m.errs...)); err != nil {
		return nil, err
	}
	m.entries = slices.DeleteFunc(m.entries, func(e *manifest) bool {
		_, _, err := m.load(e)
		if err != nil {
			// The place is in a spec that nobody sees.
			cause := regexp.MustCompile(`(?m)^.*?spec\.manifests\[0]\.?`).ReplaceAllString(err.Error(), "")
			m.skip(e.from, e.subject, "as an entry it is refused: %s", strings.ReplaceAll(cause, "\n", "; "))
		}
		return err != nil
	})
	if len(m.entries) == 0 {
		return nil, errors.New(strings.Join(append([]string{"there is no " + what + " to import"},
			m.result.LeftOut...), "\n"))
	}
	m.order()
	for _, e := range m.entries {
		m.result.Files = append(m.result.Files, e.files...)
		for _, reason := range e.fixes {
			at := e.from
			at.path = ""
			at.note("%s: the entry %s is suspended until you complete it: %s", e.subject, e.Name, reason)
		}
	}
	var err error
	if m.result.Spec, err = m.specOf(m.entries...); err != nil {
		return nil, err
	}
	m.report()
	return &m.result, nil
}

func (m *migration) specOf(entries ...*manifest) ([]byte, error) {
	c := conversion{}
	c.start(m.Name, value{})
	if len(m.varsFrom) > 0 {
		var files []any
		for _, file := range m.varsFrom {
			files = append(files, map[string]any{"file": file})
		}
		c.set(value{}, compact(valuesNode(files)), "varsFrom")
	}
	c.set(value{}, section{}, "spec", "kubernetes")
	c.set(value{}, m.kubeContext, "spec", "kubernetes", "context")
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for _, e := range entries {
		node := &yaml.Node{}
		if err := node.Encode(e); err != nil {
			return nil, err
		}
		for _, field := range node.Content {
			compact(field)
		}
		for _, reason := range e.fixes {
			node.HeadComment += "FIXME, and then remove suspend: " + strings.Join(strings.Fields(reason), " ") + "\n"
		}
		node.HeadComment = strings.TrimSpace(node.HeadComment)
		list.Content = append(list.Content, node)
	}
	c.set(value{}, list, "spec", "manifests")
	return c.print()
}

// compact puts each short list or mapping of plain values on one line.
func compact(node *yaml.Node) *yaml.Node {
	width := 0
	for _, child := range node.Content {
		if width += len(compact(child).Value) + len(", "); child.Kind != yaml.ScalarNode ||
			strings.Contains(child.Value, "\n") {
			width += lineWidth
		}
	}
	if node.Kind != yaml.ScalarNode && width < lineWidth {
		node.Style = yaml.FlowStyle
	}
	return node
}

// load reads a spec of one entry as the other commands will, once its files are written.
func (m *migration) load(e *manifest) (*v1.Cluster, sources.Sources, error) {
	files := tree.Overlay{Base: m.Files, Added: fstest.MapFS{}}
	for _, file := range slices.Concat(m.result.Files, e.files) {
		files.Added[path.Join(".", sources.Join(m.Dir, file.Name))] = &fstest.MapFile{Data: file.Data}
	}
	from := sources.Sources{Files: files, Dir: m.Dir, Fetch: m.Fetch, Unchecked: func(string) {},
		Decrypt: func(context.Context, string, []byte) ([]byte, error) { return nil, sops.ErrNoKey }}
	spec, err := m.specOf(e)
	if err != nil {
		return nil, from, err
	}
	cluster, err := v1.Loader{Dir: path.Join("/", m.Dir), Files: files, Vars: m.supplied}.Load("the entry", spec)
	return cluster, from, err
}

// render returns the objects of an entry's chart, before any patch.
func (m *migration) render(e *manifest) (objects []object, _ error) {
	bare := *e
	bare.Extra, bare.ValuesFrom, bare.Exclude, bare.Patches, bare.Protect = nil, nil, nil, nil, nil
	bare.CreateNamespace, bare.Suspend = false, false
	cluster, from, err := m.load(&bare)
	if err != nil {
		return nil, err
	}
	graph, err := model.BuildFrom(m.ctx, cluster, from)
	if err != nil {
		return nil, errors.New(regexp.MustCompile(`the entry:\d+: (addon \S+ )?`).ReplaceAllString(err.Error(), ""))
	}
	for _, task := range graph.Tasks() {
		if rendered, ok := task.(*kube.Manifest); ok {
			file, _, _ := strings.Cut(rendered.Source, ":")
			objects = append(objects, newObject(tree.Object{File: file, Content: rendered.Object.Object}, e.Namespace))
		}
	}
	return objects, nil
}

// add gives an entry a name that no other has, and adds it to the spec. The namespace tells namesakes apart.
func (m *migration) add(e *manifest, name, namespace string) *manifest {
	label := func(text string) string {
		const room = 49 // A release's name has 53 characters, and a number may follow.
		text = strings.Trim(regexp.MustCompile(`[^a-z0-9-]+`).ReplaceAllString(strings.ToLower(text), "-"), "-")
		return cmp.Or(strings.TrimRight(text[:min(len(text), room)], "-"), "app")
	}
	base := label(name)
	if m.names[base] && namespace != "" && namespace != name {
		base = label(namespace + "-" + name)
	}
	e.Name = base
	for n := 2; m.names[e.Name]; n++ {
		e.Name = base + "-" + strconv.Itoa(n)
	}
	m.names[e.Name], m.entries = true, append(m.entries, e)
	return e
}

func (m *migration) remove(e *manifest) {
	delete(m.names, e.Name)
	m.entries = slices.DeleteFunc(m.entries, func(other *manifest) bool { return other == e })
}

// order writes each entry's dependsOn, without what follows from the rest, and sorts the entries after it.
func (m *migration) order() {
	edges := map[*manifest][]*manifest{}
	for _, e := range m.entries {
		edges[e] = []*manifest{}
	}
	// reach adds what an entry waits for, and then the entry.
	var reach func(e *manifest, seen map[*manifest]bool, visit func(*manifest)) map[*manifest]bool
	reach = func(e *manifest, seen map[*manifest]bool, visit func(*manifest)) map[*manifest]bool {
		if !seen[e] {
			seen[e] = true
			for _, next := range edges[e] {
				reach(next, seen, visit)
			}
			visit(e)
		}
		return seen
	}
	link := func(e, other *manifest) bool {
		if other == e || edges[other] == nil || slices.Contains(edges[e], other) {
			return true
		}
		if reach(other, map[*manifest]bool{}, func(*manifest) {})[e] {
			return false
		}
		edges[e] = append(edges[e], other)
		return true
	}
	for _, e := range m.entries {
		for _, other := range e.needs {
			if !link(e, other) {
				m.remark(e.from, "%s does not wait for %s, which waits for it", e.Name, other.Name)
			}
		}
	}
	for _, e := range m.entries {
		for _, other := range e.after {
			link(e, other)
		}
	}
	var sorted []*manifest
	placed := map[*manifest]bool{}
	for _, e := range m.entries {
		implied := map[*manifest]bool{}
		for _, other := range edges[e] {
			for _, further := range edges[other] {
				reach(further, implied, func(*manifest) {})
			}
		}
		for _, other := range edges[e] {
			if !implied[other] {
				e.DependsOn = append(e.DependsOn, other.Name)
			}
		}
		reach(e, placed, func(e *manifest) { sorted = append(sorted, e) })
	}
	m.entries = sorted
}

// sortedKeys is short for what every loop over a mapping needs to give the same spec each time.
func sortedKeys[V any](content map[string]V) []string { return slices.Sorted(maps.Keys(content)) }

func (e *manifest) fix(format string, args ...any) {
	e.Suspend, e.fixes = true, append(e.fixes, fmt.Sprintf(format, args...))
}
