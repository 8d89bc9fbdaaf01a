package run

import (
	"context"
	"errors"

	"github.com/clusterctl/clusterctl/pkg/fetch"
	"github.com/clusterctl/clusterctl/upup"
)

// PlanDelete is [Plan] for the removal of all that the cluster owns.
func PlanDelete(ctx context.Context, spec *Spec, opts Options) (*Result, error) {
	return (&run{spec: spec, opts: opts, teardown: true}).do(ctx)
}

// Delete removes all that the cluster owns. What may hold data is kept, unless [upup.AllowDestructive] is granted.
func Delete(ctx context.Context, spec *Spec, opts Options) (*Result, error) {
	return (&run{spec: spec, opts: opts, teardown: true, writes: true}).do(ctx)
}

// forgoSources lets a teardown go on when a remote source cannot be had, since a repository may be gone for good.
// The marks say what is ours, and the inventory where to look; the spec's objects only stand in for a lost inventory.
func (r *run) forgoSources(err error) error {
	if _, remote := errors.AsType[fetch.Error](err); !remote {
		return err
	}
	r.warn("deleting by the cluster's inventory alone", err)
	r.graph, err = upup.NewGraph(nil)
	return err
}
