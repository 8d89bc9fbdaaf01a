package kubeapi

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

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
