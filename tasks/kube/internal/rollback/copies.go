package rollback

import (
	"context"
	"fmt"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// keepCopies gives their live content to the copies of each generated value that has changed in a Secret which stays.
func (n *Notes) keepCopies(ctx context.Context, tasks []*plan.Task, byAddress map[upup.Key]*plan.Task) error {
	var copies []record.Field
	var holders []*plan.Task
	for _, task := range tasks {
		if task.Kept == nil {
			continue
		}
		for _, v := range task.Kept.Values {
			if !slices.ContainsFunc(v.Fields, n.differsInKeptSecret) {
				continue
			}
			for _, f := range v.Fields {
				if holder := byAddress[f.Address]; holder != nil && n.cluster.Manages(holder) {
					copies, holders = append(copies, f), append(holders, holder)
				}
			}
		}
	}
	lives, err := n.cluster.LiveOf(ctx, holders, ", to compare it with the revision", func(int) bool { return true })
	for i, f := range copies {
		if err != nil || lives[i] == nil {
			continue
		}
		holder, live := holders[i], f.In(lives[i].Object)
		if wanted := f.Text(f.In(holder.Object.Object)); live != nil && f.Text(live) != wanted &&
			!f.IsChecksum(wanted) {
			nested.Replace(holder.Object.Object, f.Path, func(string, any) any { return live })
			holder.Warnings = append(holder.Warnings, fmt.Sprintf(
				"it keeps its live value at %s, which comes from a generated value in a Secret that is not rolled back",
				f.Path))
			n.adjust(holder)
		}
	}
	return err
}

func (n *Notes) differsInKeptSecret(f record.Field) bool {
	secret, found := n.kept[f.Address]
	return found && secret.live != nil && f.Text(f.In(secret.live.Object)) != f.Text(f.In(secret.Object.Object))
}
