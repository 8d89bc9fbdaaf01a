package release

import (
	"context"
	"fmt"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/kube/helmrelease"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
)

// planTakeover notes whether the addon is running already under another tool. If that is Helm, its records go, since
// `helm uninstall` would delete the objects whatever marks they bear.
func (a *addon) planTakeover(ctx context.Context, p *plan.Plan) error {
	var adopted, others int
	for _, object := range a.objects {
		switch {
		case !isTelling(object):
		case object.Step.Adopts:
			adopted++
		default:
			others++
		}
	}
	if adopted > others {
		a.next.Owed = adoption
	}
	if a.release == nil || a.next.Owed != adoption && !slices.ContainsFunc(a.objects, func(c *plan.Change) bool {
		return c.Step.Adopts
	}) {
		return nil
	}
	releases, err := helmrelease.List(ctx, p.Cluster.Reader, a.release.Namespace, a.release.Name)
	if err != nil {
		return fmt.Errorf("addon %s: %w", a.name, err)
	}
	for _, release := range releases {
		if release.Status == helmrelease.Deployed {
			a.next.Owed = adoption
		}
		for _, record := range release.Records {
			a.retired = append(a.retired, a.retirement(record))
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

func (a *addon) retirement(record helmrelease.Record) *plan.Change {
	live := plan.Desired{Resource: record.Resource, Namespace: record.Namespace, Name: record.Name}.Identity()
	live.SetUID(record.UID)
	change := &plan.Change{Observed: plan.Orphan(live, record.Resource)}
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
	seen := map[[2]string]bool{}
	for _, a := range s.addons {
		if a.release != nil {
			seen[[2]string{a.release.Namespace, a.release.Name}] = true
		}
	}
	for _, change := range p.Wanted {
		if !change.Step.Adopts {
			continue
		}
		release := [2]string{marks.Annotation(change.Live, "meta.helm.sh/release-namespace"),
			marks.Annotation(change.Live, "meta.helm.sh/release-name")}
		if release[1] != "" && !seen[release] {
			seen[release] = true
			p.Warnings = append(p.Warnings,
				fmt.Sprintf("%s is in the Helm release %s/%s, so helm uninstall would still delete it. "+
					"Once all of that release is adopted, remove its records: kubectl delete secrets -n %[2]s -l "+
					"owner=helm,name=%[3]s",
					change.Address, release[0], release[1]))
		}
	}
}
