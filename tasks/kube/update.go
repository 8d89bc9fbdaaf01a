package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/clusterctl/clusterctl/upup"
)

// preview is what a write would make of a live object.
type preview struct {
	result  *unstructured.Unstructured
	rewrite *rewrite // nil for a plain apply
	// overruled names the managers that the server says are in the way of a plain apply.
	overruled []string
	local     bool // worked out here, since the server could not be asked
	warnings  []string
}

// planExisting plans an object that is both wanted and live.
func (p *planner) planExisting(ctx context.Context, it *item) {
	step := it.step
	if isEnding(it.live) {
		step.Action, step.Why, step.Unverified = upup.Create, "someone is deleting the live object", "it is created once the old one is gone"
		return
	}
	if !p.mayTouch(it) {
		return
	}
	p.leaveFilledValues(it, it.live)
	seen, err := p.preview(ctx, it)
	// The object may have moved on between the listing and the dry run, and that would look like our change.
	for range 3 {
		if err != nil || seen.result.GetResourceVersion() == it.live.GetResourceVersion() {
			break
		}
		live, lookupErr := p.reader.get(ctx, it.resource, it.namespace, it.name)
		if lookupErr != nil || live.GetUID() != it.live.GetUID() {
			step.Err = errors.New("it was deleted or could not be read while the plan was made: run again")
			return
		}
		it.live = live
		seen, err = p.preview(ctx, it)
	}
	if err == nil {
		err = p.checkHeadless(it)
	}
	if err != nil {
		seen = p.previewLocally(it)
		if apierrors.IsInvalid(err) && it.provider == nil && p.policyAgainst(it, err) == nil && !mentions(err, "storedVersions") {
			p.planReplacement(ctx, it, seen, err)
		} else {
			p.judge(it, err)
		}
	}
	if step.Err == nil {
		p.record(it, seen)
	}
}

// checkHeadless gives the rejection that the server does not when a Service's manifest stops asking for no address:
// an apply would pass, and leave it headless.
func (p *planner) checkHeadless(it *item) error {
	if it.kind.GroupKind() != kindService() || stringAt(it.live.Object, "spec", "clusterIP") != "None" ||
		!p.owner.entry(it.live).owns(it.live.Object, []any{"spec", "clusterIP"}) {
		return nil
	}
	if spec := mapAt(it.want.Object, "spec"); !isEmpty(spec["clusterIP"]) || spec["clusterIPs"] != nil || spec["type"] == "ExternalName" {
		return nil
	}
	return apierrors.NewInvalid(kindService(), it.name, field.ErrorList{field.Forbidden(field.NewPath("spec", "clusterIP"), "it is immutable")})
}

// mayTouch settles whose the live object is.
func (p *planner) mayTouch(it *item) bool {
	step := it.step
	var reason string
	switch holder, parent := ownerOf(it.live), metav1.GetControllerOfNoCopy(it.live); {
	case newerFormat(it.live) != nil:
		reason = newerFormat(it.live).Error()
	case holder == p.owner:
		step.Owned, it.hasStatus = true, it.live.Object["status"] != nil
		return true
	case holder != "":
		reason = fmt.Sprintf("it belongs to the cluster %q: remove it from one of the two specs or, if that cluster is gone, "+
			"remove its %s* annotations and adopt it", holder, markPrefix)
	case parent != nil:
		reason = fmt.Sprintf("it is controlled by %s %s: remove it from the spec, or rename it", parent.Kind, parent.Name)
	default:
		step.Adopts = true
		step.Guards = append(step.Guards, upup.Guard{Consent: upup.Adopt, Reason: "it exists and is not ours"})
		return true
	}
	step.Action = upup.Update
	refuse(step, reason)
	return false
}

