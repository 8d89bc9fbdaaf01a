package dns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

const (
	// writeRounds is how often a batch is written before we conclude that the server stores something else.
	writeRounds = 4
	// rejectionsInARow is when we conclude that the server rejects everything, and stop looking for culprits.
	rejectionsInARow = 16
)

var errStoredOther = errors.New("the zone does not hold what was just written: plan again to see the difference")

// writer brings the zone in line with one batch. What it sends always follows from the latest listing, never from
// what it sent before, so a lost reply or a half-applied request cannot lead to a duplicate.
type writer struct {
	*zoneTarget
	live       *zone
	broken     error // once set, nothing more is sent
	rejections int
}

// unit is what succeeds or fails as one: a change, or a bundle with its deletions first.
type unit struct {
	changes []*change
	edits   []edits // what each change still needs, by the latest listing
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
		if unitOf[i] = u; isPending(&batch[i]) {
			u.changes, u.err = w.planner.settle(&batch[i])
		} else {
			u.changes = append(u.changes, &batch[i])
		}
	}
	w.refresh(ctx)
	w.converge(ctx, units)
	w.rollBack(ctx, units)
	errs := make([]error, len(batch))
	for i, u := range unitOf {
		errs[i] = retryable(u.err)
	}
	return errs
}

func (w *writer) refresh(ctx context.Context) {
	if w.broken != nil {
		return
	}
	var err error
	if w.live, err = w.read(ctx); err != nil {
		w.broken = err
	}
}

func (w *writer) converge(ctx context.Context, units []*unit) {
	var failure error
	for round := 0; ; round++ {
		if units = w.unfinished(units); len(units) == 0 {
			return
		}
		switch {
		case w.broken != nil:
			fail(units, w.broken)
		case isRejected(failure) && len(units) > 1:
			w.converge(ctx, units[:len(units)/2])
			w.converge(ctx, units[len(units)/2:])
		case failure != nil:
			w.giveUp(units, failure)
		case round == writeRounds:
			fail(units, errStoredOther)
		default:
			if failure = w.send(ctx, units); failure == nil {
				w.rejections = 0
			}
			sent := len(units)
			w.refresh(ctx)
			if units = w.unfinished(units); len(units) < sent && isRejected(failure) {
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

// send writes what the units need in as few requests as it can, and notes that so that it can be taken back.
func (w *writer) send(ctx context.Context, units []*unit) error {
	var request edits
	for _, u := range units {
		for i, c := range u.changes {
			request = append(append(request, u.edits[i]...), w.stillOurs(c, u.edits[i])...)
		}
	}
	stored, err := w.provider.Write(ctx, request)
	if failure := requestError(err); failure.TooLarge && len(units) > 1 {
		if err := w.send(ctx, units[:len(units)/2]); err != nil {
			return err
		}
		return w.send(ctx, units[len(units)/2:])
	} else if failure.Unapplied {
		return err
	}
	reply := newZone(w.name, w.owner, stored)
	for _, u := range units {
		for i, c := range u.changes {
			w.journalOf(c).note(c, w.live, u.edits[i], reply, err)
		}
	}
	return err
}

// stillOurs returns an edit that changes nothing, and so makes a conditional write depend on our ownership record too.
func (w *writer) stillOurs(c *change, e edits) edits {
	marks := w.live.set(c.Task.key().subject()).marks
	if !w.planner.Conditional || len(e) == 0 || len(marks) == 0 || slices.ContainsFunc(e, func(edit Edit) bool {
		return edit.Old != nil && edit.Old.Name == marks[0].Name
	}) {
		return nil
	}
	return edits{overwrite(marks[0], marks[0])}
}

// giveUp ends the units with the server's error.
func (w *writer) giveUp(units []*unit, failure error) {
	fail(units, failure)
	if !isRejected(failure) {
		w.broken = failure
	} else if w.rejections++; w.rejections == rejectionsInARow {
		w.broken = fmt.Errorf("not tried on its own, after %d changes in a row were rejected: %w",
			rejectionsInARow, failure)
	}
}

// unfinished returns the units that the zone does not satisfy yet, and that can still be written.
func (w *writer) unfinished(units []*unit) (left []*unit) {
	if w.live == nil {
		return units
	}
	for _, u := range units {
		u.edits = nil
		for _, c := range u.changes {
			e, err := w.editsFor(c)
			u.edits, u.err = append(u.edits, e), cmp.Or(u.err, err)
		}
		if u.err == nil && len(slices.Concat(u.edits...)) > 0 {
			left = append(left, u)
		}
	}
	return left
}
