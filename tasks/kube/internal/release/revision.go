package release

import (
	"fmt"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
)

// restore stands in for all planning where the tasks come from a revision. No hook runs. A rollback restores the
// release's state, names the hooks that an update would have run, and takes back what a failed upgrade had left to do.
func (a *addon) restore(p *plan.Plan) {
	a.guardRestored(p.Cluster)
	managed := len(a.objects) == 0 || slices.ContainsFunc(a.objects, func(c *plan.Change) bool { return !c.Ignored() })
	if rollsBack := p.Cluster.Rollback && p.Cluster.Scope.Covers(a.name) && managed; !rollsBack {
		a.skipFinishedJobs()
		a.objects = nil
		return
	}
	a.restoreState()
	changed, passedOver := slices.ContainsFunc(slices.Concat(a.objects, a.pruned), alters), a.hooksPassedOver()
	if a.objects = nil; !changed && a.stored.Pending != record.Upgrade {
		return
	}
	if a.next.Hooks = ""; a.next.Pending == record.Upgrade {
		a.next.Pending = ""
	}
	if changed && len(passedOver) > 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf("a rollback runs no hooks, so it skips these hooks of addon %s: %s",
			a.name, plan.Abridge(passedOver)))
	}
}

func (a *addon) restoreState() {
	now, then := a.stored.State, a.state
	if now != nil && then != nil && now.Revision == then.Revision && now.Objects == then.Objects {
		a.skipFinishedJobs()
		return
	}
	if now == nil && then == nil {
		return
	}
	a.next.Supersede(then)
	if a.next.Attempt, a.next.FinishedJobs = nil, nil; then == nil {
		return
	}
	a.next.ID = record.ID{Namespace: a.release.Namespace, Name: a.release.Name}
	a.next.Addon, a.next.Highest = a.name, max(a.next.Highest, then.Revision)
	// A Job that a later upgrade has pruned had done its work, and a migration must not run a second time.
	for _, c := range a.objects {
		if now != nil && c.Kind() == kubeapi.JobKind() && c.Step.Action == upup.Create {
			a.next.FinishedJobs = append(a.next.FinishedJobs, c.Address)
		}
	}
	a.skipFinishedJobs()
}

// skipFinishedJobs takes the creation of the Jobs that have had their turn out of the plan.
func (a *addon) skipFinishedJobs() {
	for _, c := range a.objects {
		if c.Step.Action == upup.Create && slices.Contains(a.next.FinishedJobs, c.Address) {
			c.Step = upup.Step{Address: c.Step.Address}
		}
	}
}

func (a *addon) hooksPassedOver() (names []string) {
	due := record.Install
	if a.installed() {
		due = record.Upgrade
	}
	for _, hook := range a.hooks {
		if operationOf(hook.Task) == due {
			names = append(names, fmt.Sprintf("%s (%s)", hook.Address, hook.Task.Hook.Event))
		}
	}
	if len(a.objects)+len(a.hooks) == 0 {
		for _, hook := range a.stored.DeleteHooks {
			names = append(names, fmt.Sprintf("%s (%s)", kubeapi.AddressOf(objectOf(hook)), hook.Event))
		}
	}
	return names
}
