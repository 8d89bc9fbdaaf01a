package revision

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/internal/commit"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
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
	// NoWait is set if the run does not wait for what it changes to become ready.
	NoWait bool

	// Targets are those that made the plan, by name. CoversDNS is set if the DNS target is among them.
	Targets   map[string]tasks.Target
	CoversDNS bool
	// Checksums returns what was last written for the tasks whose values only the cluster knows.
	Checksums func() map[upup.Key]string
	// Adjusted returns a task of From as the plan wants it.
	Adjusted func(upup.Key, tasks.Stored) tasks.Stored
	// Mark has the execution note in the inventory which revision describes it.
	Mark func(number int)
	// Warn is told what went wrong, or nil, and what follows from it.
	Warn func(consequence string, why error)
}

func (r Run) complete() bool { return r.Plan.Evaluated() && len(r.Plan.Shortfalls) == 0 }
func (r Run) deletes() bool  { return r.Command == "delete" }
func (r Run) disowns() bool  { return r.Command == "disown" }

// Recorder stores the revision of one run. Nothing that goes wrong in it fails the run.
type Recorder struct {
	describer
	history  *history.Store
	revision *history.Revision
	tasks    history.Tasks
	// idle is set if the run changes nothing, and wants what the latest revision has. Its revision is stored only if it
	// finds an addon in other health.
	idle bool
	// valuesErr says why the sensitive values have not been stored yet.
	valuesErr error
}

// newRecorder describes the run's revision, and sends no request.
func newRecorder(store *history.Store, run Run) *Recorder {
	r := &Recorder{history: store, describer: describer{
		Run: run, current: store.Current(), unhealthy: store.Unhealthy(store.Current()),
		good: store.Last(func(r *history.Revision) bool {
			outcome := r.Addons[""].Outcome
			return r.Good() || r.Format > 1 && r.Err == nil && !r.Partial &&
				(outcome == "" || outcome == history.Succeeded)
		}),
		tasksOf: func(revision *history.Revision) history.Tasks { return tasksOf(store, revision) },
	}}
	r.revision = &history.Revision{
		Command: run.Command, Message: run.Message, Outcome: history.Interrupted,
		Narrowed: len(run.Plan.Scope.Only) > 0, Gap: store.Gap() || run.From != nil && run.From.RecordsWritten,
		Timeouts: map[string]string{},
	}
	if latest := store.Last(history.Readable); latest != nil && run.From != nil {
		maps.Copy(r.revision.Timeouts, latest.Timeouts)
	}
	for _, entry := range run.Cluster.Spec.Manifests {
		if entry.Timeout != "" {
			r.revision.Timeouts[entry.Name] = entry.Timeout
		}
	}
	r.tasks = r.describe(r.revision, nil)
	r.revision.Addons = run.addons(store, r.tasks, store.Gap())
	return r
}

// Record stores a revision before the plan's first change. It returns nil if there is no outcome to store afterwards.
func Record(ctx context.Context, store *history.Store, run Run) *Recorder {
	idle, latest := len(run.Plan.Changes()) == 0, store.Latest()
	switch {
	case run.Cluster.Spec.History.Limit == 0:
		run.Warn("the revisions were not removed", store.Trim(ctx, 0))
		return nil
	case idle && (!run.complete() || run.deletes() || run.disowns()), run.deletes() && latest == nil:
		return nil
	case store.HasValues():
		_ = store.ReadValues(ctx) // Saving them says why that has failed.
	}
	r := newRecorder(store, run)
	r.noteChecksums()
	// If the spec makes their namespace, the values must wait for that.
	if r.valuesErr = errNamespaceToCome; run.Plan.Step("Namespace/"+history.ValuesNamespace) == nil ||
		store.HasValues() {
		r.valuesErr = store.SaveValues(ctx, r.revision, r.tasks)
	}
	if r.idle = idle && r.repeats(latest); r.idle {
		run.Mark(latest.Number)
	} else if !r.store(ctx) {
		return nil
	}
	return r
}

var errNamespaceToCome = errors.New("their namespace does not exist yet")

// repeats reports whether the revision describes no more than an earlier one, which may be nil.
func (r *Recorder) repeats(earlier *history.Revision) bool {
	if earlier == nil || earlier.Err != nil || earlier.Digest != r.revision.Digest ||
		!maps.Equal(earlier.Timeouts, r.revision.Timeouts) {
		return false
	}
	for name, addon := range r.revision.Addons {
		if addon.Values != nil && !slices.Equal(addon.Values, earlier.Addons[name].Values) {
			return false
		}
	}
	return true
}

// isNews reports whether an idle run has ended otherwise than the latest revision says.
func (r *Recorder) isNews() bool {
	latest := r.history.Latest()
	return r.revision.Good() && !latest.Good() || !r.repeats(latest) ||
		!slices.Equal(r.history.Unhealthy(r.revision), r.history.Unhealthy(latest))
}

func (r *Recorder) noteChecksums() {
	if r.inheritsRecords() {
		r.revision.Checksums = r.good.Checksums
	} else {
		r.revision.Checksums = r.Checksums()
	}
}

// saveValuesLate makes a second attempt at the end of the run. A namespace that a deletion has just removed takes some
// seconds to go.
func (r *Recorder) saveValuesLate(ctx context.Context) {
	const attempts, pause = 20, 500 * time.Millisecond
	for attempt := 0; r.valuesErr != nil && attempt < attempts; attempt++ {
		r.valuesErr = r.history.SaveValues(ctx, r.revision, r.tasks)
		if !kubeapi.IsNamespaceTerminating(r.valuesErr) || !kubeapi.Sleep(ctx, pause) {
			break
		}
	}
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
	if r == nil {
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
	failure := history.Failed
	if interrupted {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), grace)
		defer cancel()
		failure = history.Interrupted
	}
	if r.revision.Outcome = failure; result.OK() && r.complete() {
		r.revision.Outcome = history.Succeeded
	}
	r.settle(r.revision.Addons, r.Failed(result), failure)
	var amended history.Tasks
	if len(excused) > 0 {
		r.tasks = r.describe(r.revision, excused)
		amended, r.valuesErr = r.tasks, r.history.SaveValues(ctx, r.revision, r.tasks)
	}
	r.noteChecksums()
	if !r.deletes() {
		r.saveValuesLate(ctx)
	}
	if r.idle && (interrupted || !r.isNews() || !r.store(ctx)) {
		return
	}
	if !r.deletes() {
		r.Warn(
			fmt.Sprintf("revision %d is stored without its sensitive values, so a rollback to it cannot restore them",
				r.revision.Number), r.valuesErr)
	}
	if !r.idle {
		if err := r.history.Amend(ctx, r.revision, amended); err != nil {
			r.Warn(fmt.Sprintf("revision %d will show as interrupted", r.revision.Number), err)
			return
		}
	}
	if !interrupted { // Otherwise another run may hold the lock by now.
		r.Warn("old revisions were not removed", r.history.Trim(ctx, r.revision.Cluster.Limit))
	}
}
