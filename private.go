package clusterctl

import (
	"context"

	"github.com/clusterctl/clusterctl/internal/bridge"
	"github.com/clusterctl/clusterctl/internal/history"
	"github.com/clusterctl/clusterctl/internal/planfile"
	"github.com/clusterctl/clusterctl/internal/specfile"
)

// private is for the command, whose package of that name describes it.
type private struct{}

func init() { bridge.Root = private{} }

func (private) Load(in specfile.Input) (*Spec, error) { return load(in) }

func (private) Lock(ctx context.Context, specs []*Spec, upgrade []string, events Events) ([]SourceChange, error) {
	return lockSources(ctx, specs, upgrade, events)
}

func (private) Approve(result *Result) (*planfile.Saved, error) { return result.approval() }

func (private) Apply(ctx context.Context, name string, saved *planfile.Saved, spec *Spec, opts Options) (*Result, error) {
	return (&run{spec: spec, opts: opts, writes: true}).heldTo(ctx, name, saved)
}

func (private) Execute(ctx context.Context, name string, saved *planfile.Saved, shown *Result, opts Options) (*Result, error) {
	return (&run{spec: shown.run.spec, opts: opts, writes: true, shown: shown.run}).heldTo(ctx, name, saved)
}

func (private) Check(ctx context.Context, name string, saved *planfile.Saved, spec *Spec, opts Options) (*Result, error) {
	return (&run{spec: spec, opts: opts}).heldTo(ctx, name, saved)
}

func (private) History(ctx context.Context, owner string, opts Options) (*history.Store, error) {
	store, err := readHistory(ctx, owner, opts)
	if err == nil {
		store.FindRunning(ctx)
	}
	return store, err
}

func (private) Revision(ctx context.Context, owner string, number int, opts Options) (*Spec, *history.Revision, error) {
	spec, err := rollbackSpec(ctx, owner, number, opts)
	if err != nil {
		return nil, nil, err
	}
	return spec, spec.restored.revision, nil
}

func (private) Restore(store *history.Store, revision *history.Revision) (*Spec, error) {
	return specFrom(store, revision)
}

func (private) Repair(ctx context.Context, spec *Spec, opts Options, writes bool, by repairs) (*Result, error) {
	return repair(ctx, spec, opts, writes, by)
}
