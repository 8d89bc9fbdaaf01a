package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/clusterctl/clusterctl/pkg/revision"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
)

// History returns a cluster's revisions. It needs no spec. owner, if set, is whose they must be.
func History(ctx context.Context, owner string, opts Options) (*history.Store, error) {
	connection, reader, err := connect(&kubeapi.Kubeconfigs{}, opts.Kubeconfig, opts.Context)
	if err != nil {
		return nil, err
	}
	store, err := kube.ReadHistory(ctx, reader)
	if err != nil {
		return nil, err
	}
	if latest := store.Last(history.Readable); latest != nil && owner != "" && latest.Cluster.Owner != owner {
		return nil, fmt.Errorf(
			"the revisions at %s belong to the cluster %q, but the spec describes %q: choose another "+
				"kubeconfig context",
			connection.Config.Host, latest.Cluster.Owner, owner)
	}
	return store, nil
}

// LoadRevision returns the revision with this number, to roll back to. For 0 it returns the last good one before the
// cluster's present state or, if the options name addons, the last healthy state of each before its latest change.
// owner is as for [History].
func LoadRevision(ctx context.Context, owner string, number int, opts Options) (*revision.Snapshot, error) {
	return loadRevision(ctx, owner, number, nil, opts)
}

// loadRevision is [LoadRevision] where each addon may have its own number already.
func loadRevision(
	ctx context.Context, owner string, number int, byAddon map[string]int, opts Options,
) (*revision.Snapshot, error) {
	store, err := History(ctx, owner, opts)
	if err == nil && number == 0 && len(opts.Addons) > 0 {
		byAddon, err = revision.ChooseForAddons(store, opts.Addons)
	}
	if err != nil {
		return nil, err
	}
	recordsWritten := len(opts.Addons) == 0 && opts.Only != Kubernetes && recordsWrittenSince(ctx, store, opts)
	choice := revision.Choice{Scope: upup.Scope{Only: opts.Addons, Skip: opts.SkipAddons}}
	if byAddon != nil {
		choice, err = revision.NewChoice(store, byAddon)
	} else {
		choice.Revision, err = revision.Choose(store, number, recordsWritten)
	}
	if err != nil {
		return nil, err
	}
	snapshot, err := Restore(ctx, store, choice)
	if err != nil {
		return nil, err
	}
	snapshot.RecordsWritten = recordsWritten
	return snapshot, nil
}

// Restore turns stored revisions into the source of a run. If the credentials may not read the sensitive values, it
// does without them.
func Restore(ctx context.Context, store *history.Store, choice revision.Choice) (*revision.Snapshot, error) {
	if store.HasValues() {
		if err := store.ReadValues(ctx); err != nil && !errors.Is(err, upup.ErrDenied) {
			return nil, err
		}
	}
	return revision.Restore(store, choice, taskTypes())
}

// recordsWrittenSince reports whether a run for DNS alone has left the zone other than the current revision has it.
// If something keeps it from telling, the rollback's own plan reports that.
func recordsWrittenSince(ctx context.Context, store *history.Store, opts Options) bool {
	current := store.Current()
	if !current.Good() || current.Cluster.Zone == "" {
		return false
	}
	records, err := revision.RestoreRecords(store, current, taskTypes())
	if err != nil {
		return false
	}
	result, _ := Do(ctx, Request{Mode: ModeRollback, Revision: records}, Options{Only: DNS, Scaleway: opts.Scaleway})
	return result != nil && slices.ContainsFunc(result.Plan.Changes(), func(step *upup.Step) bool {
		return !step.Drift && (step.Action != upup.Update || step.Adopts || len(step.Fields) > 0)
	})
}

// readHistory reads the revisions, unless they can have no bearing on the run, and adds what they say to the plan.
func (r *run) readHistory(ctx context.Context, plan *upup.Plan) error {
	keepsNone := r.spec.Cluster.Spec.History.Limit == 0
	if r.kube == nil || r.Simulation != nil || r.Mode == ModeRepair ||
		!r.Execute && !keepsNone && len(plan.Changes()) == 0 && r.Mode != ModeRollback && !r.opts.RollbackOnFailure {
		return nil
	}
	r.history, r.historyErr = r.kube.History(ctx)
	switch {
	case r.historyErr != nil && r.opts.RollbackOnFailure:
		return fmt.Errorf("%w, so nothing was changed: %w", errNoWayBack, r.historyErr)
	case r.history == nil:
	case r.Mode == ModeRollback:
		return r.Revision.ExplainRollback(r.history, plan)
	case keepsNone && r.history.Latest() != nil:
		plan.Warnings = append(plan.Warnings, fmt.Sprintf(
			"spec.history.limit is 0, so this run deletes the cluster's stored revisions: %d",
			len(r.history.Revisions)))
	case !r.Mode.wantsNothing():
		plan.Warnings = append(plan.Warnings, revision.UndoneRollbacks(ctx, r.history, r.graph, plan)...)
	}
	if r.history != nil && r.opts.RollbackOnFailure {
		plan.Warnings = append(plan.Warnings, revision.ExplainFallbacks(r.history, r.described(plan))...)
	}
	return nil
}

// record stores a revision before the plan's first change. It returns nil if there is no outcome to store afterwards.
func (r *run) record(ctx context.Context, plan *upup.Plan) *revision.Recorder {
	switch {
	case r.Mode == ModeRepair:
		if managed(plan) {
			r.kube.MarkRevision(r.Revision.Stored.Number)
		}
		return nil
	case r.history == nil:
		if r.spec.Cluster.Spec.History.Limit > 0 && len(plan.Changes()) > 0 && r.Mode != ModeDelete {
			r.warn(revision.NotStored, cmp.Or(r.historyErr, r.withoutCluster()))
		}
		return nil
	}
	return revision.Record(ctx, r.history, r.described(plan))
}

// described returns what the run's revision is made from.
func (r *run) described(plan *upup.Plan) revision.Run {
	described := revision.Run{
		Command: r.Mode.String(), Message: r.opts.Message, Cluster: r.spec.Cluster, From: r.Revision, Graph: r.graph,
		Plan: plan, Targets: r.targets, CoversDNS: r.scope.targets[DNS], Checksums: r.checksums,
		NoWait: r.opts.NoWait, Adjusted: r.kube.Adjusted, Mark: r.kube.MarkRevision, Warn: r.warn,
	}
	if r.spec.input.Path != "" {
		described.Dir = r.spec.input.Dir
	}
	return described
}

func (r *run) withoutCluster() error {
	if r.kube == nil {
		return errors.New("revisions are kept in the cluster, which this run leaves out")
	}
	return errors.New("revisions are kept in the cluster, which could not be read")
}

// Checksums tells what was last written for each task that takes its values from another, as of the end of the run.
func (r *Result) Checksums() map[upup.Key]string { return r.run.checksums() }

func (r *run) checksums() map[upup.Key]string {
	sums := map[upup.Key]string{}
	for _, task := range tasks.Of(r.graph) {
		if meta := task.Meta(); meta.Input != "" {
			if target := r.targets[targetOf(meta.Key)]; target != nil {
				sums[meta.Key] = target.LastWritten(task).Checksum
			}
		}
	}
	return sums
}
