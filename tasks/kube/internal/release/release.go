// Package release does for an addon what Helm's release does, beyond its objects: it stores the addon's record, decides
// which hooks run, guards the generated values, and takes the addon over from Helm.
//
// [Open] comes before package plan, and [Set.Plan] after it. The other methods follow the execution.
package release

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
)

// Set is the addons of one plan that have a chart, hooks or a record.
type Set struct {
	cluster plan.Cluster
	writer  *kubeapi.Client
	// addons is by name. former has the records whose entry now stands for another release.
	addons map[string]*addon
	former []*addon
	// wanted has the addons that the tasks belong to.
	wanted  map[string]bool
	listing *record.Listing

	mu    sync.Mutex
	begun bool
}

type addon struct {
	name    string
	release *plan.Release // It is nil without a chart.
	// state is the release's state in the revision that the tasks come from.
	state *record.State
	// kept has the generated values of that revision, if they can be had.
	kept *record.Kept
	// stored is the record as the plan found it, and next the one to store before any change.
	stored, next record.Record
	// found held the record then, and held holds it now, unless a write has failed and left us unsure. copies are left
	// from a move.
	found, held *record.Stored
	copies      []*record.Stored
	unsure      bool

	// These are the plan's changes: of the wanted objects, of all hooks, of what goes, and of Helm's records.
	objects, hooks, pruned, retired []*plan.Change
	// deletion is that of the record itself, if the plan has one.
	deletion *plan.Change
	// running has the hooks that run, by event and in order.
	running map[string][]*plan.Change
	// digest is next.Hooks once nothing is pending.
	digest string
	// removed is set if the addon is no longer wanted, and renamed if its objects are now another's.
	removed, renamed bool
}

func newAddon(name string) *addon {
	return &addon{name: name, next: record.Record{Addon: name}, running: map[string][]*plan.Change{}}
}

func (s *Set) addon(name string) *addon {
	if s.addons[name] == nil {
		s.addons[name] = newAddon(name)
	}
	return s.addons[name]
}

func (s *Set) all() (all []*addon) {
	for _, name := range slices.Sorted(maps.Keys(s.addons)) {
		all = append(all, s.addons[name])
	}
	return append(all, s.former...)
}

// Open reads the records if a task has a chart or is a hook.
func Open(ctx context.Context, c plan.Cluster, writer *kubeapi.Client, tasks []*plan.Task) (*Set, error) {
	s := &Set{cluster: c, writer: writer, addons: map[string]*addon{}, wanted: map[string]bool{}}
	for _, task := range tasks {
		if s.wanted[task.Addon] = true; task.Release != nil {
			a := s.addon(task.Addon)
			a.release, a.state, a.kept = task.Release, cmp.Or(a.state, task.State), cmp.Or(a.kept, task.Kept)
		} else if task.Hook != nil {
			s.addon(task.Addon)
		}
	}
	if len(s.addons) == 0 {
		return s, nil
	}
	return s, s.read(ctx, false)
}

// Read lists the records if the inventory knows of any. Without one in a Secret, credentials need not reach Secrets.
func (s *Set) Read(ctx context.Context, stored inventory.Stored) error {
	if !stored.Records && !stored.PlainRecords && !s.cluster.Teardown {
		return nil
	}
	return s.read(ctx, stored.Records)
}

// Plan completes a plan with hooks, the guards of generated values, and the deletion of records.
func (s *Set) Plan(ctx context.Context, p *plan.Plan, stored inventory.Stored) error {
	if err := s.Read(ctx, stored); err != nil {
		return err
	}
	for _, change := range slices.Concat(p.Wanted, p.Pruned) {
		switch a := s.addons[change.Task.Addon]; {
		case a == nil:
		case change.Want == nil:
			a.pruned = append(a.pruned, change)
		case change.Task.Hook != nil:
			a.hooks = append(a.hooks, change)
		default:
			a.objects = append(a.objects, change)
		}
	}
	var hooks []*plan.Change
	for _, a := range s.all() {
		if err := s.planAddon(ctx, p, a); err != nil {
			return err
		}
		for _, event := range slices.Sorted(maps.Keys(a.running)) {
			hooks = append(hooks, a.running[event]...)
		}
	}
	p.VerifyHooks(ctx, hooks)
	for _, a := range s.all() {
		a.guardValues()
		a.keepLeaving()
		a.hideLeaving()
	}
	s.warnOfHelm(p)
	return nil
}

