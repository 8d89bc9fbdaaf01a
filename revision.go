package clusterctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/clusterctl/clusterctl/internal/commit"
	"github.com/clusterctl/clusterctl/internal/history"
	"github.com/clusterctl/clusterctl/model"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
	"github.com/clusterctl/clusterctl/upup"
)

// recorder stores one run's revision. Nothing that goes wrong in it fails the run.
type recorder struct {
	*run
	plan *upup.Plan
	// current is the revision that described the cluster when the run began, and good the last that ever did.
	current, good *history.Revision

	revision *history.Revision
	tasks    history.Tasks
	stored   bool
}

// record stores a revision before a plan's first change. It returns nil if none is to be stored.
func (r *run) record(ctx context.Context, plan *upup.Plan) *recorder {
	changes, limit := plan.Changes(), r.spec.Cluster.Spec.History.Limit
	switch {
	case r.repairs != nil || limit == 0 && r.history == nil:
		return nil
	case limit == 0:
		r.warn("the revisions were not removed", r.history.Trim(ctx, 0))
		return nil
	case r.history == nil:
		if len(changes) > 0 && !r.teardown {
			r.warn("this run stores no revision", cmp.Or(r.historyErr, r.withoutCluster()))
		}
		return nil
	case len(changes) == 0 && (!plan.Evaluated() || r.teardown || r.disowns()), r.teardown && r.history.Latest() == nil:
		return nil
	}
	rec := &recorder{run: r, plan: plan, current: r.history.Current(), good: r.history.Last((*history.Revision).Good)}
	rec.revision = &history.Revision{Outcome: history.Interrupted, Message: r.opts.Message, Gap: r.history.Gap()}
	var signing sync.WaitGroup
	defer signing.Wait()
	if len(changes) > 0 {
		signing.Go(func() { rec.sign(ctx) })
	}
	rec.describe(nil)
	if latest := r.history.Latest(); len(changes) == 0 && latest != nil && latest.Err == nil && latest.Digest == rec.revision.Digest {
		if r.kube.MarkRevision(latest.Number); latest.Good() {
			return nil
		}
		return rec // if this run succeeds where that one did not, it is stored afterwards
	}
	signing.Wait()
	rec.store(ctx)
	return rec
}

func (r *run) withoutCluster() error {
	if r.kube == nil {
		return errors.New("revisions are kept in the cluster, which it leaves out")
	}
	return errors.New("revisions are kept in the cluster, which could not be read")
}

func (r *run) warn(consequence string, why error) {
	if why != nil && r.opts.Events.Warning != nil {
		r.opts.Events.Warning(fmt.Errorf("%s: %w", consequence, why))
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

func (r *recorder) store(ctx context.Context) {
	if r.revision.Command == "" {
		r.sign(ctx)
	}
	err := r.history.Add(ctx, r.revision, r.tasks, r.plan.Changes())
	if r.warn("this run stores no revision", err); err == nil {
		r.stored = true
		r.kube.MarkRevision(r.revision.Number)
	}
}

// finish stores how the run ended, and lets the oldest revisions go.
func (r *recorder) finish(ctx context.Context, result *upup.Result) {
	if r == nil || !r.stored && (!result.OK() || r.revision.Command != "") {
		return
	}
	const mostUnfinished = 100
	interrupted, excused := ctx.Err() != nil, map[*upup.Step]bool{}
	for _, event := range result.Outcomes {
		if event.State == upup.Excused {
			excused[event.Step] = true
		}
		if event.State != upup.Done && len(r.revision.Unfinished) < mostUnfinished {
			r.revision.Unfinished = append(r.revision.Unfinished, history.Unfinished{Address: event.Step.Address, State: event.State})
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
	if !r.stored {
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
	spec := &r.spec.Cluster.Spec
	cluster := history.Cluster{Name: r.spec.Cluster.Metadata.Name, Owner: spec.OwnerID, Version: spec.Kubernetes.Version, Limit: spec.History.Limit}
	for name, suspended := range spec.AddonNames() {
		if suspended {
			cluster.Suspended = append(cluster.Suspended, name)
		}
	}
	slices.Sort(cluster.Suspended)
	// What the run leaves alone is as the current revision has it. Without one, the live objects must tell.
	before := sync.OnceValue(func() history.Tasks { return r.tasksOf(r.current) })
	tasks := history.Tasks{}
	if r.keepsRecords() {
		cluster.Zone, cluster.RecordQuota = r.good.Cluster.Zone, r.good.Cluster.RecordQuota
		tasks = r.tasksOf(r.good)
		maps.DeleteFunc(tasks, func(_ upup.Key, task history.Task) bool { return task.Addon != "" })
	} else if r.dns != nil && !r.disowns() {
		cluster.Zone, cluster.RecordQuota = spec.DNS.Zone, spec.DNS.RecordQuota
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
		case left && before()[address].Type != "":
			tasks[address] = before()[address]
			continue
		case left && r.current != nil && !r.scope.coversGroup(step.Group):
			continue
		case left && !hook:
			task = r.applied(task, step)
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
	r.tasks, r.revision.Cluster, r.revision.Digest = tasks, cluster, history.Digest(cluster, tasks)
	r.revision.Partial = r.disowns() && r.current == nil
}

// keepsRecords reports whether the records are as an earlier revision has them, since this run does not plan them all.
func (r *recorder) keepsRecords() bool {
	return r.good != nil && (r.dns == nil || r.disowns()) && (r.spec.Cluster.Spec.DNS != nil || r.spec.restored != nil)
}

func (r *recorder) tasksOf(revision *history.Revision) history.Tasks {
	if revision != nil {
		if tasks, err := r.history.Tasks(revision); err == nil {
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
		if record, ok := task.(*scaleway.DNSRecord); ok && record.ValuesFrom != "" && r.dns != nil {
			sums[task.Meta().Key], _ = r.dns.LastWritten(record)
		}
	}
	return sums
}
