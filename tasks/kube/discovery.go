package kube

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
)

var errNotServed = errors.New("the cluster does not serve this kind")

// discovery finds resources by asking only about the API versions in use, so a dead one that we do not use costs nothing.
type discovery struct {
	client   *client
	versions memo[schema.GroupVersion, []metav1.APIResource]
}

// exact finds a kind in the given version.
func (d *discovery) exact(ctx context.Context, kind schema.GroupVersionKind) (resource, error) {
	served, err := d.versions.get(kind.GroupVersion(), func() ([]metav1.APIResource, error) {
		var list metav1.APIResourceList
		err := d.read(ctx, apiPath(kind.GroupVersion()), &list)
		return list.APIResources, err
	})
	if err != nil {
		return resource{}, err
	}
	for _, r := range served {
		if r.Kind == kind.Kind && !strings.Contains(r.Name, "/") {
			return resource{kind, r.Name, r.Namespaced}, nil
		}
	}
	return resource{}, errNotServed
}

// anyVersion finds a kind in the given version or else in another of its group.
func (d *discovery) anyVersion(ctx context.Context, kind schema.GroupVersionKind) (resource, error) {
	found, err := d.exact(ctx, kind)
	if !errors.Is(err, errNotServed) || kind.Group == "" {
		return found, err
	}
	var group metav1.APIGroup
	if err := d.read(ctx, "/apis/"+kind.Group, &group); err != nil {
		return resource{}, err
	}
	for _, version := range group.Versions {
		if found, err := d.exact(ctx, kind.GroupKind().WithVersion(version.Version)); !errors.Is(err, errNotServed) {
			return found, err
		}
	}
	return resource{}, errNotServed
}

func (d *discovery) read(ctx context.Context, path string, into any) error {
	ctx, cancel := withTimeoutOnceConnecting(ctx, reachTimeout)
	defer cancel()
	if err := d.client.getPath(ctx, path, into); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("the API %s does not answer: %w", path, explain(err))
	}
	return nil
}

// definedBy returns the resource that a CRD gives a kind, if it serves that kind in that version.
func definedBy(crd map[string]any, kind schema.GroupVersionKind) (resource, bool) {
	served := slices.ContainsFunc(listAt(crd, "spec", "versions"), func(version any) bool {
		return asMap(version)["name"] == kind.Version && asMap(version)["served"] == true
	})
	return resource{kind, stringAt(crd, "spec", "names", "plural"), stringAt(crd, "spec", "scope") == "Namespaced"}, served
}

func kindDefinedBy(crd map[string]any) schema.GroupKind {
	return schema.GroupKind{Group: stringAt(crd, "spec", "group"), Kind: stringAt(crd, "spec", "names", "kind")}
}

// memo computes each key's value once, however many ask at the same time.
type memo[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]func() (V, error)
}

func (m *memo[K, V]) get(key K, compute func() (V, error)) (V, error) {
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

func (m *memo[K, V]) forget(key K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.entries, key)
}
