package controller

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/clusterctl/clusterctl/upup"
)

// A repair in a fight succeeds, so errors cannot tell of one. Repairs are counted instead, and forgotten with time.
const (
	memory       = 30 * time.Minute
	freeRepairs  = 3
	firstDelay   = 10 * time.Second
	longestDelay = 5 * time.Minute
)

// backoff has each address's recent repairs.
type backoff map[upup.Key][]attempt

type attempt struct {
	at  time.Time
	err error // nil if it was written
}

func (b backoff) note(address upup.Key, now time.Time, err error) {
	b[address] = append(b[address], attempt{now, err})
}

func (b backoff) forget(now time.Time) {
	for address, attempts := range b {
		if b[address] = slices.DeleteFunc(attempts, func(a attempt) bool {
			return now.Sub(a.at) > memory
		}); len(b[address]) == 0 {
			delete(b, address)
		}
	}
}

// delay says until when a step's repair is put off, and why. It gives no reason if it is not.
func (b backoff) delay(step *upup.Step, now time.Time) (until time.Time, reason string) {
	attempts := b[step.Address]
	if len(attempts) < freeRepairs {
		return time.Time{}, ""
	}
	const mostDoublings = 5
	last := attempts[len(attempts)-1]
	until = last.at.Add(min(firstDelay<<min(len(attempts)-freeRepairs, mostDoublings), longestDelay))
	if !now.Before(until) {
		return time.Time{}, ""
	}
	backsOff := fmt.Sprintf("so the controller backs off: %d were tried, and the next is at %s", len(attempts),
		until.UTC().Format(time.RFC3339))
	if last.err != nil {
		return until, fmt.Sprintf("its repair fails, %s: %v", backsOff, last.err)
	}
	var manager string
	for _, field := range step.Fields {
		manager = cmp.Or(manager, field.Manager)
	}
	return until, fmt.Sprintf("%s keeps undoing its repair, %s", cmp.Or(manager, "something"), backsOff)
}
