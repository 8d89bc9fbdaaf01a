package controller

import (
	"context"
	"sync"
	"time"
)

// schedule says when the next pass is due. It is all that the watches share with the loop.
type schedule struct {
	mu sync.Mutex
	// Each is zero unless such a pass is asked for: one for the objects, one for the zone too, and one that can wait.
	objects, zone, leisurely time.Time
	// rested is the earliest time for one that can wait.
	rested time.Time
	// outage is the error of the last listing of the zone.
	outage  error
	changed chan struct{}
}

func newSchedule() *schedule { return &schedule{changed: make(chan struct{}, 1)} }

// change edits the schedule, and has await look at it again.
func (s *schedule) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	notify(s.changed)
}

// notify leaves a signal in a buffered channel, unless one is there.
func notify(signals chan<- struct{}) {
	select {
	case signals <- struct{}{}:
	default:
	}
}

// earlier takes the zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// passAt asks for a pass no later than a moment.
func (s *schedule) passAt(moment time.Time, dns bool) {
	s.change(func() {
		if s.objects = earlier(s.objects, moment); dns {
			s.zone = earlier(s.zone, moment)
		}
	})
}

// passNow waits only for events that come together, as with a `kubectl delete` of many.
func (s *schedule) passNow(dns bool) { s.passAt(time.Now().Add(100*time.Millisecond), dns) }

// passSoon is for a change that is most likely a status.
func (s *schedule) passSoon() {
	s.change(func() { s.leisurely = earlier(s.leisurely, time.Now().Add(time.Second)) })
}

// rest follows a plan, so that those for passSoon take a tenth of the time, however many changes there are.
func (s *schedule) rest(took time.Duration) {
	s.change(func() { s.rested = time.Now().Add(9 * took) })
}

// setOutage reports whether an outage has begun or ended.
func (s *schedule) setOutage(err error) (turned bool) {
	s.change(func() { turned, s.outage = (err == nil) != (s.outage == nil), err })
	return turned
}

func (s *schedule) zoneOutage() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.outage
}

// take returns when the next pass is due, or zero. If that is by now, it takes the pass off the schedule, and says
// whether it is to cover the zone too.
func (s *schedule) take(now time.Time) (due time.Time, dns bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	zone, leisurely := s.zone, s.leisurely
	if s.outage != nil { // a pass that waited for Scaleway would hold up the objects' repairs
		zone = time.Time{}
	}
	if !leisurely.IsZero() && leisurely.Before(s.rested) {
		leisurely = s.rested
	}
	if due = earlier(s.objects, earlier(zone, leisurely)); due.IsZero() || due.After(now) {
		return due, false
	}
	s.objects, s.leisurely = time.Time{}, time.Time{}
	if dns = !zone.IsZero() && !zone.After(now); dns {
		s.zone = time.Time{}
	}
	return due, dns
}

// await returns when a pass is due, or with ok unset when ctx ends.
func (s *schedule) await(ctx context.Context) (dns, ok bool) {
	for ctx.Err() == nil {
		var timer <-chan time.Time
		now := time.Now()
		if due, dns := s.take(now); due.After(now) {
			timer = time.After(due.Sub(now))
		} else if !due.IsZero() {
			return dns, true
		}
		select {
		case <-ctx.Done():
		case <-s.changed:
		case <-timer:
		}
	}
	return false, false
}