func (s *Set) planAddon(ctx context.Context, p *plan.Plan, a *addon) error {
	wanted, scope := slices.Concat(a.objects, a.hooks), s.cluster.Scope
	isEmpty := s.addons[a.name] == a && slices.Contains(s.cluster.Declared, a.name) && !s.cluster.Teardown
	switch {
	case s.cluster.FromRevision:
		a.restore(p)
	case len(wanted) == 0 && !isEmpty && scope.Covers(a.name) && (len(scope.Unread) == 0 || s.cluster.Teardown):
		a.removed = true
		a.planRemoval(ctx, p)
		a.planDeletion(ctx, p)
	case !slices.ContainsFunc(wanted, func(c *plan.Change) bool { return !c.Ignored() }):
		a.objects = nil // It is left as it is.
	default:
		if a.next.Addon = a.name; a.release != nil && a.release.Record != nil {
			a.next.Release = *a.release.Record
		}
		s.inherit(a)
		a.skipFinishedJobs()
		if err := a.planTakeover(ctx, p); err != nil {
			return err
		}
		a.planHooks()
		return a.repairHooks(ctx, p)
	}
	return nil
}

// inherit gives a renamed addon the hooks that were pending under its former name. A release's record moves by itself.
func (s *Set) inherit(a *addon) {
	for _, object := range a.objects {
		if former := s.addons[object.Marked]; a.held == nil && former != nil && !s.wanted[former.name] &&
			former.stored.ID == (record.ID{}) && former.stored.Pending != record.Delete {
			a.stored.Pending, a.stored.Hooks = former.stored.Pending, former.stored.Hooks
			a.next.Pending, a.next.Hooks = a.stored.Pending, a.stored.Hooks
		}
	}
}

// Before stores what must be known if the run dies at this change. All wanted addons are stored at the first,
// since one chart can look up another's new password.
func (s *Set) Before(ctx context.Context, change *plan.Change) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var due []*addon
	if a := s.addons[change.Task.Addon]; a != nil && change.Step.Disowns {
		a.next.Disowned, due = slices.Compact(append(slices.Clip(a.next.Disowned), change.Address)), append(due, a)
	} else if a != nil && a.removed && change != a.deletion {
		a.next.Pending, due = record.Delete, append(due, a)
	}
	if !s.begun {
		due = append(due, slices.DeleteFunc(s.all(), func(a *addon) bool {
			return a.removed || slices.Contains(due, a)
		})...)
	}
	err := s.store(ctx, due...)
	s.begun = s.begun || err == nil
	return err
}

// Event returns the hooks that run for the same event as this one, in order.
func (s *Set) Event(hook *plan.Change) []*plan.Change {
	return s.addons[hook.Task.Addon].running[hook.Step.Hook]
}

// HoldsBack returns the event of the hooks that wait for an object to be ready, or "".
func (s *Set) HoldsBack(object *plan.Change) string {
	if a := s.addons[object.Task.Addon]; a != nil {
		for event, hooks := range a.running {
			if slices.ContainsFunc(a.hooks, func(hook *plan.Change) bool {
				return hook.Task.Hook.Event == event && !isPre(hooks[0]) &&
					slices.Contains(hook.Task.Meta.Needs, object.Task.Meta.Key)
			}) {
				return event
			}
		}
	}
	return ""
}

// After notes that the last hook of an event has succeeded. A delete hook could not run again: what it needs goes next.
func (s *Set) After(ctx context.Context, hook *plan.Change) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.addons[hook.Task.Addon]
	if !a.removed {
		return nil
	}
	a.next.DeleteHooks = slices.DeleteFunc(slices.Clone(a.next.DeleteHooks), func(h record.Hook) bool {
		return h.Event == hook.Step.Hook
	})
	return s.store(ctx, a)
}

// Outcome is how far a change has come.
type Outcome int

const (
	Untried Outcome = iota
	Tried
	// Done is written for a wanted object, gone for a deleted one, and succeeded for a hook.
	Done
)

// Finish stores what is still pending, and removes the records that nothing needs. succeeded is set if the whole run
// has, readiness included.
func (s *Set) Finish(ctx context.Context, p *plan.Plan, outcome func(*plan.Change) Outcome, succeeded bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.all() {
		if a.removed {
			a.finishRemoval(p, outcome)
		} else {
			a.finish(outcome, succeeded)
		}
	}
	return s.store(ctx, s.all()...)
}

func ignoreDenied(err error) error {
	if errors.Is(err, upup.ErrDenied) {
		return nil
	}
	return err
}
