package release

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
)

// planRemoval puts the stored delete hooks of an addon that is no longer wanted among its deletions.
func (a *addon) planRemoval(ctx context.Context, p *plan.Plan) {
	a.renamed = slices.ContainsFunc(p.Wanted, func(w *plan.Change) bool {
		return w.Task.Addon == a.name
	}) || slices.ContainsFunc(slices.Concat(p.Wanted, p.Outside), func(w *plan.Change) bool {
		return a.stored.Objects.Has(w.Address) ||
			w.Live != nil && marks.Addon(w.Live) == a.name && !kubeapi.HoldsData(w.Kind())
	})
	hasObjects := slices.ContainsFunc(a.pruned, func(c *plan.Change) bool {
		return !kubeapi.HoldsData(c.Kind()) && !marks.Kept(c.Live)
	})
	if a.renamed {
		a.next.DeleteHooks, a.next.Objects = nil, nil // they would uninstall what goes on running
	}
	if len(a.next.DeleteHooks) == 0 || !hasObjects && a.stored.Pending != record.Delete {
		return
	}
	tasks := make([]*plan.Task, len(a.next.DeleteHooks))
	for i, stored := range a.next.DeleteHooks {
		object := objectOf(stored)
		tasks[i] = &plan.Task{
			Meta: upup.Meta{Key: kubeapi.AddressOf(object) + "@" + upup.Key(stored.Event), Type: "Manifest",
				Group: plan.Group(a.name), Addon: a.name},
			Addon: a.name, Object: object,
			Hook: &plan.Hook{Event: stored.Event, DeletePolicies: stored.DeletePolicies},
		}
	}
	for _, d := range plan.Resolve(ctx, p.Cluster, tasks) {
		a.hooks = append(a.hooks, &plan.Change{Observed: plan.Observed{Desired: d}})
	}
	for i, hook := range a.hooks {
		a.run(hook, "the addon is removed", a.hasHook(hook.Address, "pre-delete"))
		if hook.Step.Stage = plan.StagePostDelete + i; isPre(hook) {
			hook.Step.Stage = plan.StagePreDelete + i
		}
	}
	// What an earlier attempt left of a hook, the hook clears away itself.
	isLeftover := func(c *plan.Change) bool {
		return slices.ContainsFunc(a.hooks, func(hook *plan.Change) bool { return hook.Address == c.Address })
	}
	a.pruned, p.Pruned = slices.DeleteFunc(a.pruned, isLeftover), slices.Concat(a.hooks,
		slices.DeleteFunc(p.Pruned, isLeftover))
	a.guardRemoval()
}

// guardRemoval has the whole addon kept unless its first hook may run.
func (a *addon) guardRemoval() {
	first := a.hooks[0]
	first.Step.Guards = []upup.Guard{
		{Keep: true, Consent: upup.AllowDestructive,
			Reason: "a delete hook runs code from the chart, which may delete data"},
	}
	if i := slices.IndexFunc(a.pruned, func(c *plan.Change) bool { return marks.Protected(c.Live) }); i >= 0 {
		first.Step.Guards = []upup.Guard{
			{Keep: true, Reason: fmt.Sprintf(
				"a delete hook runs code from the chart, which may delete data, and %s is protected",
				a.pruned[i].Address)},
		}
	}
	for _, c := range slices.Concat(a.hooks[1:], a.pruned) {
		c.Step.CascadesTo = slices.Insert(slices.Clone(c.Step.CascadesTo), 0, first.Step.Address)
		if len(a.running["pre-delete"]) > 0 && c.Want == nil && c.Step.Stage < plan.StagePreDelete {
			// An uninstaller may need the webhooks, and wants to find the instances.
			c.Step.Stage += plan.StageWorkloads - 1
		}
	}
}

// finishRemoval leaves of the record only the generated values, once the addon's objects and delete hooks have gone.
func (a *addon) finishRemoval(p *plan.Plan, outcome func(*plan.Change) Outcome) {
	if a.deletion != nil && outcome(a.deletion) == Done {
		a.held, a.next = nil, record.Record{}
		return
	}
	left := len(p.Unsearched) > 0 || slices.ContainsFunc(slices.Concat(a.hooks, a.pruned), func(c *plan.Change) bool {
		return outcome(c) != Done && (c.Want != nil || ShowsInstall(c.Live))
	})
	switch untouched := a.next.Pending != record.Delete && !a.renamed && !p.Cluster.Teardown; {
	case left || untouched && len(a.next.DeleteHooks) > 0: // In the second case, it may be running without our marks.
	case a.next.HoldsValues():
		kept := record.Release{ID: a.next.ID, Generated: a.next.Generated, Pins: a.next.Pins, Sensitive: true}
		a.next = record.Record{Addon: a.next.Addon, Release: kept, Disowned: a.next.Disowned, Retained: a.next.Retained}
	default:
		a.next = record.Record{}
	}
}

func objectOf(hook record.Hook) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	_ = object.UnmarshalJSON(hook.Object) // The record has been decoded, and the server will judge the rest.
	return object
}
