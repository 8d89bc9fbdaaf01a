package facts

import (
	"context"
	"errors"

	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/helmrelease"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
)

// HelmRelease returns the release that Helm has deployed, or nil. Credentials that may not read Helm's records can
// still install a chart, and are refused when they adopt one.
func (c *Cluster) HelmRelease(ctx context.Context, id record.ID) (*helmrelease.Release, error) {
	releases, err := helmrelease.Find(ctx, c.client, id)
	if errors.Is(err, upup.ErrDenied) {
		return nil, nil
	}
	for _, release := range releases {
		if release.Status == helmrelease.Deployed {
			return &release, nil
		}
	}
	return nil, err
}

// LastState returns the state that the latest revision has for a release. It is nil if that cannot be read.
func (c *Cluster) LastState(ctx context.Context, id record.ID) *record.State {
	states, _ := c.history.Get(struct{}{}, func() (map[record.ID]*record.State, error) {
		return kube.LatestStates(ctx, c.client)
	})
	return states[id]
}

func (c *Cluster) Differences(
	ctx context.Context, manifests []*kube.Manifest, addons []string,
) (differences []kube.Difference, err error) {
	if len(addons) == 0 {
		return nil, nil
	}
	target, err := kube.NewTarget(c.connection, kube.Options{OwnerID: c.owner, Scope: upup.Scope{Only: addons}})
	if err != nil {
		return nil, err
	}
	differences, err = target.Differences(ctx, manifests)
	return differences, errors.Join(err, target.Close(ctx))
}
