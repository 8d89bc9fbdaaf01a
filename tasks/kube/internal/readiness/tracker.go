package readiness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// Tracker follows objects until they are ready or gone, with one watch a kind.
type Tracker struct {
	// Logs has [Tracker.Explain] add the end of the failing container's log.
	Logs bool
	// AssumeReady is for a server without controllers: every object counts as ready, and every hook as finished.
	AssumeReady bool

	reader     *kubeapi.Client
	labels     string
	known      *redact.Known
	watches    parallel.Memo[kubeapi.Query, *mirror]
	classes    parallel.Memo[struct{}, []*unstructured.Unstructured] // Only Check uses it.
	background context.Context                                       // It ends at Close.
	stop       context.CancelFunc
	running    sync.WaitGroup

	explanations parallel.Memo[upup.Key, []string]
}

// NewTracker sends no request. Its watches see the objects that match the selector. No reason that it gives holds
// a known sensitive value.
func NewTracker(reader *kubeapi.Client, labelSelector string, known *redact.Known) *Tracker {
	t := &Tracker{reader: reader.Impatient(), labels: labelSelector, known: known}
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
	if t.AssumeReady || o.Written != nil && Assess(o.Written) == nil {
		return nil
	}
	object, err := t.latest(ctx, o)
	if object == nil {
		return err
	}
	err = assessWith(object, func() ([]*unstructured.Unstructured, error) {
		classes, err := t.watching(ctx, storageClasses())
		if err != nil {
			return nil, err
		}
		return classes.snapshot(), nil
	})
	if err == nil {
		return nil
	}
	if reason := t.podTrouble(ctx, object); reason != "" {
		err = fmt.Errorf("%w; %s", err, reason)
	}
	return t.unready(ctx, object, err)
}

// unready is notReady for an object whose pods may be gone soon after it has failed, as those of a hook are.
func (t *Tracker) unready(ctx context.Context, object *unstructured.Unstructured, why error) error {
	if HasFailed(why) {
		t.explain(ctx, object)
	}
	return t.notReady(why)
}

// notReady returns a reason for the engine, without sensitive values. It is a retry unless the object has failed.
func (t *Tracker) notReady(why error) error {
	if HasFailed(why) {
		return failure{t.known.Error(why)}
	}
	return upup.Retry(t.known.Error(why))
}

// Finished is [Tracker.Ready] for a hook: a Job or a Pod must have run to its end, and most others need only be
// written.
func (t *Tracker) Finished(ctx context.Context, o Object) error {
	if t.AssumeReady {
		return nil
	}
	switch o.GroupKind().String() {
	case "Job.batch", kubeapi.CRDKind().String():
		return t.Ready(ctx, o)
	case "Pod":
		object, err := t.latest(ctx, o)
		if object == nil || nested.String(object.Object, "status", "phase") == "Succeeded" {
			return err
		}
		return t.unready(ctx, object, cmp.Or(pod(object), errors.New("the Pod has not finished")))
	}
	return nil
}

// HasFailed reports whether an object is not ready for a reason that no waiting will mend.
func HasFailed(err error) bool {
	_, failed := errors.AsType[failure](err)
	return failed
}

// Check says why an object at hand is not ready, or returns nil. It starts no watch. The caller must redact
// the reason, since not all sensitive values are known while a plan is still listing objects.
func (t *Tracker) Check(ctx context.Context, live *unstructured.Unstructured) error {
	if t.AssumeReady {
		return nil
	}
	return assessWith(live, func() ([]*unstructured.Unstructured, error) {
		return t.classes.Get(struct{}{}, func() (classes []*unstructured.Unstructured, err error) {
			_, err = t.reader.List(ctx, storageClasses(), func(class *unstructured.Unstructured) {
				classes = append(classes, class)
			})
			return classes, err
		})
	})
}

// assessWith is Assess that can look up the StorageClasses.
func assessWith(object *unstructured.Unstructured, lookup func() ([]*unstructured.Unstructured, error)) error {
	if err := Assess(object); !errors.Is(err, errUnclaimed) {
		return err
	}
	classes, err := lookup()
	if err != nil {
		return fmt.Errorf("%w, and its StorageClass cannot be read: %s", errUnclaimed, err.Error())
	}
	return unclaimed(object, classes)
}

