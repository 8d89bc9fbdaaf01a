package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/clusterctl/clusterctl/model"
	"github.com/clusterctl/clusterctl/pkg/internal/commit"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/upup"
)

const noRevision = "this run stores no revision"

// recorder stores one run's revision. Nothing that goes wrong in it fails the run.
type recorder struct {
	*run
	plan *upup.Plan
	// current is the revision that described the cluster when the run began, and good the last that ever did.
	current, good *history.Revision

	revision *history.Revision
	tasks    history.Tasks
	// retry is set if the run changes nothing, and wants what the latest did in vain. It is stored if it succeeds.
	retry bool
}

// record stores a revision before a plan's first change. It returns nil if there is no outcome to store afterwards.
func (r *run) record(ctx context.Context, plan *upup.Plan) *recorder {
	idle, limit := len(plan.Changes()) == 0, r.spec.Cluster.Spec.History.Limit
	switch {
	case r.opts.Repair != nil:
		return nil
	case r.history == nil:
		if limit > 0 && !idle && !r.teardown {
			r.warn(noRevision, cmp.Or(r.historyErr, r.withoutCluster()))
		}
		return nil
	case limit == 0:
		r.warn("the revisions were not removed", r.history.Trim(ctx, 0))
		return nil
	case idle && (!plan.Evaluated() || r.teardown || r.disowns()), r.teardown && r.history.Latest() == nil:
		return nil
	}
	rec := &recorder{run: r, plan: plan, current: r.history.Current(), good: r.history.Last((*history.Revision).Good)}
	gap := r.history.Gap() || r.spec.restored != nil && r.spec.restored.recordsWritten
	rec.revision = &history.Revision{Outcome: history.Interrupted, Message: r.opts.Message, Gap: gap}
	rec.describe(nil)
	if latest := r.history.Latest(); idle && latest != nil && latest.Err == nil &&
		latest.Digest == rec.revision.Digest {
		r.kube.MarkRevision(latest.Number)
		if rec.retry = !latest.Good(); !rec.retry {
			return nil
		}
	} else if !rec.store(ctx) {
		return nil
	}
	return rec
}

func (r *run) withoutCluster() error {
	if r.kube == nil {
		return errors.New("revisions are kept in the cluster, which it leaves out")
	}
	return errors.New("revisions are kept in the cluster, which could not be read")
}

func (r *run) warn(consequence string, why error) {
	if why != nil {
		r.opts.Events.warn(fmt.Errorf("%s: %w", consequence, why))
	}
}

// sign notes who runs what, and when.
func (r *recorder) sign(ctx context.Context) {
	revision := r.revision
	revision.Time, revision.Command = time.Now().UTC().Truncate(time.Second), "update"
	switch {
	case r.spec.restored != nil:
		revision.Command, revision.To = "rollback", r.spec.restored.revision.Number
	case r.teardown:
		revision.Command = "delete"
	case r.disowns():
		revision.Command = "disown"
	}
	var asking sync.WaitGroup
	asking.Go(func() { revision.User = r.history.User(ctx) })
	if r.spec.restored == nil && r.spec.input.Path != "" {
		revision.Commit = commit.Of(ctx, r.spec.input.Dir)
	}
	asking.Wait()
}

// store adds the revision to the history, and reports whether it could.
func (r *recorder) store(ctx context.Context) bool {
	r.sign(ctx)
	if err := r.history.Add(ctx, r.revision, r.tasks, r.plan.Changes()); err != nil {
		r.warn(noRevision, err)
		return false
	}
	r.kube.MarkRevision(r.revision.Number)
	return true
}

// finish stores how the run ended, and lets the oldest revisions go.
func (r *recorder) finish(ctx context.Context, result *upup.Result) {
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
	case result.OK() && r.plan.Evaluated():
		r.revision.Outcome = history.Succeeded
	case !interrupted:
		r.revision.Outcome = history.Failed
	}
	var amended history.Tasks
	if len(excused) > 0 {
		r.describe(excused)
		amended = r.tasks
	}
	r.revision.Checksums = r.checksums()
	if interrupted {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), grace)
		defer cancel()
	}
	if r.retry {
		r.store(ctx)
	} else if err := r.history.Amend(ctx, r.revision, amended); err != nil {
		r.warn(fmt.Sprintf("revision %d will show as interrupted", r.revision.Number), err)
		return
	}
	if !interrupted { // or the lock may be another's
		r.warn("old revisions were not removed", r.history.Trim(ctx, r.revision.Cluster.Limit))
	}
}

