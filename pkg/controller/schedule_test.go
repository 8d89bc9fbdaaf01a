package controller

import (
	"errors"
	"testing"
	"time"
)

func wantTaken(t *testing.T, s *schedule, now, wantDue time.Time, wantDNS bool) {
	t.Helper()
	if due, dns := s.take(now); !due.Equal(wantDue) || dns != wantDNS {
		t.Fatalf("at %s a pass is due at %s, with the zone: %t; want %s, %t", now, due, dns, wantDue, wantDNS)
	}
}

func TestTheZoneIsListedOnlyWhenItIsDue(t *testing.T) {
	s, now := newSchedule(), time.Now()
	later := now.Add(time.Minute)
	s.passAt(later, true)
	s.passAt(now, false)
	wantTaken(t, s, now, now, false)
	wantTaken(t, s, now, later, false)
	wantTaken(t, s, later, later, true)
	wantTaken(t, s, later, time.Time{}, false)
}

func TestTheZoneWaitsOutAnOutage(t *testing.T) {
	s, now := newSchedule(), time.Now()
	s.setOutage(errors.New("down"))
	s.passAt(now, true)
	wantTaken(t, s, now, now, false)
	wantTaken(t, s, now, time.Time{}, false)
	s.setOutage(nil)
	wantTaken(t, s, now, now, true)
}

func TestOnlyADeletionCutsARestShort(t *testing.T) {
	s, now := newSchedule(), time.Now()
	s.passSoon() // while the plan runs
	s.rest(time.Minute)
	if due, _ := s.take(now); due.Sub(now) < 9*time.Minute {
		t.Errorf("after a plan of a minute, the next is due in %s", due.Sub(now))
	}
	s.passAt(now, false)
	wantTaken(t, s, now, now, false)
	wantTaken(t, s, now, time.Time{}, false)
}
