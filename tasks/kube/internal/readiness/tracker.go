package readiness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clusterctl/clusterctl/internal/kubeapi"
	"github.com/clusterctl/clusterctl/internal/nested"
	"github.com/clusterctl/clusterctl/upup"
)

// Tracker follows objects until they are ready or gone, with one watch a kind.
type Tracker struct {
	reader     *kubeapi.Client
	labels     string
	watches    kubeapi.Memo[kubeapi.Query, *watch]
	background context.Context // ends at Close
	stop       context.CancelFunc
	running    sync.WaitGroup
}

// NewTracker sends no request. Its watches see the objects that match the selector.
func NewTracker(reader *kubeapi.Client, labelSelector string) *Tracker {
	t := &Tracker{reader: reader, labels: labelSelector}
	t.background, t.stop = context.WithCancel(context.Background())
	return t
}

// Close ends the watches.
func (t *Tracker) Close() {
	t.stop()
	t.running.Wait()
}

// Object names what is waited for.
type Object struct {
	kubeapi.Resource
	Namespace, Name string
	// Written is the server's answer to our write, or nil if we wrote nothing.
	Written   *unstructured.Unstructured
	WrittenAt time.Time
	// SelfDeleting marks a Job that goes once it has finished.
	SelfDeleting bool
}

// Ready returns nil, an [upup.Retry] with the reason, or a final error. It starts no watch if Written is ready.
func (t *Tracker) Ready(ctx context.Context, o Object) error {
	if o.Written != nil && Assess(o.Written) == nil {
		return nil
	}
	object, err := t.latest(ctx, o)
	if object == nil {
		return err
	}
	return t.explainWait(ctx, object)
}

// Check says why an object at hand is not ready, or returns nil. It starts no watch.
func (t *Tracker) Check(_ context.Context, live *unstructured.Unstructured) error {
	return Assess(live)
}

// Gone returns nil once the object with this UID no longer exists.
func (t *Tracker) Gone(ctx context.Context, o Object, uid types.UID) error {
	seen, err := t.sight(ctx, o)
	if err != nil || seen.current == nil || seen.current.GetUID() != uid {
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	}
	if finalizers := seen.current.GetFinalizers(); len(finalizers) > 0 {
		return upup.Retry(fmt.Errorf("it is held by the finalizers %s", strings.Join(finalizers, ", ")))
	}
	return upup.Retry(errors.New("it is being deleted"))
}

func (t *Tracker) Addresses(ctx context.Context, namespace, name string) ([]string, error) {
	w, err := t.watching(ctx, kubeapi.Query{Resource: kubeapi.Services(), Namespace: namespace, Fields: "metadata.name=" + name})
	if kubeapi.IsTransient(err) {
		return nil, upup.Retry(err)
	}
	if err != nil {
		return nil, kubeapi.Explain(err)
	}
	service := w.lookup(namespace, name).current
	if service == nil {
		return nil, upup.Retry(errors.New("the Service does not exist"))
	}
	addresses := ExternalAddresses(service)
	// After a change of loadBalancerIP the old address lingers until the load balancer has caught up.
	if asked := nested.String(service.Object, "spec", "loadBalancerIP"); len(addresses) > 0 && asked != "" && !slices.Contains(addresses, asked) {
		return nil, upup.Retry(fmt.Errorf("the Service does not have its loadBalancerIP %s yet", asked))
	}
	if len(addresses) == 0 {
		return nil, upup.Retry(errors.New("the Service has no external address yet"))
	}
	return addresses, nil
}

func (t *Tracker) sight(ctx context.Context, o Object) (sighting, error) {
	q := kubeapi.Query{Resource: o.Resource, Labels: t.labels}
	if o.GroupKind() == kubeapi.SecretKind() {
		q.Namespace = o.Namespace
	}
	w, err := t.watching(ctx, q)
	if kubeapi.IsDenied(err) && o.Namespace != "" {
		q.Namespace = o.Namespace
		w, err = t.watching(ctx, q)
	}
	switch {
	case kubeapi.IsTransient(err):
		return sighting{}, upup.Retry(err)
	case err != nil:
		return sighting{}, kubeapi.Explain(err)
	}
	return w.lookup(o.Namespace, o.Name), nil
}

// latest returns the object as it is now, and never as it was before our write. It is nil for a Job that has finished
// and deleted itself.
func (t *Tracker) latest(ctx context.Context, o Object) (*unstructured.Unstructured, error) {
	seen, err := t.sight(ctx, o)
	if err != nil {
		return nil, err
	}
	fresh := func(object *unstructured.Unstructured) bool {
		return object != nil && (o.Written == nil || object.GetUID() == o.Written.GetUID() && object.GetGeneration() >= o.Written.GetGeneration())
	}
	switch {
	case fresh(seen.current):
		return seen.current, nil
	case o.Written != nil && !fresh(seen.departed) && seen.listedAt.Before(o.WrittenAt):
		return o.Written, nil // the watch has not caught up
	case !o.SelfDeleting:
		return nil, errors.New("someone deleted it in the meantime: run again")
	case fresh(seen.departed) && condition(seen.departed.Object, "Failed")["status"] == "True":
		return seen.departed, nil
	}
	return nil, nil
}

// explainWait returns nil for a ready object, and otherwise adds its pods' own reason to its status.
func (t *Tracker) explainWait(ctx context.Context, object *unstructured.Unstructured) error {
	err := Assess(object)
	if err == nil {
		return nil
	}
	_, failed := errors.AsType[failure](err)
	if reason := t.podTrouble(ctx, object); reason != "" {
		err = fmt.Errorf("%w; %s", err, reason)
	}
	if failed {
		return err
	}
	return upup.Retry(err)
}
