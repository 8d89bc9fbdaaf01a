package scalewaysim

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/miekg/dns"
	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// rewrite turns a record as it was sent into the record that the service stores.
func (b *batch) rewrite(r *domain.Record) *apiError {
	r.Name = b.storedName(r.Name)
	if _, err := dnsname.Name(canonical(fullName(r.Name, b.zone))); err != nil {
		return invalid("name", err.Error())
	}
	switch {
	case !isSet(r.Type) || !slices.Contains(r.Type.Values(), r.Type):
		return invalid("type", fmt.Sprintf("%q is not a record type", r.Type))
	case r.Type == domain.RecordTypeCNAME && r.Name == "":
		return plainError(http.StatusBadRequest, "a CNAME cannot be at the root of a zone, use an ALIAS")
	case configs(r) > 1:
		return invalid("records", "a record has at most one dynamic configuration")
	case r.Data == "" || b.RejectData != "" && strings.Contains(r.Data, b.RejectData):
		return invalid("data", "this value is not accepted")
	}
	if b.DropComments {
		r.Comment = nil
	}
	if r.GeoIPConfig != nil {
		for _, match := range r.GeoIPConfig.Matches {
			if match != nil && match.Countries == nil {
				match.Countries = []string{}
			}
			if match != nil && match.Continents == nil {
				match.Continents = []string{}
			}
		}
	}
	return b.rewriteData(r)
}

func fullName(relative, zone string) string { return strings.TrimPrefix(relative+"."+zone, ".") }

// storedName shortens only a name with a final dot. A full name without one stays, and so holds the zone twice.
func (b *batch) storedName(name string) string {
	name = strings.ToLower(name)
	if name == "@" {
		return ""
	}
	if full := canonical(name); strings.HasSuffix(name, ".") && dnsname.Within(full, b.zone) {
		name = dnsname.Unicode(dnsname.Relative(full, b.zone))
	}
	if b.Respell {
		return strings.ReplaceAll(canonical(name), "*", `\052`)
	}
	return name
}

func (b *batch) rewriteData(r *domain.Record) *apiError {
	valid := true
	switch r.Type {
	case domain.RecordTypeA, domain.RecordTypeAAAA:
		address, err := netip.ParseAddr(r.Data)
		valid = err == nil && address.Is4() == (r.Type == domain.RecordTypeA)
		if valid && b.Respell {
			r.Data = address.StringExpanded()
		}
	case domain.RecordTypeTXT:
		r.Data, valid = b.storedText(r.Data)
	case domain.RecordTypeCNAME, domain.RecordTypeALIAS, domain.RecordTypeNS, domain.RecordTypePTR,
		domain.RecordTypeDNAME:
		r.Data, valid = b.storedHost(r.Data)
	case domain.RecordTypeMX:
		valid = b.rewritePrioritized(r, 2)
	case domain.RecordTypeSRV:
		valid = b.rewritePrioritized(r, 4)
	case domain.RecordTypeCAA:
		_, err := dns.NewRR(". CAA " + r.Data)
		valid = err == nil
	default:
	}
	if !valid {
		return invalid("data", fmt.Sprintf("not a valid %s record", r.Type))
	}
	return nil
}

func (b *batch) storedHost(host string) (string, bool) {
	if host == "@" {
		return b.zone + ".", true
	}
	if !strings.HasSuffix(host, ".") {
		host += "." + dnsname.Unicode(b.zone) + "."
	}
	_, err := dnsname.Name(host)
	return strings.ToLower(host), err == nil || host == "."
}

// rewritePrioritized keeps the priority in both places. The one in the data, if it is there, wins.
func (b *batch) rewritePrioritized(r *domain.Record, length int) (valid bool) {
	fields := strings.Fields(r.Data)
	if len(fields) == length-1 {
		fields = slices.Insert(fields, 0, fmt.Sprint(r.Priority))
	}
	if len(fields) != length {
		return false
	}
	for _, field := range slices.Backward(fields[:length-1]) {
		number, err := strconv.ParseUint(field, 10, 16)
		if err != nil {
			return false
		}
		r.Priority = uint32(number)
	}
	fields[length-1], valid = b.storedHost(fields[length-1])
	r.Data = strings.Join(fields, " ")
	return valid
}

func withoutFirstField(data string) string {
	_, rest, _ := strings.Cut(data, " ")
	return rest
}

// storedText quotes a text once. Spaces and quotes at its ends are lost.
func (b *batch) storedText(data string) (string, bool) {
	whole, quoted := dnsname.Unquote(data)
	text := strings.Trim(whole, ` "`)
	if !quoted || text != whole {
		data = dnsname.Quote(text)
	}
	if len(text) > 255 {
		switch b.LongTXT {
		case "split":
			data = dnsname.ZoneFileValue(dnsname.TXT, text)
		case "join":
			data = dnsname.Quote(text)
		case "reject":
			return "", false
		}
	}
	return data, text != ""
}
