package kube

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/lease"
)

// Holder is a run that holds the cluster's lock.
type Holder struct {
	Name  string
	Since time.Time
}

func (h Holder) String() string { return lease.Holder(h).String() }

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
func (t *Target) Lock(ctx context.Context, opts LockOptions) (held context.Context, err error) {
	var serverVersion string
	if serverVersion, t.unreachable = t.reader.Version(ctx); t.unreachable != nil {
		return nil, t.unreachable
	}
	stored, err := inventory.Read(ctx, t.reader)
	if err != nil {
		return nil, err
	}
	if t.refusal = t.objection(serverVersion, stored); t.refusal != "" {
		return ctx, nil
	}
	t.lease, held, err = lease.Acquire(ctx, t.writer, lease.Options{
		Namespace: metav1.NamespaceSystem, Name: lease.RunLock, Identity: opts.Name, Timeout: opts.Timeout,
		Waiting: func(holder lease.Holder) {
			if opts.Waiting != nil {
				opts.Waiting(Holder(holder))
			}
		},
	})
	return held, err
}

// ShareLock stands in for [Target.Lock] in a target that works while another holds the lock.
func (t *Target) ShareLock(holder *Target) { t.lease, t.borrowed = holder.lease, true }

// LockHolder returns the run that holds the lock now, or nil.
func (t *Target) LockHolder(ctx context.Context) (*Holder, error) {
	holder, err := lease.HolderOf(ctx, t.reader, metav1.NamespaceSystem, lease.RunLock)
	return (*Holder)(holder), err
}
