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
	// Timeout bounds the time for which each addon has a step under way. The tasks that are in no addon count as one.
	// Zero means no bound. AddonTimeouts gives some addons another.
	Timeout       time.Duration
	AddonTimeouts map[string]time.Duration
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

// Execute makes the plan's changes, each as soon as its dependencies allow. A plan can be executed once. The error is
// only ever [ErrRefused], before any change; all else is in the result.
//
// A step goes through these states, and ends in exactly one:
//
//	pending ──▶ Started ──(written)──▶ Waiting ──(ready)──▶ Done
//	   │         │  ▲                     │
//	   │         ▼  │                     │
//	   │       Retrying                   │
//	   ▼         ▼                        ▼
//	Skipped     Failed, Excused or Interrupted
//	or Held
//
// Waiting is passed over by a step that is ready at once, and Started by one that does not change. A pending step
// may also be Interrupted, or Failed because it could not be evaluated. The executor promises that:
//
//   - a change starts only once its Needs and Input are ready and its After are written. If one of those does not
//     succeed it is Skipped, and unrelated changes go on;
//   - Apply is called again for a change only after it returned a [Retry] error;
//   - a deletion outside a bundle, at a stage of 0 or more, comes after its target's other changes. It is Held if one
//     of those did not succeed, or if the rest of its group is not ready;
//   - an addon's deletions in the first target come after its deletions in the others, and are Held if one of those
//     did not succeed;
//   - nothing starts after a cancellation, and nothing of an addon after its timeout. Calls in flight get the grace
//     period. What was being waited for or retried has Failed at the timeout, and is Interrupted by a cancellation,
//     both with its last reason;
//   - no call into a target outlives Execute, and each evaluated [Finisher] is called, however it went.
func (p *Plan) Execute(ctx context.Context, opts ExecuteOptions) (*Result, error) {
	if p.Refused() {
		return nil, ErrRefused
	}
	if opts.Parallelism <= 0 {
		opts.Parallelism = defaultParallelism
	}
	result := &Result{}
	var lastBegun string
	execute := func(part *Plan, phase []int) {
		s := newSchedule(part, phase, opts.NoWait)
		if result.OK() {
			lastBegun = p.bindings[phase[0]].name
		} else {
			s.holdAll("the deletions in " + lastBegun + " must finish first")
		}
		newRun(s, opts).until(ctx)
		result.Outcomes = s.appendOutcomes(result.Outcomes)
	}
	rest := p
	if p.teardown {
		var first *Plan
		first, rest = p.splitTeardown()
		for b := 1; b < len(p.bindings); b++ {
			if len(first.entries[b]) > 0 {
				execute(first, []int{b})
			}
		}
	}
	for _, phase := range p.phases() {
		execute(rest, phase)
		result.Err = errors.Join(result.Err, p.finish(ctx, phase, opts.Grace))
	}
	return result, nil
}

// splitTeardown takes out what addons have in the later targets, which must go before the addons themselves.
func (p *Plan) splitTeardown() (first, rest *Plan) {
	first, rest = new(*p), new(*p)
	first.entries, rest.entries = make([][]entry, len(p.entries)), make([][]entry, len(p.entries))
	for b, entries := range p.entries {
		for _, e := range entries {
			if b > 0 && e.leavesAddon() {
				first.entries[b] = append(first.entries[b], e)
			} else {
				rest.entries[b] = append(rest.entries[b], e)
			}
		}
	}
	return first, rest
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
