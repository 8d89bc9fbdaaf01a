// Package layers makes one YAML document of a file, the files that it extends, and their variables.
//
// It works on parsed nodes, so no value can change a file's structure, and each keeps its file and line. It leaves
// what is malformed in place, for whoever decodes the document to report.
package layers

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/model/yamlfile"
)

// Input is the last layer, and what else goes into the document.
type Input struct {
	// Name stands for the file in messages. Dir is its folder in Files, absolute and without links. If either is
	// missing, no other file is read.
	Name, Dir string
	Files     fs.FS
	Root      *yaml.Node
	// Parse returns the mapping that another layer's file holds.
	Parse func(name string, data []byte) (*yaml.Node, error)
	Shape *Shape
	// Own lists the fields that are never inherited, as paths with dots.
	Own []string
	// TakesSensitive reports the fields that may hold a sensitive variable, by paths such as .spec.manifests.values.
	TakesSensitive func(path string) bool
	// OuterVars, a mapping in the file OuterName, win over those of the layers. Then come VarFiles, then Overrides.
	OuterName string
	OuterVars *yaml.Node
	VarFiles  []VarFile
	Overrides map[string]string
}

type report struct {
	Files field.Files
	// Problems, if there are any, make the document unfit for use.
	Problems []field.Problem
}

func (r *report) problemf(line int, path, format string, args ...any) {
	if len(r.Problems) < field.MaxProblems {
		r.Problems = append(r.Problems, field.Problem{Line: line, Path: path, Message: fmt.Sprintf(format, args...)})
	}
}

// Document is the merged layers. The Line of a node or a problem is a position among its Files. A node that a
// variable went into says so in its LineComment.
type Document struct {
	report
	Root *yaml.Node
	Vars *Vars

	entryVars []*Vars
}

// Merge returns the document, with either the values of the sensitive variables or their stand-ins.
func (s *Stack) Merge(masked bool) *Document {
	d := &Document{report: report{s.Files, slices.Clip(s.Problems)}, Vars: newVars(s.used)}
	layers, layered := slices.Clone(s.layers), s.layered
	defineFile := func(file varFile) {
		values := file.plain
		if masked {
			values = file.masked
		}
		d.defineFile(file, copyOf(values))
	}
	for i, l := range layers {
		layers[i].root, layered = copyOf(l.root), layered || needsExpansion(l.root)
		for _, place := range l.varsFrom {
			defineFile(s.varFiles[place])
		}
		d.define(d.Vars, copyOf(l.vars), written)
	}
	d.define(d.Vars, copyOf(s.outerVars), written)
	for _, file := range s.varFiles[s.firstOfRun:] {
		defineFile(file)
	}
	if d.override(s.in.Overrides, masked); len(d.Problems) > 0 {
		return d
	}

	x := &expansion{Vars: d.Vars, problemf: d.problemf, uses: map[*yaml.Node][]*variable{}}
	if layered || !d.Vars.IsEmpty() {
		x.resolveAll()
		d.expandEntries(x, layers)
		for _, l := range layers {
			x.walk(l.root)
		}
	}
	if d.checkOwn(layers, s.in.Own); len(d.Problems) > 0 {
		return d
	}
	for _, l := range layers {
		d.Root = s.in.Shape.merge(d.Root, l.root)
	}
	yamlfile.Each(d.Root, func(node *yaml.Node) {
		inherit(nil, node)
		use(x.uses[node]) // only now, since a value that a later layer replaces uses nothing
	})
	if s.HasSecrets() {
		d.checkSensitive(d.Root, "", "", s.in.TakesSensitive)
	}
	d.dropDisabled(s.in.Shape, d.Root, "")
	s.rebase(s.in.Shape, d.Root)
	for _, entry := range entriesOf(d.Root) {
		d.entryVars = append(d.entryVars, d.scopeOf(d.Vars, entry, resolved))
	}
	d.Vars.addTo(d.Root)
	return d
}

// HasSensitive reports whether a sensitive variable has gone into the field at a path such as .spec.manifests.0.
func (d *Document) HasSensitive(path string) bool {
	node := descend(d.Root, path)
	return node != nil && holdsSensitive(node)
}

// checkOwn keeps one cluster's identity from reaching another through a layer that they share.
func (d *Document) checkOwn(layers []layer, paths []string) {
	last := layers[len(layers)-1]
	for _, path := range paths {
		keys := strings.Split(path, ".")
		if isGiven(yamlfile.Find(last.root, keys...)) {
			continue
		}
		for _, l := range slices.Backward(layers) {
			if node := yamlfile.Find(l.root, keys...); isGiven(node) {
				d.problemf(node.Line, path,
					"is not inherited from a layer, so that two clusters cannot be confused: set it in %s too",
					last.name)
				break
			}
		}
	}
}

func isGiven(node *yaml.Node) bool { return !yamlfile.IsNull(node) && node.Value != "" }

func text(value string, line int) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: value, Line: line}
}
