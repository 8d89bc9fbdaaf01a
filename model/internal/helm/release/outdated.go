package release

import (
	"context"
	"maps"

	"github.com/clusterctl/clusterctl/tasks/kube/record"
)

// catchUp notices a record that was restored from a backup, by a later revision number in the history. The release then
// counts as one without a state. The history is read only where the record does not explain the render or the cluster.
func (r *Release) catchUp(ctx context.Context, v *view) bool {
	p := r.last
	if r.caughtUp || r.operation != "" || r.stateless || r.stored.Installing {
		return false
	}
	r.caughtUp = true
	if r.live.prefetch(ctx, p, r.state.Fields); p.err == nil && p.asApplied() && p.asLive(ctx) {
		return false
	}
	last := r.cluster.LastState(ctx, r.id())
	if last == nil || last.Revision <= r.stored.Highest {
		return false
	}
	r.stateless = true
	r.state = record.State{Revision: last.Revision, Install: last.Install, Renewed: maps.Clone(last.Renewed)}
	r.last = r.render(ctx, v, r.occasion())
	return true
}