// preview asks the server what writing the manifest would do.
func (p *planner) preview(ctx context.Context, it *item) (preview, error) {
	if takeover := p.takeover(it); takeover != nil {
		// A rewrite ends with an apply, which is stricter about some things, such as two variables of one name.
		if _, err := p.reader.apply(ctx, it.resource, it.want, true); isMalformed(err) {
			return preview{}, err
		}
		return p.previewRewrites(ctx, it, takeover.variants())
	}
	want := it.want
	if handsOverReplicas(want, it.live, p.owner.entry(it.live).fields()) {
		want = withReplicasOf(want, it.live)
	}
	want = p.claims.withoutFreed(it, want)
	answer, err := p.reader.apply(ctx, it.resource, want, false)
	overruled := conflictingManagers(err)
	if isFieldConflict(err) {
		answer, err = p.reader.apply(ctx, it.resource, want, true)
	}
	if apierrors.IsInvalid(err) {
		// An apply only adds and overrides. A default, or someone's edit, can make the sum invalid.
		variants := []rewrite{{dropUnowned: true}}
		if editors := p.editorsAround(it.live, err); len(editors) > 0 {
			variants = append(variants, rewrite{dropUnowned: true, overruled: editors})
		}
		if seen, rewriteErr := p.previewRewrites(ctx, it, variants); !apierrors.IsInvalid(rewriteErr) && !isDenied(rewriteErr) {
			return seen, rewriteErr
		}
	}
	result, err := objectOf(answer, err)
	return preview{result: result, overruled: overruled, warnings: answer.warnings}, err
}

// previewRewrites returns the first variant that the server accepts.
func (p *planner) previewRewrites(ctx context.Context, it *item, variants []rewrite) (seen preview, err error) {
	for _, variant := range variants {
		body := variant.body(p.owner, it, it.live)
		var answer reply
		// Unlike an apply, this needs the current version of an object whose status may be moving.
		for range 3 {
			if answer, err = p.reader.put(ctx, it.resource, body); !apierrors.IsConflict(err) {
				break
			}
			if live, lookupErr := p.reader.get(ctx, it.resource, it.namespace, it.name); lookupErr == nil {
				it.live, body = live, variant.body(p.owner, it, live)
			}
		}
		if !apierrors.IsInvalid(err) {
			seen = preview{rewrite: &variant, warnings: answer.warnings}
			seen.result, err = objectOf(answer, err)
			break
		}
	}
	return seen, err
}

func (p *planner) previewLocally(it *item) preview {
	seen := preview{rewrite: p.takeover(it), local: true}
	if seen.rewrite == nil {
		seen.result = rewrite{}.body(p.owner, it, it.live)
	} else {
		seen.result = seen.rewrite.body(p.owner, it, it.live)
	}
	seen.result.SetAPIVersion(it.live.GetAPIVersion())
	return seen
}

// planReplacement tells an immutable field from a plain mistake, which the server words alike, by asking whether the
// manifest could be created: "already exists" is only reached once it has passed validation.
func (p *planner) planReplacement(ctx context.Context, it *item, seen preview, rejection error) {
	step := it.step
	_, err := p.reader.post(ctx, it.resource, p.claims.withoutFreed(it, withoutOwnPorts(it)))
	fields := immutableFields(rejection, differences(view(it.live), view(seen.result)))
	switch {
	case apierrors.IsInvalid(err):
		p.judge(it, err)
	case !apierrors.IsAlreadyExists(err):
		refuse(step, fmt.Sprintf("%s cannot be changed in place, and a replacement could not be checked: %v", fields, it.scrubError(explain(err))))
	case holdsData(it.kind.GroupKind()):
		refuse(step, fmt.Sprintf("%s cannot be changed in place, and replacing the object would destroy its data: "+
			"undo the change, or delete the object yourself (%v)", fields, rejection))
	default:
		step.Action = upup.Replace
		if isWorkload(it.kind.GroupKind()) && replicasOf(it.want) == nil {
			it.firstReplicas = replicasOf(it.live)
		}
		step.Guards = append(step.Guards, upup.Guard{
			Consent: upup.AllowDestructive,
			Reason:  fields + " cannot be changed in place, so the object must be deleted and created again",
		})
		p.claims.check(it)
	}
}

func immutableFields(rejection error, diffs []difference) string {
	var fields []string
	for _, cause := range causesOf(rejection) {
		if cause.Field != "spec" {
			fields = append(fields, cause.Field)
			continue
		}
		// A StatefulSet blames its whole spec, though its template and count may change.
		before := len(fields)
		for _, d := range diffs {
			if len(d.path) > 1 && d.path[0] == "spec" && d.path[1] != "template" && d.path[1] != "replicas" {
				fields = append(fields, fmt.Sprint("spec.", d.path[1]))
			}
		}
		if len(fields) == before {
			fields = append(fields, "spec")
		}
	}
	if len(fields) == 0 {
		return "a field"
	}
	slices.Sort(fields)
	return strings.Join(slices.Compact(fields), ", ")
}
