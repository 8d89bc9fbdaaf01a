package kubeapi

import (
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clusterctl/clusterctl/upup"
)

func statusOf(err error) metav1.Status {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.ErrStatus
	}
	return metav1.Status{}
}

// Causes returns the fields that the server blames.
func Causes(err error) []metav1.StatusCause {
	if details := statusOf(err).Details; details != nil {
		return details.Causes
	}
	return nil
}

// IsAnswer reports that the server sent a status.
func IsAnswer(err error) bool { return statusOf(err).Code != 0 }

func IsNamespaceTerminating(err error) bool {
	return apierrors.HasStatusCause(err, "NamespaceTerminating")
}

func IsFieldConflict(err error) bool {
	return apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
}

// IgnoreAbsent returns nil for an error which says that there is no such object, or no such kind.
func IgnoreAbsent(err error) error {
	if apierrors.IsNotFound(err) || errors.Is(err, ErrNotServed) {
		return nil
	}
	return err
}

// Explain adds the remedy to an error about credentials, and marks a denied permission for the engine.
func Explain(err error) error {
	switch {
	case IsDenied(err):
		return fmt.Errorf("%w: %w: grant that permission, or use other credentials", upup.ErrDenied, err)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the API server does not accept the kubeconfig's credentials: renew them, or choose "+
			"another context: %w", err)
	}
	return err
}
