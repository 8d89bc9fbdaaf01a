package kube

import (
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// watch mirrors the objects of one query, so that waiting for a thousand of them costs two requests.
type watch struct {
	mu       sync.Mutex
	objects  map[string]*unstructured.Unstructured // by namespace/name; never changed, only replaced
	departed map[string]*unstructured.Unstructured // the last state of those that were deleted
	listedAt time.Time                             // when the latest listing began
}

// watching returns the mirror of a query, filling it first if it is new.
func (t *Target) watching(ctx context.Context, q query) (*watch, error) {
	w, err := t.watches.get(q, func() (*watch, error) {
		w := &watch{departed: map[string]*unstructured.Unstructured{}}
		version, err := w.relist(ctx, t.reader, q)
		if err == nil {
			t.running.Go(func() { w.follow(t.background, t.reader, q, version) })
		}
		return w, err
	})
	if err != nil && !isDenied(err) {
		t.watches.forget(q)
	}
	return w, err
}

func mirrorKey(object *unstructured.Unstructured) string {
	return object.GetNamespace() + "/" + object.GetName()
}

func (w *watch) relist(ctx context.Context, c *client, q query) (string, error) {
	began, objects := time.Now(), map[string]*unstructured.Unstructured{}
	version, err := c.list(ctx, q, func(object *unstructured.Unstructured) {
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
func (w *watch) follow(ctx context.Context, c *client, q query, version string) {
	for {
		if version != "" {
			w.stream(ctx, c, q, version)
		}
		if !sleep(ctx, time.Second) {
			return
		}
		version, _ = w.relist(ctx, c, q)
	}
}

func (w *watch) stream(ctx context.Context, c *client, q query, version string) {
	body, err := c.search(q, url.Values{"watch": {"true"}, "resourceVersion": {version}}).Stream(ctx)
	if err != nil {
		return
	}
	defer func() { _ = body.Close() }()
	for decoder := json.NewDecoder(body); ; {
		var event struct {
			Type   string          `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		if decoder.Decode(&event) != nil || event.Type == "ERROR" {
			return
		}
		object, err := reply{body: event.Object}.object()
		if err != nil {
			return
		}
		object.SetManagedFields(nil)
		w.mu.Lock()
		if key := mirrorKey(object); event.Type == "DELETED" {
			w.departed[key] = object
			delete(w.objects, key)
		} else {
			w.objects[key] = object
		}
		w.mu.Unlock()
	}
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
