package kube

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
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A holder gives up well before its Lease expires, so that its last writes are over when the next run starts.
const (
	leaseName     = "clusterctl"
	leaseDuration = 15 * time.Second
	leasePatience = 10 * time.Second
	leaseRenewal  = 2 * time.Second
	leaseRetry    = 500 * time.Millisecond
)

func leases() resource {
	return resource{schema.GroupVersionKind{Group: "coordination.k8s.io", Version: "v1", Kind: "Lease"}, "leases", true}
}

// Holder is a run that holds the cluster's lock.
type Holder struct {
	Name  string
	Since time.Time
}

func (h Holder) String() string {
	return fmt.Sprintf("%s, since %s", h.Name, h.Since.UTC().Format(time.RFC3339))
}

// LockOptions say who asks for the lock, and how patiently.
type LockOptions struct {
	// Name tells people who is running, such as "user@host".
	Name string
	// Timeout bounds the wait for another run.
	Timeout time.Duration
	// Waiting, if set, is called once for each run that is waited for.
	Waiting func(Holder)
}

// Lock takes the cluster's Lease and keeps it until [Target.Close]. Call it before planning changes that will be made.
// The returned context ends if the Lease is lost. A cluster that Plan would refuse is left untouched.
func (t *Target) Lock(ctx context.Context, opts LockOptions) (context.Context, error) {
	serverVersion, err := t.reach(ctx)
	if err != nil {
		return nil, err
	}
	stored, err := t.readInventory(ctx)
	if err != nil {
		return nil, err
	}
	if t.refusal = t.objection(serverVersion, stored); t.refusal != "" {
		return ctx, nil
	}
	l := &lease{client: t.writer, identity: opts.Name + " " + rand.Text()[:6]}
	t.lease = l // also if this fails: the Lease may have been taken by a request whose answer was lost
	if err := l.acquire(ctx, opts); err != nil {
		return nil, err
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
	return held, nil
}

// LockHolder returns the run that holds the lock now, or nil.
func (t *Target) LockHolder(ctx context.Context) (*Holder, error) {
	live, err := t.reader.get(ctx, leases(), systemNamespace, leaseName)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the lock: %w", explain(err))
	}
	return holderOf(live), nil
}

// holderOf returns nil for a Lease that is free or has expired.
func holderOf(live *unstructured.Unstructured) *Holder {
	spec := mapAt(live.Object, "spec")
	renewed, _ := time.Parse(time.RFC3339Nano, stringAt(spec, "renewTime"))
	since, _ := time.Parse(time.RFC3339Nano, stringAt(spec, "acquireTime"))
	if stringAt(spec, "holderIdentity") == "" || time.Since(renewed) > durationOf(live) {
		return nil
	}
	return &Holder{stringAt(spec, "holderIdentity"), since}
}

func durationOf(live *unstructured.Unstructured) time.Duration {
	seconds, _ := valueAt(live.Object, "spec", "leaseDurationSeconds").(int64)
	return time.Duration(seconds) * time.Second
}

type lease struct {
	client       *client
	identity     string
	stopRenewing func()
	attempted    bool

	mu      sync.Mutex
	renewed time.Time
	lost    error
}

func (l *lease) ours(live *unstructured.Unstructured) bool {
	return stringAt(live.Object, "spec", "holderIdentity") == l.identity
}

func (l *lease) acquire(ctx context.Context, opts LockOptions) error {
	deadline := time.Now().Add(opts.Timeout)
	var announced, version string
	var moved, answered = time.Now(), time.Now()
	for {
		live, err := l.client.get(ctx, leases(), systemNamespace, leaseName)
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
			return fmt.Errorf("another run holds the lock (Lease %s/%s): %s: wait for it, or raise --timeout", systemNamespace, leaseName, holder)
		case holder != nil:
			answered = time.Now()
			if holder.Name != announced && opts.Waiting != nil {
				opts.Waiting(*holder)
			}
			announced = holder.Name
		case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) && live != nil:
		case !isHiccup(err) || time.Since(answered) > leaseDuration:
			return fmt.Errorf("taking the lock (Lease %s/%s): %w", systemNamespace, leaseName, explain(err))
		}
		if !sleep(ctx, leaseRetry) {
			return context.Cause(ctx)
		}
	}
}

// write takes or renews the Lease, provided that it is still as it was read. A nil live means that there was none.
func (l *lease) write(ctx context.Context, live *unstructured.Unstructured) error {
	now := time.Now()
	stamp := now.UTC().Format(metav1.RFC3339Micro)
	spec := map[string]any{
		"holderIdentity": l.identity, "leaseDurationSeconds": int64(leaseDuration / time.Second),
		"acquireTime": stamp, "renewTime": stamp,
	}
	metadata := map[string]any{"namespace": systemNamespace, "name": leaseName}
	send := l.client.post
	if live != nil {
		send, metadata = l.client.put, mapAt(live.Object, "metadata")
		if l.ours(live) {
			spec["acquireTime"] = valueAt(live.Object, "spec", "acquireTime")
		}
	}
	l.attempted = true
	_, err := send(ctx, leases(), &unstructured.Unstructured{Object: map[string]any{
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
func (l *lease) keep(ctx context.Context) error {
	for pause := leaseRenewal; sleep(ctx, pause); {
		if err := l.check(); err != nil {
			return err
		}
		attempt, cancel := context.WithTimeout(ctx, leaseRenewal)
		live, err := l.client.get(attempt, leases(), systemNamespace, leaseName)
		switch {
		case apierrors.IsNotFound(err):
			l.lose("someone deleted it")
		case err == nil && !l.ours(live):
			l.lose(fmt.Sprintf("it is now held by %q", stringAt(live.Object, "spec", "holderIdentity")))
		case err == nil:
			err = l.write(attempt, live)
		}
		cancel()
		if pause = leaseRenewal; err != nil {
			pause = leaseRetry
		}
		if err := l.check(); err != nil {
			return err
		}
	}
	return nil
}

func (l *lease) lose(why string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lost == nil {
		l.lost = errors.New("lost the lock, because " + why + ": run again")
	}
}

// check returns an error once writing is no longer safe. A target that was never locked may always write.
func (l *lease) check() error {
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

// release deletes the Lease if it is still ours.
func (l *lease) release(ctx context.Context) error {
	if l == nil {
		return nil
	}
	if l.stopRenewing != nil {
		l.stopRenewing()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reachTimeout)
	defer cancel()
	for l.attempted {
		live, err := l.client.get(ctx, leases(), systemNamespace, leaseName)
		if err == nil && l.ours(live) {
			err = l.client.delete(ctx, leases(), live)
		}
		switch {
		case err == nil || apierrors.IsNotFound(err):
			l.attempted = false
		case !isHiccup(err) || !sleep(ctx, leaseRetry/5):
			l.attempted = false
			return fmt.Errorf("the lock was not released, and expires within %s: %w", leaseDuration, explain(err))
		}
	}
	return nil
}
