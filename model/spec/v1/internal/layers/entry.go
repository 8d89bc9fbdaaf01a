package layers

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/yamlfile"
)

// entriesOf returns the items of spec.manifests, which may have variables of their own.
func entriesOf(root *yaml.Node) []*yaml.Node {
	if list := yamlfile.Field(root, "spec", "manifests"); list.Kind == yaml.SequenceNode {
		return list.Content
	}
	return nil
}

// expandEntries replaces the references in the entries that have variables of their own in any layer.
func (d *Document) expandEntries(x *expansion, layers []layer) {
	global, scopes := x.Vars, map[string]*Vars{}
	each := func(visit func(entry *yaml.Node, name string)) {
		for _, l := range layers {
			for i, entry := range entriesOf(l.root) {
				x.path = []string{"spec.manifests[" + strconv.Itoa(i) + "]"}
				if name := yamlfile.Find(entry, "name"); name != nil {
					visit(entry, name.Value)
				}
			}
		}
		x.Vars, x.path = global, nil
	}
	// A name says which entries are one, so it can use only the variables beside it.
	each(func(entry *yaml.Node, name string) {
		if !strings.Contains(name, prefix) {
			return
		}
		x.Vars = d.scopeOf(global, copyOf(entry), written)
		x.replace(yamlfile.Find(entry, "name"), true)
	})
	each(func(entry *yaml.Node, name string) {
		if vars := yamlfile.Find(entry, "vars"); vars != nil {
			x.Vars = global
			x.replace(vars, true) // They may all come from one variable.
			scopes[name] = cmp.Or(scopes[name], global.child())
			d.define(scopes[name], vars, written)
		}
	})
	each(func(entry *yaml.Node, name string) {
		if x.Vars = scopes[name]; x.Vars == nil {
			return
		}
		x.resolveAll()
		if vars := yamlfile.Find(entry, "vars"); vars != nil { // A later layer has replaced what is left there.
			yamlfile.Each(vars, x.keep)
		}
		x.walk(entry)
	})
}

func (d *Document) scopeOf(global *Vars, entry *yaml.Node, state state) *Vars {
	vars := yamlfile.Find(entry, "vars")
	if vars == nil {
		return global
	}
	scope := global.child()
	d.define(scope, vars, state)
	return scope
}

// EntryVars returns the variables that an item of spec.manifests sees.
func (d *Document) EntryVars(index int) *Vars { return d.entryVars[index] }

// needsExpansion reports whether a lone file without variables has something that only expansion gives a meaning.
func needsExpansion(root *yaml.Node) (needs bool) {
	yamlfile.Each(root, func(node *yaml.Node) {
		_, rest, _ := strings.Cut(node.Value, prefix)
		reference, _, _ := strings.Cut(rest, "}")
		needs = needs || strings.Contains(reference, defaultMark)
	})
	return needs || slices.ContainsFunc(entriesOf(root), func(entry *yaml.Node) bool {
		return yamlfile.Find(entry, "vars") != nil
	})
}

// WithFluxValues returns the root with Flux's references replaced in the values and patches of the entries that ask for
// that, as Flux replaces them in a HelmRelease. Root itself keeps them, so that it can be printed.
func (d *Document) WithFluxValues() *yaml.Node {
	root := d.Root
	for i, entry := range entriesOf(d.Root) {
		if !strings.EqualFold(yamlfile.Field(entry, "substitute").Value, "flux") {
			continue
		}
		if root == d.Root {
			root = cloneWithNotes(d.Root)
		}
		entry = entriesOf(root)[i]
		parts := []*yaml.Node{yamlfile.Field(entry, "values")}
		for _, patch := range yamlfile.Field(entry, "patches").Content {
			parts = append(parts, yamlfile.Field(patch, "patch"), yamlfile.Field(patch, "jsonPatch"))
		}
		for _, part := range parts {
			if _, problem := d.EntryVars(i).SubstituteAsFlux(part); problem != nil {
				d.problemf(problem.Line, "spec.manifests["+strconv.Itoa(i)+"]", "%s", problem.Message)
			}
		}
	}
	return root
}

func cloneWithNotes(node *yaml.Node) *yaml.Node {
	out := *node
	out.Content = slices.Clone(node.Content)
	for i, child := range out.Content {
		out.Content[i] = cloneWithNotes(child)
	}
	return &out
}
