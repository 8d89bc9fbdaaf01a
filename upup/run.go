package upup

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// run moves a schedule's nodes from state to state. Its methods are called with mu held.
type run struct {
	*schedule
	opts ExecuteOptions

	mu      sync.Mutex
	live    context.Context // while it lasts, new work may start
	calls   context.Context // for calls into targets; outlasts live by the grace period
	open    int             // nodes that have not ended
	trouble []*node         // by binding: the first node that did not succeed
	idle    chan struct{}   // closed when all nodes have ended

	queues  []queue // by binding
	turn    int     // the binding whose queue is served next
	workers int
	working sync.WaitGroup
}

func newRun(s *schedule, opts ExecuteOptions) *run {
	return &run{
		schedule: s, opts: opts, idle: make(chan struct{}),
		trouble: make([]*node, len(s.nodes)), queues: make([]queue, len(s.nodes)),
	}
}

// until runs the schedule until all nodes have ended or ctx does.
func (r *run) until(ctx context.Context) {
	calls, cancel := withGrace(ctx, r.opts.Grace)
	defer cancel()
	r.live, r.calls = ctx, calls

	r.mu.Lock()
	r.begin()
	r.mu.Unlock()
	select {
	case <-r.idle:
	case <-ctx.Done():
	}
	// Workers are only added under the lock, and not once ctx has ended, so after this none can join.
	r.mu.Lock()
	stop := context.Cause(ctx)
	r.mu.Unlock()
	r.working.Wait()

	r.mu.Lock()
	defer r.mu.Unlock()
	r.abandon(stop)
}

func (r *run) begin() {
	var roots []*node
	note := func(n *node) {
		r.open++
		if n.pending == 0 {
			roots = append(roots, n)
		}
	}
	for n := range r.all {
		note(n)
		if n.step.Err != nil && r.trouble[n.binding] == nil {
			r.trouble[n.binding] = n
		}
	}
	for _, barrier := range r.barriers {
		note(barrier)
	}
	if r.open == 0 {
		close(r.idle)
	}
	for _, n := range roots {
		r.start(n)
	}
	r.hire()
}

// start decides what becomes of a node once all that it waits for has happened.
func (r *run) start(n *node) {
	switch {
	case n.ended:
	case n.entry == nil:
		r.end(n, Done, nil)
	case n.step.Err != nil:
		r.end(n, Failed, n.step.Err)
	case n.blocked != nil && n.blocked.state == Interrupted:
		r.end(n, Interrupted, fmt.Errorf("not started: it waits for %s", n.blocked.step.Address))
	case n.blocked != nil:
		r.end(n, Skipped, fmt.Errorf("it depends on %s, which failed", n.blocked.step.Address))
	case !n.changes():
		r.wrote(n)
	case r.holds(n):
		r.end(n, Held, n.held)
	case n.bundle == nil:
		r.queues[n.binding].writes.push(n)
	default:
		if n.bundle.pending--; n.bundle.pending == 0 {
			r.queues[n.binding].writes.push(n)
		}
	}
}

func (r *run) holds(n *node) bool {
	switch {
	case n.held != nil || !n.prunes():
	case n.group.unready != nil:
		n.held = fmt.Errorf("%s is not ready: %s: %w", n.meta.Group, n.group.unready.step.Address, n.group.unready.err)
	case r.trouble[n.binding] != nil:
		n.held = fmt.Errorf("%s did not succeed", r.trouble[n.binding].step.Address)
	}
	return n.held != nil
}

// wrote records that a node's change is in place, and goes on to its readiness.
func (r *run) wrote(n *node) {
	n.written, n.attempts = true, 0
	r.release(n.onWritten, nil)
	if n.readiness == unasked {
		r.end(n, Done, nil)
	} else {
		r.queues[n.binding].probes.push(n)
	}
}

func (r *run) end(n *node, state State, err error) {
	if n.ended {
		return
	}
	n.ended = true
	if n.timer != nil {
		n.timer.Stop()
	}
	var culprit *node
	if state != Done && state != Excused {
		culprit = n
		if n.blocked != nil && state == Skipped {
			culprit = n.blocked
		}
		if r.trouble[n.binding] == nil && (n.changes() || state == Failed) {
			r.trouble[n.binding] = culprit
		}
	}
	r.report(n, state, err)
	if culprit != nil && n.bundle != nil && n.bundle.pending > 0 {
		for _, member := range n.bundle.members {
			member.blocked = culprit
			r.start(member)
		}
	}
	if !n.written {
		r.release(n.onWritten, culprit)
	}
	r.release(n.onReady, culprit)
	r.release(n.onEnded, nil)
	if r.open--; r.open == 0 {
		close(r.idle)
	}
}

func (r *run) release(waiters []*node, culprit *node) {
	for _, n := range waiters {
		if n.blocked == nil {
			n.blocked = culprit
		}
		if n.pending--; n.pending == 0 {
			r.start(n)
		}
	}
}

// report moves a node to a state, and tells the observer if that is news.
func (r *run) report(n *node, state State, err error) {
	silent := !n.changes() && n.state == "" && state != Waiting && state != Failed
	repeat := state == n.state && (err == nil || err.Error() == n.err.Error())
	n.state, n.err = state, err
	if r.opts.Observe != nil && !silent && !repeat {
		r.opts.Observe(n.event())
	}
}

// abandon ends what is still open after a cancellation or the timeout. What was being waited for goes first, so that
// its dependants name it.
func (r *run) abandon(stop error) {
	_, timedOut := errors.AsType[timeoutError](stop)
	for n := range r.all {
		if n.ended || n.state != Waiting && n.state != Retrying {
			continue
		}
		state := Interrupted
		if timedOut {
			state = Failed
			if n.group != nil && n.state == Waiting && n.step.Action != Delete {
				n.group.unready = n
			}
		}
		r.end(n, state, fmt.Errorf("%w: %w", stop, n.err))
	}
	for n := range r.all {
		r.end(n, Interrupted, stop)
	}
}
