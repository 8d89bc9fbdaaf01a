package rfc2136

import (
	"maps"

	miekg "github.com/miekg/dns"

	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// update is a list of edits as whole record sets, before and after. Servers differ in what they make of one new
// record in a set, and agree on removing a set and inserting another.
type update struct {
	sets   []*recordSet
	named  map[string]map[dnsname.Type]*recordSet // with the untouched sets at the same names
	added  []dns.Record
	signed bool // whether the zone is
}

type recordSet struct {
	name          string
	kind          dnsname.Type
	before, after map[string]miekg.RR // by ID; after is nil for a set that no edit touches
}

func (u *update) set(r dns.Record) *recordSet {
	if u.named[r.Name][r.Type] == nil {
		u.named[r.Name][r.Type] = &recordSet{name: r.Name, kind: r.Type, before: map[string]miekg.RR{}}
	}
	return u.named[r.Name][r.Type]
}

func (u *update) touch(r dns.Record) *recordSet {
	set := u.set(r)
	if set.after == nil {
		set.after, u.sets = maps.Clone(set.before), append(u.sets, set)
	}
	return set
}

func (p *Provider) newUpdate(edits []dns.Edit) (*update, error) {
	u := &update{signed: p.signed, named: map[string]map[dnsname.Type]*recordSet{}}
	for _, edit := range edits {
		for _, r := range []*dns.Record{edit.Old, edit.New} {
			if r != nil {
				u.named[r.Name] = map[dnsname.Type]*recordSet{}
			}
		}
	}
	for i, r := range p.records {
		if u.named[r.Name] != nil {
			u.set(r).before[r.ID] = p.stored[i]
		}
	}
	for _, edit := range edits {
		if edit.Old != nil {
			delete(u.touch(*edit.Old).after, edit.Old.ID)
		}
	}
	for _, edit := range edits {
		if edit.New == nil {
			continue
		}
		rr, err := resourceOf(*edit.New)
		if err != nil {
			return nil, err
		}
		record := recordOf(rr)
		u.touch(record).after[record.ID], u.added = rr, append(u.added, record)
	}
	return u, nil
}

// message returns the update with its prerequisites. Without allValues, those ask only that a long set exists.
func (u *update) message(zone string, allValues bool) *miekg.Msg {
	const long = 1000 // bytes
	m := new(miekg.Msg).SetUpdate(zone + ".")
	m.Compress = true
	for _, set := range u.sets {
		switch before := copies(set.before); {
		case len(before) == 0:
			m.RRsetNotUsed(named(set.name, set.kind))
			u.requireRoom(m, set)
			continue
		case allValues || (&miekg.Msg{Answer: before}).Len() < long:
			m.Used(before)
		default:
			m.RRsetUsed(named(set.name, set.kind))
		}
		m.RemoveRRset(named(set.name, set.kind))
	}
	for _, set := range u.sets {
		if u.signed && set.kind == dnsname.CNAME && len(set.after) > 0 {
			u.clearName(m, set)
		}
	}
	// All removals come first, so that one message can swap an address for a CNAME.
	for _, set := range u.sets {
		m.Insert(copies(set.after))
	}
	return m
}

// requireRoom asks that nothing has appeared that a new set cannot stand beside. BIND and Knot would drop the set,
// apply the rest, and report success.
func (u *update) requireRoom(m *miekg.Msg, set *recordSet) {
	var inUse bool
	for _, other := range u.named[set.name] {
		inUse = inUse || len(other.before) > 0
	}
	rivals := []dnsname.Type{dnsname.CNAME}
	switch {
	case set.kind != dnsname.CNAME:
	case inUse:
		rivals = dnsname.Types()
	default:
		m.NameNotUsed(named(set.name, set.kind))
		return
	}
	for _, kind := range rivals {
		if other := u.named[set.name][kind]; kind != dnsname.ALIAS && (other == nil || other.after == nil) {
			m.RRsetNotUsed(named(set.name, kind))
		}
	}
}

// clearName removes the signatures at a CNAME's name, provided that nothing else stays there. Knot would take them for
// other data, and drop the CNAME. They can only be removed with the whole name, so no type may have appeared there.
func (u *update) clearName(m *miekg.Msg, cname *recordSet) {
	var inUse bool
	for _, set := range u.named[cname.name] {
		if inUse = inUse || len(set.before) > 0; set != cname && (set.after == nil || len(set.after) > 0) {
			return
		}
	}
	if !inUse {
		return
	}
	for code, name := range miekg.TypeToString {
		isData := code != miekg.TypeNone && code != miekg.TypeOPT && (code < 128 || code > 255) &&
			code != miekg.TypeReserved
		if kind := dnsname.Type(name); isData && !kind.IsDNSSEC() && u.named[cname.name][kind] == nil {
			m.RRsetNotUsed(named(cname.name, kind))
		}
	}
	m.RemoveName(named(cname.name, cname.kind))
}

func named(name string, kind dnsname.Type) []miekg.RR {
	return []miekg.RR{&miekg.ANY{Hdr: miekg.RR_Header{Name: name + ".", Rrtype: miekg.StringToType[string(kind)]}}}
}

func copies(records map[string]miekg.RR) (all []miekg.RR) {
	for _, rr := range records {
		all = append(all, packable(rr))
	}
	return all
}
