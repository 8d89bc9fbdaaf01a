package kubeapi

import (
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/upup/nested"
)

// The server tells several cases apart only by their wording, so these predicates read it. No other file does, and
// wording_test.go holds the phrases to each supported version of the server.

func mentions(err error, phrases ...string) bool {
	return err != nil && slices.ContainsFunc(phrases, func(phrase string) bool {
		return strings.Contains(err.Error(), phrase)
	})
}

// IsDenied reports a missing permission, as opposed to an admission plugin's objection, which is a 403 too.
func IsDenied(err error) bool {
	return apierrors.IsForbidden(err) && !mentions(err, "admission webhook") &&
		mentions(err, `" cannot `, "attempting to grant RBAC permissions")
}

// IsMalformed reports an unknown field or a wrong type, which the server answers with a 500.
func IsMalformed(err error) bool {
	return mentions(err, "failed to create typed patch object", "failed to convert new object",
		"strict decoding error") && !IsUnconvertible(err)
}

// IsWebhookDown reports an admission or conversion webhook that does not answer.
func IsWebhookDown(err error) bool {
	return mentions(err, "failed calling webhook", "conversion webhook for")
}

// IsUnconvertible reports that nobody can apply to an object, because its managedFields are in a version that its CRD
// has dropped, or in one that lacks a field of the manifest.
func IsUnconvertible(err error) bool {
	return mentions(err, "request to convert CR to an invalid group/version") ||
		mentions(err, "field not declared in schema") && mentions(err, "failed to prune fields",
			"failed to convert new object: ", "failed to convert old object: ")
}

// IsOutdated reports that nobody can apply to an object, because its CRD has changed the type of a field that it has.
func IsOutdated(err error) bool { return mentions(err, "failed to create typed live object") }

// IsGone reports that the object that a precondition named no longer exists.
func IsGone(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsConflict(err) && mentions(err, "UID in", "uid mismatch")
}

// IsTransient reports an error that says nothing about the request: the server or the way to it is in trouble.
func IsTransient(err error) bool {
	if code := statusOf(err).Code; code != 0 {
		explained := IsMalformed(err) || IsWebhookDown(err) || IsUnconvertible(err) || IsOutdated(err)
		return (code == http.StatusTooManyRequests || code >= http.StatusInternalServerError) && !explained
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return false
	}
	_, transport := errors.AsType[*url.Error](err)
	return transport && !mentions(err, "getting credentials") || mentions(err, "when reading response body")
}

// ConflictingManagers reads who is in the way from the causes of a conflict, such as `conflict with "kubectl" using
// v1`.
func ConflictingManagers(err error) []string {
	var names []string
	for _, cause := range Causes(err) {
		quoted, _ := strconv.QuotedPrefix(strings.TrimPrefix(cause.Message, "conflict with "))
		if name, err := strconv.Unquote(quoted); err == nil && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// IsDryRunUnsupported reports a webhook with side effects. Only one that was registered before Kubernetes 1.22 can have
// them.
func IsDryRunUnsupported(err error) bool { return mentions(err, "does not support dry run") }

// IsMissingReference reports that admission misses another object, such as a pod's ServiceAccount or a binding's role.
func IsMissingReference(err error) bool {
	return !apierrors.IsInvalid(err) && !apierrors.IsConflict(err) && mentions(err, "not found",
		"was found", "does not exist")
}

// IsOutOfServiceRange reports a clusterIP or nodePort outside the cluster's range.
func IsOutOfServiceRange(err error) bool {
	return mentions(err, "not in the valid range", "does not match the current range")
}

// IsStoredVersionDropped reports a CRD that leaves out a version in which objects may be stored.
func IsStoredVersionDropped(err error) bool { return mentions(err, "storedVersions") }

// IsOtherUID reports an apply whose UID is not that of the live object.
func IsOtherUID(err error) bool { return mentions(err, "metadata.uid") }

// IsAlreadyAllocated reports a clusterIP or nodePort that another Service has.
func IsAlreadyAllocated(err error) bool { return mentions(err, "already allocated") }

// IsNamespaceUnprepared reports that the controllers have not yet seen to a new namespace or quota.
func IsNamespaceUnprepared(err error) bool {
	return mentions(err, `serviceaccount "default" not found`, "status unknown for quota")
}

// IsRejectionBy reports that err comes from the given live policy.
func IsRejectionBy(err error, policy *unstructured.Unstructured) bool {
	phrases, _ := phrasesOf(KindOf(policy), policy.Object)
	return mentions(err, phrases...)
}

// IsPolicy reports whether objects of the kind admit or reject others.
func IsPolicy(kind schema.GroupKind) bool {
	_, known := phrasesOf(kind, nil)
	return known
}

func phrasesOf(kind schema.GroupKind, policy map[string]any) (phrases []string, known bool) {
	switch name := nested.String(policy, "metadata", "name"); kind.String() {
	case "Namespace":
		phrases = []string{"violates PodSecurity"}
	case "LimitRange":
		phrases = []string{" usage per ", " limit to request ratio per "}
	case "ResourceQuota":
		phrases = []string{" quota: " + name + ",", " quota: " + name + ":"}
	case "ValidatingAdmissionPolicy.admissionregistration.k8s.io":
		phrases = []string{"ValidatingAdmissionPolicy '" + name + "'"}
	case "ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io":
		phrases = []string{"with binding '" + name + "'"}
	case "ValidatingWebhookConfiguration.admissionregistration.k8s.io":
		for _, webhook := range nested.Maps(policy, "webhooks") {
			phrases = append(phrases, "admission webhook "+strconv.Quote(nested.String(webhook, "name")))
		}
	default:
		return nil, false
	}
	return phrases, true
}
