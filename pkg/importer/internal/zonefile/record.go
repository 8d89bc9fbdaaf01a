package zonefile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// convert also returns the host that the record points to, if that was written with dots but no final one.
func convert(rr dns.RR, e entry, zone, obstacle string) (r Record, doubtful string) {
	r = Record{Line: e.line, Type: dnsname.Type(cmp.Or(e.kind, dns.Type(rr.Header().Rrtype).String())),
		TTL: rr.Header().Ttl, Obstacle: obstacle}
	r.Name = r.name(rr.Header().Name, zone)
	if obstacle != "" {
		r.Notes = nil
		return r, ""
	}
	var host string
	switch rr := rr.(type) {
	case *dns.A:
		r.Value = rr.A.String()
	case *dns.AAAA:
		r.Value = rr.AAAA.String()
	case *dns.CNAME:
		host = rr.Target
	case *dns.NS:
		host = rr.Ns
	case *dns.PTR:
		host = rr.Ptr
	case *dns.MX:
		r.Value, host = fmt.Sprintf("%d ", rr.Preference), rr.Mx
	case *dns.SRV:
		r.Value, host = fmt.Sprintf("%d %d %d ", rr.Priority, rr.Weight, rr.Port), rr.Target
	case *dns.CAA:
		r.Value = fmt.Sprintf(`%d %s "%s"`, rr.Flag, rr.Tag, rr.Value)
		if e.isGeneric() { // The parser then leaves the value's bytes unescaped.
			r.Value = fmt.Sprintf("%d %s %s", rr.Flag, rr.Tag, dnsname.Quote(rr.Value))
		}
	case *dns.TXT:
		r.Value, _ = dnsname.Unquote(`"` + strings.Join(rr.Txt, `" "`) + `"`)
		r.noteIf(len(e.data) > 1 && !e.isGeneric() && slices.ContainsFunc(e.data, func(word string) bool {
			return word[0] != '"'
		}),
			"words without quotes are joined without their spaces, as a name server does; put the text in quotes "+
				"to keep them")
		r.noteIf(strings.ContainsRune(r.Value, '\u00a0'),
			"the text keeps its no-break space, which SPF and the like do not take for a space")
	default:
		r.Obstacle = Unsupported
	}
	if host != "" {
		host = r.name(host, zone)
		r.Value += host + "."
		if written := e.data[len(e.data)-1]; strings.Contains(written, ".") && !dns.IsFqdn(written) &&
			!strings.EqualFold(written, host) {
			doubtful = host
		}
	}
	r.applyHabits(e, zone)
	return r, doubtful
}

// name takes the zone off a name that has it twice, which is what becomes of a full name without its final dot.
func (r *Record) name(absolute, zone string) string {
	name := dnsname.FromZoneFile(absolute)
	if r.noteIf(dnsname.Within(name, zone+"."+zone),
		"a name that ends in the zone's is taken as complete, though it has no final dot") {
		return dnsname.Relative(name, zone)
	}
	return name
}

// applyHabits says in Scaleway's terms what other providers mean.
func (r *Record) applyHabits(e entry, zone string) {
	if r.Type == "ANAME" || r.noteIf(r.Type == dnsname.CNAME && r.Name == zone,
		"a CNAME at the apex becomes an ALIAS") {
		r.Type = dnsname.ALIAS
	}
	if r.noteIf(r.TTL == 1, `a TTL of 1 is Cloudflare's "automatic", and becomes 300`) ||
		r.noteIf(r.TTL == noTTL, "the file gives no TTL, so it is 300") {
		r.TTL = automaticTTL
	}
	r.noteIf(strings.Contains(e.comment, "cf-proxied:true"),
		"Cloudflare's proxy hides this address; published as it is, clients reach it directly")
}

// noteDangling points out what is likely a missing final dot: a relative host that the file does not have.
func noteDangling(records []Record, hosts []string) {
	names := map[string]bool{"": true}
	for _, r := range records {
		names[r.Name] = true
	}
	for i, host := range hosts {
		records[i].noteIf(!names[host],
			"a host without a final dot is relative to the zone, which has no such name; add the dot if it "+
				"is a full name")
	}
}

func (r *Record) noteIf(applies bool, note string) bool {
	if applies {
		r.Notes = append(r.Notes, note)
	}
	return applies
}
