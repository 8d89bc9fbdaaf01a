package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// verifyUpdate previews the write of an object that is both wanted and live.
func (v *verifier) verifyUpdate(ctx context.Context, found *verification) {
	err := v.preview(ctx, found)
	if apierrors.IsConflict(err) ||
		err == nil && found.preview.Result.GetResourceVersion() != found.Live.GetResourceVersion() {
		live, lookupErr := v.Reader.Get(ctx, found.Resource, found.Namespace, found.Name)
		if lookupErr != nil || live.GetUID() != found.Live.GetUID() {
			found.err = errors.New("it was deleted or could not be read while the plan was made: run again")
			return
		}
		found.newer = live
	}
	if err == nil {
		err = checkHeadless(found.pair)
	}
	if err == nil {
		found.preview.Result = withUnknownAllocations(found.preview.Result, found.Want, found.Live)
		return
	}
	found.preview = found.pair.Guess(found.takeover)
	if apierrors.IsInvalid(err) && found.pending.Provider == upup.NoOp &&
		v.policyAgainst(found.Namespace, err) == nil && !kubeapi.IsStoredVersionDropped(err) {
		v.verifyReplacement(ctx, found, err)
	} else {
		v.judge(found, err)
	}
}

// preview finds the simplest write after which the object is as if it had been created from its manifest, apart from
// what others own in it: an apply or, where that leaves something of the past, a rewrite.
func (v *verifier) preview(ctx context.Context, found *verification) error {
	pair := found.pair
	if found.takeover != nil {
		// A rewrite ends with an apply, which is stricter about some things, such as two variables of one name.
		if _, err := v.Reader.Apply(ctx, found.Resource, pair.Want, true); kubeapi.IsMalformed(err) {
			return err
		}
		return v.previewRewrites(ctx, found, found.takeover.Variants()...)
	}
	want := v.allocations.withoutFreed(pair.Applied())
	answer, err := v.Reader.Apply(ctx, found.Resource, want, false)
	found.preview.Conflicts = kubeapi.ConflictingManagers(err)
	if kubeapi.IsFieldConflict(err) {
		answer, err = v.Reader.Apply(ctx, found.Resource, want, true)
	}
	if apierrors.IsInvalid(err) || kubeapi.IsOutdated(err) {
		repairErr := v.previewRewrites(ctx, found, pair.Repairs(kubeapi.Causes(err))...)
		if !apierrors.IsInvalid(repairErr) && !kubeapi.IsDenied(repairErr) {
			return repairErr
		}
	}
	result, err := kubeapi.ObjectOf(answer, err)
	if err != nil {
		return err
	}
	found.warnings, found.preview.Result = answer.Warnings, result
	found.defaults, err = v.defaultsAmong(ctx, found, pair.With(result).MaybeDefaults())
	if err != nil || pair.SameManifest() {
		return err
	}
	unowned := ssa.Unowned(result)
	stale, err := v.staleAmong(ctx, found, ssa.OutsideMetadata(unowned))
	if err != nil {
		return err
	}
	if !stale.Empty() || pair.Strands(result) {
		return v.previewRewrites(ctx, found, ssa.Rewrite{Stale: stale}, ssa.Rewrite{DropUnowned: true})
	}
	// What admission makes up for a dry run comes out differently in a second one.
	if added := ssa.Differing(unowned, found.Live, result); !added.Empty() {
		if again, err := kubeapi.ObjectOf(v.Reader.Apply(ctx, found.Resource, want, true)); err == nil {
			found.preview.Result = ssa.WithUnknown(result, ssa.Differing(added, result, again))
		}
	}
	return nil
}

// previewRewrites previews the first variant that the server accepts.
func (v *verifier) previewRewrites(ctx context.Context, found *verification, variants ...ssa.Rewrite) (err error) {
	for _, variant := range variants {
		var answer kubeapi.Reply
		body := v.allocations.withoutFreed(found.pair.Body(variant))
		if answer, err = v.Reader.Update(ctx, found.Resource, body); !apierrors.IsInvalid(err) {
			found.warnings, found.preview = answer.Warnings, ssa.Preview{Rewrite: &variant}
			found.preview.Result, err = kubeapi.ObjectOf(answer, err)
			break
		}
	}
	return err
}

// refill returns the previewed object as the server fills it in once the values of a set are taken out of it. It is
// nil if the server will not have it so.
func (v *verifier) refill(
	ctx context.Context, found *verification, set *fieldpath.Set,
) (*unstructured.Unstructured, error) {
	if set.Empty() {
		return nil, nil
	}
	refilled, err := kubeapi.ObjectOf(v.Reader.Update(ctx, found.Resource, ssa.Without(found.preview.Result, set)))
	if kubeapi.IsAnswer(err) && !kubeapi.IsTransient(err) && !apierrors.IsConflict(err) {
		return nil, nil
	}
	return refilled, err
}

