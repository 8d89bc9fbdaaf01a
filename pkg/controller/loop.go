package controller

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/lease"
	"github.com/clusterctl/clusterctl/upup"
)

// loop is one term of leadership. Beside run, only its controller and its schedule may be used.
type loop struct {
	*controller
	*schedule
	leadership  *lease.Lease
	desired     *desiredRevision // nil while there is nothing to hold
	stopWatches func()
	backoff     backoff
	findings    map[string][]finding // by target
	// dnsFailure is that of the last pass that covered the zone. A pass without the zone does not make it good.
	dnsFailure error
	// What has been logged, so that it is not again while it lasts.
	waiting string
	logged  map[upup.Key]string
}

func newLoop(c *controller, leadership *lease.Lease) *loop {
	return &loop{controller: c, schedule: newSchedule(), leadership: leadership, stopWatches: func() {},
		backoff: backoff{}, findings: map[string][]finding{}}
}

func (l *loop) run(ctx context.Context) {
	var watching sync.WaitGroup
	defer watching.Wait()
	defer l.release()
	l.watchRuns(ctx, &watching)
	watching.Go(func() { l.passAtIntervals(ctx) })
	const firstRetry, lastRetry = time.Second, 30 * time.Second
	for retry := firstRetry; ; {
		dns, ok := l.await(ctx)
		if !ok {
			return
		}
		waiting, err := l.pass(ctx, dns)
		if ctx.Err() != nil {
			return
		}
		if dns {
			l.dnsFailure = err
		}
		if err != nil {
			l.metrics.errors.Inc()
			l.Log.Error("The pass failed", "error", err, "retry", retry)
			l.passAt(time.Now().Add(retry), dns)
			retry = min(2*retry, lastRetry)
		} else if l.dnsFailure == nil {
			retry = firstRetry
		}
		l.publish(ctx, cmp.Or(waiting, l.trouble(err)))
	}
}

// trouble says what kept a pass from holding all of the cluster, or returns "".
func (l *loop) trouble(err error) string {
	if outage := l.zoneOutage(); err == nil && outage != nil {
		return fmt.Sprintf("the zone cannot be listed: %v", outage)
	}
	if err = cmp.Or(err, l.dnsFailure); err != nil {
		return fmt.Sprintf("a pass failed, and is tried again: %v", err)
	}
	return ""
}

// passAtIntervals finds what no watch tells, and shows that the controller is alive.
func (l *loop) passAtIntervals(ctx context.Context) {
	for l.passNow(false); kubeapi.Sleep(ctx, 5*time.Minute); {
		l.passNow(true)
	}
}
