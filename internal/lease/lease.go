// Package lease is a lock between runs, kept in a Kubernetes Lease.
package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/internal/kubeapi"
	"github.com/clusterctl/clusterctl/internal/nested"
)

// A holder gives up well before its Lease expires, so that its last writes are over when the next run starts.
const (
	leaseDuration = 15 * time.Second
	leasePatience = 10 * time.Second
	leaseRenewal  = 2 * time.Second
	leaseRetry    = 500 * time.Millisecond
)

// Holder is a run that holds the cluster's lock.
type Holder struct {
	Name  string
	Since time.Time
}

func (h Holder) String() string {
	return fmt.Sprintf("%s, since %s", h.Name, h.Since.UTC().Format(time.RFC3339))
}

// Options say who asks for the lock, and how patiently.
type Options struct {
	Namespace, Name string
	// Identity tells people who is running, such as "user@host".
	Identity string
	// Timeout bounds the wait for another run.
	Timeout time.Duration
	// Waiting, if set, is called once for each run that is waited for.
	Waiting func(Holder)
}

// holderOf returns nil for a Lease that is free or has expired.
func holderOf(live *unstructured.Unstructured) *Holder {
	spec := nested.Map(live.Object, "spec")
	renewed, _ := time.Parse(time.RFC3339Nano, nested.String(spec, "renewTime"))
	since, _ := time.Parse(time.RFC3339Nano, nested.String(spec, "acquireTime"))
	if nested.String(spec, "holderIdentity") == "" || time.Since(renewed) > durationOf(live) {
		return nil
	}
	return &Holder{nested.String(spec, "holderIdentity"), since}
}

func durationOf(live *unstructured.Unstructured) time.Duration {
	seconds, _ := nested.Value(live.Object, "spec", "leaseDurationSeconds").(int64)
	return time.Duration(seconds) * time.Second
}

type Lease struct {
	client          *kubeapi.Client
	namespace, name string
	identity        string
	stopRenewing    func()
	attempted       bool

	mu      sync.Mutex
	renewed time.Time
	lost    error
}

func (l *Lease) ours(live *unstructured.Unstructured) bool {
	return nested.String(live.Object, "spec", "holderIdentity") == l.identity
}

func (l *Lease) acquire(ctx context.Context, opts Options) error {
	deadline := time.Now().Add(opts.Timeout)
	var announced, version string
	var moved, answered = time.Now(), time.Now()
	for {
		live, err := l.client.Get(ctx, kubeapi.Leases(), l.namespace, l.name)
		var holder *Holder
		if err == nil && !l.ours(live) {
			if live.GetResourceVersion() != version {
				version, moved = live.GetResourceVersion(), time.Now()
			}
			// A Lease that has stood still for its whole duration is dead, whatever its holder's clock said.
			if time.Since(moved) <= durationOf(live) {
				holder = holderOf(live)
			}
		}
		if holder == nil && (err == nil || apierrors.IsNotFound(err)) {
			if err = l.write(ctx, live); err == nil {
				return nil
			}
		}
		switch {
		case holder != nil && time.Now().After(deadline):
			return fmt.Errorf("%w (Lease %s/%s): %s: wait for it, or allow more time", ErrHeld, l.namespace, l.name, holder)
		case holder != nil:
			answered = time.Now()
			if holder.Name != announced && opts.Waiting != nil {
				opts.Waiting(*holder)
			}
			announced = holder.Name
		case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) && live != nil:
		case !kubeapi.IsTransient(err) || time.Since(answered) > leaseDuration:
			return fmt.Errorf("taking the lock (Lease %s/%s): %w", l.namespace, l.name, kubeapi.Explain(err))
		}
		if !kubeapi.Sleep(ctx, leaseRetry) {
			return context.Cause(ctx)
		}
	}
}

