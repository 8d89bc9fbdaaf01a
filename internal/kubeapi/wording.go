package kubeapi

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/internal/nested"
	"github.com/clusterctl/clusterctl/upup"
)

// The server tells several cases apart only by their wording, so these predicates read it.

func statusOf(err error) metav1.Status {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.ErrStatus
	}
	return metav1.Status{}
}

func Causes(err error) []metav1.StatusCause {
	if details := statusOf(err).Details; details != nil {
		return details.Causes
	}
	return nil
}

func mentions(err error, phrases ...string) bool {
	return err != nil && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
}

// IsDenied reports a missing permission, as opposed to an admission plugin's objection, which is a 403 too.
func IsDenied(err error) bool {
	return apierrors.IsForbidden(err) && !mentions(err, "admission webhook") &&
		mentions(err, `" cannot `, "attempting to grant RBAC permissions")
}

// IsMalformed reports an unknown field or a wrong type, which the server answers with a 500.
func IsMalformed(err error) bool {
	return mentions(err, "failed to create typed patch object", "failed to convert new object", "strict decoding error")
}

func IsWebhookDown(err error) bool {
	return mentions(err, "failed calling webhook", "conversion webhook for")
}

// IsUnconvertible reports that an object's managedFields name a version that its CRD has dropped.
func IsUnconvertible(err error) bool {
	return mentions(err, "request to convert CR to an invalid group/version")
}

func IsNamespaceTerminating(err error) bool {
	return apierrors.HasStatusCause(err, "NamespaceTerminating")
}

// IsGone reports that the object that a precondition named no longer exists.
func IsGone(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsConflict(err) && mentions(err, "UID in", "uid mismatch")
}

func IsFieldConflict(err error) bool {
	return apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
}

// IsTransient reports an error that says nothing about the request: the server or the way to it is in trouble.
func IsTransient(err error) bool {
	if code := statusOf(err).Code; code != 0 {
		explained := IsMalformed(err) || IsWebhookDown(err) || IsUnconvertible(err)
		return (code == http.StatusTooManyRequests || code >= http.StatusInternalServerError) && !explained
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return false
	}
	_, transport := errors.AsType[*url.Error](err)
	return transport && !mentions(err, "getting credentials") || mentions(err, "when reading response body")
}

// Explain adds the remedy to an error about credentials, and marks a denied permission for the engine.
func Explain(err error) error {
	switch {
	case IsDenied(err):
		return fmt.Errorf("%w: %w: grant it, or use other credentials", upup.ErrDenied, err)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the API server does not accept the kubeconfig's credentials: renew them, or choose others: %w", err)
	}
	return err
}

// ConflictingManagers reads who is in the way from the causes of a conflict, such as `conflict with "kubectl" using v1`.
func ConflictingManagers(err error) []string {
	var names []string
	for _, cause := range Causes(err) {
		if parts := strings.Split(cause.Message, `"`); len(parts) > 2 && !slices.Contains(names, parts[1]) {
			names = append(names, parts[1])
		}
	}
	slices.Sort(names)
	return names
}

// IsAnswer reports that the server sent a status.
func IsAnswer(err error) bool { return statusOf(err).Code != 0 }

func IsDryRunUnsupported(err error) bool { return mentions(err, "does not support dry run") }

func IsMissingReference(err error) bool {
	return !apierrors.IsInvalid(err) && mentions(err, "not found", "was found", "does not exist")
}

func IsOutOfServiceRange(err error) bool {
	return mentions(err, "not in the valid range", "does not match the current range")
}

func IsStoredVersionDropped(err error) bool { return mentions(err, "storedVersions") }

func IsOtherUID(err error) bool { return mentions(err, "metadata.uid") }

func IsAlreadyAllocated(err error) bool { return mentions(err, "already allocated") }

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
		phrases = []string{" quota: " + name}
	case "ValidatingAdmissionPolicy.admissionregistration.k8s.io":
		phrases = []string{"ValidatingAdmissionPolicy '" + name + "'"}
	case "ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io":
		phrases = []string{"with binding '" + name + "'"}
	case "ValidatingWebhookConfiguration.admissionregistration.k8s.io":
		for _, webhook := range nested.List(policy, "webhooks") {
			phrases = append(phrases, "admission webhook "+strconv.Quote(nested.String(nested.AsMap(webhook), "name")))
		}
	default:
		return nil, false
	}
	return phrases, true
}
