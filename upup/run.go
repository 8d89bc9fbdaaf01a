package upup

import (
	"context"
	"fmt"
	"sync"
)

// run is the executor: it moves a schedule's nodes through the states that [Plan.Execute] describes.
//
// A node counts the events that it waits for. At zero, start ends it or queues it as a write; once written it is
// queued as a probe, if its readiness matters. Workers take from the queues, and a pause is a timer, not a worker.
// end is the only way into a final state, and releases the node's waiters exactly once.
//
// All state is guarded by mu, which every method but until and work expects to be held. It is released only around
// calls into a target.
type run struct {
	*schedule
	opts ExecuteOptions

	mu           sync.Mutex
	live         context.Context // while it lasts, new work may start
	calls        context.Context // for calls into targets; outlasts live by the grace period
	open         int             // nodes that have not ended
	waiting      int             // nodes in the state Waiting
	firstFailure []*node         // by binding: the first node that did not succeed
	idle         chan struct{}   // closed when all nodes have ended

	clocks map[string]*clock // by addon

	queues  []queue // by binding
	turn    int     // the binding whose queue is served next
	workers int
	working sync.WaitGroup
}

func newRun(s *schedule, opts ExecuteOptions) *run {
	return &run{
		schedule: s, opts: opts, idle: make(chan struct{}), clocks: map[string]*clock{},
		firstFailure: make([]*node, len(s.nodes)), queues: make([]queue, len(s.nodes)),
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
	r.endRemaining(stop)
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
		if n.step.Err != nil && r.firstFailure[n.binding] == nil {
			r.firstFailure[n.binding] = n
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
	r.startWorker()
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
		r.enqueue(n, &r.queues[n.binding].writes)
	default:
		if n.bundle.pending--; n.bundle.pending == 0 {
			r.enqueue(n, &r.queues[n.binding].writes)
		}
	}
}

func (r *run) holds(n *node) bool {
	switch {
	case n.held != nil || !n.prunes():
	case n.follows != nil && n.follows.blocked != nil:
		n.held = fmt.Errorf("%s must be deleted first", n.follows.blocked.step.Address)
	case n.group.unready != nil:
		n.held = fmt.Errorf("%s is not ready: %s: %w", n.meta.Group, n.group.unready.step.Address, n.group.unready.err)
	case r.firstFailure[n.binding] != nil:
		n.held = fmt.Errorf("%s did not succeed", r.firstFailure[n.binding].step.Address)
	}
	return n.held != nil
}

// wrote records that a node's change is in place, and goes on to its readiness.
func (r *run) wrote(n *node) {
	n.written, n.attempts = true, 0
	r.release(n.onWritten, nil)
	if n.readiness == notChecked {
		r.end(n, Done, nil)
	} else {
		r.enqueue(n, &r.queues[n.binding].probes)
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
	if n.clock != nil {
		defer n.clock.release() // This comes after its waiters have started, so the clock need not stop in between.
	}
	var cause *node
	if state != Done && state != Excused {
		cause = n
		if n.blocked != nil && state == Skipped {
			cause = n.blocked
		}
		if r.firstFailure[n.binding] == nil && (n.changes() || state == Failed) {
			r.firstFailure[n.binding] = cause
		}
	}
	r.report(n, state, err)
	if cause != nil && n.bundle != nil && n.bundle.pending > 0 {
		for _, member := range n.bundle.members {
			member.blocked = cause
			r.start(member)
		}
	}
	if !n.written {
		r.release(n.onWritten, cause)
	}
	r.release(n.onReady, cause)
	r.release(n.onEnded, nil)
	if r.open--; r.open == 0 {
		close(r.idle)
	}
}

func (r *run) release(waiters []*node, cause *node) {
	for _, n := range waiters {
		if n.blocked == nil {
			n.blocked = cause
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
	if n.state == Waiting {
		r.waiting--
	}
	if n.state, n.err = state, err; state == Waiting {
		r.waiting++
	}
	if r.opts.Observe != nil && !silent && !repeat {
		r.opts.Observe(n.event())
	}
}

// endRemaining ends what is still open after a cancellation. What was being waited for goes first, so that its
// dependants name it.
func (r *run) endRemaining(stop error) {
	for n := range r.all {
		if !n.ended && (n.state == Waiting || n.state == Retrying) {
			r.end(n, Interrupted, n.stoppedBy(stop))
		}
	}
	for n := range r.all {
		r.end(n, Interrupted, stop)
	}
}

// stoppedBy puts the cause of the end before the node's last reason.
func (n *node) stoppedBy(stop error) error { return fmt.Errorf("%w: %w", stop, n.err) }
