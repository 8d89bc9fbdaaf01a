// Package record is what the cluster remembers about an addon beyond its objects: the state of its release, the values
// that its chart has generated, and the hooks that have yet to run. Every later version must be able to read it.
//
// The model decides what a release's next record holds. The Kubernetes target stores that before the first write, and
// notes in it how far the run came.
package record

import (
	"encoding/json"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Operation is why an addon's hooks run. After "pre-" or "post-" it is the name of an event.
type Operation string

const (
	Install Operation = "install"
	Upgrade Operation = "upgrade"
	Delete  Operation = "delete"
)

// Record is what is stored for one addon.
type Record struct {
	Format int `json:"format"`
	// Addon is the entry that last used the record.
	Addon string `json:"-"`
	Release

	// Pending is the operation that a run began and none has finished.
	Pending Operation `json:"owed,omitempty"`
	// Adopting is set until a takeover from another tool has finished.
	Adopting bool `json:"adopting,omitempty"`
	// Hooks is a digest of the upgrade hooks, as they were when nothing was pending.
	Hooks string `json:"hooks,omitempty"`
	// DeleteHooks are those that have yet to run. Objects tells a renamed addon from a removed one.
	DeleteHooks []Hook              `json:"deleteHooks,omitempty"`
	Objects     inventory.Addresses `json:"objects,omitempty"`
	// Disowned lists the objects that live on without our marks, and may use the generated values. Format 1 has only
	// Retained, which does not say what lives on.
	Disowned []upup.Key `json:"disowned,omitempty"`
	Retained bool       `json:"retained,omitempty"`
}

// Release is the part of a record that a chart is rendered with.
type Release struct {
	// ID is empty for an addon that is no chart, and in format 1.
	ID ID `json:"release,omitzero"`
	// State is nil if the release is not installed, or was last applied by a version that kept no state.
	State *State `json:"state,omitempty"`
	// Attempt is an upgrade that ended before it wrote an object. A retry with the same inputs reuses it.
	Attempt *State `json:"attempt,omitempty"`
	// Highest is the highest revision number that was ever used.
	Highest int `json:"highest,omitempty"`
	// Installing is set until the first install has written its objects and its hooks have succeeded.
	Installing bool `json:"installing,omitempty"`
	// FinishedJobs lists the Jobs of this state that a rollback has not created a second time.
	FinishedJobs []upup.Key `json:"finishedJobs,omitempty"`
	// EncryptedFiles names the values files that were encrypted when they were last read.
	EncryptedFiles []string `json:"encryptedFiles,omitempty"`
	// FoundSources names the items of valuesFrom that existed when they were last read.
	FoundSources []string `json:"foundSources,omitempty"`

	Generated Generated `json:"-"`
	Pins      []Pin     `json:"pins,omitempty"`
	// Superseded has the digests that the generated fields had in earlier states, until the latest has been written.
	Superseded []string `json:"superseded,omitempty"`
	// Regenerating has what --regenerate named in a run that has not finished.
	Regenerating []string `json:"regenerating,omitempty"`
	// Sensitive is set if the record must be kept in a Secret, although it may hold no generated value.
	Sensitive bool `json:"-"`
}

// ID identifies a release, whatever its entry is called.
type ID struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (id ID) String() string { return id.Namespace + "/" + id.Name }

// State is all that a chart needs, beside its inputs and its kept values, to render the same objects again. It holds
// no sensitive value, and its digests are keyed.
type State struct {
	Revision int `json:"revision"`
	// Install is set if the chart is rendered with .Release.IsInstall.
	Install bool `json:"install,omitempty"`
	// ChartVersion is set if the chart is rendered with the build metadata that Flux had added to its version.
	ChartVersion string `json:"chartVersion,omitempty"`
	// Inputs is a digest of the chart, its values and the entry's patches. Facts is one of the cluster's capabilities
	// and of what lookup returned for the objects of others.
	Inputs string `json:"inputs,omitempty"`
	Facts  string `json:"facts,omitempty"`
	// Objects is a digest of the objects and the upgrade hooks. It leaves out the fields that depend on kept values,
	// which each have a digest in Fields.
	Objects string           `json:"objects"`
	Fields  map[Field]string `json:"fields,omitempty"`
	// Upgrade is a digest of what an upgrade with the same inputs would render, if that is not what the install did.
	Upgrade string `json:"upgrade,omitempty"`
	// Renewed has the values that each upgrade makes anew, by the place of their call in the templates.
	Renewed Renewed `json:"renewed,omitempty"`
	// Lookups has the release's own objects among what each call of lookup returned.
	Lookups map[string][]LookedUp `json:"lookups,omitempty"`
}

// Renewed holds the results of template functions as JSON.
type Renewed map[string]json.RawMessage

// LookedUp is an object as lookup returned it. The fields at the paths in Hidden are among the kept values.
type LookedUp struct {
	Object json.RawMessage `json:"object"`
	Hidden []nested.Path   `json:"hidden,omitempty"`
}

// Hook is a delete hook. The spec no longer has it when it is due.
type Hook struct {
	Event          string          `json:"event"`
	DeletePolicies []string        `json:"deletePolicies,omitempty"`
	Object         json.RawMessage `json:"object"`
}

// HoldsValues reports whether something would be lost with the release's record that nothing could make again.
func (r *Release) HoldsValues() bool {
	return len(r.Generated.Values)+len(r.Generated.Secrets)+len(r.Pins) > 0
}

// Wrote reports whether a digest is that of a generated field as one of our own runs has written it.
func (r *Release) Wrote(digest string) bool {
	if r.State != nil {
		for _, written := range r.State.Fields {
			if written == digest {
				return true
			}
		}
	}
	return slices.Contains(r.Superseded, digest)
}

// Supersede gives the release another state. The fields of the former one may be live until that has been written.
func (r *Release) Supersede(next *State) {
	if r.Superseded = slices.Clone(r.Superseded); r.State != nil {
		for f, digest := range r.State.Fields {
			if next == nil || next.Fields[f] != digest {
				r.Superseded = append(r.Superseded, digest)
			}
		}
	}
	slices.Sort(r.Superseded)
	r.State, r.Superseded = next, slices.Compact(r.Superseded)
}

// Written forgets what the release held before its latest state, once all of its objects have been written.
func (r *Release) Written() {
	r.Superseded, r.Generated.Values = nil, slices.Clone(r.Generated.Values)
	for i := range r.Generated.Values {
		r.Generated.Values[i].Former = nil
	}
}
