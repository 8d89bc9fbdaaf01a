package kube

import (
	"slices"
	"strconv"

	"github.com/clusterctl/clusterctl/upup"
)

// policy is an object of ours that admits or rejects others, and that this plan changes. A dry run is judged by the
// policy as it is now, so its rejection says nothing about the time after.
type policy struct {
	address upup.Key
	// namespace is where it applies, or "" for everywhere.
	namespace string
	// phrases are what its rejections are known by.
	phrases []string
}

// policyAttempts lets a write wait some seconds for its policy to be written and loaded.
const policyAttempts = 8

func (p *planner) changedPolicies() []*policy {
	var policies []*policy
	for _, it := range slices.Concat(p.wanted, p.orphans) {
		changes := it.want != nil && it.live != nil && !it.ignored && !it.sameManifest()
		goesFirst := it.want == nil && deletionStage(it.kind.GroupKind()) < 0
		if changes || goesFirst {
			if found := policyOf(it); found.phrases != nil {
				policies = append(policies, found)
			}
		}
	}
	return policies
}

func policyOf(it *item) *policy {
	found := &policy{address: it.address, namespace: it.namespace}
	switch it.kind.GroupKind().String() {
	case "Namespace":
		found.namespace, found.phrases = it.name, []string{"violates PodSecurity"}
	case "LimitRange":
		found.phrases = []string{" usage per ", " limit to request ratio per "}
	case "ResourceQuota":
		found.phrases = []string{" quota: " + it.name}
	case "ValidatingAdmissionPolicy.admissionregistration.k8s.io":
		found.phrases = []string{"ValidatingAdmissionPolicy '" + it.name + "'"}
	case "ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io":
		found.phrases = []string{"with binding '" + it.name + "'"}
	case "ValidatingWebhookConfiguration.admissionregistration.k8s.io":
		for _, webhook := range listAt(it.live.Object, "webhooks") {
			found.phrases = append(found.phrases, "admission webhook "+strconv.Quote(stringAt(asMap(webhook), "name")))
		}
	}
	return found
}

func (p *policy) rejects(it *item, err error) bool {
	return (p.namespace == "" || p.namespace == it.namespace) && mentions(err, p.phrases...)
}

// policyAgainst returns the changing policy that err comes from, or nil.
func (p *planner) policyAgainst(it *item, err error) *policy {
	if i := slices.IndexFunc(p.policies, func(p *policy) bool { return p.rejects(it, err) }); i >= 0 {
		return p.policies[i]
	}
	return nil
}
