package dns

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/dns/internal/ownership"
)

// zone is one listing of the live records, as one owner sees them.
type zone struct {
	name, owner string
	size        int // in records
	sets        map[setKey]*liveSet
	sorted      []*liveSet            // by name and type
	named       map[string][]*liveSet // those that have records, by name
	// registry holds the names of external-dns's ownership records.
	registry map[string]bool

	// These are indexes, made when first asked for.
	below   func() map[string][]*liveSet // the sets that exist at or below each name
	guesses func() map[setKey]string     // the registry record that is likely to be a set's
}

// liveSet is the live records of one name and type, and the ownership records that claim them. Either may be missing.
type liveSet struct {
	setKey
	zone                string
	records             []Record // by value, then id
	marks, foreignMarks []Record // our ownership records, and anybody else's
}

func newZone(name, owner string, listing []Record) *zone {
	z := &zone{name: name, owner: owner, size: len(listing), sets: make(map[setKey]*liveSet, len(listing)),
		named: make(map[string][]*liveSet, len(listing)), registry: map[string]bool{}}
	z.below, z.guesses = sync.OnceValue(z.indexAncestors), sync.OnceValue(z.guessRegistryMarks)
	for _, r := range listing {
		own := setKey{r.Name, r.Type}
		key := own.subject()
		set := z.sets[key]
		if set == nil {
			set = &liveSet{setKey: key, zone: name}
			z.sets[key], z.sorted = set, append(z.sorted, set)
		}
		switch {
		case key == own:
			set.records = append(set.records, r)
		case ownership.Parse(r.Value).IsOf(owner):
			set.marks = append(set.marks, r)
		default:
			set.foreignMarks = append(set.foreignMarks, r)
		}
		if isRegistryRecord(r) {
			z.registry[own.name] = true
		}
	}
	slices.SortFunc(z.sorted, func(a, b *liveSet) int {
		return cmp.Or(strings.Compare(a.name, b.name), cmp.Compare(a.kind, b.kind))
	})
	for _, set := range z.sorted {
		for _, records := range [][]Record{set.records, set.marks, set.foreignMarks} {
			// With the ID in the order, two runs that find the same duplicate keep the same copy.
			slices.SortFunc(records, func(a, b Record) int {
				return cmp.Or(cmp.Compare(a.Value, b.Value), cmp.Compare(a.ID, b.ID))
			})
		}
		if set.exists() {
			z.named[set.name] = append(z.named[set.name], set)
		}
	}
	return z
}

// set returns the live set, which may be empty.
func (z *zone) set(key setKey) *liveSet {
	if set := z.sets[key]; set != nil {
		return set
	}
	return &liveSet{setKey: key, zone: z.name}
}

// addressAt returns a set that says where name is to be reached, or nil.
func (z *zone) addressAt(name string) *liveSet {
	for _, set := range z.named[name] {
		if set.kind.IsAddress() {
			return set
		}
	}
	return nil
}

func (s *liveSet) exists() bool { return len(s.records) > 0 }

func (s *liveSet) marked() bool { return len(s.marks) > 0 }

func (s *liveSet) values() []string {
	values := make([]string, len(s.records))
	for i, r := range s.records {
		values[i] = r.Value
	}
	return values
}

// byID returns the set's records and our ownership records.
func (s *liveSet) byID() map[string]Record {
	found := map[string]Record{}
	for _, r := range slices.Concat(s.records, s.marks) {
		found[r.ID] = r
	}
	return found
}

// ttl returns the longest of the records' TTLs, which need not agree.
func (s *liveSet) ttl() uint32 {
	var ttl uint32
	for _, r := range s.records {
		ttl = max(ttl, r.TTL)
	}
	return ttl
}

// task returns the task that asks for the set as it is.
func (s *liveSet) task() *RecordSet {
	return &RecordSet{Zone: s.zone, Name: s.name, Type: s.kind, TTL: s.ttl(), Values: s.values(), API: s.hasAPIRole(),
		Addon: s.addon()}
}

func (s *liveSet) hasAPIRole() bool { return s.marked() && ownership.Parse(s.marks[0].Value).API }

// addon returns the addon that our ownership record names, if any.
func (s *liveSet) addon() string {
	if !s.marked() {
		return ""
	}
	return ownership.Parse(s.marks[0].Value).Addon
}

// lastChecksum returns the checksum of what we last wrote to the set, or nothing if that is not on record.
func (s *liveSet) lastChecksum() string {
	if !s.marked() {
		return ""
	}
	return s.marks[0].checksum()
}

// ownershipRecords returns our marks on the set, and any others that are given, as a set of their own.
func (s *liveSet) ownershipRecords(others ...Record) *liveSet {
	return &liveSet{setKey: setKey{s.ownershipName(), dnsname.TXT}, zone: s.zone,
		records: slices.Concat(s.marks, others)}
}

// holdsOnly reports whether each record has one of the values, which are sorted.
func (s *liveSet) holdsOnly(values []string) bool {
	return !slices.ContainsFunc(s.records, func(r Record) bool { return !contains(values, r.Value) })
}

func contains(sorted []string, value string) bool {
	_, found := slices.BinarySearch(sorted, value)
	return found
}
