package release

import (
	"context"
	"fmt"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// repairHooks watches the plain objects that install hooks have left. One that pods need is made again if it is
// missing, and one that holds a copy of a generated value follows that value. Otherwise they stay as they were made.
func (a *addon) repairHooks(ctx context.Context, p *plan.Plan) error {
	for _, hook := range a.hooks {
		hook.Task.Hook.Disowned = slices.Contains(a.next.Disowned, hook.Address)
		same := func(other *plan.Change) bool { return other.Address == hook.Address }
		runs := slices.ContainsFunc(a.hooks, func(other *plan.Change) bool {
			return same(other) && other.Step.Hook != "" && other.Writes()
		})
		if runs || operationOf(hook.Task) != record.Install || !plan.Lasts(hook.Want, hook.Task.Hook.DeletePolicies) ||
			!hook.Served() ||
			hook.Task.Hook.Disowned || a.next.Adopting {
			continue
		}
		missing := !slices.ContainsFunc(a.hooks, func(other *plan.Change) bool {
			return same(other) && other.Exists
		}) &&
			a.podsNeed(hook)
		if !missing && !slices.ContainsFunc(hook.Task.Generated, func(f plan.GeneratedField) bool {
			return f.Replace
		}) {
			continue
		}
		live, err := p.Cluster.Reader.Find(ctx, hook.Resource, hook.Namespace, hook.Name)
		if err != nil {
			return fmt.Errorf("looking for %s: %w", hook.Address, kubeapi.Explain(err))
		}
		why := "an object that this hook creates is missing, and pods need it"
		if live != nil {
			why = "it holds a copy of a generated value that changes"
		}
		if hook.Step.Action = upup.Create; !hook.Writes() || live == nil && !missing ||
			live != nil && !follows(hook, live.Object) {
			hook.Step.Action = upup.NoOp
			continue
		}
		a.run(hook, why, false)
		hook.InPlace, hook.Step.Drift = true, live == nil
	}
	return nil
}

func follows(hook *plan.Change, live map[string]any) bool {
	return slices.ContainsFunc(hook.Task.Generated, func(generated plan.GeneratedField) bool {
		f := record.Field{Address: hook.Address, Path: generated.Path}
		return generated.Replace && f.In(live) != nil && f.Text(f.In(live)) != f.Text(f.In(hook.Want.Object))
	})
}

// podsNeed reports whether the pods of one of the addon's objects name a hook's object.
func (a *addon) podsNeed(hook *plan.Change) bool {
	return slices.ContainsFunc(a.objects, func(c *plan.Change) bool {
		pod := kubeapi.PodSpec(c.Want.Object)
		switch {
		case pod == nil || c.Namespace != hook.Namespace:
			return false
		case hook.Kind().String() == "ServiceAccount":
			return nested.String(pod, "serviceAccountName") == hook.Name
		case hook.Kind() == kubeapi.ClaimKind():
			return slices.Contains(nested.All(pod, "/volumes/*/persistentVolumeClaim/claimName"), any(hook.Name))
		}
		return slices.ContainsFunc(kubeapi.ConfigRefs(pod), func(ref kubeapi.ConfigRef) bool {
			return ref.Kind == hook.Kind() && ref.Name == hook.Name
		})
	})
}
