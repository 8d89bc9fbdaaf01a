package kube

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clusterctl/clusterctl/upup"
)

// The server tells several cases apart only by their wording, so these predicates read it.

func statusOf(err error) metav1.Status {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.ErrStatus
	}
	return metav1.Status{}
}

func causesOf(err error) []metav1.StatusCause {
	if details := statusOf(err).Details; details != nil {
		return details.Causes
	}
	return nil
}

func mentions(err error, phrases ...string) bool {
	return err != nil && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
}

// isDenied reports a missing permission, as opposed to an admission plugin's objection, which is a 403 too.
func isDenied(err error) bool {
	return apierrors.IsForbidden(err) && !mentions(err, "admission webhook") &&
		mentions(err, `" cannot `, "attempting to grant RBAC permissions")
}

// isMalformed reports an unknown field or a wrong type, which the server answers with a 500.
func isMalformed(err error) bool {
	return mentions(err, "failed to create typed patch object", "failed to convert new object", "strict decoding error")
}

func isWebhookDown(err error) bool {
	return mentions(err, "failed calling webhook", "conversion webhook for")
}

// isRetiredVersion reports that an object's managedFields name a version that its CRD has dropped.
func isRetiredVersion(err error) bool {
	return mentions(err, "request to convert CR to an invalid group/version")
}

func isNamespaceEnding(err error) bool {
	return apierrors.HasStatusCause(err, "NamespaceTerminating")
}

// isGone reports that the object that a precondition named no longer exists.
func isGone(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsConflict(err) && mentions(err, "UID in", "uid mismatch")
}

func isFieldConflict(err error) bool {
	return apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
}

// isHiccup reports an error that says nothing about the request: the server or the way to it is in trouble.
func isHiccup(err error) bool {
	if code := statusOf(err).Code; code != 0 {
		explained := isMalformed(err) || isWebhookDown(err) || isRetiredVersion(err)
		return (code == http.StatusTooManyRequests || code >= http.StatusInternalServerError) && !explained
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return false
	}
	_, transport := errors.AsType[*url.Error](err)
	return transport && !mentions(err, "getting credentials") || mentions(err, "when reading response body")
}

// explain adds the remedy to an error about credentials, and marks a denied permission for the engine.
func explain(err error) error {
	switch {
	case isDenied(err):
		return fmt.Errorf("%w: %w: grant it, or use other credentials", upup.ErrDenied, err)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the API server does not accept the kubeconfig's credentials: renew them, or choose others with --context: %w", err)
	}
	return err
}
