package v1

import (
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/decode"
	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/model/yamlfile"
	"github.com/clusterctl/clusterctl/upup/suggest"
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
	// Spec lists the fleet's clusters, in stages.
	Spec FleetSpec `json:"spec" required:"true"`
}

// FleetMetadata names a fleet.
type FleetMetadata struct {
	// Name is the fleet's name in reports.
	Name string `json:"name" required:"true"`
}

// FleetSpec lists a fleet's clusters.
type FleetSpec struct {
	// Stages are updated in order. A stage starts when the previous stage is applied and ready.
	Stages []Stage `json:"stages" required:"true"`
}

// Stage is one step of a rollout.
type Stage struct {
	// Name is the stage's name, as used in reports and with --stage.
	Name string `json:"name" required:"true"`
	// Parallel is how many of the stage's clusters are updated at the same time.
	Parallel int `json:"parallel" default:"1" min:"1" max:"100"`
	// Clusters lists the stage's members, which are started in this order.
	Clusters []Member `json:"clusters" required:"true"`
}

// Member is one cluster of a fleet.
type Member struct {
	// File is the cluster's spec, relative to the fleet's folder unless it is absolute.
	File string `json:"file" required:"true"`
	// Vars sets variables for this member. They override those of its spec and layers.
	Vars map[string]any `json:"vars"`

	fleet string
	node  *yaml.Node
}

// Source returns "file:line" for a member that [LoadFleet] has read.
func (m *Member) Source() string { return fmt.Sprintf("%s:%d", m.fleet, m.node.Line) }

// isFleet also knows one whose kind is missing or misspelt, so that this is the mistake that is reported.
func isFleet(document *yaml.Node) bool {
	kind := yamlfile.Find(document, "kind")
	return kind != nil && suggest.Closest(kind.Value, []string{fleetKind}) != "" ||
		yamlfile.Find(document, "spec", "stages") != nil
}

// LoadFleet reads and checks a fleet's own file, with errors like those of [Load]. [Loader] reads its members.
func LoadFleet(name string, data []byte) (*Fleet, error) {
	documents, err := parse(name, data)
	if err != nil {
		return nil, err
	}
	root := field.Root(name)
	if len(documents) > 1 {
		root.ErrorAt(documents[1].Line,
			"the file has a second YAML document: a fleet is one document, and each member's spec is a file of its own")
	}
	fleet := decode.Document[Fleet](root, documents[0])
	fleet.validate(root.Child("spec.stages"))
	if err := errorOf(root); err != nil {
		return nil, err
	}
	for i, stage := range yamlfile.Find(documents[0], "spec", "stages").Content {
		for j, node := range yamlfile.Find(stage, "clusters").Content {
			member := &fleet.Spec.Stages[i].Clusters[j]
			member.fleet, member.node = name, node
		}
	}
	return fleet, nil
}

func (f *Fleet) validate(at field.Field) {
	members := 0
	for i, stage := range f.Spec.Stages {
		if members += len(stage.Clusters); members > maxMembers || i == maxMembers {
			at.Errorf("a fleet has at most %d clusters: split it", maxMembers)
			return
		}
		name := at.Index(i).Child("name")
		checkLabel(name, stage.Name)
		if first := slices.IndexFunc(f.Spec.Stages, func(s Stage) bool { return s.Name == stage.Name }); first < i {
			name.Errorf("%q is already the name of the stage on line %s: choose another", stage.Name,
				at.Index(first).LineFrom(name))
		}
		for j, member := range stage.Clusters {
			checkLocal(at.Index(i).Child("clusters").Index(j).Child("file"), member.File,
				"check the spec in, and give its path")
		}
	}
}

// variables returns the file and the node of the member's variables, if it has any.
func (m *Member) variables() (file string, vars *yaml.Node) {
	if m == nil || m.node == nil || yamlfile.IsNull(yamlfile.Find(m.node, "vars")) {
		return "", nil
	}
	return m.fleet, yamlfile.Find(m.node, "vars")
}
