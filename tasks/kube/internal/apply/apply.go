// Package apply carries out a plan's changes, follows them until they are ready, and keeps the inventory.
package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/readiness"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/release"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
)

// Applier executes one plan. Its methods may be called at once for different keys.
type Applier struct {
	cluster  plan.Cluster
	writer   *kubeapi.Client
	plan     *plan.Plan
	releases *release.Set
	remember func([]tasks.Zone) []tasks.Zone
	changes  map[upup.Key]*progress
	outside  map[upup.Key]*plan.Change

	// Revision is what the inventory is to name. History, if set, goes at the end of a teardown.
	Revision int
	History  *history.Store

	mu        sync.Mutex
	inventory inventory.Stored
	widened   bool
}

// progress is how far one change has come.
type progress struct {
	*plan.Change
	attempts  int
	writtenAt time.Time // It is zero until the server has accepted the write.
	// answer has the object as written. result decodes it when first asked, since most kinds are ready without a look.
	answer kubeapi.Reply
	result func() (*unstructured.Unstructured, error)
	// probed is set once readiness has been asked about, and done once the object was seen ready, or gone.
	probed, done bool
	// A hook's leftover is cleared, the hook has finished, and its object is removed again.
	cleared, finished, removed bool
}

func New(
	writer *kubeapi.Client, p *plan.Plan, releases *release.Set, stored inventory.Stored,
	remember func([]tasks.Zone) []tasks.Zone,
) *Applier {
	a := &Applier{cluster: p.Cluster, writer: writer, plan: p, releases: releases, remember: remember,
		inventory: stored,
		changes:   map[upup.Key]*progress{}}
	for _, change := range slices.Concat(p.Wanted, p.Pruned) {
		a.changes[change.Task.Meta.Key] = &progress{Change: change}
	}
	a.outside = map[upup.Key]*plan.Change{}
	for _, change := range p.Outside {
		a.outside[change.Address] = change
	}
	return a
}

// Change returns the plan's change for a key, or nil.
func (a *Applier) Change(key upup.Key) *plan.Change {
	if p := a.changes[key]; p != nil {
		return p.Change
	}
	return a.outside[key]
}

// Write makes one change. An error that may pass is an [upup.Retry].
func (a *Applier) Write(ctx context.Context, key upup.Key) (err error) {
	p := a.changes[key]
	p.attempts++
	if err = a.widen(ctx, p.Step.Action == upup.Delete || p.Step.Disowns); err == nil {
		err = a.releases.Before(ctx, p.Change)
	}
	var answer kubeapi.Reply
	switch {
	case err != nil:
	case p.Step.Action == upup.Delete:
		p.done, err = a.delete(ctx, p)
	case p.Step.Disowns:
		err = a.disown(ctx, p)
		p.done = err == nil
	case p.Task.Hook != nil:
		answer, err = a.startHook(ctx, p)
	default:
		answer, err = a.write(ctx, p)
	}
	if err != nil {
		return p.classify(err)
	}
	p.writtenAt = time.Now()
	_ = a.deleteStuckPods(ctx, p) // Ready tries again, and tells what went wrong.
	p.answer = answer
	p.result = sync.OnceValues(func() (*unstructured.Unstructured, error) { return kubeapi.ObjectOf(answer, nil) })
	return nil
}

// classify tells the engine whether a failed write is worth another try.
func (p *progress) classify(err error) error {
	// Attempts for the server to load a changed CRD, and for a changed policy to be written and loaded.
	const schemaLag, policyLag = 6, 8
	passing := kubeapi.IsTransient(err) || kubeapi.IsWebhookDown(err) || errors.Is(err, errStillThere) ||
		movedOn(err) || kubeapi.IsNamespaceTerminating(err) || kubeapi.IsNamespaceUnprepared(err) ||
		p.Step.Bundle != "" && kubeapi.IsAlreadyAllocated(err) ||
		p.Policy != nil && p.attempts < policyLag && kubeapi.IsRejectionBy(err, p.Policy) ||
		p.Provider != upup.NoOp && (apierrors.IsNotFound(err) || errors.Is(err, kubeapi.ErrNotServed)) ||
		p.Provider == upup.Update && p.attempts < schemaLag && (kubeapi.IsMalformed(err) || apierrors.IsInvalid(err))
	switch {
	case passing:
		seconds, _ := apierrors.SuggestsClientDelay(err)
		return upup.RetryAfter(time.Duration(seconds)*time.Second, p.Redact(err))
	case kubeapi.IsFieldConflict(err):
		return p.Redact(fmt.Errorf("%w: %w", errStale, err))
	}
	return p.Redact(kubeapi.Explain(err))
}

// Ready returns nil once the object is ready or, after its deletion, gone.
func (a *Applier) Ready(ctx context.Context, key upup.Key) (err error) {
	p := a.changes[key]
	if p.Task.Hook != nil {
		return a.hookReady(ctx, p)
	}
	if err := a.deleteStuckPods(ctx, p); err != nil {
		return p.classify(err)
	}
	object := readiness.Object{Resource: p.Resource, Namespace: p.Namespace, Name: p.Name, WrittenAt: p.writtenAt,
		SelfDeleting: p.SelfDeleting()}
	switch written := !p.writtenAt.IsZero(); {
	case written && p.done:
	case p.Want == nil:
		err = a.cluster.Tracker.Gone(ctx, object, p.Live.GetUID())
	case written && readiness.HasStatus(p.Kind()):
		if object.Written, err = p.result(); err == nil {
			err = a.cluster.Tracker.Ready(ctx, object)
		}
	case !written && (p.HasStatus || p.Unready != nil):
		err = a.cluster.Tracker.Ready(ctx, object)
	}
	if p.probed, p.done = true, err == nil; p.done {
		p.answer, p.result = kubeapi.Reply{}, nil
	} else if event := a.releases.HoldsBack(p.Change); event != "" && !readiness.HasFailed(err) {
		err = fmt.Errorf(
			"%w (the addon's %s hooks wait until this is ready: if it needs those hooks to run first, set `wait: "+
				"false` on the addon)",
			err, event)
	}
	return err
}
