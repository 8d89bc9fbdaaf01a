package tasks

import (
	"cmp"
	"encoding/json"

	"github.com/clusterctl/clusterctl/upup"
)

// Stored is a task as a revision holds it. It leaves out where the task was written and the order that can be inferred,
// so that one change to a spec is one change to its revision.
type Stored struct {
	Addon string `json:"addon,omitempty"`
	// Type is the task's key in [Types].
	Type string          `json:"type,omitempty"`
	Spec json.RawMessage `json:"spec,omitempty"`
	// Sensitive has the sensitive values that Spec leaves out, and is kept apart from it. It is nil if there are none,
	// or if they cannot be had.
	Sensitive json.RawMessage `json:"-"`
}

// Store returns the stored form of a task. spec must hold only what JSON can express.
func Store(addon, taskType string, spec any) Stored {
	text, _ := json.Marshal(spec)
	return Stored{Addon: addon, Type: taskType, Spec: text}
}

// Types registers the task types of a target, by the name that [TypeOf] gives each. A type that only reads is never
// stored, and has a nil decoder.
type Types map[string]Decoder

// Decoder undoes [Task.Encode].
type Decoder func(Stored, Revision) (Task, error)

// TypeOf returns the name of a task's type.
func TypeOf(task upup.Task) string {
	meta := task.Meta()
	return cmp.Or(meta.Type, meta.Key.Type())
}

// Revision is what a [Decoder] may know about the revision that holds its task.
type Revision struct {
	// Source stands in for the file and line of each task.
	Source string
	// Zones are the revision's DNS zones.
	Zones []Zone
	// Present returns those of the keys that the revision has a task for.
	Present func([]upup.Key) []upup.Key
	// Follow adds the task that reads the addresses to the graph, and returns its key.
	Follow func(AddressSource) upup.Key
	// DependsOn notes that an addon comes after others.
	DependsOn func(addon string, others []string)
}

// AddressSource says where in the cluster a task takes its addresses from. At most one field is set. Revisions store
// it.
type AddressSource struct {
	// Service is "namespace/name".
	Service string `json:"service,omitempty"`
	Nodes   *Nodes `json:"nodes,omitempty"`
	Host    *Host  `json:"host,omitempty"`
}

// Host is a host name, and the Ingresses and routes that ask for it.
type Host struct {
	Name string `json:"name"`
	// Addon is that of the first of the objects.
	Addon   string     `json:"addon"`
	Objects []upup.Key `json:"objects"`
	// Gateways are those that the routes refer to. They need not be tasks.
	Gateways []upup.Key `json:"gateways,omitempty"`
}

// Nodes selects the addresses of one type from the nodes that match a label selector.
type Nodes struct {
	Selector    string `json:"selector"`
	AddressType string `json:"addressType"`
}
