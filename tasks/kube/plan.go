package kube

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/apply"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/release"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/rollback"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// Plan implements [upup.Target]. It lists each kind once, settles locally what is certainly unchanged, and has the
// server judge the rest by dry runs.
func (t *Target) Plan(ctx context.Context, want []upup.Change[Task]) (upup.Survey[Task], error) {
	if t.unreachable != nil {
		return upup.Survey[Task]{}, t.unreachable
	}
	var survey upup.Survey[Task]
	var serverVersion string
	var unreachable error
	var stored inventory.Stored
	group, contact := errgroup.WithContext(ctx)
	readInventory := sync.OnceValue(func() (err error) {
		stored, err = inventory.Read(contact, t.opts.Remembering)
		return err
	})
	group.Go(func() error { serverVersion, unreachable = t.opts.Remembering.Version(ctx); return unreachable })
	group.Go(readInventory)
	group.Go(func() (err error) { survey.Identity, err = t.identify(contact); return err })
	t.discovery = kubeapi.NewDiscovery(t.opts.Remembering)
	cluster := t.cluster()
	cluster.Absent = func(address upup.Key) bool {
		if readInventory() != nil || stored.Existed.Has(address) {
			return false
		}
		live, err := t.cluster().Find(contact, address) // It may be waiting to be adopted.
		return live == nil && err == nil
	}
	planned, places := plannedTasks(want)
	var notesErr error
	t.notes, notesErr = rollback.Prepare(contact, cluster, planned, t.opts.Missing)
	var releases *release.Set
	var releasesErr error
	var stamps plan.Stamps
	group.Go(func() error { releases, releasesErr = release.Open(contact, cluster, t.writer, planned); return nil })
	if t.usesStamps(planned) {
		group.Go(func() error { stamps = t.stamps(contact); return nil })
	}
	desired := plan.Resolve(contact, cluster, planned)
	if err := group.Wait(); cmp.Or(err, notesErr, releasesErr) != nil {
		return upup.Survey[Task]{}, cmp.Or(unreachable, err, notesErr, releasesErr)
	}
	if cluster.Stamps = stamps; len(t.opts.Distant) > 0 {
		stored.Inventory = stored.Around(t.opts.Scope.Only)
	}
	if refusal := cmp.Or(t.refusal, t.objection(serverVersion, stored)); refusal != "" {
		return upup.Survey[Task]{Refusal: refusal}, nil
	}

	if t.opts.Disown {
		p, refusal, err := plan.Disown(ctx, cluster, stored, t.disowned())
		if err == nil {
			err = releases.Read(ctx, stored)
		}
		if err != nil {
			return survey, err
		}
		survey.Refusal = refusal
		return t.keep(survey, p, releases, stored), ctx.Err()
	}

	p := plan.Make(ctx, cluster, desired, stored)
	t.notes.Review(ctx, p, t.opts.Saved)
	if err := releases.Plan(ctx, p, stored); err != nil {
		return upup.Survey[Task]{}, err
	}
	describeEtcd(p)
	for i, change := range p.Wanted {
		want[places[i]].Step = change.Step
	}
	t.planReads(ctx, cluster, p, want)
	survey.Changes = want
	return t.keep(survey, p, releases, stored), ctx.Err()
}

// disowned returns the addresses to disown, each once. The key of an etcd endpoint stands for its object's address.
func (t *Target) disowned() []upup.Key {
	addresses := slices.Clone(t.opts.Addresses)
	for _, task := range t.opts.Prior {
		if i := slices.Index(addresses, task.Meta().Key); i >= 0 && tasks.TypeOf(task) != manifestType {
			addresses[i] = cmp.Or(task.Traits().Address, addresses[i])
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(addresses)))
}

// keep makes a plan the one to execute, and adds to the survey what no task speaks for.
func (t *Target) keep(
	survey upup.Survey[Task], p *plan.Plan, releases *release.Set, stored inventory.Stored,
) upup.Survey[Task] {
	t.plan, t.applier = p, apply.New(t.writer, p, releases, stored, t.opts.Zones)
	t.zones = stored.AllZones()
	for _, change := range slices.Concat(p.Pruned, p.Outside) {
		survey.Changes = append(survey.Changes, upup.Change[Task]{Task: unwanted{Change: change}, Step: change.Step})
	}
	survey.Incomplete, survey.Warnings = p.Incomplete, p.Warnings
	return survey
}

// planReads gives each task that only reads its output.
func (t *Target) planReads(ctx context.Context, cluster plan.Cluster, p *plan.Plan, changes []upup.Change[Task]) {
	if !slices.ContainsFunc(changes, func(c upup.Change[Task]) bool { return QueriesOf(c.Task) != nil }) {
		return
	}
	ours := map[upup.Key]*plan.Change{}
	for _, change := range slices.Concat(p.Pruned, p.Wanted) {
		ours[change.Address], ours[change.Task.Meta.Key] = change, change
	}
	t.hosts = &hostReader{cluster: cluster, ours: ours}
	cluster.Each(len(changes), func(i int) {
		switch change := &changes[i]; task := change.Task.(type) {
		case *ServiceAddress:
			change.Output, change.Step = task.plan(ctx, cluster.Reader,
				ours[kubeapi.Services().Address(task.Namespace, task.Name)])
		case *HostAddress:
			change.Output, change.Step = t.hosts.plan(ctx, task)
		case *NodeAddresses:
			change.Output, change.Warnings, change.Err = task.read(ctx, cluster.Reader)
		}
	})
}

