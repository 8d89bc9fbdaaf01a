package scaleway

import (
	"slices"

	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/scaleway/internal/companion"
)

// edits is a list of changes in the API's terms. They name records by id only, so they cannot hit one that we have not
// seen.
type edits []*domain.RecordChange

func add(r *domain.Record) *domain.RecordChange {
	return &domain.RecordChange{Add: &domain.RecordChangeAdd{Records: []*domain.Record{r}}}
}

func overwrite(old record, r *domain.Record) *domain.RecordChange {
	return &domain.RecordChange{Set: &domain.RecordChangeSet{ID: &old.ID, Records: []*domain.Record{r}}}
}

// replace overwrites where it can: the server reads a priority of 0 as "keep the stored one".
func replace(old record, r *domain.Record) edits {
	if r.Priority == 0 && old.Priority != 0 && !dnsname.Type(r.Type).IsAddress() {
		return append(edits{add(r)}, remove(old)...)
	}
	return edits{overwrite(old, r)}
}

func remove(records ...record) edits {
	var e edits
	for _, r := range records {
		e = append(e, &domain.RecordChange{Delete: &domain.RecordChangeDelete{ID: &r.ID}})
	}
	return e
}

// growth returns how many records the edits add to the zone, less those that they delete.
func (e edits) growth() int {
	var n int
	for _, change := range e {
		if change.Add != nil {
			n++
		} else if change.Delete != nil {
			n--
		}
	}
	return n
}

func (r *DNSRecord) apiRecord(value string) *domain.Record {
	data, priority := r.Data(value)
	return &domain.Record{Name: r.RelativeName(), Type: domain.RecordType(r.Type), TTL: r.TTL,
		Data: data, Priority: priority}
}

// editsTo returns what makes the set equal to want and marked as owner's. Whichever part of it takes effect, no
// record of ours is without a mark, and a set that had records has some.
func (s *recordSet) editsTo(want *DNSRecord, owner string) edits {
	wanted := want.Companion(owner)
	mark := wanted.apiRecord(wanted.Values[0])
	mark.Comment = new(want.checksum())
	values := s.valueEdits(want)
	if !s.marked() {
		return append(edits{add(mark)}, values...)
	}
	e := append(remove(s.marks[1:]...), values...)
	sameRole := s.hasAPIRole() == companion.Parse(wanted.Values[0]).API
	if sameRole {
		mark.Data = s.marks[0].Data // it may hold keys that we do not know
	}
	if !sameRole || len(values) > 0 && s.lastChecksum() != *mark.Comment {
		e = append(e, overwrite(s.marks[0], mark))
	}
	return e
}

// valueEdits leaves alone the records that are right, and reuses the others where it can.
func (s *recordSet) valueEdits(want *DNSRecord) edits {
	present := map[string]bool{}
	var spare []record
	var retimed edits
	for _, r := range s.records {
		if present[r.value] || !contains(want.Values, r.value) {
			spare = append(spare, r)
			continue
		}
		present[r.value] = true
		if r.TTL != want.TTL {
			retimed = append(retimed, overwrite(r, want.apiRecord(r.value)))
		}
	}
	missing := slices.DeleteFunc(slices.Clone(want.Values), func(value string) bool { return present[value] })
	e := remove(spare[min(len(missing), len(spare)):]...)
	for i, value := range missing {
		if r := want.apiRecord(value); i < len(spare) {
			e = append(e, replace(spare[i], r)...)
		} else {
			e = append(e, add(r))
		}
	}
	return append(e, retimed...)
}
