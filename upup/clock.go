package upup

import (
	"context"
	"time"
)

// clock measures how long an addon has had a step under way. It stands still while all that is left of the addon waits
// for others, so a slow addon does not use up the time of those that come after it. The run's mutex guards it.
type clock struct {
	limit, used time.Duration
	since       time.Time
	timer       *time.Timer
	// started lists the nodes that have ever been queued, and running counts those of them that have not ended.
	started []*node
	running int
	// expired is set once the time is up.
	expired error
	// calls is the context of calls into targets. It outlasts both the time and the run by the grace period.
	calls  context.Context
	cancel context.CancelCauseFunc
}

type timeoutError time.Duration

func (e timeoutError) Error() string { return "timed out after " + time.Duration(e).String() }

func (r *run) clockOf(n *node) *clock {
	c := r.clocks[n.meta.Addon]
	if c == nil {
		c = &clock{limit: r.opts.Timeout}
		if limit := r.opts.AddonTimeouts[n.meta.Addon]; limit > 0 {
			c.limit = limit
		}
		c.calls, c.cancel = context.WithCancelCause(r.calls)
		r.clocks[n.meta.Addon] = c
	}
	return c
}

// enqueue hands a node to the workers, unless its addon's time is up.
func (r *run) enqueue(n *node, into *nodeQueue) {
	if r.admit(n) {
		into.push(n)
	}
}

// admit has a node's clock run until the node ends. If the time is up, it ends the node and returns false.
func (r *run) admit(n *node) bool {
	if n.ended {
		return false
	}
	c := r.clockOf(n)
	if c.expired != nil {
		r.timeOut(n, c.expired)
		return false
	}
	if n.clock == nil {
		n.clock, c.started = c, append(c.started, n)
		if c.running++; c.running == 1 && c.limit > 0 {
			c.since, c.timer = time.Now(), time.AfterFunc(c.limit-c.used, func() { r.expire(c) })
		}
	}
	return true
}

// release notes that one of the clock's nodes has ended.
func (c *clock) release() {
	if c.running--; c.running == 0 && c.timer != nil {
		c.timer.Stop()
		c.used += time.Since(c.since)
	}
}

// expire ends what an addon has under way. A node that is in a call ends when the call returns.
func (r *run) expire(c *clock) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.running == 0 || c.expired != nil || r.live.Err() != nil {
		return
	}
	c.expired = timeoutError(c.limit)
	time.AfterFunc(r.opts.Grace, func() { c.cancel(c.expired) })
	for _, n := range c.started {
		if !n.ended && !n.inCall {
			r.timeOut(n, c.expired)
		}
	}
	r.startWorker()
}

// timeOut fails a node that was being waited for or retried, with its last reason. Any other is interrupted.
func (r *run) timeOut(n *node, timeout error) {
	if n.state != Waiting && n.state != Retrying {
		r.endWithBundle(n, Interrupted, timeout)
		return
	}
	if n.group != nil && n.state == Waiting && !n.removes() {
		n.group.unready = n
	}
	r.endWithBundle(n, Failed, n.stoppedBy(timeout))
}

// endWithBundle also ends the unwritten members of the node's bundle, since the node stands for them in the queue.
func (r *run) endWithBundle(n *node, state State, err error) {
	if r.end(n, state, err); n.bundle != nil && !n.written {
		for _, member := range n.bundle.members {
			if !member.written && !member.inCall {
				r.end(member, state, err)
			}
		}
	}
}
