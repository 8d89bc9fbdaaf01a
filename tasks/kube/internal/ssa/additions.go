package ssa

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/clusterctl/clusterctl/upup/nested"
)

// restartedAt is what `kubectl rollout restart` leaves in a pod template.
const restartedAt = "kubectl.kubernetes.io/restartedAt"

// Addition is a value or a list item that only a person's tool holds, and that the manifest does not state.
type Addition struct {
	Path    Path
	Manager string
	field   fieldpath.Path
}

// In reports whether an object has the addition.
func (a Addition) In(object *unstructured.Unstructured) bool {
	return valueAt(object.Object, a.field...) != nil
}

// TouchedByHand reports, without parsing its fields, whether a live object can have additions.
func TouchedByHand(live *unstructured.Unstructured) bool {
	return slices.ContainsFunc(entriesOf(live), entry.isPerson)
}

// Additions returns what people have added to the live object. manifest has the empty values that Want may lack.
// What a takeover, if there is one, makes ours is not among them.
func (p Pair) Additions(manifest *unstructured.Unstructured, takeover *Rewrite) []Addition {
	byHand := func(m manager) bool {
		return m.isPerson() && m.main() && !m.holdsMarks() &&
			(takeover == nil || !slices.Contains(takeover.From, m.name()))
	}
	var found []Addition
	var walk func(at Addition, theirs, others fields, live, want any)
	walk = func(at Addition, theirs, others fields, live, want any) {
		isItem := len(at.Path) > 0 && at.Path[len(at.Path)-1].isItem
		switch {
		case live == nil || isUpkeep(at.Path):
		case theirs.whole() || isItem && theirs.member && !others.member && want == nil:
			hollow := isEmpty(live) && (nested.AsMap(live) != nil || live != "" && live != false && live != int64(0))
			if want == nil && (isItem && !others.member || !others.exists() && !hollow) &&
				!slices.ContainsFunc(found, func(a Addition) bool { return a.field.Equals(at.field) }) {
				found = append(found, at)
			}
		default:
			for element := range theirs.elements() {
				child, wanted := theirs.descend(element, live, want)
				walk(at.below(element, child), theirs.child(element), others.child(element), child, wanted)
			}
		}
	}
	others, live := rootOf(union(p.managers, func(m manager) bool { return !byHand(m) })), View(p.Live)
	for _, m := range p.managers {
		if byHand(m) {
			walk(Addition{Manager: m.name()}, m.fields(), others, live, manifest.Object)
		}
	}
	slices.SortFunc(found, func(a, b Addition) int { return strings.Compare(a.Path.String(), b.Path.String()) })
	return found
}

// below returns the place of a field or of a list's item, which goes by its name or else by its keys.
func (a Addition) below(element fieldpath.PathElement, item any) Addition {
	a.field = append(slices.Clip(a.field), element)
	switch name := nested.String(nested.AsMap(item), "name"); {
	case element.FieldName != nil:
		a.Path = a.Path.Key(*element.FieldName)
	case name != "":
		a.Path = a.Path.Item(name, -1)
	case element.Key != nil:
		var keys []string
		for _, key := range *element.Key {
			keys = append(keys, fmt.Sprint(key.Value.Unstructured()))
		}
		a.Path = a.Path.Item(strings.Join(keys, "/"), -1)
	default:
		a.Path = a.Path.Item(fmt.Sprint(item), -1)
	}
	return a
}

// isUpkeep reports what kubectl writes in the course of running an object. Its removal would restart or scale the
// workload, lose its history or its cleanup, or cut the server off from a webhook.
func isUpkeep(path Path) bool {
	return len(path) > 0 && slices.Contains([]string{
		restartedAt, "deployment.kubernetes.io/revision", "kubernetes.io/change-cause", "caBundle",
	}, path.Name(len(path)-1)) ||
		path.StartsWith("spec", "replicas") || path.StartsWith("metadata", "finalizers") ||
		path.StartsWith("metadata", "ownerReferences")
}

// Removing returns a rewrite, which may be nil, extended to remove additions.
func Removing(r *Rewrite, additions []Addition) *Rewrite {
	extended := *cmp.Or(r, &Rewrite{})
	extended.Additions = &fieldpath.Set{}
	for _, a := range additions {
		extended.Additions.Insert(a.field)
	}
	return &extended
}

// withoutAdditions returns the pair as it would be had nobody made the additions that a rewrite, which may be nil,
// removes.
func (p Pair) withoutAdditions(r *Rewrite) Pair {
	if r == nil || r.Additions == nil {
		return p
	}
	content, gone := withoutEmptied(p.Live.Object, r.Additions, func(_ fieldpath.Path, parent any) bool {
		return isEmpty(parent)
	})
	p.Live, p.managers = &unstructured.Unstructured{Object: content}, slices.Clone(p.managers)
	for i, m := range p.managers {
		if m.isPerson() {
			p.managers[i].set = m.set.RecursiveDifference(gone)
		}
	}
	return p
}
