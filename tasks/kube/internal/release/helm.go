package release

import (
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/kube/helmrelease"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
)

// planTakeover notes whether the addon is running already under another tool. If that is Helm, its records go, since
// `helm uninstall` would delete the objects whatever marks they bear.
func (a *addon) planTakeover(ctx context.Context, p *plan.Plan) error {
	var adopted, others int
	for _, object := range a.objects {
		switch {
		case !showsInstall(object):
		case object.Step.Adopts:
			adopted++
		default:
			others++
		}
	}
	if adopted > others {
		a.next.Adopting = true
	}
	if a.release == nil || !a.next.Adopting && !slices.ContainsFunc(a.objects, func(c *plan.Change) bool {
		return c.Step.Adopts
	}) {
		return nil
	}
	releases, err := helmrelease.Find(ctx, p.Cluster.Reader, record.ID{
		Namespace: a.release.Namespace, Name: a.release.Name,
	})
	if err != nil {
		return fmt.Errorf("addon %s: %w", a.name, err)
	}
	for _, release := range releases {
		if release.Status == helmrelease.Deployed {
			a.next.Adopting = true
		}
		for _, stored := range release.Records {
			a.retired = append(a.retired, a.retirement(stored))
		}
		if release.Status == helmrelease.Deployed {
			if err := a.dropObjects(ctx, p, release); err != nil {
				return err
			}
		}
	}
	p.Pruned = append(p.Pruned, a.retired...)
	return nil
}

// dropObjects deletes what Helm's next upgrade would have deleted. It leaves what the entry excludes and what may hold
// data, and names that.
func (a *addon) dropObjects(ctx context.Context, p *plan.Plan, release helmrelease.Release) error {
	taken := map[upup.Key]bool{}
	for _, c := range slices.Concat(p.Wanted, p.Pruned, p.Outside) {
		taken[c.Address] = true
	}
	for _, address := range release.Objects {
		if taken[address] {
			continue
		}
		live, err := p.Cluster.Find(ctx, address)
		if err != nil {
			return fmt.Errorf("looking for %s: %w", address, kubeapi.Explain(err))
		} else if live == nil || helmrelease.Of(live.Object) != a.next.ID {
			continue
		}
		excluded := slices.ContainsFunc(a.release.Excluded, func(other upup.Key) bool {
			return other.Type() == address.Type() && path.Base(string(other)) == live.GetName()
		})
		if excluded || a.next.State == nil || a.next.State.Revision <= release.Revision || !ShowsInstall(live) ||
			kubeapi.IsCustom(kubeapi.KindOf(live)) || live.GetKind() == "StatefulSet" || marks.OwnerOf(live) != "" {
			p.Warnings = append(p.Warnings, fmt.Sprintf(
				"%s is in the Helm release %s, but not in addon %s: it stays, and nothing will manage it",
				address, a.next.ID, a.name))
			continue
		}
		in, err := p.Cluster.Discovery.AnyVersion(ctx, live.GroupVersionKind())
		if err != nil {
			return err
		}
		change := plan.Deletion(p.Cluster.Owner, plan.Orphan(live, in))
		a.claim(change)
		change.Step.Why, change.Step.Effects = "it is in the Helm release, and the chart no longer has it", nil
		change.Step.Guards = []upup.Guard{
			{Consent: upup.Adopt, Reason: "it is in the Helm release " + a.next.ID.String()},
		}
		a.retired = append(a.retired, change)
	}
	return nil
}

// claim shows the change of an object that is not ours under the addon.
func (a *addon) claim(change *plan.Change) {
	change.Exists, change.Task.Addon = false, a.name
	change.Task.Meta.Group, change.Task.Meta.Addon = plan.Group(a.name), a.name
}

func (a *addon) retirement(stored helmrelease.Record) *plan.Change {
	live := plan.Desired{Resource: stored.Resource, Namespace: stored.Namespace, Name: stored.Name}.Identity()
	live.SetUID(stored.UID)
	change := &plan.Change{Observed: plan.Orphan(live, stored.Resource)}
	a.claim(change)
	change.Step = upup.Step{
		// They go last, since they tell a later run what else is left to delete.
		Schedule: upup.Schedule{Stage: plan.StageRecords},
		Action:   upup.Delete, Before: change.Identity().Object,
		Why: "Helm's record of the release; if it stayed, helm uninstall could delete the adopted objects",
		Guards: []upup.Guard{
			{Consent: upup.Adopt, Reason: fmt.Sprintf("it is a record of the Helm release %s/%s", a.release.Namespace,
				a.release.Name)},
		},
	}
	return change
}

// warnOfHelm names the releases that lose an object to an adoption, and whose records stay.
func (s *Set) warnOfHelm(p *plan.Plan) {
	seen := map[record.ID]bool{}
	for _, a := range s.addons {
		if len(a.retired) > 0 {
			seen[a.next.ID] = true
		}
	}
	for _, change := range p.Wanted {
		if !change.Step.Adopts {
			continue
		}
		if id := helmrelease.Of(change.Live.Object); id.Name != "" && !seen[id] {
			seen[id] = true
			p.Warnings = append(p.Warnings, fmt.Sprintf("%s is in the Helm release %s, so helm uninstall would still "+
				"delete it. Once all of that release is adopted, remove its records: "+
				"kubectl delete secrets -n %s -l owner=helm,name=%s", change.Address, id, id.Namespace, id.Name))
		}
	}
}
