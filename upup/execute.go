package upup

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ExecuteOptions tune an execution. The zero value works.
type ExecuteOptions struct {
	// Parallelism bounds the calls into targets that run at once. The default is 32.
	Parallelism int
	// Timeout bounds the whole execution. Zero means no bound.
	Timeout time.Duration
	// Grace is how long calls in flight may go on after a cancellation or the timeout, so that their results are known.
	Grace time.Duration
	// NoWait counts a change as done once it is written. Outputs that other tasks take, and deletions that others
	// follow, are still waited for.
	NoWait bool
	// Observe is told of every event, one at a time. It must return quickly.
	Observe func(Event)
}

const defaultParallelism = 32

// ErrRefused is returned by [Plan.Execute] for a plan that is [Plan.Refused].
var ErrRefused = errors.New("the plan is refused")

// Execute makes the plan's changes, each as soon as its dependencies allow. A failure skips only what depends on it,
// and is reported in the result. A plan can be executed once.
func (p *Plan) Execute(ctx context.Context, opts ExecuteOptions) (*Result, error) {
	if p.Refused() {
		return nil, ErrRefused
	}
	if opts.Parallelism <= 0 {
		opts.Parallelism = defaultParallelism
	}
	bounded := ctx
	if opts.Timeout > 0 {
		var cancel context.CancelFunc
		bounded, cancel = context.WithTimeoutCause(ctx, opts.Timeout, timeoutError(opts.Timeout))
		defer cancel()
	}

	result := &Result{}
	for _, phase := range p.phases() {
		s := newSchedule(p, phase, opts.NoWait)
		if !result.OK() {
			s.holdAll("the target before this one was not emptied")
		}
		newRun(s, opts).until(bounded)
		result.Outcomes = s.appendOutcomes(result.Outcomes)
		result.Err = errors.Join(result.Err, p.finish(ctx, phase, opts.Grace))
	}
	return result, nil
}

// phases lists the bindings that run together. In a teardown each waits for the one before it, because a later
// target can hold the very name by which an earlier one is reached.
func (p *Plan) phases() [][]int {
	var phases [][]int
	for b := range p.bindings {
		if p.teardown || b == 0 {
			phases = append(phases, nil)
		}
		phases[len(phases)-1] = append(phases[len(phases)-1], b)
	}
	return phases
}

func (p *Plan) finish(ctx context.Context, phase []int, grace time.Duration) error {
	ctx, cancel := withGrace(ctx, grace)
	defer cancel()
	var errs []error
	for _, b := range phase {
		if finisher := p.bindings[b].finisher; finisher != nil && p.entries[b] != nil {
			if err := finisher.Finish(ctx); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", p.bindings[b].name, err))
			}
		}
	}
	return errors.Join(errs...)
}

// withGrace returns a context that ends a while after its parent does.
func withGrace(parent context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() {
		select {
		case <-time.After(grace):
			cancel(context.Cause(parent))
		case <-ctx.Done():
		}
	})
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

type timeoutError time.Duration

func (e timeoutError) Error() string { return "timed out after " + time.Duration(e).String() }
