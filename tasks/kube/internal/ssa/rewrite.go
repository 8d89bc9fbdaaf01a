package ssa

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Rewrite is a way to write an object where an apply cannot: an apply leaves whatever other managers or defaults have
// put there. The object is sent whole instead, which a dry run previews exactly, and then applied to own its fields.
type Rewrite struct {
	// From names the former appliers and restorers whose fields become ours. What the manifest lacks of them goes.
	From []string
	// Stale holds values that go: defaults that the server is to choose afresh, or edits that clash with the manifest.
	// Overruled names those who made the edits.
	Stale     *fieldpath.Set
	Overruled []string
	// DropUnowned has the server choose all defaults afresh.
	DropUnowned bool
	// KeepAll drops nothing at all, bar Additions.
	KeepAll bool
	// Additions holds what people have added, and what goes.
	Additions *fieldpath.Set
}

// Takeover returns the rewrite that makes the live object's fields ours, or nil if they are already.
func (p Pair) Takeover(adopt bool) *Rewrite {
	restored := !p.ours.holdsMarks()
	var r Rewrite
	for _, m := range p.managers {
		// An installer's fields go; those of a controller that fills in a part of the object stay.
		installed := adopt && !m.isControlPlane() && (m.isInstaller() || m.fields().overlaps(p.Want.Object))
		if m.main() && !p.isOurs(m) && (m.name() == "before-first-apply" || installed || restored && m.holdsMarks()) {
			r.From = append(r.From, m.name())
		}
	}
	if !adopt && !restored && !p.Unfinished() && r.From == nil {
		return nil
	}
	r.KeepAll = !adopt && p.SameManifest()
	r.DropUnowned = (len(p.managers) == 0 || Disowned(p.Live)) && !r.KeepAll
	return &r
}

// Variants lists the ways to try, for when a default clashes with the manifest or what would go cannot.
func (r Rewrite) Variants() []Rewrite {
	fresh, cautious := r, r
	fresh.DropUnowned, fresh.KeepAll = true, false
	cautious.DropUnowned, cautious.KeepAll = false, true
	return []Rewrite{r, fresh, cautious}
}

// Repairs lists the rewrites to try when the server finds the result of an apply invalid. An apply only adds and
// overrides, so a default, or someone's edit next to the fields that the server names, can spoil the sum. Each repair
// looks for such edits one level further out than the one before, so that as few as possible are lost.
func (p Pair) Repairs(causes []metav1.StatusCause) []Rewrite {
	repairs := []Rewrite{{}, {DropUnowned: true, Stale: &fieldpath.Set{}}}
	isEditor := func(m manager) bool { return m.main() && !p.isOurs(m) }
	edits, all := rootOf(union(p.managers, isEditor)), rootOf(union(p.managers, everyone))
	sum := p.Guess(nil).Result.Object
	var places []fieldpath.Path
	for _, cause := range causes {
		if place := all.around(sum, cause.Field); len(place) > 0 {
			places = append(places, place)
		}
	}
	for len(places) > 0 {
		r := Rewrite{DropUnowned: true, Stale: repairs[len(repairs)-1].Stale}
		var outer []fieldpath.Path
		for _, place := range places {
			r.Stale = r.Stale.RecursiveDifference(fieldpath.NewSet(place)).Union(edits.outermost(place))
			if len(place) > 2 {
				outer = append(outer, place[:len(place)-1])
			}
		}
		for _, m := range p.managers {
			if isEditor(m) && !m.set.RecursiveDifference(r.Stale).Equals(m.set) {
				r.Overruled = append(r.Overruled, m.name())
			}
		}
		if places = outer; !r.Stale.Equals(repairs[len(repairs)-1].Stale) {
			repairs = append(repairs, r)
		}
	}
	return repairs
}

// Body returns the whole object that a rewrite sends.
func (p Pair) Body(r Rewrite) *unstructured.Unstructured {
	p = p.withoutAdditions(&r)
	body := p.merged(r, merge{isDefault: func(string) bool { return false }})
	if status := p.Live.Object["status"]; status != nil {
		body.Object["status"] = status
	}
	// An empty list would be ignored, so a stub of ours stands in for the entries that go.
	stub := newManager(p.owner.Manager(), "Apply", p.Want.GetAPIVersion(), "metadata", "labels", marks.OwnerLabel)
	kept := slices.DeleteFunc(slices.Clone(p.managers), func(m manager) bool { return p.takes(r, m) })
	nested.Map(body.Object, "metadata")["managedFields"] = encode(append(kept, stub))
	return body
}

// Guess returns what a write would make of the live object, for when the server cannot be asked. r may be nil.
func (p Pair) Guess(r *Rewrite) Preview {
	result := p.withoutAdditions(r).merged(*cmp.Or(r, &Rewrite{}), merge{isDefault: func(key string) bool {
		// With the same manifest nothing was dropped, so whatever else a value of ours holds is a default.
		return p.SameManifest() || slices.Contains([]string{
			"apiGroup", "apiVersion", "creationTimestamp", "defaultMode", "divisor", "expirationSeconds", "kind",
			"protocol", "rollingUpdate", "scope", "status", "volumeMode",
		}, key)
	}})
	result.SetAPIVersion(p.Live.GetAPIVersion())
	return Preview{Result: result, Rewrite: r, Local: true}
}

func (p Pair) takes(r Rewrite, m manager) bool {
	return m.main() && (p.isOurs(m) || slices.Contains(r.From, m.name()))
}

func (p Pair) merged(r Rewrite, m merge) *unstructured.Unstructured {
	mine := union(p.managers, func(m manager) bool { return !r.KeepAll && p.takes(r, m) })
	others := union(p.managers, func(m manager) bool { return r.KeepAll || !p.takes(r, m) })
	live := p.Live
	if m.dropUnowned = r.DropUnowned; r.Stale != nil {
		live = Without(live, r.Stale)
	}
	return m.object(p.Want, live, rootOf(mine), rootOf(others))
}
