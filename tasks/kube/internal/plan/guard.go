package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// guarded is a change whose action and objections are settled, with what describing it takes.
type guarded struct {
	*Change
	pair    ssa.Pair
	verdict ssa.Verdict
}

// guard turns a verification into a change, and states the objections to it.
func guard(v verification, held allocations) guarded {
	g := guarded{pair: v.pair, Change: &Change{
		Observed: v.Observed, Rewrite: v.preview.Rewrite, Defaults: v.defaults, Pending: v.pending,
		result: v.preview.Result,
		Step:   upup.Step{Owned: v.owned, Err: v.err, Schedule: upup.Schedule{Await: v.Unready != nil}},
	}}
	if v.describeAdditions(&g.Step); v.action == upup.NoOp || v.err != nil {
		return g
	}
	step, r := &g.Step, v.Redactor()
	if v.preview.Result != nil {
		g.verdict = v.pair.Compare(v.preview, v.adopts, r)
		g.Force, g.HasStatus, step.Fields = g.verdict.Force, v.Live.Object["status"] != nil, g.verdict.Fields
		if !v.adopts {
			step.Fields = append(step.Fields, markChanges(v)...)
		}
		if v.action == upup.Update && !v.adopts && v.refusal == "" && len(step.Fields)+len(g.verdict.TakenOver) == 0 &&
			!v.pair.Unfinished() && !v.removesAdditions() {
			return g
		}
	}
	step.Action, step.Adopts, step.Why, step.Unverified = v.action, v.adopts, v.why, v.unverified
	step.Guards, step.Bundle = guardsOf(v, g.verdict), held.bundleOf(v.Address)
	for _, warning := range v.warnings {
		step.Warnings = append(step.Warnings, r.Text(v.known.Text(warning)))
	}
	if v.action != upup.Update {
		held.check(v.Desired, step)
	}
	return g
}

// guardsOf lists the objections to a creation, an update or a replacement. Those to a deletion are deletionGuards.
func guardsOf(v verification, verdict ssa.Verdict) (guards []upup.Guard) {
	object := func(consent upup.Consent, reason string) {
		guards = append(guards, upup.Guard{Consent: consent, Reason: reason})
	}
	if v.adopts {
		object(upup.Adopt, "it already exists, and clusterctl does not own it")
	}
	if v.refusal != "" {
		object("", v.refusal)
	}
	if guards = append(guards, v.Task.Guards...); v.denied != nil {
		guards = append(guards, deniedGuard(v.denied.Error()))
	}
	switch {
	case v.action != upup.Replace:
	case marks.Protected(v.Live) || v.Task.Protect:
		object("", v.immutable+" cannot be changed in place, and the object is protected: undo the change, or first "+
			"apply a spec that does not protect it")
	default:
		object(upup.AllowDestructive,
			v.immutable+" cannot be changed in place, so the object must be deleted and created again")
	}
	if v.preview.Result == nil {
		return guards
	}
	if len(verdict.Overruled) > 0 && !v.adopts && v.action == upup.Update {
		reason := "it would overwrite fields that were set by " + strings.Join(verdict.Overruled, ", ")
		if slices.ContainsFunc(verdict.Fields, func(f upup.Field) bool {
			return f.Path == "spec.replicas" && f.Manager != ""
		}) {
			reason += " (if an autoscaler is to keep the count, remove replicas from the spec)"
		}
		object(upup.ForceConflicts, reason)
	}
	for _, fixed := range v.Task.Fixed {
		want, live := nested.Value(v.Want.Object, fixed.Path...), nested.Value(v.Live.Object, fixed.Path...)
		// Putting back what someone else changed restores the value that the object was made with.
		if !v.pair.SameManifest() && !ssa.Matches(want, live) {
			object("", fmt.Sprintf("%s would change from %s to %s: %s", strings.Join(fixed.Path, "."),
				ssa.ValueOf(live).Text, ssa.ValueOf(want).Text, fixed.Reason))
		}
	}
	// A restorer holds all of a Secret's keys, so one that left the manifest looks just like one that a controller
	// generated, and that nothing would bring back.
	if v.Kind() == kubeapi.SecretKind() && !v.adopts && v.preview.Rewrite != nil && len(v.preview.Rewrite.From) > 0 &&
		slices.ContainsFunc(verdict.Differences, func(d ssa.Difference) bool {
			return d.Path.StartsWith("data") && d.After == nil
		}) {
		object(upup.AllowDestructive,
			"it was restored from a backup, so the keys that this change removes may belong to a controller")
	}
	return guards
}

// deletionGuards lists the objections to a deletion. users are the wanted objects that would go with it.
func deletionGuards(o Observed, users []upup.Key) []upup.Guard {
	keep := func(consent upup.Consent, reason string) []upup.Guard {
		return []upup.Guard{{Keep: true, Consent: consent, Reason: reason}}
	}
	switch kind := o.Kind(); {
	case marks.CheckFormat(o.Live) != nil:
		return []upup.Guard{{Reason: marks.CheckFormat(o.Live).Error()}}
	case marks.Protected(o.Live):
		return keep("", "it is protected: to delete it, first apply a spec that still has it but does not protect "+
			"it; to leave it running, disown it")
	case marks.Kept(o.Live):
		return keep("", "its annotation helm.sh/resource-policy says to keep it")
	case kind == kubeapi.NamespaceKind() && slices.Contains(kubeapi.SystemNamespaces(), o.Name):
		return keep("", "a system namespace is never deleted")
	case len(users) > 0:
		return keep("", fmt.Sprintf("%s still needs it", users[0]))
	case kind == kubeapi.NamespaceKind():
		return keep(upup.AllowDestructive,
			"deleting a namespace deletes everything in it, including objects that clusterctl does not own")
	case kind == kubeapi.CRDKind():
		return keep(upup.AllowDestructive,
			"deleting a CRD deletes all objects of its kind, including those that clusterctl does not own")
	case kubeapi.HoldsData(kind):
		return keep(upup.AllowDestructive, "deleting it can delete the data on the volume")
	case kind == kubeapi.ServiceKind() && o.Name == kubeapi.DNSService:
		return []upup.Guard{{Consent: upup.AllowDestructive, Reason: "without cluster DNS, pods cannot resolve names"}}
	}
	return nil
}

// markChanges lists what changes only in our own bookkeeping on the object.
func markChanges(v verification) []upup.Field {
	document := func(object *unstructured.Unstructured, apiVersion string) map[string]any {
		content := map[string]any{"addon": marks.Addon(object), "apiVersion": apiVersion,
			"protect": marks.Protected(object)}
		if labels := nested.EnsureMap(content, "metadata", "labels"); marks.Label(object) != "" {
			labels[marks.OwnerLabel] = marks.Label(object)
		}
		return content
	}
	return ssa.Fields(document(v.Live, cmp.Or(v.pair.AppliedVersion(), v.Want.GetAPIVersion())),
		document(v.Want, v.Want.GetAPIVersion()))
}