// Zones returns the DNS zones in which the cluster may have records, as the latest plan found them in the inventory.
func (t *Target) Zones() []tasks.Zone { return t.zones }

// UnusedRecords returns the records of generated values that no addon of the latest plan uses.
func (t *Target) UnusedRecords() []upup.Key {
	if t.applier == nil {
		return nil
	}
	return t.applier.UnusedRecords()
}

// Addons returns the addons that the latest plan found objects of in the cluster, sorted.
func (t *Target) Addons() []string {
	if t.plan == nil {
		return nil
	}
	return t.plan.Addons()
}

func (t *Target) cluster() plan.Cluster {
	c := plan.Cluster{
		Reader: t.reader, Remembering: t.opts.Remembering, Discovery: t.discovery, Tracker: t.tracker, Owner: t.owner(),
		Parallelism: t.opts.Parallelism, Locked: t.lease != nil, Teardown: t.opts.Teardown, Scope: t.opts.Scope,
		Grants: t.opts.Grants, FromRevision: t.opts.FromRevision, Rollback: t.opts.Rollback,
		Declared: t.opts.Declared, Known: &t.known, IgnoresSecrets: t.opts.IgnoresSecrets,
		Regenerate: t.opts.Regenerate, Simulated: t.tracker.AssumeReady, Distant: t.opts.Distant,
		Records: t.opts.Records,
	}
	for _, task := range t.opts.Prior {
		if planned := plannedTask(task); planned != nil && planned.Hook == nil {
			planned.Object.SetNamespace(cmp.Or(planned.Object.GetNamespace(), planned.DefaultNamespace))
			c.Owner.Mark(planned.Object, planned.Addon, "")
			c.Prior = append(c.Prior, planned.Object)
		}
	}
	return c
}

// plannedTasks returns the tasks that ask for an object, and where in want each is.
func plannedTasks(want []upup.Change[Task]) (planned []*plan.Task, places []int) {
	all := make([]*plan.Task, len(want))
	parallel.For(len(want), runtime.GOMAXPROCS(0), func(i int) { all[i] = plannedTask(want[i].Task) })
	for i, task := range all {
		if task != nil {
			task.Meta.Lifecycle = want[i].Lifecycle
			planned, places = append(planned, task), append(places, i)
		}
	}
	return planned, places
}

func plannedTask(task Task) *plan.Task {
	m, isManifest := task.(*Manifest)
	if !isManifest {
		if object := task.Desired(); object != nil {
			return &plan.Task{Meta: task.Meta(), Addon: task.Meta().Addon, Object: object}
		}
		return nil
	}
	planned := &plan.Task{
		Meta: m.Meta(), Addon: m.Addon, Object: ssa.Normalize(m.Object), Abridged: m.Abridged,
		DefaultNamespace: m.DefaultNamespace,
		Release:          m.Release, State: m.State, Kept: m.Kept, DependsOn: m.DependsOn, RestartOn: m.RestartOn,
		Requires: m.Requires, Warnings: m.Warnings, Sensitive: m.Sensitive, Redacted: m.Redacted,
		StoredSensitive: m.StoredSensitive, Generated: m.Generated, Unknown: m.Unknown, Locate: m.Locate,
		Protect: m.Protect, Interchangeable: m.Interchangeable, IfMissing: m.IfMissing,
	}
	if m.Hook != nil {
		planned.Hook = &plan.Hook{Event: m.Hook.Events[0], DeletePolicies: m.Hook.DeletePolicies}
	}
	for _, fixed := range m.Fixed {
		planned.Fixed = append(planned.Fixed, plan.FixedField(fixed))
	}
	return planned
}

// unwanted is the task of an object that is no longer wanted.
type unwanted struct {
	unstored
	*plan.Change
}

func (u unwanted) Meta() upup.Meta                     { return u.Task.Meta }
func (u unwanted) Desired() *unstructured.Unstructured { return u.Identity() }

// Exists reports whether the object that a step's Before describes is in the cluster, whoever owns it now.
// One that is being deleted counts as gone.
func (t *Target) Exists(ctx context.Context, before upup.Document) (bool, error) {
	cluster := plan.Cluster{Reader: t.reader, Discovery: t.discovery}
	live, err := cluster.Find(ctx, kubeapi.AddressOf(&unstructured.Unstructured{Object: before}))
	return live != nil && !kubeapi.IsTerminating(live), kubeapi.Explain(err)
}
