package controller

import (
	"cmp"
	"fmt"
	"maps"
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

// backoff has the times of each address's recent repairs.
type backoff struct{ repairs map[upup.Key][]time.Time }

func (b *backoff) note(address upup.Key, now time.Time) {
	b.repairs[address] = append(b.repairs[address], now)
}

func (b *backoff) forget(now time.Time) {
	for address, times := range b.repairs {
		b.repairs[address] = slices.DeleteFunc(times, func(t time.Time) bool { return now.Sub(t) > memory })
	}
	maps.DeleteFunc(b.repairs, func(_ upup.Key, times []time.Time) bool { return len(times) == 0 })
}

// delay says until when a step's repair is put off, and why. It gives no reason if it is not.
func (b *backoff) delay(step *upup.Step, now time.Time) (until time.Time, reason string) {
	times := b.repairs[step.Address]
	if len(times) < freeRepairs {
		return time.Time{}, ""
	}
	const mostDoublings = 5
	until = times[len(times)-1].Add(min(firstDelay<<min(len(times)-freeRepairs, mostDoublings), longestDelay))
	if !now.Before(until) {
		return time.Time{}, ""
	}
	var manager string
	for _, field := range step.Fields {
		manager = cmp.Or(manager, field.Manager)
	}
	return until, fmt.Sprintf("%s keeps undoing its repair, so the controller backs off: %d were tried, and the next is at %s",
		cmp.Or(manager, "something"), len(times), until.UTC().Format(time.RFC3339))
}
