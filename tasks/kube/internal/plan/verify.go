package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/schemas"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// verification is a comparison together with the server's opinion. Its action may have become Replace.
type verification struct {
	comparison
	pending  Pending
	warnings []string
	// unverified says why the server gave no opinion. denied is set if the write itself will be denied.
	unverified string
	denied     error

	preview  ssa.Preview
	defaults *fieldpath.Set
	// immutable names the fields that make an update a replacement.
	immutable string
	// newer is the live object, if the server has another state of it than was compared.
	newer *unstructured.Unstructured
}

// verifier makes the dry runs of one plan.
type verifier struct {
	Cluster
	*snapshot
	allocations allocations
	checker     *schemas.Checker
	// policies are the live objects of ours that admit or reject others, and that this plan changes. A dry run is
	// judged by them as they are now, so their rejection says nothing about the time after.
	policies []*unstructured.Unstructured
	// decided holds the changes of the earlier turns, by the snapshot's indexes.
	decided []*Change
	// staying holds the live objects that no task wants, and that are not pruned.
	staying    map[upup.Key]*unstructured.Unstructured
	namespaces parallel.Memo[string, bool] // It remembers whether each namespace exists.
}

func newVerifier(ctx context.Context, c Cluster, s *snapshot) *verifier {
	v := &verifier{Cluster: c, snapshot: s, allocations: readAllocations(ctx, c, s), checker: newChecker(ctx, c, s),
		staying: map[upup.Key]*unstructured.Unstructured{}}
	for _, o := range s.objects {
		if o.Live != nil && kubeapi.IsPolicy(o.Kind()) && !o.Ignored() && marks.Digest(o.Live) != marks.Digest(o.Want) {
			v.policies = append(v.policies, o.Live)
		}
	}
	for _, o := range s.orphans {
		if kubeapi.IsPolicy(o.Kind()) && deletionStage(o) < 0 {
			v.policies = append(v.policies, o.Live)
		}
	}
	for _, o := range slices.Concat(s.outside, s.orphans) {
		if o.Task.Outside || c.hasUnread() {
			v.staying[o.Address] = o.Live
		}
	}
	return v
}

const newNamespace, newKind = "its namespace is created by this plan", "its kind is created by this plan"

// verify has the server judge a change by dry runs.
func (v *verifier) verify(ctx context.Context, c comparison) verification {
	found := verification{comparison: c}
	if c.action == upup.NoOp || c.refusal != "" {
		return found
	}
	switch found.pending = v.pendingFor(c.Desired); {
	case c.action == upup.Update:
		v.verifyUpdate(ctx, &found)
	case c.Live != nil:
		found.unverified = "it can be created only after the old object is deleted"
	case c.unserved != "":
		found.unverified = "the cluster does not serve its kind yet; an addon that it depends on is expected to add it"
		if !found.pending.NewNamespace {
			found.refusal = v.checkNamespace(ctx, c.Namespace)
		}
	case found.pending.NewNamespace:
		found.unverified = newNamespace
	case found.pending.Provider == upup.Create:
		found.unverified, found.refusal = newKind, v.checkNamespace(ctx, c.Namespace)
	default:
		v.verifyCreation(ctx, &found)
	}
	v.checkSchema(ctx, &found)
	return found
}

func (v *verifier) pendingFor(d Desired) (pending Pending) {
	if i, provided := v.providers.of(d.Resource.GroupVersionKind); provided {
		pending.Provider = v.actionOn(i)
	}
	if !d.Served() {
		pending.Provider = upup.Create
	}
	if i, wanted := v.byAddress[kubeapi.Address(kubeapi.NamespaceKind(), "", d.Namespace)]; wanted {
		pending.NewNamespace = v.actionOn(i) == upup.Create
	}
	return pending
}

// actionOn says what becomes of a namespace or a kind. One that is a hook is taken to be made, unless it is there.
func (v *verifier) actionOn(i int) upup.Action {
	switch o := v.objects[i]; {
	case v.decided[i] == nil:
		return upup.NoOp
	case o.Task.Hook != nil && !o.Exists:
		return upup.Create
	}
	return v.decided[i].Step.Action
}

func (v *verifier) verifyCreation(ctx context.Context, found *verification) {
	answer, err := v.Reader.Apply(ctx, found.Resource, v.allocations.withoutFreed(found.Creation(false)), false)
	if found.warnings = answer.Warnings; err == nil {
		return
	}
	var lookupErr error
	found.newer, lookupErr = v.Reader.Find(ctx, found.Resource, found.Namespace, found.Name)
	if found.err = kubeapi.Explain(lookupErr); found.newer == nil && lookupErr == nil {
		v.judgeCreation(ctx, found, err)
	}
}

// judgeCreation is judge, unless the namespace is what is wrong.
func (v *verifier) judgeCreation(ctx context.Context, found *verification, err error) {
	if found.refusal = v.checkNamespace(ctx, found.Namespace); found.refusal == "" {
		v.judge(found, err)
	}
}