// Gone returns nil once the object with this UID no longer exists.
func (t *Tracker) Gone(ctx context.Context, o Object, uid types.UID) error {
	seen, err := t.sight(ctx, o)
	live := seen.current
	if err == nil && (live == nil || live.GetUID() != uid) {
		// To a mirror, losing the label looks like a deletion.
		live, err = t.reader.Find(ctx, o.Resource, o.Namespace, o.Name)
	}
	switch {
	case kubeapi.IgnoreAbsent(err) != nil: // Its kind may have gone too.
		return unread(err)
	case live == nil || live.GetUID() != uid:
		return nil
	}
	return t.notReady(terminating(live))
}

// Current returns an object as a watch last saw it, or nil. Our own objects share one watch for each kind.
func (t *Tracker) Current(ctx context.Context, o Object, ours bool) (*unstructured.Unstructured, error) {
	if ours {
		seen, err := t.sight(ctx, o)
		return seen.current, unread(err)
	}
	m, err := t.watching(ctx, kubeapi.Query{Resource: o.Resource, Namespace: o.Namespace,
		Fields: "metadata.name=" + o.Name})
	if err != nil {
		return nil, unread(err)
	}
	return m.lookup(o.Namespace, o.Name).current, nil
}

// Addresses returns a Service's external addresses, or an [upup.Retry] while it has none. It need not be ours.
func (t *Tracker) Addresses(ctx context.Context, namespace, name string) ([]string, error) {
	service, err := t.Current(ctx, Object{Resource: kubeapi.Services(), Namespace: namespace, Name: name}, false)
	if err != nil {
		return nil, err
	}
	if service == nil {
		return nil, upup.Retry(errors.New("the Service does not exist"))
	}
	addresses := ExternalAddresses(service)
	// After a change of loadBalancerIP the old address lingers until the load balancer has caught up.
	asked := nested.String(service.Object, "spec", "loadBalancerIP")
	if len(addresses) > 0 && asked != "" && !slices.Contains(addresses, asked) {
		return nil, upup.Retry(fmt.Errorf("the Service does not have its loadBalancerIP %s yet", asked))
	}
	if len(addresses) == 0 {
		return nil, upup.Retry(errors.New("the Service has no external address yet"))
	}
	return addresses, nil
}

// latest returns the object as it is now, and never as it was before our write. It is nil for a Job that has finished
// and deleted itself.
func (t *Tracker) latest(ctx context.Context, o Object) (*unstructured.Unstructured, error) {
	seen, err := t.sight(ctx, o)
	if err != nil {
		return nil, unread(err)
	}
	fresh := func(object *unstructured.Unstructured) bool {
		return object != nil && (o.Written == nil ||
			object.GetUID() == o.Written.GetUID() && object.GetGeneration() >= o.Written.GetGeneration())
	}
	switch {
	case fresh(seen.current):
		return seen.current, nil
	case o.Written != nil && !fresh(seen.departed) && seen.listedAt.Before(o.WrittenAt):
		return o.Written, nil // The watch has not caught up.
	}
	switch live, err := t.reader.Find(ctx, o.Resource, o.Namespace, o.Name); {
	case err != nil:
		return nil, unread(err)
	case fresh(live):
		return live, nil
	case !o.SelfDeleting:
		return nil, errors.New("someone deleted it in the meantime: run again")
	case fresh(seen.departed) && holds(seen.departed, "Failed"):
		return seen.departed, nil
	}
	return nil, nil
}

// sight looks in the mirror of the object's kind, or of its namespace alone if the credentials reach no further.
func (t *Tracker) sight(ctx context.Context, o Object) (sighting, error) {
	q := kubeapi.Query{Resource: o.Resource, Labels: t.labels}
	if o.GroupKind() == kubeapi.SecretKind() {
		q.Namespace = o.Namespace
	}
	m, err := t.watching(ctx, q)
	if kubeapi.IsDenied(err) && o.Namespace != "" {
		q.Namespace = o.Namespace
		m, err = t.watching(ctx, q)
	}
	if err != nil {
		return sighting{}, err
	}
	return m.lookup(o.Namespace, o.Name), nil
}

// unread tells the engine whether a failed read is worth another try.
func unread(err error) error {
	if kubeapi.IsTransient(err) {
		return upup.Retry(err)
	}
	return kubeapi.Explain(err)
}
