package readiness

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
)

// mirror holds the objects of one query, so that waiting for a thousand of them costs two requests.
type mirror struct {
	mu sync.Mutex
	// The key is namespace/name. An object is never changed, only replaced.
	objects  map[string]*unstructured.Unstructured
	departed map[string]*unstructured.Unstructured // It holds the last state of those that were deleted.
	listedAt time.Time                             // This is when the latest listing began.
}

// watching returns the mirror of a query, filling it first if it is new.
func (t *Tracker) watching(ctx context.Context, q kubeapi.Query) (*mirror, error) {
	m, err := t.watches.Get(q, func() (*mirror, error) {
		m := &mirror{departed: map[string]*unstructured.Unstructured{}}
		version, err := m.relist(ctx, t.reader, q)
		if err == nil {
			t.running.Go(func() { m.follow(t.background, t.reader, q, version) })
		}
		return m, err
	})
	if err != nil && !kubeapi.IsDenied(err) {
		t.watches.Forget(q)
	}
	return m, err
}

func mirrorKey(object *unstructured.Unstructured) string {
	return object.GetNamespace() + "/" + object.GetName()
}

func (m *mirror) relist(ctx context.Context, c *kubeapi.Client, q kubeapi.Query) (string, error) {
	began, objects := time.Now(), map[string]*unstructured.Unstructured{}
	version, err := c.List(ctx, q, func(object *unstructured.Unstructured) {
		object.SetManagedFields(nil)
		objects[mirrorKey(object)] = object
	})
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.objects, m.listedAt = objects, began
	}
	return version, err
}

// follow applies changes until ctx ends. Whenever they cannot be watched, or watching is not allowed, it lists again.
func (m *mirror) follow(ctx context.Context, c *kubeapi.Client, q kubeapi.Query, version string) {
	for {
		c.Watch(ctx, q, version, m.record)
		if !kubeapi.Sleep(ctx, time.Second) {
			return
		}
		version, _ = m.relist(ctx, c, q) // Without a version, Watch returns at once.
	}
}

func (m *mirror) record(object *unstructured.Unstructured, deleted bool) {
	object.SetManagedFields(nil)
	m.mu.Lock()
	defer m.mu.Unlock()
	if key := mirrorKey(object); deleted {
		m.departed[key] = object
		delete(m.objects, key)
	} else {
		m.objects[key] = object
	}
}

// sighting is what a mirror knows about one name.
type sighting struct {
	current, departed *unstructured.Unstructured
	listedAt          time.Time
}

func (m *mirror) lookup(namespace, name string) sighting {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := namespace + "/" + name
	return sighting{m.objects[key], m.departed[key], m.listedAt}
}

func (m *mirror) snapshot() []*unstructured.Unstructured {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.objects))
}