// checkNamespace objects to a namespace that neither exists nor is in the spec.
func (v *verifier) checkNamespace(ctx context.Context, namespace string) string {
	exists, _ := v.namespaces.Get(namespace, func() (bool, error) {
		if namespace == "" {
			return true, nil
		}
		_, err := v.Reader.Get(ctx, kubeapi.Namespaces(), "", namespace)
		return !apierrors.IsNotFound(err), nil
	})
	if exists {
		return ""
	}
	return fmt.Sprintf("the namespace %q does not exist and the spec does not create it: check its spelling, or "+
		"add a Namespace", namespace)
}

// judge records what a failed dry run means: that the change cannot be checked now, that the object could not be
// evaluated, or that the server will not have it.
func (v *verifier) judge(found *verification, err error) {
	switch found.pending.Policy = v.policyAgainst(found.Namespace, err); {
	case found.pending.Policy != nil:
		found.unverified = fmt.Sprintf("%s rejects it at present, but this plan changes that policy",
			kubeapi.AddressOf(found.pending.Policy))
	case kubeapi.IsDenied(err):
		if found.unverified = "your credentials are not allowed to make a dry run"; v.Locked {
			found.denied = found.Redact(err)
		}
	case kubeapi.IsWebhookDown(err):
		found.unverified = "an admission webhook is not answering"
	case kubeapi.IsDryRunUnsupported(err):
		found.unverified = "an admission webhook does not allow dry runs"
	case kubeapi.IsUnconvertible(err):
		found.unverified = "it was last written in an API version that it can no longer be converted to"
	case kubeapi.IsNamespaceTerminating(err):
		found.unverified = "its namespace is being deleted"
	case kubeapi.IsTransient(err) || apierrors.IsUnauthorized(err) || apierrors.IsConflict(err) ||
		!kubeapi.IsAnswer(err):
		found.err = found.Redact(kubeapi.Explain(err))
	case found.pending.Provider != upup.NoOp:
		found.unverified = "its kind is changed by this plan"
	case kubeapi.IsMissingReference(err) && (v.awaitsOthers(found.Desired) || v.awaitsHooks(found.Desired)):
		found.unverified = "it refers to an object that this plan creates"
	case found.Kind() == kubeapi.ServiceKind() && kubeapi.IsOutOfServiceRange(err):
		found.refusal = fmt.Sprintf("the server rejects it: %v: use an address or port of the cluster's own range; "+
			"for a built-in addon, correct spec.kubernetes.serviceCIDR or the addon's clusterIP", found.Redact(err))
	case found.Kind() == kubeapi.CRDKind() && kubeapi.IsStoredVersionDropped(err):
		found.refusal = fmt.Sprintf(
			"it drops a version that objects may still be stored in (%v): first rewrite them in the new version, "+
				"and take the old one out of the CRD's status.storedVersions", found.Redact(err))
	default:
		found.refusal = fmt.Sprintf("the server rejects it: %v: correct %s", found.Redact(err),
			cmp.Or(found.Task.Meta.Source, "the manifest"))
	}
}

// policyAgainst returns the changing policy that an error comes from, or nil.
func (v *verifier) policyAgainst(namespace string, err error) *unstructured.Unstructured {
	for _, policy := range v.policies {
		scope := cmp.Or(containerOf(policy).namespace, policy.GetNamespace())
		if (scope == "" || scope == namespace) && kubeapi.IsRejectionBy(err, policy) {
			return policy
		}
	}
	return nil
}

func deniedGuard(why string) upup.Guard {
	return upup.Guard{
		Denied: true, Reason: "the run would stop halfway: " + why + ": grant the permission, or use other credentials",
	}
}

// checkAccess objects to the writes that no dry run has tried, and that the credentials may not make.
func checkAccess(ctx context.Context, c Cluster, changes []*Change) {
	verbs, granting := map[*Change][]string{}, map[string]bool{}
	for _, change := range changes {
		switch step := &change.Step; {
		case step.Action == upup.Delete || step.Action == upup.Replace:
			verbs[change] = []string{"delete"}
		case step.Action == upup.Create && step.Unverified != "" && len(step.Guards) == 0 && change.Served():
			verbs[change] = []string{"patch", "create"}
		}
		if change.NewNamespace && change.Resource.Kind == "RoleBinding" {
			granting[change.Namespace] = true // It may grant rights to these very credentials.
		}
	}
	type request struct {
		verb            string
		in              kubeapi.Resource
		namespace, name string
	}
	var answers parallel.Memo[request, bool]
	denied := func(r request) bool {
		allowed, err := answers.Get(r, func() (bool, error) {
			return c.Reader.Allowed(ctx, r.verb, r.in, r.namespace, r.name)
		})
		return err == nil && !allowed
	}
	everything := kubeapi.Resource{Plural: "*"}
	if everything.Group = "*"; len(verbs) == 0 || !denied(request{verb: "*", in: everything}) {
		return
	}
	asked := slices.Collect(maps.Keys(verbs))
	c.Each(len(asked), func(i int) {
		change := asked[i]
		for _, verb := range verbs[change] {
			if !granting[change.Namespace] && denied(request{verb, change.Resource, change.Namespace, ""}) &&
				denied(request{verb, change.Resource, change.Namespace, change.Name}) {
				change.Step.Guards = append(change.Step.Guards,
					deniedGuard(fmt.Sprintf("your credentials are not allowed to %s %s", verb, change.Resource.Plural)))
				return
			}
		}
	})
}
