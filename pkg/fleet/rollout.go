package fleet

import (
	"context"
	"sync/atomic"

	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/tasks/scaleway/dnsapi"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// State is how a member's turn ended.
type State string

const (
	NotStarted State = "not started"
	Done       State = "done"
	Failed     State = "failed"
)

// Observer is told of each member's turn. Members of one stage call it at the same time.
type Observer interface {
	// Started returns the listeners for the member's own run.
	Started(*Cluster) run.Events
	Ended(*Cluster)
}

// Execute changes the members stage by stage, each under its own lock and held to its plan. A stage starts once every
// member of the one before has been applied, and was ready, in this very run. After a failure or a cancellation, those
// that are running finish and no other starts.
//
// It returns [run.ErrUnfinished] unless all are done. With any other error, none was started.
func (r *Run) Execute(ctx context.Context, observer Observer) error {
	if err := r.Verdict(); err != nil {
		return err
	}
	for _, c := range r.Clusters {
		c.State = NotStarted
	}
	ctx = dnsapi.ShareLimit(ctx, r.limiter)
	var stopped atomic.Bool
	rest := r.Clusters
	for _, members := range r.Stages() {
		stage, opts := rest[:len(members)], r.opts
		rest = rest[len(members):]
		opts.NoWait = opts.NoWait && len(rest) == 0 // the next stage must know that this one is ready
		parallel.For(len(stage), members[0].Stage.Parallel, func(i int) {
			c := stage[i]
			if stopped.Load() || ctx.Err() != nil {
				stopped.Store(true)
				return
			}
			if c.apply(ctx, opts, observer.Started(c)); c.State == Failed {
				stopped.Store(true) // before anyone is told
			}
			observer.Ended(c)
		})
	}
	if stopped.Load() {
		return run.ErrUnfinished
	}
	return nil
}

func (c *Cluster) apply(ctx context.Context, opts run.Options, events run.Events) {
	opts.Events = events
	result, err := c.result.Apply(ctx, opts)
	if c.result = nil; result != nil {
		c.Plan, c.Execution, c.Recovery = result.Plan.Detached(), result.Execution, result.Recovery
	}
	if c.State, c.Err = Done, err; err != nil {
		c.State = Failed
	}
}
