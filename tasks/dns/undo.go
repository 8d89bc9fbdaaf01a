package dns

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/clusterctl/clusterctl/upup"
)

// rollBack takes back what this run wrote for the units that failed for good, and nothing else.
//
// That also settles a race. A run that reads back someone else's write beside its own withdraws, and looks again: if
// the other has withdrawn too, it starts over after a random pause. So the last to withdraw never leaves a name empty.
func (w *writer) rollBack(ctx context.Context, units []*unit) {
	units = slices.DeleteFunc(slices.Clone(units), func(u *unit) bool {
		written := slices.ContainsFunc(u.changes, func(c *change) bool { return w.journalOf(c).before != nil })
		return !written || u.err == nil || isTransient(u.err)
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
			u.err = fmt.Errorf("%w; the part that was written could not be undone: %s", u.err, err.Error())
			if isTransient(err) {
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
			if _, err := w.provider.Write(ctx, request); err != nil {
				if failure = err; !isRejected(err) {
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

// journal is what this run has sent for one change. It outlasts a call of Apply, since a reply or a listing can be
// lost.
type journal struct {
	before     *liveSet          // the set before the first write; nil while there is nothing to take back
	want       *RecordSet        // nil for a deletion
	touched    map[string]bool   // the ids that we overwrote or deleted
	stored     map[string]string // the values that we added or set, by id
	unanswered bool              // a write failed, so stored may lack some
	rejected   bool              // the last write was refused, perhaps for a value that was there already
	failure    error             // set while it is being taken back
}

func (t *zoneTarget) journalOf(c *change) *journal {
	key := c.Task.key()
	if t.journals[key] == nil {
		t.journals[key] = &journal{touched: map[string]bool{}, stored: map[string]string{}}
	}
	return t.journals[key]
}

func (j *journal) note(c *change, live *zone, sent edits, reply *zone, err error) {
	key := c.Task.key().subject()
	if j.before == nil {
		j.before = live.set(key)
	}
	if c.Action != upup.Delete && !c.Disowns {
		j.want, _ = resolve(c) // or nothing would have been sent
	}
	for _, edit := range sent {
		if edit.Old != nil {
			j.touched[edit.Old.ID] = true
		}
	}
	for id, r := range reply.set(key).byID() {
		j.stored[id] = r.Value
	}
	j.unanswered, j.rejected = j.unanswered || reply.size == 0, isRejected(err)
}

// wrote reports whether the record is as this run stored it. An ownership record with another checksum is another
// run's.
func (j *journal) wrote(r Record) bool {
	value, found := j.stored[r.ID]
	return found && value == r.Value && j.mayHaveSent(r)
}

func (j *journal) mayHaveSent(r Record) bool {
	return r.checksum() == "" || r.checksum() == j.want.checksum()
}

// infer makes up for a missing reply: one record of each new value is ours, if the ownership record, which goes first,
// is there.
func (j *journal) infer(live *liveSet) {
	mark := slices.IndexFunc(live.marks, j.mayHaveSent)
	if mark < 0 && !j.before.marked() {
		return
	}
	if mark >= 0 && !slices.ContainsFunc(live.marks, j.wrote) {
		j.stored[live.marks[mark].ID] = live.marks[mark].Value
	}
	settled := map[string]bool{}
	for _, r := range slices.Concat(j.before.records,
		slices.DeleteFunc(slices.Clone(live.records), func(r Record) bool {
			return !j.wrote(r)
		})) {
		settled[r.Value] = true
	}
	for _, r := range live.records {
		if (j.touched[r.ID] || !settled[r.Value]) && r.TTL == j.want.TTL && contains(j.want.Values, r.Value) {
			j.stored[r.ID], settled[r.Value] = r.Value, true
		}
	}
}

// undo returns what puts back the records that we changed, and removes those that we added.
func (j *journal) undo(z *zone) edits {
	live, old := z.set(j.before.setKey), j.before.byID()
	if j.unanswered && j.want != nil {
		j.infer(live)
	}
	j.unanswered = false
	notAdded := func(r Record) bool { return old[r.ID].ID != "" || !j.wrote(r) }
	added := slices.DeleteFunc(slices.Clone(live.records), notAdded)
	others := slices.DeleteFunc(slices.Clone(live.marks), func(r Record) bool {
		return j.wrote(r) || slices.ContainsFunc(j.before.marks, func(had Record) bool {
			return had.checksum() == r.checksum()
		})
	})
	var restore edits
	// Or the set has been someone else's to write since.
	if len(others) == 0 && (j.want != nil || z.whyForeign(live) == "") {
		restore = append(j.restore(j.before.ownershipRecords(), live.ownershipRecords()), j.restore(j.before, live)...)
	}
	if others = append(others, live.foreignMarks...); len(others) > 0 {
		added = j.withoutShared(live, added, others[0].checksum())
	}
	return slices.Concat(restore, remove(added...), remove(slices.DeleteFunc(slices.Clone(live.marks), notAdded)...))
}

func (j *journal) restore(before, live *liveSet) (e edits) {
	task, now, values := before.task(), live.byID(), live.values()
	for _, old := range before.records {
		r := task.record(old.Value)
		r.TTL, r.Comment = old.TTL, old.Comment
		switch current, exists := now[old.ID]; {
		case !j.touched[old.ID]:
		case !exists && !contains(values, old.Value):
			e = append(e, add(r))
		case !exists || !j.wrote(current):
		case current.Value != old.Value || current.TTL != old.TTL ||
			old.checksum() != "" && current.checksum() != old.checksum():
			e = append(e, overwrite(current, r))
		}
	}
	return e
}

// withoutShared leaves out of added the values that the other writer needs too: a server may keep one record for a
// value that both sent. Their checksum tells which those are. Without one, a value in doubt stays.
func (j *journal) withoutShared(s *liveSet, added []Record, checksum string) []Record {
	if checksum == "" && (j.rejected || len(added) == len(s.records)) {
		return nil
	}
	const bits = 8 // the records past these are tried as one
	for shared := range 1 << min(len(added), bits) {
		var ours []Record
		gone := map[string]bool{}
		for i, r := range added {
			if shared>>min(i, bits-1)&1 == 0 {
				ours, gone[r.ID] = append(ours, r), true
			}
		}
		rest := liveSet{records: slices.DeleteFunc(slices.Clone(s.records), func(r Record) bool {
			return gone[r.ID]
		})}
		if rest.task().checksum() == checksum {
			return ours
		}
	}
	return added
}
