// Package inventory is the one value that a cluster stores for us: which kinds and namespaces hold objects of ours,
// so that the last one of a kind is still found, and what a run still owes.
//
// It is widened before a run's first write and narrowed after its last, so a run that dies leaves it too wide, never
// too narrow. A release drops the keys that it does not know, so a new key must be safe to lose.
package inventory

import (
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
)

// Version is the newest format that this release reads.
const Version = 1

type Inventory struct {
	Version int         `json:"version"`
	Owner   marks.Owner `json:"owner"`
	// Zones are those in which the cluster may have records, also while DNS is off. Zone is how a release that knew
	// only one zone stored it.
	Zones []tasks.Zone `json:"zones,omitempty"`
	Zone  string       `json:"zone,omitempty"`
	// Kinds is keyed by "Kind.group".
	Kinds map[string]Place `json:"kinds"`
	// FinishedJobs holds the digests of Jobs that delete themselves, so that they do not run again at every update.
	FinishedJobs map[upup.Key]string `json:"finishedJobs,omitempty"`
	// Existed only tells a deleted object from a new one in the plan's "why".
	Existed Addresses `json:"traces,omitempty"`
	// Unready has the objects that a run wrote, or was about to, and that none has seen ready since.
	Unready Addresses `json:"unready,omitempty"`
	// Addons is nil if it is not known.
	Addons Addons `json:"addons,omitempty"`
	// Records is set while an addon has a record, so that a spec without charts or hooks looks for them only then.
	Records bool `json:"records,omitempty"`
	// PlainRecords is set while a record is in a ConfigMap.
	PlainRecords bool `json:"plainRecords,omitempty"`
	// Revision is that of the last run that wrote. An older release drops it, which is how a gap in the history shows.
	Revision int `json:"revision,omitempty"`
}

type Place struct {
	Version    string   `json:"version"`
	Namespaces []string `json:"namespaces,omitempty"`
}

// AllZones returns the zones, whichever way they were stored.
func (inv *Inventory) AllZones() []tasks.Zone {
	if inv.Zone != "" && inv.Zones == nil {
		return []tasks.Zone{{Name: inv.Zone}}
	}
	return inv.Zones
}

// Next returns an inventory that lists nothing yet, to follow this one.
func (inv *Inventory) Next(owner marks.Owner, zones []tasks.Zone) *Inventory {
	return &Inventory{
		Version: Version, Owner: owner, Zones: zones,
		Kinds: map[string]Place{}, FinishedJobs: map[upup.Key]string{}, Existed: Addresses{}, Unready: Addresses{},
	}
}

// Widened is [Inventory.Next] with all that this one lists.
func (inv *Inventory) Widened(owner marks.Owner, zones []tasks.Zone) *Inventory {
	next := inv.Next(owner, zones)
	maps.Copy(next.FinishedJobs, inv.FinishedJobs)
	maps.Copy(next.Existed, inv.Existed)
	maps.Copy(next.Unready, inv.Unready)
	for kind, namespaces := range inv.Places {
		next.Add(kind, namespaces...)
	}
	return next
}

// Add lists a kind, in those of the namespaces that are not empty.
func (inv *Inventory) Add(kind schema.GroupVersionKind, namespaces ...string) {
	key := kind.GroupKind().String()
	known := inv.Kinds[key].Namespaces
	for _, namespace := range namespaces {
		if i, found := slices.BinarySearch(known, namespace); !found && namespace != "" {
			known = slices.Insert(known, i, namespace)
		}
	}
	inv.Kinds[key] = Place{kind.Version, known}
}

// Forget drops all that is known of one object.
func (inv *Inventory) Forget(address upup.Key) {
	if len(inv.Existed)+len(inv.Unready) > 0 {
		key := hash(address)
		delete(inv.Existed, key)
		delete(inv.Unready, key)
	}
	delete(inv.FinishedJobs, address)
}

// Places yields each kind with its namespaces.
func (inv *Inventory) Places(yield func(schema.GroupVersionKind, []string) bool) {
	for key, place := range inv.Kinds {
		if !yield(schema.ParseGroupKind(key).WithVersion(place.Version), place.Namespaces) {
			return
		}
	}
}

// Addresses is a set of addresses. It is stored as a sorted run of short hashes, to fit a ConfigMap.
type Addresses map[string]bool

const hashSize = 5

func hash(address upup.Key) string {
	sum := sha256.Sum256([]byte(address))
	return string(sum[:hashSize])
}

func (a Addresses) Add(address upup.Key) { a[hash(address)] = true }

func (a Addresses) Has(address upup.Key) bool { return len(a) > 0 && a[hash(address)] }

func (a Addresses) MarshalJSON() ([]byte, error) {
	return json.Marshal([]byte(strings.Join(slices.Sorted(maps.Keys(a)), "")))
}

func (a *Addresses) UnmarshalJSON(data []byte) error {
	var run []byte
	err := json.Unmarshal(data, &run)
	*a = Addresses{}
	for chunk := range slices.Chunk(run, hashSize) {
		(*a)[string(chunk)] = true
	}
	return err
}
