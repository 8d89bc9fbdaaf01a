package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/readiness"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
)

// startHook makes a hook's object anew. One that may hold data or is protected is never deleted, but updated.
func (a *Applier) startHook(ctx context.Context, p *progress) (kubeapi.Reply, error) {
	if p.InPlace && p.Live != nil {
		return a.writer.Apply(ctx, p.Resource, p.Want, true)
	}
	if !p.cleared {
		if err := a.clear(ctx, p); err != nil {
			return kubeapi.Reply{}, err
		}
		p.cleared = true
	}
	return a.create(ctx, p)
}

// clear deletes a hook's object, if there is one.
func (a *Applier) clear(ctx context.Context, p *progress) error {
	if !p.Served() || kubeapi.HoldsData(p.Kind()) {
		return nil
	}
	live, err := a.writer.Find(ctx, p.Resource, p.Namespace, p.Name)
	switch {
	case live == nil || marks.Protected(live):
		return err
	case !plan.IsLeftover(live, a.cluster.Owner) && (p.Live == nil || p.Live.GetUID() != live.GetUID()):
		return errTaken
	}
	live.SetResourceVersion("") // a running Job moves on all the time
	_, err = a.writer.Delete(ctx, p.Resource, live)
	return err
}

// hookReady returns nil once a hook has succeeded. At the end of its event it follows the delete policies, as Helm
// does: only then, so that a Job keeps its ServiceAccount.
func (a *Applier) hookReady(ctx context.Context, p *progress) error {
	if p.writtenAt.IsZero() || p.done {
		return nil
	}
	event := a.releases.Event(p.Change)
	place := slices.Index(event, p.Change)
	if !p.finished {
		written, err := p.result()
		if err == nil {
			err = a.cluster.Tracker.Finished(ctx, readiness.Object{Resource: p.Resource, Namespace: p.Namespace,
				Name: p.Name, Written: written, WrittenAt: p.writtenAt})
		}
		if readiness.HasFailed(err) {
			// The failure is the news, and the next run clears what is left.
			_ = a.clearAll(ctx, event[place:place+1], "hook-failed")
			_ = a.clearAll(ctx, event[:place], "hook-succeeded")
			return fmt.Errorf("the %s hook failed: %w", p.Step.Hook, p.Redact(err))
		}
		if p.finished = err == nil; err != nil {
			return err
		}
	}
	var err error
	if place == len(event)-1 {
		if err = a.releases.After(ctx, p.Change); err == nil {
			err = a.clearAll(ctx, event, "hook-succeeded")
		}
	}
	if p.done = err == nil; kubeapi.IsTransient(err) {
		return upup.Retry(err)
	}
	return kubeapi.Explain(err)
}

// clearAll deletes the hooks that have a policy, the last first. No delete hook outlasts its success.
func (a *Applier) clearAll(ctx context.Context, hooks []*plan.Change, policy string) error {
	for _, hook := range slices.Backward(hooks) {
		if slices.Contains(hook.Task.Hook.DeletePolicies, policy) ||
			policy == "hook-succeeded" && strings.HasSuffix(hook.Step.Hook, "-delete") {
			p := a.changes[hook.Task.Meta.Key]
			if err := a.clear(ctx, p); err != nil {
				return fmt.Errorf("deleting the hook %s: %w", hook.Address, err)
			}
			p.removed = !kubeapi.HoldsData(p.Kind())
		}
	}
	return nil
}