// write takes or renews the Lease, provided that it is still as it was read. A nil live means that there was none.
func (l *Lease) write(ctx context.Context, live *unstructured.Unstructured) error {
	now := time.Now()
	stamp := now.UTC().Format(metav1.RFC3339Micro)
	spec := map[string]any{
		"holderIdentity": l.identity, "leaseDurationSeconds": int64(leaseDuration / time.Second),
		"acquireTime": stamp, "renewTime": stamp,
	}
	metadata := map[string]any{"namespace": l.namespace, "name": l.name}
	send := l.client.Create
	if live != nil {
		send, metadata = l.client.Update, nested.Map(live.Object, "metadata")
		if l.ours(live) {
			spec["acquireTime"] = nested.Value(live.Object, "spec", "acquireTime")
		}
	}
	l.attempted = true
	_, err := send(ctx, kubeapi.Leases(), &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec,
	}})
	if err == nil {
		l.mu.Lock()
		l.renewed = now
		l.mu.Unlock()
	}
	return err
}

// keep renews the Lease until ctx ends. It returns an error if the Lease is lost first.
func (l *Lease) keep(ctx context.Context) error {
	for pause := leaseRenewal; kubeapi.Sleep(ctx, pause); {
		if err := l.Check(); err != nil {
			return err
		}
		attempt, cancel := context.WithTimeout(ctx, leaseRenewal)
		live, err := l.client.Get(attempt, kubeapi.Leases(), l.namespace, l.name)
		switch {
		case apierrors.IsNotFound(err):
			l.lose("someone deleted it")
		case err == nil && !l.ours(live):
			l.lose(fmt.Sprintf("it is now held by %q", nested.String(live.Object, "spec", "holderIdentity")))
		case err == nil:
			err = l.write(attempt, live)
		}
		cancel()
		if pause = leaseRenewal; err != nil {
			pause = leaseRetry
		}
		if err := l.Check(); err != nil {
			return err
		}
	}
	return nil
}

func (l *Lease) lose(why string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lost == nil {
		l.lost = errors.New("lost the lock, because " + why + ": run again")
	}
}

// Check returns an error once writing is no longer safe. A target that was never locked may always write.
func (l *Lease) Check() error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	stale := time.Since(l.renewed) > leasePatience
	l.mu.Unlock()
	if stale {
		l.lose("it could not be renewed for " + leasePatience.String())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lost
}

// Release deletes the Lease if it is still ours.
func (l *Lease) Release(ctx context.Context) error {
	if l == nil {
		return nil
	}
	if l.stopRenewing != nil {
		l.stopRenewing()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	for l.attempted {
		live, err := l.client.Get(ctx, kubeapi.Leases(), l.namespace, l.name)
		if err == nil && l.ours(live) {
			_, err = l.client.Delete(ctx, kubeapi.Leases(), live)
		}
		switch {
		case err == nil || apierrors.IsNotFound(err):
			l.attempted = false
		case !kubeapi.IsTransient(err) || !kubeapi.Sleep(ctx, leaseRetry/5):
			l.attempted = false
			return fmt.Errorf("the lock was not released, and expires within %s: %w", leaseDuration, kubeapi.Explain(err))
		}
	}
	return nil
}

var ErrHeld = errors.New("another run holds the lock")

// Acquire takes the Lease and renews it until Release. The returned context ends if it is lost.
func Acquire(ctx context.Context, writer *kubeapi.Client, opts Options) (*Lease, context.Context, error) {
	l := &Lease{client: writer, namespace: opts.Namespace, name: opts.Name, identity: opts.Identity + " " + rand.Text()[:6]}
	if err := l.acquire(ctx, opts); err != nil {
		_ = l.Release(ctx) // it may have been taken by a request whose answer was lost
		return nil, nil, err
	}
	held, lose := context.WithCancelCause(ctx)
	renewing, stop := context.WithCancel(context.WithoutCancel(ctx))
	var done sync.WaitGroup
	done.Go(func() {
		if err := l.keep(renewing); err != nil {
			lose(err)
		}
	})
	l.stopRenewing = func() { stop(); done.Wait() }
	return l, held, nil
}

// HolderOf returns the run that holds the lock now, or nil.
func HolderOf(ctx context.Context, reader *kubeapi.Client, namespace, name string) (*Holder, error) {
	live, err := reader.Get(ctx, kubeapi.Leases(), namespace, name)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the lock: %w", kubeapi.Explain(err))
	}
	return holderOf(live), nil
}
