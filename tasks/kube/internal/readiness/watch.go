package readiness

import (
	"context"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/internal/kubeapi"
)

// watch mirrors the objects of one query, so that waiting for a thousand of them costs two requests.
type watch struct {
	mu       sync.Mutex
	objects  map[string]*unstructured.Unstructured // by namespace/name; never changed, only replaced
	departed map[string]*unstructured.Unstructured // the last state of those that were deleted
	listedAt time.Time                             // when the latest listing began
}

// watching returns the mirror of a query, filling it first if it is new.
func (t *Tracker) watching(ctx context.Context, q kubeapi.Query) (*watch, error) {
	w, err := t.watches.Get(q, func() (*watch, error) {
		w := &watch{departed: map[string]*unstructured.Unstructured{}}
		version, err := w.relist(ctx, t.reader, q)
		if err == nil {
			t.running.Go(func() { w.follow(t.background, t.reader, q, version) })
		}
		return w, err
	})
	if err != nil && !kubeapi.IsDenied(err) {
		t.watches.Forget(q)
	}
	return w, err
}

func mirrorKey(object *unstructured.Unstructured) string {
	return object.GetNamespace() + "/" + object.GetName()
}

func (w *watch) relist(ctx context.Context, c *kubeapi.Client, q kubeapi.Query) (string, error) {
	began, objects := time.Now(), map[string]*unstructured.Unstructured{}
	version, err := c.List(ctx, q, func(object *unstructured.Unstructured) {
		object.SetManagedFields(nil)
		objects[mirrorKey(object)] = object
	})
	if err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.objects, w.listedAt = objects, began
	}
	return version, err
}

// follow streams changes until ctx ends. Whenever the stream breaks, or is not allowed, it lists again.
func (w *watch) follow(ctx context.Context, c *kubeapi.Client, q kubeapi.Query, version string) {
	for {
		if version != "" {
			w.stream(ctx, c, q, version)
		}
		if !kubeapi.Sleep(ctx, time.Second) {
			return
		}
		version, _ = w.relist(ctx, c, q)
	}
}

func (w *watch) stream(ctx context.Context, c *kubeapi.Client, q kubeapi.Query, version string) {
	_ = c.Watch(ctx, q, version, func(object *unstructured.Unstructured, deleted bool) {
		object.SetManagedFields(nil)
		w.mu.Lock()
		defer w.mu.Unlock()
		if key := mirrorKey(object); deleted {
			w.departed[key] = object
			delete(w.objects, key)
		} else {
			w.objects[key] = object
		}
	})
}

// sighting is what a mirror knows about one name.
type sighting struct {
	current, departed *unstructured.Unstructured
	listedAt          time.Time
}

func (w *watch) lookup(namespace, name string) sighting {
	w.mu.Lock()
	defer w.mu.Unlock()
	key := namespace + "/" + name
	return sighting{w.objects[key], w.departed[key], w.listedAt}
}

func (w *watch) snapshot() map[string]*unstructured.Unstructured {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.objects)
}
