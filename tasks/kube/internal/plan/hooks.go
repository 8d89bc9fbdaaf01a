package plan

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/review"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Hook is package kube's, for one of its events.
type Hook struct {
	Event          string
	DeletePolicies []string
	// Disowned is set if the hook's object was handed over, so that it is no longer what the hook has left.
	Disowned bool
}

// Lasts reports whether a hook runs nothing, and leaves an object for others to use.
func Lasts(hook *unstructured.Unstructured, deletePolicies []string) bool {
	return !runs(hook) && !slices.Contains(deletePolicies, "hook-succeeded")
}

func runs(hook *unstructured.Unstructured) bool {
	return kubeapi.KindOf(hook) == kubeapi.JobKind() || kubeapi.KindOf(hook) == kubeapi.Pods().GroupKind()
}

// outlastEnd keeps a hook's Job around for long enough to see how it ended.
func outlastEnd(job *unstructured.Unstructured) {
	const seconds = int64(60)
	spec := nested.Map(job.Object, "spec")
	if ttl, set := spec["ttlSecondsAfterFinished"].(int64); set && kubeapi.KindOf(job) == kubeapi.JobKind() {
		spec["ttlSecondsAfterFinished"] = max(ttl, seconds)
	}
}

// IsLeftover reports whether a live object is what an earlier run of a hook left, under Helm or under us.
func IsLeftover(live *unstructured.Unstructured, owner marks.Owner) bool {
	return marks.OwnerOf(live) == owner || marks.OwnerOf(live) == "" && marks.IsHook(live)
}

// VerifyHooks completes the changes of the hooks that are to run. [Make] leaves every hook unchanged, since whether it
// runs follows from all else.
func (p *Plan) VerifyHooks(ctx context.Context, hooks []*Change) {
	v := p.verifier
	v.Each(len(hooks), func(i int) {
		hook := hooks[i]
		found := v.verifyHook(ctx, hook.Desired)
		hook.Live, hook.Pending = found.Live, found.pending
		step, r := &hook.Step, hook.Redactor()
		if step.Err = found.err; step.Err != nil {
			step.Action = upup.NoOp
			return
		}
		step.Adopts, step.Unverified, step.Guards = found.adopts, found.unverified, append(step.Guards,
			guardsOf(found, ssa.Verdict{})...)
		step.Warnings = append(step.Warnings, found.warnings...)
		step.After = r.Document(ssa.View(hook.Want))
		step.Access = r.Text(review.Access(nil, step.After))
		step.Fields = showUnknown(hook.Task, review.Highlights(r.Mask(ssa.View(hook.Want)), hook.Kind(), r))
		switch {
		case hook.Live == nil:
		case marks.Protected(hook.Live) && runs(hook.Want):
			step.Guards = append(step.Guards, upup.Guard{
				Reason: "it is protected, and would be deleted to run as a hook: disown it and delete it, or " +
					"rename the hook",
			})
		case hook.InPlace || marks.Protected(hook.Live) || kubeapi.HoldsData(hook.Kind()):
			hook.InPlace = true
		default:
			step.Effects = append(step.Effects, "the existing object of that name is deleted first")
		}
	})
	if v.Locked {
		checkAccess(ctx, v.Cluster, hooks)
	}
}

func (v *verifier) verifyHook(ctx context.Context, d Desired) verification {
	found := verification{comparison: comparison{Observed: Observed{Desired: d}, action: upup.Create},
		pending: v.pendingFor(d)}
	switch {
	case d.err != nil || d.refusal != "":
	case found.pending.NewNamespace:
		found.unverified = newNamespace
	case found.pending.Provider == upup.Create:
		found.unverified = newKind
	default:
		live, err := v.Reader.Find(ctx, d.Resource, d.Namespace, d.Name)
		if err != nil {
			found.err = fmt.Errorf("looking for what an earlier run left: %w", kubeapi.Explain(err))
			break
		}
		if found.Live = live; live != nil {
			found.refusal = objection(found.Observed, v.Owner)
			found.adopts = found.refusal == "" &&
				(!IsLeftover(live, v.Owner) || d.Task.Hook.Disowned && marks.OwnerOf(live) == "")
		}
		// "Already exists" is only reached once the object has passed validation.
		if _, err := v.Reader.Create(ctx, d.Resource, found.Replacement()); err != nil &&
			!apierrors.IsAlreadyExists(err) && found.refusal == "" {
			v.judgeCreation(ctx, &found, err)
		}
	}
	v.checkSchema(ctx, &found)
	return found
}
