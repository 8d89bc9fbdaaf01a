package run

import (
	"context"

	"github.com/clusterctl/clusterctl/pkg/health"
)

// Plan compares the spec with what is live. It writes nothing, and takes no lock.
func Plan(ctx context.Context, spec *Spec, opts Options) (*Result, error) {
	return Do(ctx, Request{Mode: opts.updateMode(), Spec: spec}, opts)
}

// Update takes the lock, plans, and makes the changes unless the plan is refused. If the plan is incomplete, it does
// what it can. If it returns no error, all that it changed is ready.
func Update(ctx context.Context, spec *Spec, opts Options) (*Result, error) {
	return Do(ctx, Request{Mode: opts.updateMode(), Execute: true, Spec: spec}, opts)
}

// PlanDelete is [Plan] for the removal of all that the cluster owns.
func PlanDelete(ctx context.Context, spec *Spec, opts Options) (*Result, error) {
	return Do(ctx, Request{Mode: ModeDelete, Spec: spec}, opts)
}

// Delete removes all that the cluster owns. What may hold data is kept, unless [upup.AllowDestructive] is granted.
func Delete(ctx context.Context, spec *Spec, opts Options) (*Result, error) {
	return Do(ctx, Request{Mode: ModeDelete, Execute: true, Spec: spec}, opts)
}

// Status reports how the cluster is doing, and writes nothing. What could not be read is part of the report, and is not
// an error.
func Status(ctx context.Context, spec *Spec, opts Options) (*health.Cluster, error) {
	result, err := Do(ctx, Request{Mode: ModeStatus, Spec: spec}, opts)
	if result == nil {
		return nil, err
	}
	return result.Health, nil
}

func (o Options) disowns() bool { return len(o.Disown)+len(o.DisownAddons) > 0 }

func (o Options) updateMode() Mode {
	if o.disowns() {
		return ModeDisown
	}
	return ModeUpdate
}
