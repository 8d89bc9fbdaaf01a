package scalewaysim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"
	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// maxAliases ends a loop of CNAME or ALIAS records.
const maxAliases = 8

// ServeDNS answers as the zones' authoritative server. It asks no other server, so it follows a CNAME or an ALIAS
// only within the account. A dynamic record answers with its default data.
func (s *Simulator) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	answer := new(dns.Msg).SetRcode(query, dns.RcodeRefused)
	if len(query.Question) == 1 {
		s.mu.Lock()
		s.resolve(answer, strings.ToLower(strings.TrimSuffix(query.Question[0].Name, ".")),
			query.Question[0].Qtype, maxAliases)
		s.mu.Unlock()
	}
	size := dns.MinMsgSize
	if options := query.IsEdns0(); options != nil {
		size = int(options.UDPSize())
		answer.SetEdns0(dns.DefaultMsgSize, false)
	}
	if w.LocalAddr().Network() == "tcp" {
		size = dns.MaxMsgSize
	}
	answer.Truncate(size)
	_ = w.WriteMsg(answer) // fails only if the client has gone
}

func (s *Simulator) resolve(answer *dns.Msg, name string, asked uint16, aliasesLeft int) {
	z := s.enclosing(name)
	if z == nil || aliasesLeft == 0 {
		return
	}
	answer.Rcode = dns.RcodeSuccess
	tree := z.tree()
	if answer.Ns = tree.delegation(name, z.name); answer.Ns != nil {
		return
	}
	answer.Authoritative = true
	if owner, r := tree.redirection(name); r != nil {
		alias := &domain.Record{Type: domain.RecordTypeCNAME, TTL: r.TTL,
			Data: strings.TrimSuffix(name, owner) + r.Data}
		answer.Answer = slices.Concat(answer.Answer, resource(owner, r), resource(name, alias))
		s.resolve(answer, canonical(alias.Data), asked, aliasesLeft-1)
		return
	}
	records, exists := tree.lookup(name)
	before := len(answer.Answer)
	if name == z.name && asked == dns.TypeSOA {
		answer.Answer = append(answer.Answer, z.startOfAuthority()...)
	}
	for _, r := range records {
		switch {
		case r.Type == domain.RecordTypeALIAS:
			answer.Answer = append(answer.Answer, s.flatten(name, r, asked, aliasesLeft)...)
		case dns.StringToType[string(r.Type)] == asked || asked == dns.TypeANY:
			answer.Answer = append(answer.Answer, resource(name, r)...)
		case r.Type == domain.RecordTypeCNAME:
			answer.Answer = append(answer.Answer, resource(name, r)...)
			s.resolve(answer, canonical(r.Data), asked, aliasesLeft-1)
			return
		}
	}
	if len(answer.Answer) == before {
		answer.Ns = z.startOfAuthority()
	}
	if !exists {
		answer.Rcode = dns.RcodeNameError
	}
}

// flatten returns the addresses behind an ALIAS, as name's own.
func (s *Simulator) flatten(name string, alias *domain.Record, asked uint16, aliasesLeft int) []dns.RR {
	if asked != dns.TypeA && asked != dns.TypeAAAA {
		return nil
	}
	var behind dns.Msg
	s.resolve(&behind, canonical(alias.Data), asked, aliasesLeft-1)
	addresses := slices.DeleteFunc(behind.Answer, func(rr dns.RR) bool { return rr.Header().Rrtype != asked })
	for _, rr := range addresses {
		rr.Header().Name, rr.Header().Ttl = name+".", alias.TTL
	}
	return addresses
}

// tree holds a zone's records by canonical name. A name that only has others below it is there with none.
type tree map[string][]*domain.Record

func (z *zone) tree() tree {
	t := tree{z.name: nil}
	for _, r := range z.records {
		name := canonical(fullName(r.Name, z.name))
		t[name] = append(t[name], r)
		for ; dnsname.Within(name, z.name); _, name, _ = strings.Cut(name, ".") {
			if _, exists := t[name]; !exists {
				t[name] = nil
			}
		}
	}
	return t
}

// lookup applies wildcards as RFC 4592 has it: only the one under the closest name that exists counts.
func (t tree) lookup(name string) (records []*domain.Record, exists bool) {
	for prefix := ""; name != ""; prefix = "*." {
		if _, exists = t[name]; exists {
			records, exists = t[prefix+name]
			break
		}
		_, name, _ = strings.Cut(name, ".")
	}
	return records, exists
}

// delegation returns the NS records that hand name over to other servers, if there are any.
func (t tree) delegation(name, apex string) []dns.RR {
	var servers []dns.RR
	for ; name != apex && servers == nil; _, name, _ = strings.Cut(name, ".") {
		for _, r := range t[name] {
			if r.Type == domain.RecordTypeNS {
				servers = append(servers, resource(name, r)...)
			}
		}
	}
	return servers
}

// redirection returns the DNAME record above name that is nearest to the apex, and its name.
func (t tree) redirection(name string) (owner string, found *domain.Record) {
	for _, name, _ = strings.Cut(name, "."); name != ""; _, name, _ = strings.Cut(name, ".") {
		if i := slices.IndexFunc(t[name], func(r *domain.Record) bool {
			return r.Type == domain.RecordTypeDNAME
		}); i >= 0 {
			owner, found = name, t[name][i]
		}
	}
	return owner, found
}

func (z *zone) startOfAuthority() []dns.RR {
	data := fmt.Sprintf("%s. root.%s. %d 7200 3600 1209600 60", nameServers()[0], z.name, z.updated.Unix())
	return resource(z.name, &domain.Record{Type: "SOA", TTL: 60, Data: data})
}

// resource returns the record in DNS form, or nothing if its data is not valid for its type.
func resource(name string, r *domain.Record) []dns.RR {
	kind, data := dnsname.Type(r.Type), r.Data
	if kind == dnsname.TXT {
		text, _ := dnsname.Unquote(data)
		data = dnsname.ZoneFileValue(kind, text)
	} else if value, err := dnsname.Value(kind, data); err == nil {
		data = value
	}
	rr, err := dns.NewRR(fmt.Sprintf(". %d IN %s %s", r.TTL, kind, data))
	if err != nil || rr == nil {
		return nil
	}
	rr.Header().Name = name + "."
	return []dns.RR{rr}
}
