package apply

import (
	"cmp"
	"context"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/readiness"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/release"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
)

// MarkedRevision returns the revision that the inventory names.
func (a *Applier) MarkedRevision() int { return a.inventory.Revision }

// widen makes the inventory cover all that this run may write, owe its readiness, and name its revision. For a removal
// only that last matters. Once it has succeeded it does nothing.
func (a *Applier) widen(ctx context.Context, removal bool) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.widened || removal && (a.inventory.Revision == a.Revision || !a.inventory.Exists()) {
		return nil
	}
	next := a.inventory.Widened(a.cluster.Owner, a.zones())
	inSecret, inConfigMap := a.releases.Recorded()
	next.Records, next.PlainRecords = inSecret || a.inventory.Records, inConfigMap || a.inventory.PlainRecords
	next.Revision = a.Revision
	for _, p := range a.changes {
		writes := p.Want != nil && p.Step.Action != upup.NoOp
		if p.Exists || writes {
			addPlace(next, p.Change)
		}
		if writes && p.Task.Hook == nil && readiness.HasStatus(p.Kind()) {
			next.Unready.Add(p.Address)
		}
	}
	a.addAddons(next, func(p *progress) bool { return p.Exists || p.Want != nil })
	err := a.inventory.Write(ctx, a.writer, next)
	a.widened = err == nil
	return err
}

// addAddons notes where each addon has the objects that may exist, if the plan has seen all of them.
func (a *Applier) addAddons(next *inventory.Inventory, mayExist func(*progress) bool) {
	if !a.plan.SawAll {
		return
	}
	next.Addons = inventory.Addons{}
	add := func(c *plan.Change, written bool) {
		if next.AddToAddon(c.Task.Addon, c.Kind(), namespaceOf(c)); c.Marked != "" && !written {
			next.AddToAddon(c.Marked, c.Kind(), namespaceOf(c))
		}
	}
	for _, p := range a.changes {
		if !p.IsRecord && (p.Task.Outside && p.Exists || !p.Task.Outside && mayExist(p)) {
			add(p.Change, !p.writtenAt.IsZero())
		}
	}
	for _, change := range a.outside {
		add(change, false)
	}
	next.LimitAddons()
}

// zones returns the DNS zones for the inventory to remember.
func (a *Applier) zones() []tasks.Zone {
	if a.remember == nil {
		return a.inventory.AllZones()
	}
	return a.remember(a.inventory.AllZones())
}

func addPlace(inv *inventory.Inventory, change *plan.Change) {
	inv.Add(change.Resource.GroupVersionKind, namespaceOf(change))
}

func namespaceOf(change *plan.Change) string {
	if change.Namespace == "" && !change.Served() {
		return change.Task.DefaultNamespace
	}
	return change.Namespace
}

// Finish narrows the inventory to what is still there and still owed or, at the end of a teardown, removes it.
func (a *Applier) Finish(ctx context.Context) error {
	if err := a.releases.Finish(ctx, a.plan, a.outcome, a.succeeded()); err != nil {
		return err
	}
	next, onlyKept := a.inventory.Next(a.cluster.Owner, a.zones()), true
	if !a.cluster.Scope.Whole() { // Only hashes say which addon an entry is for.
		next, onlyKept = a.inventory.Widened(a.cluster.Owner, a.zones()), false
	}
	next.Records, next.PlainRecords = a.releases.Recorded()
	next.Revision = cmp.Or(a.Revision, a.inventory.Revision)
	for kind, namespaces := range a.inventory.Places {
		if a.plan.Unsearched[kind.GroupKind()] {
			next.Add(kind, namespaces...)
			onlyKept = false
		}
	}
	finished, left := onlyKept, map[*progress]bool{}
	for _, p := range a.changes {
		if !p.Task.Outside && !p.IsRecord && a.list(next, p) {
			left[p] = p.Exists || p.Live != nil || p.attempts > 0
			isData := p.Task.Hook == nil && kubeapi.HoldsData(p.Kind())
			onlyKept = onlyKept && isData
			finished = finished && (isData || p.attempts == 0 && p.Kept())
		}
	}
	a.addAddons(next, func(p *progress) bool { return left[p] })
	if a.cluster.Teardown && finished {
		if err := a.removeHistory(ctx); err != nil {
			return err
		}
	}
	if a.cluster.Teardown && (onlyKept || !a.inventory.Exists() && !a.cluster.Scope.Whole()) {
		return a.inventory.Delete(ctx, a.writer)
	}
	return a.inventory.Write(ctx, a.writer, next)
}

// list puts into the next inventory what is known of one object, and reports whether that may still exist.
func (a *Applier) list(next *inventory.Inventory, p *progress) bool {
	next.Forget(p.Address)
	written := !p.writtenAt.IsZero()
	switch {
	case p.Want == nil && written && p.done:
		// Being accepted is not enough, since a deletion can still wait for a finalizer.
		return false
	case p.Task.Hook != nil:
		left := !p.removed && (p.Exists || p.Live != nil || p.attempts > 0)
		if left {
			addPlace(next, p.Change)
		}
		return left
	}
	if p.Exists || p.attempts > 0 && a.widened { // A write that failed may have landed all the same.
		addPlace(next, p.Change)
	}
	if p.Exists || written {
		next.Existed.Add(p.Address)
	}
	if p.owed() || p.Step.Err != nil && a.inventory.Unready.Has(p.Address) {
		next.Unready.Add(p.Address)
	}
	if digest := a.finishedDigest(p); digest != "" {
		next.FinishedJobs[p.Address] = digest
	}
	return true
}

func (a *Applier) outcome(change *plan.Change) release.Outcome {
	switch p := a.changes[change.Task.Meta.Key]; {
	case p.attempts == 0:
		return release.Untried
	case p.writtenAt.IsZero() || !p.done && (p.Want == nil || p.Task.Hook != nil):
		return release.Tried
	}
	return release.Done
}

// succeeded reports whether every change was made, and all that was waited for became ready.
func (a *Applier) succeeded() bool {
	for _, p := range a.changes {
		if p.Step.Err != nil || p.probed && !p.done || p.Writes() && a.outcome(p.Change) != release.Done {
			return false
		}
	}
	return true
}

// UnusedRecords returns the records of generated values that no addon uses.
func (a *Applier) UnusedRecords() []upup.Key { return a.releases.Unused() }

// owed reports whether the object may be unready because of this run or an earlier one.
func (p *progress) owed() bool {
	if p.done || p.Want == nil || !readiness.HasStatus(p.Kind()) {
		return false
	}
	if p.result != nil && !p.probed {
		written, err := kubeapi.ObjectOf(p.answer, nil) // result would keep thousands of them.
		return err != nil || readiness.Assess(written) != nil
	}
	return p.attempts > 0 || p.Unready != nil
}

// finishedDigest returns the digest to remember for a Job that deletes itself, or "".
func (a *Applier) finishedDigest(p *progress) string {
	switch written := !p.writtenAt.IsZero(); {
	case !p.SelfDeleting() || !p.done && (p.probed || !written && p.Unready != nil):
		return ""
	case written || p.Unchanged:
		return marks.Digest(p.Want)
	}
	return a.inventory.FinishedJobs[p.Address]
}
