package scaleway

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/clusterctl/clusterctl/internal/dnsapi"
	"github.com/clusterctl/clusterctl/upup"
)

// rollBack takes back what this run wrote for the units that failed for good, and nothing else.
//
// That also settles a race. A run that reads back someone else's write beside its own withdraws, and looks again: if
// the other has withdrawn too, it starts over after a random pause. So the last to withdraw never leaves a name empty.
func (w *writer) rollBack(ctx context.Context, units []*unit) {
	units = slices.DeleteFunc(slices.Clone(units), func(u *unit) bool {
		written := slices.ContainsFunc(u.changes, func(c *change) bool { return w.journalOf(c).before != nil })
		return !written || u.err == nil || dnsapi.IsTransient(u.err)
	})
	for _, u := range units {
		for _, c := range u.changes {
			w.journalOf(c).failure = u.err
		}
	}
	err := w.undoAll(ctx, units)
	pause := rand.N(time.Second)
	for _, u := range units {
		if w.live == nil || len(w.undo(u)) > 0 {
			u.err = fmt.Errorf("%w; the part that was written could not be taken back: %s", u.err, err.Error())
			if dnsapi.IsTransient(err) {
				u.err = upup.Retry(u.err)
			}
			continue
		}
		for _, c := range u.changes {
			log := w.journalOf(c)
			log.before, log.failure = nil, nil
			clear(log.touched)
		}
		if errors.Is(u.err, errConflict) {
			if u.err = nil; w.unfinished([]*unit{u}) != nil {
				u.err = upup.RetryAfter(pause, errors.New("another run wrote it at the same moment"))
			}
		}
	}
}

// undoAll returns the last thing that went wrong, which matters only if something is left to undo.
func (w *writer) undoAll(ctx context.Context, units []*unit) error {
	failure := errStoredOther
	for round := 0; len(units) > 0; round++ {
		if round > 0 || w.live == nil {
			var err error
			if w.live, err = w.read(ctx); err != nil {
				return err
			}
		}
		var requests []edits
		for _, u := range units {
			if e := w.undo(u); len(e) > 0 {
				requests = append(requests, e)
			}
		}
		if len(requests) == 0 || round == writeRounds {
			break
		}
		if round == 0 { // later each goes alone, so that one rejection does not hold up the rest
			requests = []edits{slices.Concat(requests...)}
		}
		for _, request := range requests {
			if _, err := w.client.Write(ctx, w.zone, request); err != nil {
				if failure = err; !dnsapi.IsRejected(err) {
					break
				}
			}
		}
	}
	return failure
}

func (w *writer) undo(u *unit) (e edits) {
	for _, c := range slices.Backward(u.changes) {
		if log := w.journalOf(c); log.before != nil {
			e = append(e, log.undo(w.live)...)
		}
	}
	return e
}
