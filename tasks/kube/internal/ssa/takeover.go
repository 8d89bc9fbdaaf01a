package ssa

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/clusterctl/clusterctl/upup/nested"
)

// An apply of a value that someone has set already only shares the field with them. Its next change would be a
// conflict, and its removal would do nothing. So once the manifest has caught up with a hotfix, the fields are taken
// from the person's tool. A controller keeps its share.

// caughtUp returns those of a manager's fields that the manifest states too, with the maps and items that hold them.
func (p Pair) caughtUp(m manager) *fieldpath.Set {
	set := &fieldpath.Set{}
	var walk func(path fieldpath.Path, theirs fields, live, want any)
	walk = func(path fieldpath.Path, theirs fields, live, want any) {
		if want == nil {
			return
		}
		if theirs.member {
			set.Insert(path.Copy())
		}
		for element := range theirs.elements() {
			child, wanted := theirs.descend(element, live, want)
			walk(append(path, element), theirs.child(element), child, wanted)
		}
	}
	if m.isPerson() {
		walk(nil, m.fields(), p.Live.Object, p.Want.Object)
	}
	return set
}

// takenOver names, by manager, the fields that become ours although their values stay.
func (p Pair) takenOver(r *Rewrite, changes []Difference) map[string][]string {
	taken := map[string][]string{}
	for _, e := range entriesOf(p.Live) {
		if !e.isPerson() || r != nil && slices.Contains(r.From, e.name()) {
			continue
		}
		m := e.parse()
		for _, d := range locate(View(p.Live), p.caughtUp(m).Intersection(m.set.Leaves())) {
			if !slices.ContainsFunc(changes, func(change Difference) bool {
				return d.Path.within(change.Path) || change.Path.within(d.Path)
			}) {
				taken[m.name()] = append(taken[m.name()], d.Path.String())
			}
		}
	}
	return taken
}

// locate returns the values of an object at the leaves of a set, as their removal would show. An item whose key is
// among them goes whole.
func locate(content map[string]any, set *fieldpath.Set) []Difference {
	items := &fieldpath.Set{}
	for path := range set.All() {
		if n := len(path); n > 1 && path[n-2].Key != nil && path[n-1].FieldName != nil &&
			*path[n-1].FieldName == (*path[n-2].Key)[0].Name {
			items.Insert(path[:n-1].Copy())
		}
	}
	return Differences(content, without(content, set.RecursiveDifference(items).Union(items)))
}

// MaybeDefaults returns the values that people's tools hold and the manifest does not state, in those list items that
// it does state. An edit is credited with all that the server fills in, also for a field that the edit removed.
func (p Pair) MaybeDefaults() *fieldpath.Set {
	set := &fieldpath.Set{}
	for _, m := range p.managers {
		if !m.isPerson() {
			continue
		}
		for path := range m.set.Difference(p.caughtUp(m)).Leaves().All() {
			stated := !isMetadata(path) && path.String() != ".spec.replicas"
			for n, element := range path {
				stated = stated && (element.FieldName != nil || n < len(path)-1 && p.ours.set.Has(path[:n+1]))
			}
			if stated {
				set.Insert(path.Copy())
			}
		}
	}
	return set
}

// Settle returns the managedFields with which a write ends, if they are not the object's yet: people's tools hold
// nothing that the manifest states, nor the given defaults, and no trace of a rewrite is left.
func (p Pair) Settle(defaults *fieldpath.Set) (entries []any, changed bool) {
	var managers []manager
	changed = !p.shared.Empty() || p.Unfinished()
	for _, m := range p.managers {
		if m.isPerson() {
			taken := p.caughtUp(m)
			if defaults != nil {
				taken = taken.Union(m.set.Intersection(defaults))
			}
			// A map that only what is taken made up goes too.
			for emptied := taken; !emptied.Empty(); taken = taken.Union(emptied) {
				emptied = m.set.Difference(taken).Leaves().Difference(m.set.Leaves())
			}
			m.set, changed = m.set.Difference(taken), changed || !taken.Empty()
		}
		if !m.isUpdateOf(p.owner) {
			managers = append(managers, m)
		}
	}
	if !changed {
		return nil, false
	}
	return encode(managers), true
}

// EditedByHand reports whether a person's tool holds any field of the live object.
func (p Pair) EditedByHand() bool { return slices.ContainsFunc(p.managers, manager.isPerson) }

// Strands reports whether an apply that gives result leaves something behind that the manifest has dropped: a field
// that a person shares with us, or the rest of a list item in which another applier holds a part.
func (p Pair) Strands(result *unstructured.Unstructured) bool {
	after := p.With(result)
	others := rootOf(union(p.managers, func(m manager) bool { return !p.isOurs(m) }))
	for path := range p.ours.set.Difference(after.ours.set).All() {
		if valueAt(result.Object, path...) == nil {
			continue
		}
		mine, theirs := p.ours.fields().along(path), others.along(path)
		if p.shared.Has(path) || path[len(path)-1].Key != nil && !isMetadata(path) && !theirs.covers(mine) {
			return true
		}
	}
	return false
}

func isMetadata(path fieldpath.Path) bool {
	return path[0].FieldName != nil && *path[0].FieldName == "metadata"
}

// A manifest without spec.replicas leaves the count as it is. Merely dropping a field that we own would reset it to 1.

func Replicas(object *unstructured.Unstructured) any {
	return nested.Value(object.Object, "spec", "replicas")
}

func handsOverReplicas(want, live *unstructured.Unstructured, ours fields) bool {
	return ours.at("spec", "replicas").whole() && Replicas(want) == nil && Replicas(live) != nil
}

// Applied returns the manifest whose apply has the effect that ours will have once the count is handed over.
func (p Pair) Applied() *unstructured.Unstructured {
	if handsOverReplicas(p.Want, p.Live, p.ours.fields()) {
		return With(p.Want, "spec", "replicas", Replicas(p.Live))
	}
	return p.Want
}

// HandOver returns the managedFields without our hold on spec.replicas, if that must go before an apply.
func (p Pair) HandOver() (entries []any, changed bool) {
	if !handsOverReplicas(p.Want, p.Live, p.ours.fields()) {
		return nil, false
	}
	managers := slices.Clone(p.managers)
	i := slices.IndexFunc(managers, func(m manager) bool { return m.isApplyOf(p.owner) })
	managers[i].set = p.ours.set.Difference(fieldpath.NewSet(fieldpath.MakePathOrDie("spec", "replicas")))
	return encode(managers), true
}

// With returns a shallow copy of an object in which one second-level field is set.
func With(object *unstructured.Unstructured, section, name string, value any) *unstructured.Unstructured {
	content, fields := maps.Clone(object.Object), map[string]any{}
	maps.Copy(fields, nested.Map(content, section))
	fields[name], content[section] = value, fields
	return &unstructured.Unstructured{Object: content}
}
