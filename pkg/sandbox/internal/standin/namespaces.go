package standin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	namespaces      = core.WithResource("namespaces")
	serviceAccounts = core.WithResource("serviceaccounts")
)

// reconcileNamespace gives a namespace the account without which it admits no pod, and finishes its deletion.
func (c *Cluster) reconcileNamespace(ctx context.Context, namespace *unstructured.Unstructured) error {
	if namespace.GetDeletionTimestamp() == nil {
		return c.ensure(ctx, serviceAccounts, "ServiceAccount", namespace.GetName(), "default", fields{})
	}
	if finalizers, _, _ := unstructured.NestedStringSlice(namespace.Object, "spec",
		"finalizers"); len(finalizers) == 0 {
		return nil
	}
	resources, err := c.namespacedResources(ctx)
	if err != nil {
		return err
	}
	for _, resource := range resources {
		err = errors.Join(err, c.empty(ctx, resource, namespace.GetName()))
	}
	if err != nil {
		return err
	}
	unstructured.RemoveNestedField(namespace.Object, "spec", "finalizers")
	_, err = c.client.Resource(namespaces).Update(ctx, namespace, metav1.UpdateOptions{}, "finalize")
	return err
}

// empty fails while a finalizer keeps an object.
func (c *Cluster) empty(ctx context.Context, resource schema.GroupVersionResource, namespace string) error {
	client := c.client.Resource(resource).Namespace(namespace)
	if err := client.DeleteCollection(ctx, metav1.DeleteOptions{GracePeriodSeconds: new(int64)},
		metav1.ListOptions{}); err != nil {
		if apierrors.IsNotFound(err) { // Its CRD went meanwhile.
			return nil
		}
		return err
	}
	left, err := client.List(ctx, metav1.ListOptions{Limit: 1})
	if err == nil && len(left.Items) > 0 {
		return fmt.Errorf("%s remain in %s", resource.Resource, namespace)
	}
	return err
}

func (c *Cluster) namespacedResources(ctx context.Context) ([]schema.GroupVersionResource, error) {
	var groups metav1.APIGroupList
	if err := c.get(ctx, "/apis", &groups); err != nil {
		return nil, err
	}
	paths := map[string]schema.GroupVersion{"/api/v1": core}
	for _, group := range groups.Groups {
		for _, version := range group.Versions {
			paths["/apis/"+version.GroupVersion] = schema.GroupVersion{Group: group.Name, Version: version.Version}
		}
	}
	var found []schema.GroupVersionResource
	for path, version := range paths {
		var list metav1.APIResourceList
		// A dead aggregated API holds nothing here, and must not keep every namespace.
		if err := c.get(ctx, path, &list); err != nil && !apierrors.IsServiceUnavailable(err) {
			return nil, err
		}
		for _, resource := range list.APIResources {
			if resource.Namespaced && slices.Contains(resource.Verbs, "deletecollection") {
				found = append(found, version.WithResource(resource.Name))
			}
		}
	}
	return found, nil
}

func (c *Cluster) get(ctx context.Context, path string, into any) error {
	body, err := c.rest.Get().AbsPath(path).DoRaw(ctx)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}
