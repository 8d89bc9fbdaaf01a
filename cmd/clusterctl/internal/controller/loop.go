package controller

import (
	"context"
	"sync"
	"time"

	"github.com/clusterctl/clusterctl/internal/kubeapi"
	"github.com/clusterctl/clusterctl/internal/lease"
	"github.com/clusterctl/clusterctl/upup"
)

// loop is one term of leadership. Only the methods that ask for a pass may be called beside run.
type loop struct {
	*controller
	leadership *lease.Lease
	held       *held // nil while there is nothing to hold
	stopHeld   func()
	backoff    *backoff
	findings   map[string][]finding // by target
	// What has been logged, so that it is not again while it lasts.
	waiting string
	logged  map[upup.Key]string

	mu      sync.Mutex
	due     time.Time // zero if no pass is asked for
	dnsDue  bool
	dnsErr  error // of the last listing of the zone
	ended   time.Time
	took    time.Duration
	changed chan struct{}
}

func newLoop(c *controller, leadership *lease.Lease) *loop {
	return &loop{
		controller: c, leadership: leadership, stopHeld: func() {}, backoff: &backoff{repairs: map[upup.Key][]time.Time{}},
		findings: map[string][]finding{}, changed: make(chan struct{}, 1),
	}
}

// passAt asks for a pass no later than a moment.
func (l *loop) passAt(moment time.Time, dns bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dnsDue = l.dnsDue || dns; l.due.IsZero() || moment.Before(l.due) {
		l.due = moment
	}
	select {
	case l.changed <- struct{}{}:
	default:
	}
}

// passNow waits only for events that come together, as with a `kubectl delete` of many.
func (l *loop) passNow(dns bool) { l.passAt(time.Now().Add(100*time.Millisecond), dns) }

// passSoon is for a change that is most likely a status. However many there are, passes take a tenth of the time.
func (l *loop) passSoon() {
	l.mu.Lock()
	rested := l.ended.Add(10 * l.took)
	l.mu.Unlock()
	l.passAt(time.Now().Add(max(time.Second, time.Until(rested))), false)
}

func (l *loop) run(ctx context.Context) {
	var watching sync.WaitGroup
	defer watching.Wait()
	defer func() { l.stopHeld() }()
	l.watchRuns(ctx, &watching)
	watching.Go(func() { l.passAtIntervals(ctx) })
	const firstRetry, lastRetry = time.Second, 30 * time.Second
	for retry := firstRetry; ; {
		dns, ok := l.await(ctx)
		if !ok {
			return
		}
		began := time.Now()
		done, err := l.pass(ctx, dns)
		l.mu.Lock()
		l.ended, l.took, l.dnsDue = time.Now(), time.Since(began), l.dnsDue || dns && !done
		l.mu.Unlock()
		switch {
		case ctx.Err() != nil:
		case err != nil:
			l.metrics.errors.Inc()
			l.Log.Error("The pass failed", "error", err, "retry", retry)
			l.passAt(time.Now().Add(retry), false)
			retry = min(2*retry, lastRetry)
		default:
			retry = firstRetry
		}
	}
}

// passAtIntervals finds what no watch tells, and shows that the controller is alive.
func (l *loop) passAtIntervals(ctx context.Context) {
	for l.passNow(false); kubeapi.Sleep(ctx, 5*time.Minute); {
		l.passNow(true)
	}
}

// await returns when a pass is due, and whether that is to cover the zone too.
func (l *loop) await(ctx context.Context) (dns, ok bool) {
	for {
		var timer <-chan time.Time
		l.mu.Lock()
		if !l.due.IsZero() && time.Until(l.due) <= 0 {
			// While Scaleway is down, a pass that waited for it would hold up the objects' repairs.
			dns = l.dnsDue && l.dnsErr == nil
			l.due, l.dnsDue = time.Time{}, l.dnsDue && !dns
			l.mu.Unlock()
			return dns, ctx.Err() == nil
		} else if !l.due.IsZero() {
			timer = time.After(time.Until(l.due))
		}
		l.mu.Unlock()
		select {
		case <-ctx.Done():
			return false, false
		case <-l.changed:
		case <-timer:
		}
	}
}
