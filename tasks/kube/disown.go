package kube

import (
	"context"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/apply"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/release"
	"github.com/clusterctl/clusterctl/upup"
)

// planDisown is the rest of [Target.Plan] for [Options.Disown].
func (t *Target) planDisown(ctx context.Context, survey upup.Survey[Task], releases *release.Set, stored inventory.Stored) (upup.Survey[Task], error) {
	cluster := t.cluster()
	p, refusal, err := plan.Disown(ctx, cluster, stored, t.opts.Addresses)
	if err == nil && stored.Records {
		err = releases.Read(ctx)
	}
	if err != nil {
		return survey, err
	}
	for _, change := range p.Pruned {
		survey.Changes = append(survey.Changes, upup.Change[Task]{Task: former{change}, Step: change.Step})
	}
	t.addons = p.Addons()
	t.applier = apply.New(cluster, t.writer, p, releases, stored, t.opts.Zone)
	survey.Refusal, survey.Incomplete, survey.Warnings = refusal, p.Incomplete, p.Warnings
	return survey, ctx.Err()
}
