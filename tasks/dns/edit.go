package dns

import (
	"slices"

	"github.com/clusterctl/clusterctl/tasks/dns/internal/ownership"
)

// edits are made in order. They name live records by ID only, so they cannot hit one that we have not seen.
type edits []Edit

func add(r Record) Edit { return Edit{New: &r} }

func overwrite(old, r Record) Edit { return Edit{Old: &old, New: &r} }

func remove(records ...Record) edits {
	var e edits
	for _, r := range records {
		e = append(e, Edit{Old: &r})
	}
	return e
}

// growth returns how many records the edits add to the zone, less those that they delete.
func (e edits) growth() int {
	var n int
	for _, change := range e {
		if change.Old == nil {
			n++
		} else if change.New == nil {
			n--
		}
	}
	return n
}

func (r *RecordSet) record(value string) Record {
	return Record{Name: r.Name, Type: r.Type, TTL: r.TTL, Value: value}
}

// editsTo returns what makes the set equal to want and marked as owner's. Whichever part of it takes effect, no
// record of ours is without a mark, and a set that had records has some.
func (s *liveSet) editsTo(want *RecordSet, owner string) edits {
	wanted := want.OwnershipRecord(owner)
	mark := wanted.record(wanted.Values[0])
	mark.Comment = want.checksum()
	values := s.valueEdits(want)
	if !s.marked() {
		return append(edits{add(mark)}, values...)
	}
	e := append(remove(s.marks[1:]...), values...)
	sameRole := ownership.Parse(s.marks[0].Value) == ownership.Parse(wanted.Values[0])
	if sameRole {
		mark.Value = s.marks[0].Value // it may hold keys that we do not know
	}
	if !sameRole || len(values) > 0 && s.lastChecksum() != mark.Comment {
		e = append(e, overwrite(s.marks[0], mark))
	}
	return e
}

// valueEdits leaves alone the records that are right, and reuses the others where it can.
func (s *liveSet) valueEdits(want *RecordSet) edits {
	present := map[string]bool{}
	var spare []Record
	var retimed edits
	for _, r := range s.records {
		if present[r.Value] || !contains(want.Values, r.Value) {
			spare = append(spare, r)
			continue
		}
		present[r.Value] = true
		if r.TTL != want.TTL {
			retimed = append(retimed, overwrite(r, want.record(r.Value)))
		}
	}
	missing := slices.DeleteFunc(slices.Clone(want.Values), func(value string) bool { return present[value] })
	e := remove(spare[min(len(missing), len(spare)):]...)
	for i, value := range missing {
		if r := want.record(value); i < len(spare) {
			e = append(e, overwrite(spare[i], r))
		} else {
			e = append(e, add(r))
		}
	}
	return append(e, retimed...)
}
