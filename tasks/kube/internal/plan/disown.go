package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
)

// Disown plans the removal of our marks from the objects at some addresses or, without any, from all that are in the
// scope. The changes are the plan's Pruned. A refusal is about an address that names nothing of ours.
func Disown(
	ctx context.Context, c Cluster, stored inventory.Stored, addresses []upup.Key,
) (p *Plan, refusal string, err error) {
	p = &Plan{Cluster: c}
	var objects []Observed
	if len(addresses) == 0 {
		c.Teardown = true // Disowning looks for objects where a teardown would.
		s := observe(ctx, c, nil, stored)
		objects, p.Incomplete = s.orphans, s.incomplete
	}
	var refusals []string
	for _, address := range addresses {
		live, err := c.Find(ctx, address)
		switch {
		case err != nil:
			return nil, "", fmt.Errorf("reading %s: %w", address, kubeapi.Explain(err))
		case live == nil || kubeapi.AddressOf(live) != address:
			refusals = append(refusals, fmt.Sprintf(
				"%s does not exist: write the address as a plan shows it, such as Deployment.apps/shop/web", address))
		case marks.OwnerOf(live) == c.Owner:
			in, err := c.Discovery.Exact(ctx, live.GroupVersionKind())
			if err != nil {
				return nil, "", err
			}
			objects = append(objects, Orphan(live, in))
		case marks.OwnerOf(live) == "" && ssa.Disowned(live):
			p.Warnings = append(p.Warnings, fmt.Sprintf("%s has been disowned already", address))
		default:
			refusals = append(refusals,
				fmt.Sprintf("%s is not owned by this cluster, so there is nothing to disown: leave it out", address))
		}
	}
	slices.SortFunc(objects, func(a, b Observed) int { return cmp.Compare(a.Address, b.Address) })
	p.Pruned = make([]*Change, len(objects))
	c.Each(len(objects), func(i int) { p.Pruned[i] = disown(ctx, c, objects[i]) })
	return p, strings.Join(refusals, "\n"), nil
}

func disown(ctx context.Context, c Cluster, o Observed) *Change {
	managed := o.Redactor().Document(ssa.NewPair(c.Owner, o.Identity(), o.Live).Managed())
	change := &Change{
		Observed: o, Step: upup.Step{Action: upup.Update, Disowns: true, Owned: true, Before: managed, After: managed},
	}
	step := &change.Step
	if marks.Protected(o.Live) {
		step.Effects = []string{protectionEnds}
	}
	if err := marks.CheckFormat(o.Live); err != nil {
		step.Guards = []upup.Guard{{Reason: err.Error()}}
		return change
	}
	switch err := c.Reader.PatchMetadata(ctx, o.Resource, o.Live, ssa.Disowning(c.Owner, o.Live)); {
	case err == nil || apierrors.IsConflict(err): // Its status has moved on.
	case kubeapi.IsDenied(err) && c.Locked:
		step.Guards = []upup.Guard{deniedGuard(o.Redact(err).Error())}
	case kubeapi.IsDenied(err) || kubeapi.IsWebhookDown(err) || kubeapi.IsDryRunUnsupported(err) ||
		kubeapi.IsTransient(err) || !kubeapi.IsAnswer(err):
		step.Unverified = fmt.Sprintf("no dry run could be made: %v", o.Redact(err))
	default:
		step.Guards = []upup.Guard{{Reason: fmt.Sprintf("the server rejects it: %v", o.Redact(err))}}
	}
	return change
}
