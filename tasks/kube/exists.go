package kube

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/upup"
)

// Exists reports whether the object that a step's Before describes is in the cluster, whoever owns it now.
// One that is being deleted counts as gone.
func (t *Target) Exists(ctx context.Context, before upup.Document) (bool, error) {
	object := &unstructured.Unstructured{Object: before}
	served, err := t.discovery.anyVersion(ctx, object.GroupVersionKind())
	if err == nil {
		object, err = t.reader.get(ctx, served, object.GetNamespace(), object.GetName())
	}
	switch {
	case errors.Is(err, errNotServed) || apierrors.IsNotFound(err):
		return false, nil
	case err != nil:
		return false, explain(err)
	}
	return !isEnding(object), nil
}