// describe settles what the cluster is to be once the plan is carried out, but for the excused steps.
func (r *recorder) describe(excused map[*upup.Step]bool) {
	// What the run leaves alone is as the current revision has it. Without one, the live objects must tell.
	before := sync.OnceValue(func() history.Tasks { return tasksOf(r.history, r.current) })
	tasks := history.Tasks{}
	if r.keepsRecords() {
		tasks = tasksOf(r.history, r.good).Records()
	}
	if r.disowns() || !r.scope.Whole() {
		for address, task := range before() {
			if task.Addon != "" && (r.disowns() || !r.scope.covers(task.Addon)) {
				tasks[address] = task
			}
		}
	}
	wanted, store := r.wantedBy(), model.Storer(r.spec.Cluster, r.graph)
	for _, step := range r.plan.Steps() {
		task, address := wanted[step], step.Address
		hook := step.Hook != "" || isHook(task)
		if task != nil && hook {
			address = task.Meta().Key
		}
		switch left := step.Ignored || excused[step]; {
		case left && before()[address].Type != "": // as it was
			tasks[address] = before()[address]
			continue
		case left && r.current != nil && !r.scope.includes(step.Addon): // not applied yet
			continue
		case left && !hook:
			task = r.applied(task, step)
		// With the holes that it had.
		case task != nil && r.spec.restored != nil && r.spec.restored.tasks[address].Type != "":
			tasks[address] = r.spec.restored.tasks[address]
			continue
		}
		if stored, ok := store(task); ok {
			tasks[address] = stored
		} else {
			delete(tasks, address)
		}
	}
	r.tasks, r.revision.Cluster = tasks, r.cluster()
	r.revision.Digest = history.Digest(r.revision.Cluster, tasks)
	r.revision.Partial, r.revision.RecordsInherited = r.disowns() && r.current == nil, r.keepsRecords()
}

// cluster returns what a rollback needs of the spec beyond its tasks.
func (r *recorder) cluster() history.Cluster {
	spec := &r.spec.Cluster.Spec
	cluster := history.Cluster{Name: r.spec.Cluster.Metadata.Name, Owner: spec.OwnerID,
		Version: spec.Kubernetes.Version, Limit: spec.History.Limit}
	for name, suspended := range spec.AddonNames() {
		if suspended {
			cluster.Suspended = append(cluster.Suspended, name)
		}
	}
	slices.Sort(cluster.Suspended)
	if r.keepsRecords() {
		cluster.Zone, cluster.RecordQuota = r.good.Cluster.Zone, r.good.Cluster.RecordQuota
	} else if r.dns != nil && !r.disowns() {
		cluster.Zone, cluster.RecordQuota = spec.DNS.Zone, spec.DNS.RecordQuota
	}
	return cluster
}

// keepsRecords reports whether the records are as an earlier revision has them, since this run does not plan them all.
func (r *recorder) keepsRecords() bool {
	return r.good != nil && (r.dns == nil || r.disowns()) && (r.spec.Cluster.Spec.DNS != nil || r.spec.restored != nil)
}

// tasksOf returns no tasks for a revision that is nil or damaged.
func tasksOf(store *history.Store, revision *history.Revision) history.Tasks {
	if revision != nil {
		if tasks, err := store.Tasks(revision); err == nil {
			return tasks
		}
	}
	return history.Tasks{}
}

func (r *recorder) wantedBy() map[*upup.Step]upup.Task {
	wanted := map[*upup.Step]upup.Task{}
	for _, task := range r.graph.Tasks() {
		if step := r.plan.Step(task.Meta().Key); step != nil {
			wanted[step] = task
		}
	}
	return wanted
}

func isHook(task upup.Task) bool {
	m, ok := task.(*kube.Manifest)
	return ok && m.Hook != nil
}

// applied describes what a step leaves as it is, or returns nil if that is not ours.
func (r *recorder) applied(wanted upup.Task, step *upup.Step) upup.Task {
	if step.Target == DNS {
		if record := r.dns.Applied(step.Address); record != nil {
			return record
		}
		return nil
	}
	like, _ := wanted.(kube.Task)
	return r.kube.Applied(like, step.Address)
}

// checksums returns what was last written to the record sets whose values only the cluster knows.
func (r *recorder) checksums() map[upup.Key]string {
	if r.keepsRecords() {
		return r.good.Checksums
	}
	sums := map[upup.Key]string{}
	for _, task := range r.graph.Tasks() {
		if record, ok := task.(*dns.RecordSet); ok && record.ValuesFrom != "" && r.dns != nil {
			sums[task.Meta().Key], _ = r.dns.LastWritten(record)
		}
	}
	return sums
}
