// Package ssa compares a manifest with a live object under the rules of server-side apply, and works out who owns
// which field before and after a write. It has no client: two objects go in, and a verdict comes out.
package ssa

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Pair is a manifest and the live object, as one owner sees them. Its methods change neither.
type Pair struct {
	// Want bears the owner's marks. For an object that is to be deleted it has only a name.
	Want, Live *unstructured.Unstructured

	owner marks.Owner
	// managers are those of Live. People's are without the fields that they only share with us, which count as ours.
	managers []manager
	ours     manager        // This is our Apply entry, which is empty if there is none.
	shared   *fieldpath.Set // It holds what was left out of people's entries.
}

func NewPair(owner marks.Owner, want, live *unstructured.Unstructured) Pair {
	p := Pair{Want: withoutFilledValues(owner, want, live), Live: live, owner: owner, managers: managersOf(live),
		ours: manager{set: &fieldpath.Set{}}, shared: &fieldpath.Set{}}
	for _, m := range p.managers {
		if m.isApplyOf(owner) {
			p.ours = m
		}
	}
	for i, m := range p.managers {
		if m.isPerson() {
			shared := m.set.Intersection(p.ours.set)
			p.managers[i].set, p.shared = m.set.Difference(shared), p.shared.Union(shared)
		}
	}
	return p
}

// With returns the pair for a later state of the live object.
func (p Pair) With(live *unstructured.Unstructured) Pair { return NewPair(p.owner, p.Want, live) }

// SameManifest reports whether the live object was last applied from the manifest that we have now.
func (p Pair) SameManifest() bool { return marks.Digest(p.Live) == marks.Digest(p.Want) }

// Unfinished reports whether a rewrite was interrupted.
func (p Pair) Unfinished() bool {
	return slices.ContainsFunc(p.managers, func(m manager) bool { return m.isUpdateOf(p.owner) })
}

// Owns reports whether we hold a field.
func (p Pair) Owns(path ...string) bool { return p.ours.fields().at(path...).exists() }

func (p Pair) isOurs(m manager) bool { return m.name() == p.owner.Manager() }

// Managed returns the part of the live object that the manifest states, or that we or the named managers hold. It
// needs no dry run, so a plan made with read-only credentials records the same as the run that applies it.
func (p Pair) Managed(also ...string) map[string]any {
	part := p.part(p.Want.Object, also)
	if Replicas(p.Want) == nil {
		delete(nested.Map(part.Object, "spec"), "replicas")
	}
	return View(part)
}

// Extract returns the live object as a manifest of the fields that we own.
func (p Pair) Extract() *unstructured.Unstructured {
	applied := p.part(map[string]any{}, nil)
	applied.SetGroupVersionKind(p.Live.GroupVersionKind())
	applied.SetNamespace(p.Live.GetNamespace())
	applied.SetName(p.Live.GetName())
	return Normalize(applied)
}

func (p Pair) part(want map[string]any, also []string) *unstructured.Unstructured {
	mine := union(p.managers, func(m manager) bool {
		return m.holdsMarks() || p.isOurs(m) || slices.Contains(also, m.name())
	})
	return &unstructured.Unstructured{
		Object: nested.AsMap(managedPart(p.Live.Object, want, rootOf(mine), rootOf(union(p.managers, everyone)))),
	}
}

func managedPart(live, want any, mine, all fields) any {
	if !all.granular() && (all.member || nested.AsMap(want) == nil) {
		return nested.Copy(live, false)
	}
	switch live := live.(type) {
	case []any:
		out := []any{}
		for _, item := range live {
			if wanted := statedItem(want, item, all); wanted != nil || mine.item(item).exists() {
				out = append(out, managedPart(item, wanted, mine.item(item), all.item(item)))
			}
		}
		return out
	case map[string]any:
		out := map[string]any{}
		for key, child := range live {
			if wanted := nested.AsMap(want)[key]; child != nil && (wanted != nil || mine.at(key).exists()) {
				out[key] = managedPart(child, wanted, mine.at(key), all.at(key))
			}
		}
		return out
	}
	return live
}

// StillHolds reports whether all that a plan relied on is true of a later state of the object: it is the same one,
// with the same marks, and nobody has touched what the write is about. retried allows for a write of ours whose answer
// was lost, or that got halfway.
func (p Pair) StillHolds(later Pair, r *Rewrite, retried bool) bool {
	written := retried && marks.Same(later.Live, p.Want)
	if later.Live.GetUID() != p.Live.GetUID() || kubeapi.IsTerminating(later.Live) ||
		!written && !marks.Same(later.Live, p.Live) {
		return false
	}
	if marks.OwnerOf(p.Live) != p.owner && !written && metav1.GetControllerOfNoCopy(later.Live) != nil {
		return false // What a controller owns is never adopted.
	}
	if later.Live.GetAPIVersion() != p.Live.GetAPIVersion() {
		return true // The two cannot be compared; the server still reports conflicts.
	}
	var taken []string
	if r != nil {
		taken = slices.Concat(r.From, r.Overruled)
	}
	then, now := p.Managed(taken...), later.Managed(taken...)
	// Looked at from the later state, since the places of its items are what its managers go by.
	return !slices.ContainsFunc(Differences(now, then), func(d Difference) bool {
		holds := func(m manager) bool { return m.fields().holds(now, d.Path) }
		theirs := slices.ContainsFunc(later.managers, func(m manager) bool { return !p.isOurs(m) && holds(m) })
		// What we still hold can differ only by the server's doing, as by a CRD's new default.
		return theirs || !written && (d.Before == nil || !holds(later.ours))
	})
}

// AppliedVersion returns the API version that we last applied the object in, or "".
func (p Pair) AppliedVersion() string { return nested.String(p.ours.entry, "apiVersion") }

// InVersion returns the object's managedFields moved to the manifest's API version. Nobody can apply to an object whose
// entries name a version that is gone, or that has no place for a field of the manifest.
func (p Pair) InVersion() (entries []any, changed bool) {
	for _, e := range entriesOf(p.Live) {
		moved := maps.Clone(map[string]any(e))
		moved["apiVersion"], changed = p.Want.GetAPIVersion(), changed || e["apiVersion"] != p.Want.GetAPIVersion()
		entries = append(entries, moved)
	}
	return entries, changed
}
