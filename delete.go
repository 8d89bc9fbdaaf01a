package clusterctl

import "context"

// PlanDelete is [Plan] for the removal of all that the cluster owns.
func PlanDelete(ctx context.Context, spec *Spec, opts Options) (*Result, error) {
	return (&run{spec: spec, opts: opts, teardown: true}).do(ctx)
}

// Delete removes all that the cluster owns. What may hold data is kept, unless [upup.AllowDestructive] is granted.
func Delete(ctx context.Context, spec *Spec, opts Options) (*Result, error) {
	return (&run{spec: spec, opts: opts, teardown: true, writes: true}).do(ctx)
}
