package scaleway

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"

	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// RelativeName returns a name as Scaleway wants it: without the zone, in UTF-8, and empty for the apex.
func RelativeName(name, zone string) string { return dnsname.Unicode(dnsname.Relative(name, zone)) }

// Data returns a canonical value as Scaleway wants it. The data of MX and SRV starts with the priority too.
func Data(kind dnsname.Type, value string) (data string, priority uint32) {
	switch kind {
	case dnsname.TXT:
		return dnsname.Quote(value), 0
	case dnsname.MX, dnsname.SRV:
		first, _, _ := strings.Cut(value, " ")
		number, _ := strconv.ParseUint(first, 10, 16) // A canonical value starts with one.
		return value, uint32(number)
	default:
		return value, 0
	}
}

func toAPI(r dns.Record, zone string) *domain.Record {
	record := &domain.Record{Name: RelativeName(r.Name, zone), Type: domain.RecordType(r.Type), TTL: r.TTL}
	record.Data, record.Priority = Data(r.Type, r.Value)
	if r.Comment != "" {
		record.Comment = &r.Comment
	}
	return record
}

func fromAPI(listing []*domain.Record, zone string) []dns.Record {
	records := make([]dns.Record, len(listing))
	for i, r := range listing {
		records[i] = dns.Record{
			ID: r.ID, Name: fullName(r.Name, zone), Type: dnsname.Type(r.Type), TTL: r.TTL, Value: valueOf(r, zone),
			Dynamic: r.GeoIPConfig != nil || r.HTTPServiceConfig != nil || r.WeightedConfig != nil ||
				r.ViewConfig != nil,
		}
		if r.Comment != nil {
			records[i].Comment = *r.Comment
		}
	}
	return records
}

func fullName(relative, zone string) string {
	name := zone
	if relative != "" && relative != "@" {
		name = strings.ReplaceAll(relative, `\052`, "*") + "." + zone
	}
	canonical, _ := dnsname.Name(name) // others' records need not follow our rules
	return cmp.Or(canonical, strings.ToLower(name))
}

func valueOf(r *domain.Record, zone string) string {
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
