package kubeapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/upup/parallel"
)

// ErrNotServed is the answer for a kind that the server does not know.
var ErrNotServed = errors.New("the cluster does not serve this kind")

// Discovery finds resources by asking only about the API versions in use, so a dead one that we do not use costs
// nothing.
type Discovery struct {
	client   *Client
	versions parallel.Memo[schema.GroupVersion, []metav1.APIResource]
}

func NewDiscovery(client *Client) *Discovery { return &Discovery{client: client} }

// Forget has the next question about a version asked of the server again.
func (d *Discovery) Forget(version schema.GroupVersion) { d.versions.Forget(version) }

// Exact finds a kind in the given version.
func (d *Discovery) Exact(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	served, err := d.versions.Get(kind.GroupVersion(), func() ([]metav1.APIResource, error) {
		var list metav1.APIResourceList
		err := d.read(ctx, apiPath(kind.GroupVersion()), &list)
		return list.APIResources, err
	})
	if err != nil {
		return Resource{}, err
	}
	for _, r := range served {
		if r.Kind == kind.Kind && !strings.Contains(r.Name, "/") {
			return Resource{kind, r.Name, r.Namespaced}, nil
		}
	}
	return Resource{}, ErrNotServed
}

// AnyVersion finds a kind in the given version or else in another of its group.
func (d *Discovery) AnyVersion(ctx context.Context, kind schema.GroupVersionKind) (Resource, error) {
	found, err := d.Exact(ctx, kind)
	if !errors.Is(err, ErrNotServed) || kind.Group == "" {
		return found, err
	}
	var group metav1.APIGroup
	if err := d.read(ctx, "/apis/"+kind.Group, &group); err != nil {
		return Resource{}, err
	}
	for _, version := range group.Versions {
		if found, err := d.Exact(ctx, kind.GroupKind().WithVersion(version.Version)); !errors.Is(err, ErrNotServed) {
			return found, err
		}
	}
	return Resource{}, ErrNotServed
}

// All returns every resource that can be listed, once, in its preferred version. If a group does not answer, it returns
// the others' with the error.
func (d *Discovery) All(ctx context.Context) ([]Resource, error) {
	var list metav1.APIGroupList
	if err := d.read(ctx, "/apis", &list); err != nil {
		return nil, err
	}
	versions := []schema.GroupVersion{{Version: "v1"}}
	for _, group := range list.Groups {
		for _, version := range group.Versions { // The preferred one is first.
			versions = append(versions, schema.GroupVersion{Group: group.Name, Version: version.Version})
		}
	}
	served, errs := make([]metav1.APIResourceList, len(versions)), make([]error, len(versions))
	var asking sync.WaitGroup
	for i, version := range versions {
		asking.Go(func() { errs[i] = d.read(ctx, apiPath(version), &served[i]) })
	}
	asking.Wait()
	var all []Resource
	seen := map[schema.GroupKind]bool{}
	for i, version := range versions {
		for _, r := range served[i].APIResources {
			if kind := version.WithKind(r.Kind); !seen[kind.GroupKind()] && !strings.Contains(r.Name, "/") &&
				slices.Contains(r.Verbs, "list") {
				seen[kind.GroupKind()] = true
				all = append(all, Resource{kind, r.Name, r.Namespaced})
			}
		}
	}
	return all, errors.Join(errs...)
}

func (d *Discovery) read(ctx context.Context, path string, into any) error {
	if err := d.client.getPath(ctx, path, into); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("the API %s does not answer: %w", path, Explain(err))
	}
	return nil
}

// ErrUnreachable is wrapped by the error of [Client.Version] if the API server does not answer.
var ErrUnreachable = errors.New("cannot reach the API server")

// Version returns the server's version, such as "v1.34.3".
func (c *Client) Version(ctx context.Context) (string, error) {
	var info struct {
		GitVersion string `json:"gitVersion"`
	}
	switch err := c.getPath(ctx, "/version", &info); {
	case err == nil || apierrors.IsUnauthorized(err) || IsDenied(err):
		return info.GitVersion, Explain(err)
	case apierrors.IsTooManyRequests(err):
		return "", fmt.Errorf("the API server at %s is overloaded: %w: try again later", c.host, err)
	default:
		return "", fmt.Errorf("%w at %s: %w: check the network and the kubeconfig", ErrUnreachable, c.host, err)
	}
}

// getPath reads what a working server answers at once.
func (c *Client) getPath(ctx context.Context, path string, into any) error {
	answer, err := c.read(ctx, c.rest.Get().AbsPath(path), "", promptly)
	if err != nil {
		return err
	}
	return json.Unmarshal(answer.Body, into)
}
