package revision

import (
	"context"
	"fmt"
	"sync"
	"time"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/internal/commit"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/upup"
)

// NotStored starts the warning of a run that changes something and cannot store its revision.
const NotStored = "this run stores no revision"

// Run is what a revision is made from.
type Run struct {
	// Command is as in [history.Revision].
	Command, Message string
	// Dir is the spec's folder, whose git commit is stored. It is empty if the spec is in no file.
	Dir     string
	Cluster *v1.Cluster
	// From is the revision that a rollback goes to.
	From  *Snapshot
	Graph *upup.Graph
	Plan  *upup.Plan

	// Targets are those that made the plan, by name. CoversDNS is set if the DNS target is among them.
	Targets   map[string]tasks.Target
	CoversDNS bool
	// Checksums returns what was last written for the tasks whose values only the cluster knows.
	Checksums func() map[upup.Key]string
	// Mark has the execution note in the inventory which revision describes it.
	Mark func(number int)
	// Warn is told what went wrong, or nil, and what follows from it.
	Warn func(consequence string, why error)
}

func (r Run) deletes() bool { return r.Command == "delete" }
func (r Run) disowns() bool { return r.Command == "disown" }

// Recorder stores the revision of one run. Nothing that goes wrong in it fails the run.
type Recorder struct {
	describer
	history  *history.Store
	revision *history.Revision
	tasks    history.Tasks
	// retry is set if the run changes nothing, and wants what the latest revision's run failed to reach. Its revision
	// is stored only if it succeeds.
	retry bool
}

// Record stores a revision before the plan's first change. It returns nil if there is no outcome to store afterwards.
func Record(ctx context.Context, store *history.Store, run Run) *Recorder {
	idle, latest := len(run.Plan.Changes()) == 0, store.Latest()
	switch {
	case run.Cluster.Spec.History.Limit == 0:
		run.Warn("the revisions were not removed", store.Trim(ctx, 0))
		return nil
	case idle && (!run.Plan.Evaluated() || run.deletes() || run.disowns()), run.deletes() && latest == nil:
		return nil
	}
	r := &Recorder{history: store, describer: describer{
		Run: run, current: store.Current(), good: store.Last((*history.Revision).Good),
		tasksOf: func(revision *history.Revision) history.Tasks { return tasksOf(store, revision) },
	}}
	gap := store.Gap() || run.From != nil && run.From.RecordsWritten
	r.revision = &history.Revision{Command: run.Command, Message: run.Message, Outcome: history.Interrupted, Gap: gap}
	r.tasks = r.describe(r.revision, nil)
	if idle && latest != nil && latest.Err == nil && latest.Digest == r.revision.Digest {
		run.Mark(latest.Number)
		if r.retry = !latest.Good(); !r.retry {
			return nil
		}
	} else if !r.store(ctx) {
		return nil
	}
	return r
}

// store notes who runs and when, adds the revision to the history, and reports whether it could.
func (r *Recorder) store(ctx context.Context) bool {
	r.revision.Time = time.Now().UTC().Truncate(time.Second)
	if r.From != nil {
		r.revision.To = r.From.Stored.Number
	}
	var asking sync.WaitGroup
	asking.Go(func() { r.revision.User = r.history.User(ctx) })
	if r.Dir != "" {
		r.revision.Commit = commit.Of(ctx, r.Dir)
	}
	asking.Wait()
	if err := r.history.Add(ctx, r.revision, r.tasks, r.Plan.Changes()); err != nil {
		r.Warn(NotStored, err)
		return false
	}
	r.Mark(r.revision.Number)
	return true
}

// Finish stores how the run ended, and removes the oldest revisions. If the run was interrupted, it takes no longer
// than grace. It does nothing on a nil Recorder.
func (r *Recorder) Finish(ctx context.Context, result *upup.Result, grace time.Duration) {
	if r == nil || r.retry && !result.OK() {
		return
	}
	const mostUnfinished = 100
	interrupted, excused := ctx.Err() != nil, map[*upup.Step]bool{}
	for _, event := range result.Outcomes {
		if event.State == upup.Excused {
			excused[event.Step] = true
		}
		if event.State != upup.Done && len(r.revision.Unfinished) < mostUnfinished {
			r.revision.Unfinished = append(r.revision.Unfinished, history.Unfinished{
				Address: event.Step.Address, State: event.State,
			})
		}
	}
	switch {
	case result.OK() && r.Plan.Evaluated():
		r.revision.Outcome = history.Succeeded
	case !interrupted:
		r.revision.Outcome = history.Failed
	}
	var amended history.Tasks
	if len(excused) > 0 {
		r.tasks = r.describe(r.revision, excused)
		amended = r.tasks
	}
	if r.inheritsRecords() {
		r.revision.Checksums = r.good.Checksums
	} else {
		r.revision.Checksums = r.Checksums()
	}
	if interrupted {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), grace)
		defer cancel()
	}
	if r.retry {
		r.store(ctx)
	} else if err := r.history.Amend(ctx, r.revision, amended); err != nil {
		r.Warn(fmt.Sprintf("revision %d will show as interrupted", r.revision.Number), err)
		return
	}
	if !interrupted { // Otherwise another run may hold the lock by now.
		r.Warn("old revisions were not removed", r.history.Trim(ctx, r.revision.Cluster.Limit))
	}
}
