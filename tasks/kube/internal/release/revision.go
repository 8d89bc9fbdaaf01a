package release

import (
	"fmt"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
)

// passOver stands in for all planning where the tasks come from a revision: no hook runs, and the record stays. A
// rollback names the hooks that an update would have run, and takes back what a failed upgrade still owed.
func (a *addon) passOver(p *plan.Plan) {
	changed, due := slices.ContainsFunc(slices.Concat(a.objects, a.pruned), alters), install
	if a.installed() {
		due = upgrade
	}
	var names []string
	for _, hook := range a.hooks {
		if occasionOf(hook.Task) == due {
			names = append(names, fmt.Sprintf("%s (%s)", hook.Address, hook.Task.Hook.Event))
		}
	}
	if len(a.objects)+len(a.hooks) == 0 {
		for _, hook := range a.stored.DeleteHooks {
			names = append(names, fmt.Sprintf("%s (%s)", kubeapi.AddressOf(hook.object()), hook.Event))
		}
	}
	a.objects = nil
	if !p.Cluster.Rollback || !p.Cluster.Scope.Covers(a.name) || !changed && a.stored.Owed != upgrade {
		return
	}
	if a.next.Hooks = ""; a.next.Owed == upgrade {
		a.next.Owed = ""
	}
	if changed && len(names) > 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf("a rollback runs no hook, so it passes over these of addon %s: %s",
			a.name, plan.Abridge(names)))
	}
}
