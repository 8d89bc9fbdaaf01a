package release

import (
	"context"
	"fmt"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/kube/helmrelease"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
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
		for _, address := range release.Objects {
			if release.Status == helmrelease.Deployed && !slices.ContainsFunc(p.Wanted, func(c *plan.Change) bool {
				return c.Address == address
			}) {
				p.Warnings = append(p.Warnings, fmt.Sprintf(
					"%s is in the Helm release %s/%s, but not in addon %s: it stays, and nothing will manage it",
					address, release.Namespace, release.Name, a.name))
			}
		}
	}
	p.Pruned = append(p.Pruned, a.retired...)
	return nil
}

func (a *addon) retirement(stored helmrelease.Record) *plan.Change {
	live := plan.Desired{Resource: stored.Resource, Namespace: stored.Namespace, Name: stored.Name}.Identity()
	live.SetUID(stored.UID)
	change := &plan.Change{Observed: plan.Orphan(live, stored.Resource)}
	change.Exists, change.Task.Addon = false, a.name
	change.Task.Meta.Group, change.Task.Meta.Addon = plan.Group(a.name), a.name
	change.Step = upup.Step{
		Action: upup.Delete, Before: change.Identity().Object,
		Why: "Helm's record, with which helm uninstall would delete what is now ours",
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
