package scaleway

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/clusterctl/clusterctl/internal/dnsapi"
	"github.com/clusterctl/clusterctl/pkg/dnsname"
	"github.com/clusterctl/clusterctl/upup"
)

const (
	// writeRounds is how often a batch is written before we conclude that the server stores something else.
	writeRounds = 3
	// rejectionsInARow is when we conclude that the server rejects everything, and stop looking for culprits.
	rejectionsInARow = 16
)

// writer brings the zone in line with one batch. What it sends always follows from the latest listing, never from
// what it sent before, so a lost reply or a half-applied request cannot lead to a duplicate.
type writer struct {
	*Target
	live       *zone
	broken     error // once set, nothing more is sent
	rejections int
}

// unit is what succeeds or fails as one: a change, or a bundle with its deletions first.
type unit struct {
	changes []*change
	err     error
}

func (w *writer) apply(ctx context.Context, batch []change) []error {
	var units []*unit
	unitOf, bundles := make([]*unit, len(batch)), map[string]*unit{}
	for i := range batch {
		u := bundles[batch[i].Bundle]
		if u == nil || batch[i].Bundle == "" {
			u = &unit{}
			units, bundles[batch[i].Bundle] = append(units, u), u
		}
		u.changes, unitOf[i] = append(u.changes, &batch[i]), u
	}
	w.refresh(ctx)
	w.converge(ctx, units)
	errs := make([]error, len(batch))
	for i, u := range unitOf {
		errs[i] = u.err
	}
	return errs
}

func (w *writer) refresh(ctx context.Context) {
	if w.broken != nil {
		return
	}
	var err error
	if w.live, err = w.read(ctx); err != nil {
		w.broken = dnsapi.Retryable(err)
	}
}

func (w *writer) converge(ctx context.Context, units []*unit) {
	var failure error
	for round := 0; ; round++ {
		var request edits
		if units, request = w.unfinished(units); len(units) == 0 {
			return
		}
		switch {
		case w.broken != nil:
			fail(units, w.broken)
		case dnsapi.IsRejected(failure) && len(units) > 1:
			w.converge(ctx, units[:len(units)/2])
			w.converge(ctx, units[len(units)/2:])
		case failure != nil:
			w.giveUp(ctx, units, failure)
		case round == writeRounds:
			fail(units, errors.New("after writing it, the zone holds something else: run the plan again to see what"))
		default:
			if failure = w.client.Write(ctx, w.zone, request); failure == nil {
				w.rejections = 0
			}
			sent := len(units)
			w.refresh(ctx)
			if units, _ = w.unfinished(units); len(units) < sent && dnsapi.IsRejected(failure) {
				// Some of it went in, so what is left has not been judged on its own.
				failure, round, w.rejections = nil, round-1, 0
			}
			continue
		}
		return
	}
}

func fail(units []*unit, err error) {
	for _, u := range units {
		u.err = err
	}
}

// giveUp ends the units with the server's error. If that is final, it takes back those that went in by half.
func (w *writer) giveUp(ctx context.Context, units []*unit, failure error) {
	err := dnsapi.Retryable(failure)
	if !dnsapi.IsTransient(failure) {
		var request edits
		for _, u := range units {
			request = append(request, w.undo(u)...)
		}
		if len(request) > 0 {
			if undoErr := w.client.Write(ctx, w.zone, request); undoErr != nil {
				err = fmt.Errorf("%w; the part that was written could not be taken back: %s", err, undoErr.Error())
			}
			w.refresh(ctx)
		}
	}
	fail(units, err)
	if !dnsapi.IsRejected(failure) {
		w.broken = err
	} else if w.rejections++; w.rejections == rejectionsInARow {
		w.broken = fmt.Errorf("not tried on its own, after %d changes in a row were rejected: %w", rejectionsInARow, failure)
	}
}

// unfinished returns the units that the zone does not satisfy yet, and the request that would.
func (w *writer) unfinished(units []*unit) (left []*unit, request edits) {
	if w.live == nil {
		return units, nil
	}
	for _, u := range units {
		var needed edits
		for _, c := range u.changes {
			e, err := w.editsFor(c)
			needed, u.err = append(needed, e...), errors.Join(u.err, err)
		}
		if u.err == nil && len(needed) > 0 {
			left, request = append(left, u), append(request, needed...)
		}
	}
	return left, request
}

var errConflict = errors.New("someone changed the live record after the plan was made: plan again")

// editsFor returns what a change still needs. It fails if that would touch anything that the plan did not show.
func (w *writer) editsFor(c *change) (edits, error) {
	key, isCompanion := c.Task.key().companionOf()
	if !isCompanion {
		key = c.Task.key()
	}
	live, planned := w.live.set(key), w.planned.set(key)
	switch {
	case isCompanion && live.marked() && live.exists() && !planned.exists():
		return nil, errConflict
	case isCompanion:
		return remove(live.marks...), nil
	case c.Task.Placeholder && w.live.addressAt(key.name) != nil && !live.isDoubledPlaceholder():
		return nil, nil
	case c.Action == upup.Delete && !live.exists():
		return remove(live.marks...), nil
	}
	if reason := w.live.whyForeign(live); reason != "" {
		return nil, fmt.Errorf("%w (%s)", errConflict, reason)
	}
	if c.Action == upup.Delete {
		if !w.live.owns(live) || !live.holdsOnly(planned.values()) {
			return nil, errConflict
		}
		return remove(slices.Concat(live.records, live.marks)...), nil
	}
	want, err := resolve(c)
	if err != nil {
		return nil, err
	}
	if want.Values == nil {
		return nil, errors.New("it has no values")
	}
	known := planned.values()
	if live.marked() {
		known = append(known, want.Values...)
	}
	if !live.holdsOnly(known) || live.exists() && !live.marked() && !c.Adopts || w.newCNAMEConflict(key) {
		return nil, errConflict
	}
	return live.editsTo(want, w.owner), nil
}

func (s *recordSet) holdsOnly(values []string) bool {
	return !slices.ContainsFunc(s.records, func(r record) bool { return !slices.Contains(values, r.value) })
}

// isDoubledPlaceholder reports whether two runs at once have both written the placeholder.
func (s *recordSet) isDoubledPlaceholder() bool {
	return len(s.records)+len(s.marks) > 2 && s.exists() && s.marked() && s.holdsOnly([]string{PlaceholderAddress})
}

// newCNAMEConflict reports whether someone else has, since the plan, made a set that key's cannot stand beside.
func (w *writer) newCNAMEConflict(key setKey) bool {
	return slices.ContainsFunc(w.live.named[key.name], func(other *recordSet) bool {
		return other.kind != key.kind && (other.kind == dnsname.CNAME || key.kind == dnsname.CNAME) && !w.planned.set(other.setKey).exists()
	})
}

// undo returns what puts a unit's sets back as the plan found them.
func (w *writer) undo(u *unit) edits {
	var e edits
	for _, c := range slices.Backward(u.changes) {
		live, planned := w.live.set(c.Task.key()), w.planned.set(c.Task.key())
		before := planned.task(w.zone)
		switch {
		case len(live.marks) == len(planned.marks) && slices.Equal(live.values(), before.Values):
		case planned.marked():
			e = append(e, live.editsTo(before, w.owner)...)
		default:
			e = slices.Concat(e, live.valueEdits(before), remove(live.marks...))
		}
	}
	return e
}
