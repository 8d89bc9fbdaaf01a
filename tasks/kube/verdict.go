package kube

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/upup"
)

const (
	whySpec  = "the spec changed"
	whyDrift = "someone changed the live object"
)

// record turns a preview into the item's step: what differs, who is in the way, and why.
func (p *planner) record(it *item, seen preview) {
	step, entry := it.step, p.owner.entry(it.live)
	diffs := differences(view(it.live), withoutFalsePorts(it, view(seen.result)))
	if seen.local {
		diffs = slices.DeleteFunc(diffs, func(d difference) bool { return isServersDoing(it, entry, d) })
	} else if seen.rewrite == nil && it.sameManifest() && !slices.ContainsFunc(diffs, func(d difference) bool { return !isStamp(it.live, d) }) {
		diffs = nil
	}
	rivals := p.rivals(it, seen)
	overruled := seen.overruled
	for _, d := range diffs {
		field := it.redactField(d)
		if i := slices.IndexFunc(rivals, func(m manager) bool { return m.owns(it.live.Object, d.path) }); i >= 0 {
			field.Manager = rivals[i].name()
			overruled = append(overruled, field.Manager)
		}
		step.Fields = append(step.Fields, field)
	}
	if !step.Adopts {
		step.Fields = append(step.Fields, p.markChanges(it, entry)...)
	}
	unfinished := slices.ContainsFunc(managersOf(it.live), func(m manager) bool { return m.isUpdateOf(p.owner) })
	if len(step.Fields) == 0 && len(step.Guards) == 0 && !unfinished {
		step.Unverified = ""
		return
	}
	if step.Action == upup.NoOp {
		step.Action = upup.Update
	}
	step.Warnings, step.Why = it.scrubAll(seen.warnings), why(it, len(overruled) > 0, unfinished)
	it.rewrite, it.force = seen.rewrite, len(overruled) > 0
	if it.force && !step.Adopts && step.Action == upup.Update {
		guardConflicts(step, overruled)
	}
	guardFixedFields(it)
	guardRestoredSecret(it, diffs)
}

// isServersDoing reports a difference in a local preview that a dry run would not have shown.
func isServersDoing(it *item, entry manager, d difference) bool {
	ours := entry != nil && entry.owns(it.live.Object, d.path)
	switch {
	case d.before == nil:
		// The server drops empty values, so their absence is no difference unless we never sent them.
		explicit := d.after == false || d.after == int64(0)
		return isEmpty(d.after) && (!explicit || entry == nil || ours)
	case d.after == nil:
		defaults := []any{"apiVersion", "kind", "volumeMode", "phase"}
		return slices.Contains(d.path, any("volumeClaimTemplates")) && slices.Contains(defaults, d.path[len(d.path)-1])
	}
	// Anybody else's edit takes the field from us, so this value is what a webhook made of the same manifest.
	return ours && it.sameManifest() && !it.isSecret()
}

// isStamp reports a value that nobody owns and that a webhook sets anew at every write, such as a time.
func isStamp(live *unstructured.Unstructured, d difference) bool {
	return d.before != nil && d.after != nil && slices.Contains(d.path, any("annotations")) &&
		!slices.ContainsFunc(managersOf(live), func(m manager) bool { return m.owns(live.Object, d.path) })
}

// guardRestoredSecret asks before keys are dropped from a restored Secret. Its restorer holds them all, so a key that
// left the manifest looks just like one that a controller generated, and that nothing would bring back.
func guardRestoredSecret(it *item, diffs []difference) {
	if it.isSecret() && !it.step.Adopts && it.rewrite != nil && len(it.rewrite.from) > 0 &&
		slices.ContainsFunc(diffs, func(d difference) bool { return d.path[0] == "data" && d.after == nil }) {
		it.step.Guards = append(it.step.Guards, upup.Guard{
			Consent: upup.AllowDestructive,
			Reason:  "it was restored from a backup, so the keys that would go may be a controller's",
		})
	}
}

// rivals returns the managers whose values the write could overrule.
func (p *planner) rivals(it *item, seen preview) []manager {
	plain := seen.rewrite == nil && !seen.local
	return slices.DeleteFunc(managersOf(it.live), func(m manager) bool {
		switch {
		case m.name() == p.owner.manager():
			return true
		case plain:
			return !slices.Contains(seen.overruled, m.name())
		}
		// A restorer holds every field. Where they differ from the manifest last applied, that is its doing.
		return seen.rewrite != nil && slices.Contains(seen.rewrite.from, m.name()) && (it.step.Adopts || !it.sameManifest())
	})
}

// markChanges lists what changes only in our own bookkeeping on the object.
func (p *planner) markChanges(it *item, entry manager) []upup.Field {
	before := map[string]any{"addon": annotation(it.live, addonAnnotation), "apiVersion": entry["apiVersion"]}
	after := map[string]any{"addon": it.task.addon(), "apiVersion": it.want.GetAPIVersion()}
	if entry == nil {
		before["apiVersion"] = after["apiVersion"]
	}
	ensureMap(before, "metadata", "labels")[ownerLabel] = valueAt(it.live.Object, "metadata", "labels", ownerLabel)
	ensureMap(after, "metadata", "labels")[ownerLabel] = p.owner.hash()
	return diffDocuments(before, after)
}

func why(it *item, conflicts, unfinished bool) string {
	// A Secret's digest does not cover its values, but someone else's edit of one would be a conflict.
	specChanged := !it.sameManifest() || annotation(it.live, addonAnnotation) != it.task.addon() ||
		!conflicts && slices.ContainsFunc(it.step.Fields, func(f upup.Field) bool {
			return f.Before.Kind == upup.Sensitive && f.After.Kind == upup.Sensitive
		})
	switch {
	case it.step.Adopts:
		return "new in the spec"
	case specChanged && conflicts:
		return whySpec + ", and " + whyDrift
	case specChanged:
		return whySpec
	case unfinished && len(it.step.Fields) == 0:
		return "an earlier run was interrupted while taking it over"
	}
	return whyDrift
}

func guardConflicts(step *upup.Step, managers []string) {
	slices.Sort(managers)
	reason := "it would overrule what was set by " + strings.Join(slices.Compact(managers), ", ")
	if slices.ContainsFunc(step.Fields, func(f upup.Field) bool { return f.Path == "spec.replicas" && f.Manager != "" }) {
		reason += " (if an autoscaler is to keep the count, remove replicas from the spec)"
	}
	step.Guards = append(step.Guards, upup.Guard{Consent: upup.ForceConflicts, Reason: reason})
}

func guardFixedFields(it *item) {
	manifest, ok := it.task.(*Manifest)
	if !ok {
		return
	}
	for _, fixed := range manifest.Fixed {
		want, live := valueAt(it.want.Object, fixed.Path...), valueAt(it.live.Object, fixed.Path...)
		// Putting back what someone else changed restores the value that the object was made with.
		if !it.sameManifest() && !matches(want, live, "", "", anyExtra) {
			refuse(it.step, fmt.Sprintf("%s would change from %s to %s: %s",
				strings.Join(fixed.Path, "."), valueOf(live).Text, valueOf(want).Text, fixed.Reason))
		}
	}
}
