// Package layers makes one YAML document of a file, the files that it extends, and their variables.
//
// It works on parsed nodes, so no value can change a file's structure, and each keeps its file and line. It leaves
// what is malformed in place, for whoever decodes the document to report.
package layers

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/model/yamlfile"
)

// Input is the last layer, and what else goes into the document.
type Input struct {
	Disk Disk
	// Name stands for the file in messages. Dir is its folder, absolute and without links; if it is empty, no file is
	// read.
	Name, Dir string
	Root      *yaml.Node
	// Parse returns the mapping that another layer's file holds.
	Parse func(name string, data []byte) (*yaml.Node, error)
	Shape *Shape
	// Own lists the fields that are never inherited, as paths with dots.
	Own []string
	// OuterVars, a mapping in the file OuterName, win over those of the layers. Overrides win over all.
	OuterName string
	OuterVars *yaml.Node
	Overrides map[string]string
}

// Document is the merged layers. The Line of a node or a problem is a position among its Files. A node that a
// variable went into says so in its LineComment.
type Document struct {
	Root  *yaml.Node
	Files field.Files
	Vars  *Vars
	// Problems, if there are any, make Root unfit for use.
	Problems []field.Problem

	layered bool // references are replaced, as they are not in a lone file without variables
}

func (d *Document) problemf(line int, path, format string, args ...any) {
	if len(d.Problems) < field.MaxProblems {
		d.Problems = append(d.Problems, field.Problem{Line: line, Path: path, Message: fmt.Sprintf(format, args...)})
	}
}

// Merge returns the document. Its error is that of a layer that cannot be parsed. It changes none of the input's nodes.
func Merge(in Input) (*Document, error) {
	d := &Document{Vars: &Vars{byName: map[string]*variable{}}}
	s := stack{Document: d, disk: in.Disk, parse: in.Parse, seen: map[string]bool{}}
	if err := s.push(layer{name: in.Name, dir: in.Dir}, in.Root); err != nil {
		return nil, err
	}
	for _, l := range s.layers {
		d.define(l.vars)
	}
	if in.OuterVars != nil {
		d.define(s.copy(in.OuterVars, in.OuterName))
	}
	d.override(in.Overrides)
	if len(d.Problems) > 0 {
		return d, nil
	}

	d.layered = d.layered || len(d.Vars.order) > 0
	x := &expansion{Vars: d.Vars, problemf: d.problemf, uses: map[*yaml.Node][]string{}}
	if d.layered {
		x.resolveAll()
		for _, l := range s.layers {
			x.walk(l.root)
		}
	}
	d.checkOwn(s.layers, in.Own)
	if len(d.Problems) > 0 {
		return d, nil
	}
	for _, l := range s.layers {
		in.Shape.rebase(l.root, l.dir, in.Dir)
		d.Root = in.Shape.merge(d.Root, l.root)
	}
	x.countUses(d.Root) // only now, since a value that a later layer replaces uses nothing
	d.dropDisabled(in.Shape, d.Root, "")
	d.Vars.addTo(d.Root)
	return d, nil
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
					"is never inherited, so that no cluster is taken for another: set it in %s too", last.name)
				break
			}
		}
	}
}

func isGiven(node *yaml.Node) bool { return !yamlfile.IsNull(node) && node.Value != "" }

func text(value string, line int) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: value, Line: line}
}
