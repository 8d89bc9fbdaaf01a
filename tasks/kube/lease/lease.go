// Package lease is a lock between runs, kept in a Kubernetes Lease.
//
// A holder renews its Lease, and deletes it when done. Another run takes it over only after seeing it unchanged for its
// whole duration, so the two machines' clocks need not agree. Every write names the version that it replaces, so of
// two runs that try at once, one fails.
package lease

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// A holder stops writing well before its Lease expires, so that its last writes are over when the next run starts.
const (
	duration      = 15 * time.Second
	renewDeadline = 10 * time.Second
	renewInterval = 2 * time.Second
	retryInterval = 500 * time.Millisecond
	// longestOutage is how long a server that does not answer is waited for.
	longestOutage  = time.Minute
	releaseTimeout = 5 * time.Second
)

// Controller names the Lease of the controller's leader, and the ConfigMap with its state. Both are in kube-system and
// have no owner label.
const Controller = "clusterctl-controller"

// Lease is a lock that is held. Its methods do nothing on nil.
type Lease struct {
	client *kubeapi.Client
	opts   Options
	// live is the Lease as we last wrote it, or nil if it must be read first. Acquire, keep and Release use it in turn.
	live *unstructured.Unstructured
	// written is set once a write may have reached the server.
	written bool

	// held ends when the Lease is lost, or with the caller's context.
	held         context.Context
	stopRenewing func()
	released     atomic.Bool

	mu      sync.Mutex
	renewed time.Time // when the last successful write was sent
}

func (l *Lease) String() string { return "Lease " + l.opts.Namespace + "/" + l.opts.Name }

func (l *Lease) read(ctx context.Context) (*unstructured.Unstructured, error) {
	return l.client.Get(ctx, kubeapi.Leases(), l.opts.Namespace, l.opts.Name)
}

// write takes or renews the Lease, provided that it is still as it was read. A nil live means that there was none.
func (l *Lease) write(ctx context.Context, live *unstructured.Unstructured) (err error) {
	now := time.Now()
	stamp := now.UTC().Format(metav1.RFC3339Micro)
	spec := map[string]any{
		"holderIdentity": l.opts.Identity, "leaseDurationSeconds": int64(duration / time.Second),
		"acquireTime": stamp, "renewTime": stamp,
	}
	send, metadata := l.client.Create, map[string]any{"namespace": l.opts.Namespace, "name": l.opts.Name}
	if live != nil {
		send, metadata = l.client.Update, nested.Map(live.Object, "metadata")
		if holderOf(live).Name == l.opts.Identity {
			spec["acquireTime"] = nested.Value(live.Object, "spec", "acquireTime")
		}
	}
	if l.opts.Annotations != nil {
		metadata["annotations"] = l.opts.Annotations()
	}
	l.written = true
	l.live, err = kubeapi.ObjectOf(send(ctx, kubeapi.Leases(), &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec,
	}}))
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.renewed = now
	}
	return err
}

// age is the time since the last renewal. The monotonic clock stands still while a laptop sleeps, so both are asked.
func (l *Lease) age() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(time.Since(l.renewed), time.Since(l.renewed.Round(0)))
}

var errTaken = errors.New("lost the lock")

// current returns the Lease if it is still ours, and otherwise an error that wraps errTaken.
func (l *Lease) current(ctx context.Context) (*unstructured.Unstructured, error) {
	if l.live != nil {
		return l.live, nil
	}
	live, err := l.read(ctx)
	switch {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("%w, because someone deleted it: run again", errTaken)
	case err == nil && holderOf(live).Name != l.opts.Identity:
		return nil, fmt.Errorf("%w, because it is now held by %q: run again", errTaken, holderOf(live).Name)
	}
	return live, err
}

// renew costs one request, unless the last one failed or someone has touched the Lease.
func (l *Lease) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, renewDeadline)
	defer cancel()
	for {
		remembered := l.live != nil
		live, err := l.current(ctx)
		if err == nil {
			err = l.write(ctx, live)
		}
		if !remembered || !apierrors.IsConflict(err) {
			return err
		}
	}
}

// keep renews the Lease until ctx ends, or returns why it is lost. An outage alone does not lose it: a renewal
// succeeds only if nobody took the Lease meanwhile, and Check holds writes back until then.
func (l *Lease) keep(ctx context.Context) error {
	// A starting server refuses for a moment what it will allow, so one refusal is not the last word.
	const mostRefusals = 10
	for pause, refusals := renewInterval-l.age(), 0; kubeapi.Sleep(ctx, pause); {
		err := l.renew(ctx)
		if refusals++; !kubeapi.IsAnswer(err) || kubeapi.IsTransient(err) {
			refusals = 0
		}
		switch pause = retryInterval; {
		case ctx.Err() != nil:
		case err == nil:
			pause = max(renewInterval-l.age(), retryInterval)
		case errors.Is(err, errTaken):
			return err
		case l.age() > l.patience() || l.age() > renewDeadline && refusals > mostRefusals:
			return fmt.Errorf("lost the lock, because the %s could not be renewed for %s: %w", l,
				l.age().Round(time.Second), kubeapi.Explain(err))
		}
	}
	return nil
}

// patience is how long renewals may fail.
func (l *Lease) patience() time.Duration {
	return max(renewDeadline, min(l.opts.Timeout, longestOutage))
}

// Check returns nil if it is safe to write now. While a renewal is overdue it waits for the outcome.
func (l *Lease) Check() error {
	if l == nil {
		return nil
	}
	for !l.released.Load() && l.age() > renewDeadline && kubeapi.Sleep(l.held, retryInterval/5) {
	}
	if l.released.Load() {
		return errors.New("the lock was released")
	}
	return context.Cause(l.held)
}

// Release deletes the Lease if it is still ours, even if ctx has ended. A second call does nothing.
// The context that Acquire returned goes on: a teardown still has its DNS records to delete.
func (l *Lease) Release(ctx context.Context) error {
	if l == nil || l.released.Swap(true) {
		return nil
	}
	l.stopRenewing()
	return l.remove(ctx)
}

func (l *Lease) remove(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	for l.written {
		live, err := l.current(ctx)
		if l.live = nil; err == nil {
			_, err = l.client.Delete(ctx, kubeapi.Leases(), live)
		}
		switch {
		case err == nil || errors.Is(err, errTaken):
			return nil
		case !kubeapi.IsTransient(err) && !apierrors.IsConflict(err) || !kubeapi.Sleep(ctx, retryInterval/5):
			return fmt.Errorf("the lock could not be released, so the next run will wait %s for it to expire: %w",
				duration, kubeapi.Explain(err))
		}
	}
	return nil
}
