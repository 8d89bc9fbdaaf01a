// Package standin plays the parts of a cluster that the sandbox lacks: the controller manager, the nodes, and the
// pods behind webhooks and aggregated APIs. It does just enough for manifests to become ready and to be deleted.
package standin

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// HoldAnnotation keeps the controllers away from an object.
const HoldAnnotation = "sandbox.clusterctl.dev/hold"

const fieldManager = "sandbox-controllers"

// fields is a JSON object.
type fields = map[string]any

// Cluster is the running stand-ins.
type Cluster struct {
	client dynamic.Interface
	rest   rest.Interface
	pods   *backends

	ctx     context.Context // The life of the controllers.
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Listen starts the proxy through which kube-apiserver calls Services. It refuses every call until [Cluster.Control].
func Listen(ctx context.Context) (*Cluster, error) {
	pods, err := newBackends(ctx)
	if err != nil {
		return nil, err
	}
	c := &Cluster{pods: pods}
	c.ctx, c.cancel = context.WithCancel(context.WithoutCancel(ctx))
	c.running.Go(func() { pods.serve(c.ctx) })
	return c, nil
}

// ProxyURL is the value for kube-apiserver's HTTPS_PROXY.
func (c *Cluster) ProxyURL() string { return "http://" + c.pods.listener.Addr().String() }

// Control starts the controllers.
func (c *Cluster) Control(ctx context.Context, config *rest.Config) error {
	config = dynamic.ConfigFor(config)
	config.UserAgent = fieldManager
	config.WarningHandler = rest.NoWarnings{}
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return err
	}
	c.rest, c.client = client, dynamic.New(client)
	// Done before returning, so that the first command can rely on the roles view, edit and admin.
	if err := c.aggregateRoles(ctx); err != nil {
		return err
	}
	for resource, reconcile := range map[schema.GroupVersionResource]reconciler{
		deployments:  c.setStatus(deployments, deploymentStatus),
		daemonSets:   c.setStatus(daemonSets, daemonSetStatus),
		statefulSets: c.setStatus(statefulSets, statefulSetStatus),
		replicaSets:  c.setStatus(replicaSets, replicaSetStatus),
		pods:         c.setStatus(pods, podStatus),
		jobs:         c.completeJob,
		claims:       c.release(claims, c.setStatus(claims, claimStatus)),
		volumes:      c.release(volumes, c.setStatus(volumes, volumeStatus)),
		namespaces:   c.reconcileNamespace,
		clusterRoles: c.reconcileRole,
		services:     c.balance(services),
		ingresses:    c.balance(ingresses),
		gateways:     c.programGateway,

		apiServices:        c.backAPIService,
		validatingWebhooks: c.backWebhooks(validatingWebhooks),
		mutatingWebhooks:   c.backWebhooks(mutatingWebhooks),
	} {
		c.running.Go(func() { c.control(resource, reconcile) })
	}
	return nil
}

// Close stops everything and waits for it.
func (c *Cluster) Close() {
	c.cancel()
	c.running.Wait()
}

// reconciler is called with each state of an object. After an error it is called again.
type reconciler func(ctx context.Context, object *unstructured.Unstructured) error

// control keeps no cache and no queue: every new watch begins with all objects, which is also how it retries.
func (c *Cluster) control(resource schema.GroupVersionResource, reconcile reconciler) {
	const firstPause, longestPause = 100 * time.Millisecond, 2 * time.Second
	pause := firstPause
	for c.ctx.Err() == nil {
		began := time.Now()
		c.watch(resource, reconcile, pause)
		if time.Since(began) > 2*longestPause {
			pause = firstPause
		} else {
			pause = min(2*pause, longestPause)
		}
	}
}

// watch returns a pause after the first failure, and goes on with other objects until then.
func (c *Cluster) watch(resource schema.GroupVersionResource, reconcile reconciler, pause time.Duration) {
	var events <-chan watch.Event
	var retry <-chan time.Time
	if watcher, err := c.client.Resource(resource).Watch(c.ctx, metav1.ListOptions{ResourceVersion: "0"}); err == nil {
		defer watcher.Stop()
		events = watcher.ResultChan()
	}
	for {
		if events == nil && retry == nil {
			retry = time.After(pause)
		}
		select {
		case <-c.ctx.Done():
			return
		case <-retry:
			return
		case event, open := <-events:
			if !open {
				events = nil
			} else if c.handle(event, reconcile) != nil && retry == nil {
				retry = time.After(pause)
			}
		}
	}
}

func (c *Cluster) handle(event watch.Event, reconcile reconciler) error {
	object, ok := event.Object.(*unstructured.Unstructured)
	if !ok || event.Type == watch.Deleted || held(object) {
		return nil
	}
	return reconcile(c.ctx, object)
}

func held(object *unstructured.Unstructured) bool {
	_, held := object.GetAnnotations()[HoldAnnotation]
	return held
}

// patch changes the very state that was seen. If the object has moved on, its next event is on the way.
func (c *Cluster) patch(
	ctx context.Context, resource schema.GroupVersionResource, object *unstructured.Unstructured, patch fields,
	subresource ...string,
) error {
	if err := unstructured.SetNestedField(patch, object.GetResourceVersion(), "metadata",
		"resourceVersion"); err != nil {
		return err
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = c.client.Resource(resource).Namespace(object.GetNamespace()).
		Patch(ctx, object.GetName(), types.MergePatchType, body, metav1.PatchOptions{}, subresource...)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// ensure creates an object unless it exists.
func (c *Cluster) ensure(
	ctx context.Context, resource schema.GroupVersionResource, kind, namespace, name string, content fields,
) error {
	object := &unstructured.Unstructured{Object: content}
	object.SetGroupVersionKind(resource.GroupVersion().WithKind(kind))
	object.SetName(name)
	_, err := c.client.Resource(resource).Namespace(namespace).Create(ctx, object, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func text(object fields, path ...string) string {
	value, _, _ := unstructured.NestedString(object, path...)
	return value
}

func number(object fields, fallback int64, path ...string) int64 {
	if value, found, _ := unstructured.NestedInt64(object, path...); found {
		return value
	}
	return fallback
}

// items returns the objects of a list, not copies of them.
func items(object fields, path ...string) []fields {
	value, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	list, _ := value.([]any)
	var found []fields
	for _, item := range list {
		if item, ok := item.(fields); ok {
			found = append(found, item)
		}
	}
	return found
}