// defaultsAmong returns those values of the previewed object that the server would have chosen by itself.
func (v *verifier) defaultsAmong(ctx context.Context, found *verification, set *fieldpath.Set) (*fieldpath.Set, error) {
	if set.Empty() {
		return nil, nil
	}
	// Some defaults are filled in only together with others.
	refilled, err := v.refill(ctx, found, set.Union(ssa.OutsideMetadata(ssa.Unowned(found.preview.Result))))
	if refilled == nil {
		return nil, err
	}
	return set.Difference(ssa.Differing(set, found.preview.Result, refilled)), nil
}

// staleAmong returns those values of the previewed object that the server would now choose otherwise, as for an update
// so for a new object. What admission adds only at creation is not among them.
func (v *verifier) staleAmong(ctx context.Context, found *verification, set *fieldpath.Set) (*fieldpath.Set, error) {
	refilled, err := v.refill(ctx, found, set)
	if refilled == nil {
		return &fieldpath.Set{}, err
	}
	stale := ssa.Differing(set, found.preview.Result, refilled)
	if stale.Empty() {
		return stale, nil
	}
	fresh := ssa.Without(withoutNodePorts(found.preview.Result, func(any) bool { return true }), set)
	fresh.Object["metadata"] = map[string]any{
		"generateName": "x", "namespace": found.Namespace, "labels": fresh.GetLabels(),
		"annotations": fresh.GetAnnotations(),
	}
	if created, err := kubeapi.ObjectOf(v.Reader.Create(ctx, found.Resource, fresh)); err == nil {
		return stale.Difference(ssa.Differing(stale, refilled, created)), nil
	}
	// A quota may be in the way. A value that the server replaces, rather than leaves out, is a default all the same.
	return ssa.Present(stale, refilled), nil
}

// checkHeadless gives the rejection that the server does not when a Service's manifest stops asking for no address:
// an apply would pass, and leave it headless.
func checkHeadless(pair ssa.Pair) error {
	spec := nested.Map(pair.Want.Object, "spec")
	if kubeapi.KindOf(pair.Live) != kubeapi.ServiceKind() ||
		nested.String(pair.Live.Object, "spec", "clusterIP") != "None" ||
		!pair.Owns("spec", "clusterIP") || nested.String(spec, "clusterIP") != "" || spec["clusterIPs"] != nil ||
		spec["type"] == "ExternalName" {
		return nil
	}
	return apierrors.NewInvalid(kubeapi.ServiceKind(), pair.Live.GetName(), field.ErrorList{
		field.Forbidden(field.NewPath("spec", "clusterIP"), "it is immutable"),
	})
}

// verifyReplacement tells an immutable field from a plain mistake, which the server words alike, by asking whether the
// manifest could be created: "already exists" is only reached once it has passed validation.
func (v *verifier) verifyReplacement(ctx context.Context, found *verification, rejection error) {
	_, err := v.Reader.Create(ctx, found.Resource, v.allocations.withoutFreed(found.Replacement()))
	fields := immutableFields(rejection, ssa.Differences(ssa.View(found.Live), ssa.View(found.preview.Result)))
	switch {
	case apierrors.IsInvalid(err):
		v.judge(found, err)
	case !apierrors.IsAlreadyExists(err):
		found.refusal = fmt.Sprintf("%s cannot be changed in place, and a replacement could not be checked: %v", fields,
			found.Redact(kubeapi.Explain(err)))
	case kubeapi.HoldsData(found.Kind()):
		found.refusal = fmt.Sprintf("%s cannot be changed in place, and replacing the object would destroy its data: "+
			"undo the change, or delete the object yourself (%v)", fields, found.Redact(rejection))
	default:
		found.action, found.immutable = upup.Replace, fields
		found.preview.Result = withUnknownAllocations(found.preview.Result, found.Want)
		if kubeapi.IsWorkload(found.Kind()) && ssa.Replicas(found.Want) == nil {
			found.FirstReplicas = ssa.Replicas(found.Live)
		}
	}
}

func immutableFields(rejection error, diffs []ssa.Difference) string {
	var fields []string
	for _, cause := range kubeapi.Causes(rejection) {
		before := len(fields)
		for _, d := range diffs {
			// A StatefulSet blames its whole spec, though its template and count may change.
			if name := d.Path.Name(1); cause.Field == "spec" && d.Path.StartsWith("spec") && name != "" &&
				name != "template" && name != "replicas" {
				fields = append(fields, "spec."+name)
			}
		}
		if len(fields) == before {
			fields = append(fields, cause.Field)
		}
	}
	if len(fields) == 0 {
		return "a field"
	}
	slices.Sort(fields)
	return strings.Join(slices.Compact(fields), ", ")
}
