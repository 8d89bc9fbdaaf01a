package scaleway

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/scaleway/internal/companion"
)

// zone is one listing of the live records, as one owner sees them.
type zone struct {
	name, owner string
	size        int // in records
	sets        map[setKey]*recordSet
	named       map[string][]*recordSet // those that have records, by name
	// registry holds the names of external-dns's ownership records.
	registry map[string]bool

	// These are indexes, made when first asked for.
	below   func() map[string][]*recordSet // the sets that exist at or below each name
	guesses func() map[setKey]string       // the registry record that is likely to be a set's
}

// recordSet is the live records of one name and type, and the companion records that claim them. Either may be missing.
type recordSet struct {
	setKey
	zone                string
	records             []record // by value, then id
	marks, foreignMarks []record // our companion records, and anybody else's
}

// record is a live record with its canonical value or, where it has none, its data.
type record struct {
	*domain.Record
	value string
}

func (r record) isDynamic() bool {
	return r.GeoIPConfig != nil || r.HTTPServiceConfig != nil || r.WeightedConfig != nil || r.ViewConfig != nil
}

func (r record) checksum() string { return companion.ChecksumIn(r.Comment) }

func newZone(name, owner string, listing []*domain.Record) *zone {
	z := &zone{name: name, owner: owner, size: len(listing), sets: map[setKey]*recordSet{},
		named: map[string][]*recordSet{}, registry: map[string]bool{}}
	z.below, z.guesses = sync.OnceValue(z.indexAncestors), sync.OnceValue(z.guessRegistryMarks)
	records := make([]record, len(listing))
	for i, r := range listing {
		records[i] = record{r, liveValue(r, name)}
	}
	// With the id in the order, two runs that find the same duplicate keep the same copy.
	slices.SortFunc(records, func(a, b record) int {
		return cmp.Or(cmp.Compare(a.value, b.value), cmp.Compare(a.ID, b.ID))
	})
	for _, r := range records {
		own := setKey{liveName(r.Name, name), dnsname.Type(r.Type)}
		key := own.subject()
		set := z.set(key)
		z.sets[key] = set
		switch {
		case key == own:
			set.records = append(set.records, r)
		case companion.Parse(r.value).IsOf(owner):
			set.marks = append(set.marks, r)
		default:
			set.foreignMarks = append(set.foreignMarks, r)
		}
		if isRegistryRecord(r) {
			z.registry[own.name] = true
		}
	}
	for _, set := range z.sorted() {
		if set.exists() {
			z.named[set.name] = append(z.named[set.name], set)
		}
	}
	return z
}

func liveName(relative, zone string) string {
	name := zone
	if relative != "" && relative != "@" {
		name = strings.ReplaceAll(relative, `\052`, "*") + "." + zone
	}
	canonical, _ := dnsname.Name(name) // others' records need not follow our rules
	return cmp.Or(canonical, strings.ToLower(name))
}

func liveValue(r *domain.Record, zone string) string {
	kind, data := dnsname.Type(r.Type), r.Data
	switch kind {
	case dnsname.TXT:
		text, _ := dnsname.Unquote(data)
		return text
	case dnsname.MX, dnsname.SRV:
		if fields := len(strings.Fields(data)); kind == dnsname.MX && fields == 1 ||
			kind == dnsname.SRV && fields == 3 {
			data = fmt.Sprintf("%d %s", r.Priority, data)
		}
	case dnsname.CNAME, dnsname.ALIAS:
		if data == "@" {
			data = zone + "."
		}
	default:
	}
	value, _ := dnsname.Value(kind, data) // likewise
	return cmp.Or(value, data)
}

// set returns the live set, which may be empty.
func (z *zone) set(key setKey) *recordSet {
	if set := z.sets[key]; set != nil {
		return set
	}
	return &recordSet{setKey: key, zone: z.name}
}

func (z *zone) sorted() []*recordSet {
	return slices.SortedFunc(maps.Values(z.sets), func(a, b *recordSet) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.kind, b.kind))
	})
}

// addressAt returns a set that says where name is to be reached, or nil.
func (z *zone) addressAt(name string) *recordSet {
	for _, set := range z.named[name] {
		if set.kind.IsAddress() {
			return set
		}
	}
	return nil
}

func (s *recordSet) exists() bool { return len(s.records) > 0 }

func (s *recordSet) marked() bool { return len(s.marks) > 0 }

func (s *recordSet) values() []string {
	values := make([]string, len(s.records))
	for i, r := range s.records {
		values[i] = r.value
	}
	return values
}

// byID returns the set's records and our companions.
func (s *recordSet) byID() map[string]record {
	found := map[string]record{}
	for _, r := range slices.Concat(s.records, s.marks) {
		found[r.ID] = r
	}
	return found
}

// ttl returns the longest of the records' TTLs, which need not agree.
func (s *recordSet) ttl() uint32 {
	var ttl uint32
	for _, r := range s.records {
		ttl = max(ttl, r.TTL)
	}
	return ttl
}

// task returns the task that asks for the set as it is.
func (s *recordSet) task() *DNSRecord {
	return &DNSRecord{Zone: s.zone, Name: s.name, Type: s.kind, TTL: s.ttl(), Values: s.values(), API: s.hasAPIRole()}
}

func (s *recordSet) hasAPIRole() bool { return s.marked() && companion.Parse(s.marks[0].value).API }

// lastChecksum returns the checksum of what we last wrote to the set, or nothing if that is not on record.
func (s *recordSet) lastChecksum() string {
	if !s.marked() {
		return ""
	}
	return s.marks[0].checksum()
}

// companions returns our marks on the set, and any others that are given, as a set of their own.
func (s *recordSet) companions(others ...record) *recordSet {
	return &recordSet{setKey: setKey{s.companionName(), dnsname.TXT}, zone: s.zone,
		records: slices.Concat(s.marks, others)}
}

// holdsOnly reports whether each record has one of the values, which are sorted.
func (s *recordSet) holdsOnly(values []string) bool {
	return !slices.ContainsFunc(s.records, func(r record) bool { return !contains(values, r.value) })
}

func contains(sorted []string, value string) bool {
	_, found := slices.BinarySearch(sorted, value)
	return found
}
