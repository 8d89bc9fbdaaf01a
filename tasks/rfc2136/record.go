package rfc2136

import (
	"fmt"
	"strings"

	miekg "github.com/miekg/dns"

	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// DNS has no comments, so that of a TXT record is stored as its last string, after a space.
const (
	commentStart = " " + dns.CommentPrefix
	// fullString is the length at which a long text is cut. What follows such a string is more text.
	fullString = 255
)

func recordOf(rr miekg.RR) dns.Record {
	header := rr.Header()
	r := dns.Record{
		Name: dnsname.FromZoneFile(header.Name), Type: dnsname.Type(miekg.Type(header.Rrtype).String()),
		TTL: header.Ttl,
	}
	var data string
	switch rr := rr.(type) {
	case *miekg.A:
		data = rr.A.String()
		r.Value = data
	case *miekg.TXT:
		data = `"` + strings.Join(rr.Txt, `" "`) + `"`
		r.Value, _ = dnsname.Unquote(data)
		if last := len(rr.Txt) - 1; last > 0 && strings.HasPrefix(rr.Txt[last], commentStart) &&
			len(rr.Txt[last-1]) < fullString {
			r.Value, r.Comment = strings.TrimSuffix(r.Value, rr.Txt[last]), rr.Txt[last][1:]
		}
	case *miekg.CAA:
		data = fmt.Sprintf("%d %s %s", rr.Flag, rr.Tag, dnsname.Quote(rr.Value))
		r.Value = canonical(r.Type, data)
	default:
		// The header's four fields end in tabs.
		fields := strings.SplitN(rr.String(), "\t", 5)
		data = strings.ToLower(fields[len(fields)-1])
		r.Value = canonical(r.Type, data)
	}
	r.ID = r.Name + " " + string(r.Type) + " " + data
	return r
}

// canonical returns data itself if it has no canonical form. Other people's records need not follow our rules.
func canonical(kind dnsname.Type, data string) string {
	if value, err := dnsname.Value(kind, data); err == nil {
		return value
	}
	return data
}

func resourceOf(r dns.Record) (miekg.RR, error) {
	data := dnsname.ZoneFileValue(r.Type, r.Value)
	if r.Type == dnsname.TXT && r.Comment != "" {
		data += " " + dnsname.Quote(" "+r.Comment)
	}
	rr, err := miekg.NewRR(fmt.Sprintf("%s. %d IN %s %s", r.Name, r.TTL, r.Type, data))
	if err != nil {
		return nil, fmt.Errorf("a DNS update cannot hold this %s record: %w", r.Type, err)
	}
	if caa, ok := rr.(*miekg.CAA); ok {
		caa.Value, _ = dnsname.Unquote(`"` + caa.Value + `"`) // as it is when read from a message
	}
	return rr, nil
}

// packable returns a copy of a record for a message, whose methods edit what they are given.
func packable(rr miekg.RR) miekg.RR {
	rr = miekg.Copy(rr)
	if caa, ok := rr.(*miekg.CAA); ok {
		// The library resolves escapes when it packs this field, but adds none when it unpacks it.
		caa.Value = strings.ReplaceAll(caa.Value, `\`, `\\`)
	}
	return rr
}
