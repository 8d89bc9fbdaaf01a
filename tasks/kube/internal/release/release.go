// Package release does for an addon what Helm's release does, beyond its objects: it remembers generated values,
// decides which hooks run, and takes the addon over from Helm. All that it stores is one record for each addon.
//
// [Open] comes before package plan, and [Set.Plan] after it. The other methods follow the execution.
package release

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
)

// occasion is why an addon's hooks run. After "pre-" or "post-" it is an event.
type occasion string

const (
	install  occasion = "install"
	upgrade  occasion = "upgrade"
	removal  occasion = "delete"
	adoption occasion = "adopt" // has no hooks
)

// Set is the addons of one plan that have a chart, hooks or a record.
type Set struct {
	cluster    plan.Cluster
	writer     *kubeapi.Client
	addons     map[string]*addon
	listed     bool
	unreadable error

	mu    sync.Mutex
	begun bool
}

type addon struct {
	name    string
	release *plan.Release // nil without a chart
	// stored is what secret holds, unless a write has failed and left us unsure. next is to be stored before any
	// change.
	secret       *unstructured.Unstructured
	stored, next record
	unsure       bool

	// The plan's changes: of the wanted objects, of all hooks, of what goes, and of Helm's records.
	objects, hooks, pruned, retired []*plan.Change
	// running has the hooks that run, by event and in order.
	running map[string][]*plan.Change
	// owedBefore is what earlier runs owed. digest is next.Hooks once nothing is.
	owedBefore occasion
	digest     string
	// removed is set if the addon is no longer wanted, and renamed if its objects are now another's.
	removed, renamed bool
}

func (s *Set) addon(name string) *addon {
	if s.addons[name] == nil {
		s.addons[name] = &addon{name: name, running: map[string][]*plan.Change{}}
	}
	return s.addons[name]
}

// Open reads the records if a task has a chart or is a hook, and gives the tasks their pinned values.
func Open(ctx context.Context, c plan.Cluster, writer *kubeapi.Client, tasks []*plan.Task) (*Set, error) {
	s := &Set{cluster: c, writer: writer, addons: map[string]*addon{}}
	for _, task := range tasks {
		if task.Release != nil {
			s.addon(task.Addon).release = task.Release
		}
		if task.Hook != nil {
			s.addon(task.Addon)
		}
	}
	if len(s.addons) == 0 {
		return s, nil
	}
	if err := s.Read(ctx); err != nil && !errors.Is(err, upup.ErrDenied) {
		return nil, err
	}
	if c.FromRevision {
		return s, nil
	}
	return s, s.pin(ctx, tasks)
}

// Plan completes a plan with hooks and the removal of Helm's records. recorded is set if the inventory knows of a
// record: without one, credentials need not reach them.
func (s *Set) Plan(ctx context.Context, p *plan.Plan, recorded bool) error {
	if recorded || s.cluster.Teardown {
		if err := s.Read(ctx); err != nil && (recorded || !errors.Is(err, upup.ErrDenied)) {
			return err
		}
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
	for _, name := range slices.Sorted(maps.Keys(s.addons)) {
		a := s.addons[name]
		wanted := slices.Concat(a.objects, a.hooks)
		managed := slices.ContainsFunc(wanted, func(c *plan.Change) bool { return !c.Ignored() })
		switch scope := s.cluster.Scope; {
		case s.cluster.FromRevision:
			a.passOver(p)
		case len(wanted) == 0 && scope.Covers(name) && (len(scope.Unread) == 0 || s.cluster.Teardown):
			a.removed = true
			a.planRemoval(ctx, p)
		case !managed:
			a.next, a.objects = a.stored, nil // it is left as it is
		default:
			if err := a.planTakeover(ctx, p); err != nil {
				return err
			}
			a.planHooks()
		}
		for _, event := range slices.Sorted(maps.Keys(a.running)) {
			hooks = append(hooks, a.running[event]...)
		}
	}
	p.VerifyHooks(ctx, hooks)
	s.warnOfHelm(p)
	return nil
}

// Recorded reports whether the cluster has a record, or will once the plan is carried out.
func (s *Set) Recorded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.addons {
		if a.secret != nil || a.next.data() != nil {
			return true
		}
	}
	return false
}

// Before stores what must be known if the run dies at this change. All wanted addons are stored at the first,
// since one chart can look up another's new password.
func (s *Set) Before(ctx context.Context, change *plan.Change) error {
	if len(s.addons) == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.addons {
		switch its := a.name == change.Task.Addon; {
		case its && change.Step.Disowns:
			a.next.Retained = true
		case its && a.removed:
			a.next.Owed = removal
		case a.removed || s.begun:
			continue
		}
		if err := s.store(ctx, a); err != nil {
			return err
		}
	}
	s.begun = true
	return nil
}

// Event returns the hooks that run for the same event as this one, in order.
func (s *Set) Event(hook *plan.Change) []*plan.Change {
	return s.addons[hook.Task.Addon].running[hook.Step.Hook]
}

// After notes that the last hook of an event has succeeded. A delete hook could not run again: what it needs goes next.
func (s *Set) After(ctx context.Context, hook *plan.Change) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.addons[hook.Task.Addon]
	if !a.removed {
		return nil
	}
	a.next.DeleteHooks = slices.DeleteFunc(slices.Clone(a.next.DeleteHooks), func(h storedHook) bool {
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

// Finish stores what is still owed, and removes the records of addons that are gone.
func (s *Set) Finish(ctx context.Context, p *plan.Plan, outcome func(*plan.Change) Outcome) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var errs []error
	for _, a := range s.addons {
		if a.removed {
			a.finishRemoval(p, outcome)
		} else {
			a.finishHooks(outcome)
		}
		errs = append(errs, s.store(ctx, a))
	}
	return errors.Join(errs...)
}
