package kube

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
)

// Apply implements [upup.Target]. A batch is one change, or a bundle, whose members are written in turn.
func (t *Target) Apply(ctx context.Context, batch []upup.Change[Task]) []error {
	errs := make([]error, len(batch))
	var err error
	for i := range batch {
		if err == nil {
			err = t.lease.Check()
		}
		if err == nil {
			err = t.applier.Write(ctx, batch[i].Task.Meta().Key)
		}
		errs[i] = err
	}
	return errs
}

// Ready implements [upup.Target]. It answers from one watch a kind, which it starts when an object is first not ready.
// For a [NodeAddresses] it lists the nodes, and needs no plan.
func (t *Target) Ready(ctx context.Context, change upup.Change[Task]) ([]string, error) {
	switch task := change.Task.(type) {
	case *ServiceAddress:
		addresses, err := t.tracker.Addresses(ctx, task.Namespace, task.Name)
		ours := t.applier.Change(kubeapi.Services().Address(task.Namespace, task.Name))
		if err == nil && ours != nil && ours.Writes() && slices.Equal(addresses, ours.Step.Releases) &&
			t.patient(task.Meta().Key) {
			return nil, upup.Retry(errors.New("the Service still has the address of its old load balancer"))
		}
		return addresses, err
	case *HostAddress:
		return t.hosts.ready(ctx, task, t.patient(task.Meta().Key))
	case *NodeAddresses:
		output, _, err := task.read(ctx, t.reader)
		return output, err
	}
	return nil, t.applier.Ready(ctx, change.Task.Meta().Key)
}

// Explain follows the execution, and returns lines that say more about why a step's object did not become ready.
func (t *Target) Explain(ctx context.Context, step *upup.Step) []string {
	return t.applier.Explain(ctx, step)
}

// Check implements [tasks.Target]. A hook counts only while it has yet to run. Etcd endpoints do not count, because
// status reports on them together with their records.
func (t *Target) Check(ctx context.Context, task tasks.Task, step *upup.Step) tasks.Health {
	if step.Hook != "" && step.Await {
		return tasks.Health{Counted: true, Problem: "this " + step.Hook + " hook has yet to run: " + step.Why}
	}
	if QueriesOf(task) != nil || !IsKept(task) || tasks.TypeOf(task) == endpointType {
		return tasks.Health{}
	}
	health := tasks.Health{Counted: true, Problem: tasks.Absence(step)}
	if health.Problem == "" {
		if err := t.applier.Ready(ctx, task.Meta().Key); err != nil {
			health.Problem = err.Error()
		}
	}
	return health
}

// Finish implements [upup.Finisher]. It narrows the inventory to what is still there or, at the end of a teardown,
// removes it and the lock.
func (t *Target) Finish(ctx context.Context) error {
	if t.opts.Disown {
		return nil // an inventory may be too wide
	}
	const attempts, pause = 8, 250 * time.Millisecond
	for attempt := 1; ; attempt++ {
		err := t.lease.Check()
		if err == nil {
			err = t.applier.Finish(ctx)
		}
		if err == nil && t.opts.Teardown {
			return t.lease.Release(ctx)
		}
		if !kubeapi.IsTransient(err) || attempt == attempts || !kubeapi.Sleep(ctx, time.Duration(attempt)*pause) {
			return kubeapi.Explain(err)
		}
	}
}
