package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/internal/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/apply"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/release"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/rollback"
	"github.com/clusterctl/clusterctl/upup"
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
	group.Go(func() error { serverVersion, unreachable = t.reader.Version(ctx); return unreachable })
	group.Go(func() (err error) { stored, err = inventory.Read(contact, t.reader); return err })
	group.Go(func() (err error) { survey.Identity, err = t.identify(contact); return err })
	t.discovery = kubeapi.NewDiscovery(t.reader)
	cluster := t.cluster()
	tasks, places := plannedTasks(want)
	notes, notesErr := rollback.Prepare(contact, cluster, tasks)
	releases, releasesErr := release.Open(contact, cluster, tasks)
	desired := plan.Resolve(contact, cluster, tasks)
	if err := cmp.Or(group.Wait(), notesErr, releasesErr); err != nil {
		return upup.Survey[Task]{}, cmp.Or(unreachable, err)
	}
	if refusal := cmp.Or(t.refusal, t.objection(serverVersion, stored)); refusal != "" {
		return upup.Survey[Task]{Refusal: refusal}, nil
	}

	if t.opts.Disown {
		return t.planDisown(ctx, survey, releases, stored)
	}

	p := plan.Make(ctx, cluster, desired, stored)
	notes.Review(p)
	if err := releases.Plan(ctx, p, stored.Records); err != nil {
		return upup.Survey[Task]{}, err
	}
	describeEtcd(p)
	t.addons = p.Addons()
	for i, change := range p.Wanted {
		want[places[i]].Step = change.Step
	}
	planAddresses(ctx, cluster, p, want)
	planNodes(ctx, t.reader, want)
	for _, change := range slices.Concat(p.Pruned, p.Outside) {
		want = append(want, upup.Change[Task]{Task: former{change}, Step: change.Step})
	}
	t.applier = apply.New(cluster, t.writer, p, releases, stored, t.opts.Zone)
	survey.Changes, survey.Incomplete, survey.Warnings = want, p.Incomplete, p.Warnings
	if old := stored.Zone; old != "" && old != t.opts.Zone && (t.opts.Zone != "" || t.opts.Teardown) {
		survey.Warnings = append(survey.Warnings, fmt.Sprintf("this cluster's records were in the zone %s, where they stay. "+
			"To remove them, delete a copy of the spec that names that zone and has no kubernetes section", old))
	}
	return survey, ctx.Err()
}

// Addons returns the addons that the latest plan found objects of in the cluster, sorted.
func (t *Target) Addons() []string { return t.addons }

func (t *Target) cluster() plan.Cluster {
	c := plan.Cluster{
		Reader: t.reader, Discovery: t.discovery, Tracker: t.tracker, Owner: t.owner(),
		Parallelism: t.opts.Parallelism, Locked: t.lease != nil, Teardown: t.opts.Teardown, Scope: t.opts.Scope, Grants: t.opts.Grants,
		FromRevision: t.opts.FromRevision, Rollback: t.opts.Rollback,
	}
	for _, task := range t.opts.Former {
		if planned := plannedTask(task); planned != nil && planned.Hook == nil {
			planned.Object.SetNamespace(cmp.Or(planned.Object.GetNamespace(), planned.DefaultNamespace))
			c.Owner.Mark(planned.Object, planned.Addon, "")
			c.Former = append(c.Former, planned.Object)
		}
	}
	return c
}

// plannedTasks returns the tasks that ask for an object, and where in want each is.
func plannedTasks(want []upup.Change[Task]) (tasks []*plan.Task, places []int) {
	for i, change := range want {
		if task := plannedTask(change.Task); task != nil {
			task.Meta.Lifecycle = change.Lifecycle
			tasks, places = append(tasks, task), append(places, i)
		}
	}
	return tasks, places
}

func plannedTask(task Task) *plan.Task {
	object := task.Desired()
	if object == nil {
		return nil
	}
	planned := &plan.Task{Meta: task.Meta(), Addon: task.addon(), Object: object}
	if m, ok := task.(*Manifest); ok {
		planned.DefaultNamespace, planned.RestartOn, planned.Requires = m.DefaultNamespace, m.RestartOn, m.Requires
		planned.Sensitive, planned.Warnings, planned.Interchangeable = m.Sensitive, m.Warnings, m.Interchangeable
		planned.Protect, planned.Holes = m.Protect, m.Holes
		if m.Release != nil {
			planned.Chart.Name, planned.Chart.Version = m.Release.Chart, m.Release.Version
		}
		planned.IfMissing, planned.DependsOn, planned.Generated, planned.Unknown = m.IfMissing, m.DependsOn, m.Generated, m.Unknown
		planned.Release, planned.Hook = (*plan.Release)(m.Release), (*plan.Hook)(m.Hook)
		for _, fixed := range m.Fixed {
			planned.Fixed = append(planned.Fixed, plan.FixedField(fixed))
		}
	}
	return planned
}

// former is the task of an object that is no longer wanted.
type former struct{ *plan.Change }

func (f former) Meta() upup.Meta                     { return f.Task.Meta }
func (f former) Desired() *unstructured.Unstructured { return f.Identity() }
func (f former) addon() string                       { return f.Task.Addon }

// Exists reports whether the object that a step's Before describes is in the cluster, whoever owns it now.
// One that is being deleted counts as gone.
func (t *Target) Exists(ctx context.Context, before upup.Document) (bool, error) {
	cluster := plan.Cluster{Reader: t.reader, Discovery: t.discovery}
	live, err := cluster.Find(ctx, kubeapi.AddressOf(&unstructured.Unstructured{Object: before}))
	if errors.Is(err, kubeapi.ErrNotServed) || apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && !kubeapi.IsTerminating(live), kubeapi.Explain(err)
}
