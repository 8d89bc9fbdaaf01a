package kube

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/clusterctl/clusterctl/upup"
)

// compare decides what becomes of a wanted object that the listing did not settle.
func (p *planner) compare(ctx context.Context, it *item) {
	if provider := p.providerOf(it.kind); provider != nil && provider != it && provider.step.Action != upup.NoOp {
		it.provider = provider
	}
	if it.live == nil {
		p.planCreation(ctx, it)
	}
	if it.live != nil {
		p.planExisting(ctx, it)
	}
	it.step.Bundle = p.claims.bundleOf(it)
	p.describe(it)
}

// planCreation plans an object that is not among ours. It sets it.live instead if the object exists after all: a
// listing by label cannot see foreign objects.
func (p *planner) planCreation(ctx context.Context, it *item) {
	step := it.step
	// A Job that has done its work runs again only if what it worked on is made anew.
	if it.selfDeleting() && p.inventory.FinishedJobs[it.address] == it.digest && !p.awaitsOthers(it) {
		return
	}
	var home *item
	if it.namespace != "" {
		home = p.byAddress[Address(kindNamespace(), "", it.namespace)]
	}
	switch {
	case home != nil && home.step.Action == upup.Create:
		step.Unverified, it.newlyHomed = "its namespace is created by this plan", true
	case it.provider != nil && it.provider.step.Action == upup.Create || !it.served():
		step.Unverified = "its kind is created by this plan"
		p.checkNamespace(ctx, it)
	default:
		answer, err := p.reader.apply(ctx, it.resource, p.claims.withoutFreed(it, it.creation()), false)
		step.Warnings = it.scrubAll(answer.warnings)
		if err == nil {
			break
		}
		live, lookupErr := p.reader.get(ctx, it.resource, it.namespace, it.name)
		if lookupErr == nil {
			it.live = live
			return
		}
		if !apierrors.IsNotFound(lookupErr) {
			step.Err = explain(lookupErr)
			return
		}
		if p.checkNamespace(ctx, it); len(step.Guards) == 0 {
			p.judge(it, err)
		}
	}
	if step.Err != nil {
		return
	}
	step.Action, step.Why = upup.Create, "new in the spec"
	switch {
	case !p.traces[string(traceOf(it.address))]:
	case it.selfDeleting():
		step.Why = "this Job has not been seen to finish as it is now"
	default:
		step.Why = "someone deleted the live object"
	}
	p.claims.check(it)
}

// checkNamespace refuses an object whose namespace neither exists nor is in the spec.
func (p *planner) checkNamespace(ctx context.Context, it *item) {
	if it.namespace == "" {
		return
	}
	exists, _ := p.homes.get(it.namespace, func() (bool, error) {
		_, err := p.reader.get(ctx, namespaces(), "", it.namespace)
		return !apierrors.IsNotFound(err), nil
	})
	if !exists {
		refuse(it.step, fmt.Sprintf("the namespace %q does not exist and the spec does not create it: check its spelling, or add a Namespace", it.namespace))
	}
}

// judge records what a failed dry run means: that the change cannot be checked now, that the object could not be
// evaluated, or that the server will not have it.
func (p *planner) judge(it *item, err error) {
	step := it.step
	switch it.policy = p.policyAgainst(it, err); {
	case it.policy != nil:
		step.Unverified = fmt.Sprintf("%s rejects it as it is now, and this plan changes that", it.policy.address)
	case isDenied(err):
		step.Unverified = "these credentials may not make a dry run"
	case isWebhookDown(err):
		step.Unverified = "an admission webhook is not answering"
	case mentions(err, "does not support dry run"):
		step.Unverified = "an admission webhook does not allow dry runs"
	case isRetiredVersion(err):
		step.Unverified = "it was last written in an API version that no longer exists"
	case isNamespaceEnding(err):
		step.Unverified = "its namespace is being deleted"
	case isHiccup(err) || apierrors.IsUnauthorized(err) || statusOf(err).Code == 0:
		step.Err = it.scrubError(explain(err))
	case it.provider != nil:
		step.Unverified = "its kind is changed by this plan"
	case !apierrors.IsInvalid(err) && mentions(err, "not found", "was found", "does not exist") && p.awaitsOthers(it):
		step.Unverified = "it refers to an object that this plan creates"
	case it.kind.GroupKind() == kindService() && mentions(err, "not in the valid range", "does not match the current range"):
		refuse(step, fmt.Sprintf("the server rejects it: %v: use an address or port of the cluster's own range; "+
			"for a built-in addon, correct spec.kubernetes.serviceCIDR or the addon's clusterIP", err))
	case it.kind.GroupKind() == kindCRD() && mentions(err, "storedVersions"):
		refuse(step, fmt.Sprintf("it drops a version that objects may still be stored in (%v): first rewrite them in the new version, "+
			"and take the old one out of the CRD's status.storedVersions", err))
	default:
		refuse(step, fmt.Sprintf("the server rejects it: %v: correct the manifest", it.scrubError(err)))
	}
}

// awaitsOthers reports whether the object comes after one that does not exist as ours yet.
func (p *planner) awaitsOthers(it *item) bool {
	return slices.ContainsFunc(it.task.Meta().Dependencies(), func(key upup.Key) bool {
		other := p.items[key]
		return other != nil && !other.seen && !other.ignored && !other.selfDeleting()
	})
}
