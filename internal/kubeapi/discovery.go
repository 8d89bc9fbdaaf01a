package kubeapi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/internal/nested"
)

var ErrNotServed = errors.New("the cluster does not serve this kind")

// Discovery finds resources by asking only about the API versions in use, so a dead one that we do not use costs nothing.
type Discovery struct {
	client   *Client
	versions Memo[schema.GroupVersion, []metav1.APIResource]
}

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

func (d *Discovery) read(ctx context.Context, path string, into any) error {
	ctx, cancel := withTimeoutOnceConnecting(ctx, reachTimeout)
	defer cancel()
	if err := d.client.getPath(ctx, path, into); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("the API %s does not answer: %w", path, Explain(err))
	}
	return nil
}

// DefinedBy returns the resource that a CRD gives a kind, if it serves that kind in that version.
func DefinedBy(crd map[string]any, kind schema.GroupVersionKind) (Resource, bool) {
	served := slices.ContainsFunc(nested.List(crd, "spec", "versions"), func(version any) bool {
		return nested.AsMap(version)["name"] == kind.Version && nested.AsMap(version)["served"] == true
	})
	return Resource{kind, nested.String(crd, "spec", "names", "plural"), nested.String(crd, "spec", "scope") == "Namespaced"}, served
}

func KindDefinedBy(crd map[string]any) schema.GroupKind {
	return schema.GroupKind{Group: nested.String(crd, "spec", "group"), Kind: nested.String(crd, "spec", "names", "kind")}
}

// Memo computes each key's value once, however many ask at the same time.
type Memo[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]func() (V, error)
}

func (m *Memo[K, V]) Get(key K, compute func() (V, error)) (V, error) {
	m.mu.Lock()
	if m.entries == nil {
		m.entries = map[K]func() (V, error){}
	}
	if m.entries[key] == nil {
		m.entries[key] = sync.OnceValues(compute)
	}
	entry := m.entries[key]
	m.mu.Unlock()
	return entry()
}

func (m *Memo[K, V]) Forget(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.entries, key)
}

func NewDiscovery(client *Client) *Discovery { return &Discovery{client: client} }

// Forget has the next question about a version asked of the server again.
func (d *Discovery) Forget(version schema.GroupVersion) { d.versions.Forget(version) }

// All returns every resource that can be listed, once, in its preferred version. If a group does not answer, it returns
// the others' with the error.
func (d *Discovery) All(ctx context.Context) ([]Resource, error) {
	var list metav1.APIGroupList
	if err := d.read(ctx, "/apis", &list); err != nil {
		return nil, err
	}
	versions := []schema.GroupVersion{{Version: "v1"}}
	for _, group := range list.Groups {
		for _, version := range group.Versions { // the preferred one is first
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
			if kind := version.WithKind(r.Kind); !seen[kind.GroupKind()] && !strings.Contains(r.Name, "/") && slices.Contains(r.Verbs, "list") {
				seen[kind.GroupKind()] = true
				all = append(all, Resource{kind, r.Name, r.Namespaced})
			}
		}
	}
	return all, errors.Join(errs...)
}
