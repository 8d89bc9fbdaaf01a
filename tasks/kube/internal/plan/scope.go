package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
)

// A wanted object is in the scope of the addon that wants it, and any other in that of the addon that it is marked
// with. What is outside is still listed, so that a move across the edge is no deletion.

func (t *Task) leaveOut() { t.Outside, t.Meta.Lifecycle = true, upup.Ignore }

// hasUnread reports that an addon could not be read, so that nothing says what it wants.
func (c Cluster) hasUnread() bool { return len(c.Scope.Unread) > 0 }

// Manages reports whether a task is in the scope, and not ignored.
func (c Cluster) Manages(task *Task) bool {
	return task.Meta.Lifecycle != upup.Ignore && c.Scope.Covers(task.Addon)
}

// narrow takes out of the plan's hands the orphans that are outside its scope.
func (s *snapshot) narrow(c Cluster) {
	wantedOutside := map[upup.Key]bool{} // A teardown has no tasks to say so.
	for _, object := range c.Prior {
		if addon := marks.Addon(object); addon != "" && !c.Scope.Covers(addon) {
			wantedOutside[kubeapi.AddressOf(object)] = true
			// Its kind may have no namespaces.
			wantedOutside[kubeapi.Address(kubeapi.KindOf(object), "", object.GetName())] = true
		}
	}
	// An update of chosen addons prunes only where its preview looks, which is where they are known to have objects.
	var around *inventory.Inventory
	if only := c.Scope.Only; len(only) > 0 && !c.Teardown && !c.FromRevision && s.inventory.Knows(only...) {
		around = s.inventory.Around(only)
	}
	s.orphans = slices.DeleteFunc(s.orphans, func(o Observed) bool {
		if !c.Scope.Covers(o.Task.Addon) || wantedOutside[o.Address] ||
			around != nil && !around.Lists(o.Kind(), o.Namespace) {
			o.Task.leaveOut()
			s.outside = append(s.outside, o)
		}
		return o.Task.Outside
	})
}

// Addons returns the addons that live objects are marked with, sorted.
func (p *Plan) Addons() []string {
	marked := map[string]bool{}
	for _, change := range slices.Concat(p.Wanted, p.Pruned, p.Outside) {
		marked[change.Marked] = true
	}
	delete(marked, "")
	return slices.Sorted(maps.Keys(marked))
}

// ReachesOut reports whether the plan has more to do with other addons than their namespaces can tell. Any of them may
// want an object that it creates, deletes, adopts or moves, or a cluster-wide one that it changes.
func (p *Plan) ReachesOut() bool {
	scope := p.Cluster.Scope
	return len(p.Pruned) > 0 || slices.ContainsFunc(p.Wanted, func(c *Change) bool {
		moves := c.Exists && c.Marked != c.Task.Addon && (scope.Covers(c.Marked) || scope.Covers(c.Task.Addon))
		staysOurs := c.Task.Hook != nil || c.Step.Action == upup.Update && !c.Step.Adopts && c.Namespace != ""
		return moves || c.Step.Action != upup.NoOp && !staysOurs
	})
}

// leftAlone is the change of an object outside the scope.
func leftAlone(o Observed) *Change {
	change := &Change{Observed: o, Step: upup.Step{Ignored: true, Owned: o.Exists}}
	if o.rescoped {
		change.Step.Address = o.Address
	}
	return change
}

// checkOutside names what a change depends on, and what neither exists nor is made by this plan because it is outside
// the scope. That is a refusal where the write cannot succeed, or would come before all of an addon that it must
// follow.
func checkOutside(ctx context.Context, c Cluster, s *snapshot, changes []*Change) {
	if c.Scope.Whole() {
		return
	}
	missing, installed := missingOutside(ctx, c, s, changes), map[string]bool{}
	for _, o := range s.objects {
		installed[o.Task.Addon] = installed[o.Task.Addon] || o.Exists
	}
	for _, change := range changes {
		if change.Step.Action == upup.NoOp {
			continue
		}
		names, required, rejected := map[string][]string{}, map[string]bool{}, false
		for _, key := range change.Task.Meta.Dependencies() {
			o, lacking := missing[key]
			if !lacking {
				continue
			}
			provider, provided := s.providers.of(change.Resource.GroupVersionKind)
			contains := o.Kind() == kubeapi.NamespaceKind() && o.Name == change.Namespace ||
				provided && s.objects[provider].Address == o.Address
			first := change.Step.Action == upup.Create && !installed[o.Task.Addon] &&
				slices.Contains(change.Task.Meta.Needs, key)
			if slices.Contains(c.Scope.Pending, o.Task.Addon) { // An inferred order, as after a webhook, is no need.
				first = first && slices.Contains(change.Task.DependsOn, o.Task.Addon)
			}
			names[o.Task.Addon] = append(names[o.Task.Addon], string(o.Address))
			required[o.Task.Addon], rejected = required[o.Task.Addon] || contains || first, rejected || contains
		}
		if rejected {
			change.Step.Guards = nil // The server's objection is the same, without the cause.
		}
		for _, addon := range slices.Sorted(maps.Keys(names)) {
			text := fmt.Sprintf("it depends on addon %s, which this run leaves out and which lacks %s",
				addon, Abridge(names[addon]))
			if required[addon] {
				change.Step.Guards = append(change.Step.Guards, upup.Guard{
					Reason: text + ": apply that addon first, or in the same run",
				})
			} else {
				change.Step.Warnings = append(change.Step.Warnings, text)
			}
		}
	}
}

// missingOutside returns those dependencies of the changes that are outside the scope, and exist as nobody's.
func missingOutside(ctx context.Context, c Cluster, s *snapshot, changes []*Change) map[upup.Key]Observed {
	missing := map[upup.Key]Observed{}
	for _, change := range changes {
		if change.Step.Action == upup.NoOp {
			continue
		}
		for _, key := range change.Task.Meta.Dependencies() {
			if i, known := s.byKey[key]; known {
				if o := s.objects[i]; o.Task.Outside && o.Task.Hook == nil && !o.Exists &&
					s.inventory.FinishedJobs[o.Address] == "" {
					missing[key] = o
				}
			}
		}
	}
	keys := slices.Collect(maps.Keys(missing))
	absent := make([]bool, len(keys))
	c.Each(len(keys), func(i int) {
		o := missing[keys[i]]
		if absent[i] = !o.Served(); o.Served() {
			_, err := c.Reader.Get(ctx, o.Resource, o.Namespace, o.Name)
			absent[i] = apierrors.IsNotFound(err)
		}
	})
	for i, key := range keys {
		if !absent[i] {
			delete(missing, key)
		}
	}
	return missing
}
