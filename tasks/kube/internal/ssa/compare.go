package ssa

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
)

// Preview is what a write would make of a live object.
type Preview struct {
	Result  *unstructured.Unstructured
	Rewrite *Rewrite // It is nil for a plain apply.
	// Conflicts names the managers that the server says are in the way of a plain apply.
	Conflicts []string
	// Local is set if the result is a guess, since the server could not be asked.
	Local bool
}

// Verdict is how a preview differs from the live object.
type Verdict struct {
	// Differences are between masked views. Fields are the same, as a plan shows them.
	Differences []Difference
	Fields      []upup.Field
	// Overruled names the managers whose values would change.
	Overruled []string
	// Force is set if the server would report a conflict, which it also does where a person only shares a field.
	Force bool
	// TakenOver names, by manager, the fields that become ours although their values stay.
	TakenOver map[string][]string
}

// Compare says what a write would change, and who is in its way.
func (p Pair) Compare(preview Preview, adopt bool, r *redact.Redactor) Verdict {
	diffs := Differences(r.Mask(View(p.Live)), r.Mask(View(preview.Result)))
	isChange := func(d Difference) bool { return !p.isVolatile(d) }
	if preview.Local {
		diffs = slices.DeleteFunc(diffs, p.isServersDoing)
	} else if preview.Rewrite == nil && p.SameManifest() && !slices.ContainsFunc(diffs, isChange) {
		diffs = nil
	}
	v := Verdict{Differences: diffs, TakenOver: p.takenOver(preview.Rewrite, diffs)}
	rivals, overruled := p.rivals(preview, adopt), p.withoutAdditions(preview.Rewrite).rivals(preview, adopt)
	for _, m := range rivals {
		// A webhook can hide from the differences what the server takes for a conflict.
		if slices.Contains(preview.Conflicts, m.name()) && !m.isPerson() {
			v.Overruled = append(v.Overruled, m.name())
		}
	}
	for _, d := range diffs {
		if !preview.Local && p.isVolatile(d) {
			d.After = ByServer()
		}
		field := d.Field(r)
		field.Manager = p.holderOf(d, rivals)
		if holder := p.holderOf(d, overruled); holder != "" {
			v.Overruled = append(v.Overruled, holder)
		}
		v.Fields = append(v.Fields, field)
	}
	slices.Sort(v.Overruled)
	v.Overruled = slices.Compact(v.Overruled)
	v.Force = len(v.Overruled)+len(preview.Conflicts) > 0 || preview.Local && !p.shared.Empty()
	return v
}

func (p Pair) holderOf(d Difference, managers []manager) string {
	for _, path := range d.parts() {
		i := slices.IndexFunc(managers, func(m manager) bool { return m.fields().holds(p.Live.Object, path) })
		if i >= 0 {
			return managers[i].name()
		}
	}
	return ""
}

// rivals returns the managers whose values the write could overrule.
func (p Pair) rivals(preview Preview, adopt bool) []manager {
	return slices.DeleteFunc(slices.Clone(p.managers), func(m manager) bool {
		switch {
		case p.isOurs(m):
			return true
		case preview.Rewrite == nil:
			return !preview.Local && !slices.Contains(preview.Conflicts, m.name())
		}
		// A restorer holds every field. Where they differ from the manifest last applied, that is its doing.
		return slices.Contains(preview.Rewrite.From, m.name()) && (adopt || !p.SameManifest())
	})
}

// isServersDoing reports a difference in a local preview that a dry run would not have shown.
func (p Pair) isServersDoing(d Difference) bool {
	ours := p.ours.fields().holds(p.Live.Object, d.Path)
	after := d.After
	masked, sensitive := after.(redact.Masked)
	if sensitive {
		after = masked.Value
	}
	switch {
	case d.Before == nil:
		// The server drops empty values, so their absence is no difference unless we never sent them.
		explicit := after == false || after == int64(0)
		return isEmpty(after) && (!explicit || p.ours.entry == nil || ours)
	case after == nil:
		return d.Path.has("volumeClaimTemplates") &&
			slices.Contains([]string{"apiVersion", "kind", "volumeMode", "phase"}, d.Path[len(d.Path)-1].name)
	}
	// Anybody else's edit takes the field from us, so this value is what a webhook made of the same manifest.
	// The digest does not cover sensitive values.
	return ours && p.SameManifest() && !sensitive && !hasMasked(after)
}

func hasMasked(value any) bool {
	switch value := value.(type) {
	case redact.Masked:
		return true
	case []any:
		return slices.ContainsFunc(value, hasMasked)
	case map[string]any:
		for _, child := range value {
			if hasMasked(child) {
				return true
			}
		}
	}
	return false
}

// Foreign returns the values that others have put into the live object, and that are lost when it is deleted. A hotfix
// of a field that the manifest states is not among them: a replacement has that field again.
func (p Pair) Foreign(r *redact.Redactor) []upup.Field {
	others := slices.DeleteFunc(slices.Clone(p.managers), func(m manager) bool {
		return !m.main() || p.isOurs(m) || m.holdsMarks() || m.isControlPlane() || m.name() == "before-first-apply"
	})
	for i, m := range others {
		others[i].set = m.set.Leaves().Difference(p.caughtUp(m))
	}
	set := union(others, everyone).Leaves().Difference(p.ours.set).RecursiveDifference(fieldpath.NewSet(
		fieldpath.MakePathOrDie("spec", "replicas"), fieldpath.MakePathOrDie("metadata", "finalizers"),
		fieldpath.MakePathOrDie("spec", "template", "metadata", "annotations", restartedAt)))
	if set.Empty() {
		return nil
	}
	var fields []upup.Field
	for _, d := range locate(r.Mask(View(p.Live)), set) {
		field := d.Field(r)
		if field.Manager = p.holderOf(d, others); !p.ours.fields().holds(p.Live.Object, d.Path) {
			fields = append(fields, field)
		}
	}
	return fields
}
