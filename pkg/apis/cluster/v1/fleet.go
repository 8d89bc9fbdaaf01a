package v1

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/pkg/yamlfile"
)

// ErrFleet is wrapped by the error of [Load] about a file that is for [LoadFleet].
var ErrFleet = errors.New("this is a fleet, not the spec of one cluster")

const (
	fleetKind  = "Fleet"
	maxMembers = 5000
)

// Fleet is a set of clusters that are planned together, and changed in stages.
type Fleet struct {
	// APIVersion is the version of this format.
	APIVersion string `json:"apiVersion" required:"true" enum:"clusterctl.dev/v1"`
	// Kind is the kind of document.
	Kind string `json:"kind" required:"true" enum:"Fleet"`
	// Metadata names the fleet.
	Metadata FleetMetadata `json:"metadata" required:"true"`
	// Spec lists its clusters.
	Spec FleetSpec `json:"spec" required:"true"`
}

// FleetMetadata names a fleet.
type FleetMetadata struct {
	// Name is the fleet's name in reports.
	Name string `json:"name" required:"true"`
}

// FleetSpec lists a fleet's clusters.
type FleetSpec struct {
	// Stages are changed in order. One starts when the one before is applied and ready.
	Stages []Stage `json:"stages" required:"true"`
}

// Stage is one step of a rollout.
type Stage struct {
	// Name is the stage's name in reports, and for choosing it.
	Name string `json:"name" required:"true"`
	// Parallel is how many of its clusters are written at once.
	Parallel int `json:"parallel" default:"1" min:"1" max:"100"`
	// Clusters are its members, which start in this order.
	Clusters []Member `json:"clusters" required:"true"`
}

// Member is one cluster of a fleet.
type Member struct {
	// File is the cluster's spec, relative to the fleet's folder unless it is absolute.
	File string `json:"file" required:"true"`
	// Vars win over those of the spec and its layers.
	Vars map[string]any `json:"vars"`

	fleet string
	node  *yaml.Node
}

// Source returns "file:line" for a member that [LoadFleet] has read.
func (m *Member) Source() string { return fmt.Sprintf("%s:%d", m.fleet, m.node.Line) }

// isFleet also knows one whose kind is missing or misspelt, so that this is the mistake that is reported.
func isFleet(document *yaml.Node) bool {
	kind, spec := lookup(document, "kind"), lookup(document, "spec")
	return kind != nil && closest(kind.Value, []string{fleetKind}) != "" || spec != nil && lookup(spec, "stages") != nil
}

// LoadFleet reads and checks a fleet's own file, with errors like those of [Load]. [Loader] reads its members.
func LoadFleet(name string, data []byte) (*Fleet, error) {
	documents, err := parse(name, data)
	if err != nil {
		return nil, err
	}
	root, fleet := newRoot(name), &Fleet{}
	root.problems.kind = reflect.TypeFor[Fleet]()
	root.place(documents[0])
	if len(documents) > 1 {
		root.errorAt(documents[1].Line, "a second document: a fleet is one document, and each member's spec is a file of its own")
	}
	decode(root, documents[0], reflect.ValueOf(fleet).Elem(), "")
	fleet.validate(root.child("spec").child("stages"))
	if err := root.problems.err(); err != nil {
		return nil, err
	}
	for i, stage := range lookup(lookup(documents[0], "spec"), "stages").Content {
		for j, node := range lookup(stage, "clusters").Content {
			member := &fleet.Spec.Stages[i].Clusters[j]
			member.fleet, member.node = name, node
		}
	}
	return fleet, nil
}

func (f *Fleet) validate(at field) {
	members := 0
	for i, stage := range f.Spec.Stages {
		if members += len(stage.Clusters); members > maxMembers || i == maxMembers {
			at.errorf("a fleet has at most %d clusters: split it", maxMembers)
			return
		}
		name := at.index(i).child("name")
		checkLabel(name, stage.Name)
		if first := slices.IndexFunc(f.Spec.Stages, func(s Stage) bool { return s.Name == stage.Name }); first < i {
			name.errorf("%q is already the name of the stage on line %s: choose another", stage.Name, at.index(first).lineFrom(name))
		}
		for j, member := range stage.Clusters {
			checkLocal(at.index(i).child("clusters").index(j).child("file"), member.File, "check the spec in, and give its path")
		}
	}
}

// variables returns the file and the node of the member's variables, if it has any.
func (m *Member) variables() (file string, vars *yaml.Node) {
	if m == nil || m.node == nil || yamlfile.IsNull(lookup(m.node, "vars")) {
		return "", nil
	}
	return m.fleet, lookup(m.node, "vars")
}
