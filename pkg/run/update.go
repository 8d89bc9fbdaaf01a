package run

import "context"

// Plan compares the spec with what is live. It writes nothing, and takes no lock.
func Plan(ctx context.Context, spec *Spec, opts Options) (*Result, error) {
	return (&run{spec: spec, opts: opts}).do(ctx)
}

// Update takes the lock, plans, and makes the changes unless the plan is refused. Of an incomplete plan it does what
// it can. Without an error, all that it changed is ready.
func Update(ctx context.Context, spec *Spec, opts Options) (*Result, error) {
	return (&run{spec: spec, opts: opts, writes: true}).do(ctx)
}
