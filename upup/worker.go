package upup

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// Readiness is asked often, because targets answer it from memory. A failed write is a real request.
const (
	firstProbeDelay, lastProbeDelay = 5 * time.Millisecond, 200 * time.Millisecond
	firstRetryDelay, lastRetryDelay = 100 * time.Millisecond, 5 * time.Second
	// Many steps that wait are each asked less often. Otherwise the cost would grow with their number times their wait.
	probeInterval, longestProbeDelay = time.Millisecond, 3 * time.Second
)

// queue is the work that one target could do now. In writes, a member of a bundle stands for all of it.
type queue struct{ writes, probes nodeQueue }

type nodeQueue []*node

func (f *nodeQueue) push(n *node) { *f = append(*f, n) }

func (f *nodeQueue) pop() *node {
	n := (*f)[0]
	*f = (*f)[1:]
	return n
}

// startWorker starts a worker if work is queued and the limit allows. Each worker starts the next, once it has taken
// its own.
func (r *run) startWorker() {
	if r.workers < r.opts.Parallelism && r.next() != nil {
		r.workers++
		r.working.Go(r.work)
	}
}

// next returns a queue with work in it. Targets take turns, so that a large one does not starve the others.
func (r *run) next() *queue {
	for range r.queues {
		r.turn = (r.turn + 1) % len(r.queues)
		if q := &r.queues[r.turn]; len(q.writes)+len(q.probes) > 0 && r.live.Err() == nil {
			return q
		}
	}
	return nil
}

func (r *run) work() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for q := r.next(); q != nil; q = r.next() {
		if len(q.probes) > 0 {
			r.probe(q.probes.pop())
		} else {
			r.write(r.takeBatch(&q.writes))
		}
	}
	r.workers--
}

// unlocked makes a call into a target for some nodes, and returns whether it was cut short.
func (r *run) unlocked(nodes []*node, call func(context.Context)) (cut bool) {
	turn, ctx := r.turn, r.clockOf(nodes[0]).calls
	r.startWorker()
	r.turn = turn
	for _, n := range nodes {
		n.inCall = true
	}
	r.mu.Unlock()
	call(ctx)
	r.mu.Lock()
	for _, n := range nodes {
		n.inCall = false
	}
	return ctx.Err() != nil
}

func (r *run) takeBatch(writes *nodeQueue) []*node {
	var batch []*node
	for size := r.plan.bindings[(*writes)[0].binding].batchSize; len(*writes) > 0 && len(batch) < size; {
		n := writes.pop()
		if n.ended { // Its time ran out in the queue.
			continue
		}
		if n.bundle == nil {
			batch = append(batch, n)
			continue
		}
		for _, member := range n.bundle.members {
			if !member.written && !member.ended {
				batch = append(batch, member)
			}
		}
	}
	return batch
}

func (r *run) write(batch []*node) {
	if len(batch) == 0 {
		return
	}
	changes := make([]*entry, len(batch))
	for i, n := range batch {
		if n.source != nil {
			n.input = n.source.output
		}
		changes[i], n.tried = n.entry, true
		if n.state == "" {
			r.report(n, Started, nil)
		}
	}
	var errs []error
	cut := r.unlocked(batch, func(ctx context.Context) {
		errs = r.plan.bindings[batch[0].binding].apply(ctx, changes)
	})

	var retried *bundle
	pause := rand.Float64() // one for the batch, so that it comes back as one
	for i, n := range batch {
		retry, transient := errors.AsType[*retryError](errs[i])
		switch {
		case n.ended: // Its bundle's time has run out.
		case errs[i] == nil:
			r.wrote(n)
		case transient:
			r.report(n, Retrying, errs[i])
			if n.bundle == nil || n.bundle != retried {
				retried = n.bundle
				delay := backoff(n.attempts, firstRetryDelay, lastRetryDelay)
				r.later(n, &r.queues[n.binding].writes, max(retry.delay, delay+time.Duration(pause*float64(delay)/4)))
			}
		default:
			r.fail(n, errs[i], cut)
		}
	}
}

func (r *run) probe(n *node) {
	if n.ended { // Its time ran out in the queue.
		return
	}
	var output []string
	var err error
	cut := r.unlocked([]*node{n}, func(ctx context.Context) {
		output, err = r.plan.bindings[n.binding].ready(ctx, n.entry)
	})

	retry, transient := errors.AsType[*retryError](err)
	switch {
	case err == nil:
		n.output = output
		r.end(n, Done, nil)
	case n.readiness == checkedOnce:
		n.group.unready = &node{entry: n.entry, err: err}
		r.end(n, Done, nil)
	case transient:
		r.report(n, Waiting, err)
		inTurn := min(time.Duration(r.waiting)*probeInterval, longestProbeDelay)
		r.later(n, &r.queues[n.binding].probes,
			max(retry.delay, inTurn, backoff(n.attempts, firstProbeDelay, lastProbeDelay)))
	default:
		r.fail(n, err, cut)
	}
}

func (r *run) fail(n *node, err error, cut bool) {
	switch expired := r.clockOf(n).expired; {
	case n.lifecycle.excuses(err):
		r.end(n, Excused, err)
	case !cut:
		r.end(n, Failed, err)
	case n.state != Waiting && n.state != Retrying:
		r.end(n, Interrupted, err)
	// Otherwise the last real reason says more. After a cancellation, endRemaining gives it.
	case expired != nil:
		r.timeOut(n, expired)
	case r.live.Err() == nil: // It shared its call with an addon whose time is up.
		r.end(n, Failed, n.stoppedBy(err))
	}
}

// later queues a node again after a pause, which holds no worker.
func (r *run) later(n *node, into *nodeQueue, delay time.Duration) {
	if !r.admit(n) {
		return
	}
	n.attempts++
	n.timer = time.AfterFunc(delay, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !n.ended {
			r.enqueue(n, into)
			r.startWorker()
		}
	})
}

func backoff(attempts int, first, last time.Duration) time.Duration {
	return min(first<<min(attempts, 16), last)
}
