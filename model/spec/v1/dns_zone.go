package v1

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// Zone is a further DNS zone.
type Zone struct {
	// Zone is the name of the zone. The zone must already exist: at Scaleway, or on the name server that rfc2136 gives.
	Zone string `json:"zone" required:"true"`
	// RecordQuota is the number of records that Scaleway allows in the zone. A plan that would exceed it is refused.
	RecordQuota int `json:"recordQuota" default:"1000" min:"1" max:"1000000"`
	// RFC2136 gives the name server of the zone, if the zone is not at Scaleway.
	RFC2136 *RFC2136 `json:"rfc2136"`
}

// RFC2136 is a name server that takes dynamic updates, such as BIND, Knot or PowerDNS.
type RFC2136 struct {
	// Server is the zone's primary server, as HOST or HOST:PORT.
	Server string `json:"server" required:"true"`
	// Key is the name of a TSIG key in CLUSTERCTL_TSIG_KEYS, or in the file that CLUSTERCTL_TSIG_KEY_FILE names.
	Key string `json:"key" required:"true"`
}

func (d *DNS) zones() []Zone { return append([]Zone{{d.Zone, d.RecordQuota, d.RFC2136}}, d.Zones...) }

// AllZones returns the first zone and the further ones. It returns none for a nil DNS.
func (d *DNS) AllZones() (all []tasks.Zone) {
	if d == nil {
		return nil
	}
	for _, zone := range d.zones() {
		if server := zone.RFC2136; server != nil {
			all = append(all, tasks.Zone{Name: zone.Zone, Server: server.Server, Key: server.Key})
		} else {
			all = append(all, tasks.Zone{Name: zone.Zone, RecordQuota: zone.RecordQuota})
		}
	}
	return all
}

// NewDNS undoes [DNS.AllZones].
func NewDNS(all []tasks.Zone) *DNS {
	var zones []Zone
	for i, zone := range all {
		if zones = append(zones, Zone{Zone: zone.Name, RecordQuota: zone.RecordQuota}); zone.Server != "" {
			zones[i].RFC2136 = &RFC2136{Server: zone.Server, Key: zone.Key}
		}
	}
	if zones == nil {
		return nil
	}
	return &DNS{Zone: zones[0].Zone, RecordQuota: zones[0].RecordQuota, RFC2136: zones[0].RFC2136, Zones: zones[1:]}
}

// UsesScaleway reports whether any zone is at Scaleway.
func (d *DNS) UsesScaleway() bool {
	return slices.ContainsFunc(d.AllZones(), func(zone tasks.Zone) bool { return zone.Server == "" })
}

// ServerAddress returns a name server's address as HOST:PORT, or false if text is not one.
func ServerAddress(text string) (string, bool) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"), "53"
	}
	_, addressErr := netip.ParseAddr(host)
	_, nameErr := dnsname.Host(host)
	number, err := strconv.ParseUint(port, 10, 16)
	return net.JoinHostPort(host, port), (addressErr == nil || nameErr == nil) && err == nil && number > 0
}

func (r *RFC2136) setDefaults() {
	if r == nil {
		return
	}
	if address, ok := ServerAddress(r.Server); ok {
		r.Server = address
	}
	r.Key = canonicalDNSName(r.Key)
}

func (r *RFC2136) validate(at field.Field) {
	if _, ok := ServerAddress(r.Server); !ok && r.Server != "" {
		at.Child("server").Errorf("%q is not a server's address: write HOST or HOST:PORT, such as 192.0.2.53:53",
			r.Server)
	}
	// The text is not quoted, since it may be the secret.
	if _, err := dnsname.Name(r.Key); err != nil && r.Key != "" {
		at.Child("key").Errorf("is not the name of a TSIG key: give only its name here, and its secret in " +
			"CLUSTERCTL_TSIG_KEYS")
	}
}

// validateZones reports whether all zones have valid names.
func (d *DNS) validateZones(dns field.Field) bool {
	valid, seen := true, map[string]bool{}
	for i, zone := range d.zones() {
		at := dns
		if i > 0 {
			at = dns.Child("zones").Index(i - 1)
		}
		_, err := dnsname.Host(zone.Zone)
		switch {
		case zone.Zone == "" && i == 0:
			at.Child("zone").Errorf("is required: name the DNS zone, such as example.com")
		case zone.Zone == "": // That has its own error.
		case err != nil:
			at.Child("zone").Errorf("%v", err)
		case seen[zone.Zone]:
			at.Child("zone").Errorf("the zone %s is named twice: keep one", zone.Zone)
		}
		valid, seen[zone.Zone] = valid && err == nil, true
		if zone.RFC2136 != nil {
			zone.RFC2136.validate(at.Child("rfc2136"))
		}
	}
	return valid
}

// nameZones lists the zones for a message.
func nameZones(zones []tasks.Zone) string {
	if len(zones) == 1 {
		return "the zone " + zones[0].Name
	}
	var names []string
	for _, zone := range zones {
		names = append(names, zone.Name)
	}
	return "the zones " + strings.Join(names, ", ")
}

// longestName leaves room for the longest prefix that an ownership record puts before a name.
const longestName = dnsname.MaxLength - len("_clusterctl-cname._wildcard") + len("*")

func isReserved(label string) bool {
	return strings.HasPrefix(label, "_clusterctl-") || label == "_wildcard"
}

// CanOwn reports whether a canonical name can have an ownership record.
func CanOwn(name string) bool {
	label, _, _ := strings.Cut(name, ".")
	return len(name) <= longestName && !isReserved(label)
}

// recordSet is a name and type that some field of the spec asks for.
type recordSet struct {
	at     field.Field
	name   string
	kind   dnsname.Type
	values []string // canonical; not all sets give them
}

// checkZones applies the rules that need the zones, or more than one set.
func checkZones(zones []tasks.Zone, sets []recordSet) {
	named := map[string][]recordSet{}
	sets = slices.DeleteFunc(sets, func(set recordSet) bool { return !set.checkName(zones) || set.kind == "" })
	for _, set := range sets {
		if set.fitsBeside(named[set.name]) {
			named[set.name] = append(named[set.name], set)
		}
	}
	for _, set := range sets {
		zone := tasks.ZoneOf(zones, set.name, set.kind).Name
		for name := set.name; name != zone; _, name, _ = strings.Cut(name, ".") {
			for _, other := range named[name] {
				glue := set.kind.IsAddress() && slices.Contains(other.values, set.name+".")
				if other.kind == dnsname.NS && !glue && (name != set.name || set.kind != dnsname.NS) {
					set.at.Errorf("the NS record on line %s delegates %s to other servers, so nobody would see this "+
						"record: publish it there",
						other.at.LineFrom(set.at), name)
				}
			}
		}
	}
}

func (s recordSet) checkName(zones []tasks.Zone) (ok bool) {
	holder := tasks.ZoneOf(zones, s.name, s.kind)
	zone := holder.Name
	label, _, _ := strings.Cut(s.name, ".")
	switch _, err := dnsname.Name(s.name); {
	case s.name == "@":
		s.at.Errorf("names are written in full: use %s for the zone's apex", zones[0].Name)
	case err != nil:
		s.at.Errorf("%v", err)
	case zone == "" && label == s.name:
		s.at.Errorf("%s is outside %s, as names are written in full: did you mean %[1]s.%[3]s?", s.name,
			nameZones(zones), zones[0].Name)
	case zone == "":
		s.at.Errorf("%s is outside %s: write a full name that ends in a zone, or add its zone to dns.zones",
			s.name, nameZones(zones))
	case len(s.name) > longestName:
		s.at.Errorf("%s leaves no room for its ownership record's prefix: use at most %d characters",
			s.name, longestName)
	case isReserved(label):
		s.at.Errorf("the label %s is reserved for ownership records: use another name", label)
	case holder.Server != "" && (s.kind == dnsname.ALIAS || s.name == zone && s.kind == dnsname.CNAME):
		s.at.Errorf("the zone %s takes RFC 2136 updates, which have no type ALIAS, and a CNAME cannot be at its apex: "+
			"use a CNAME below the apex, or A and AAAA records", zone)
	case s.name == zone && s.kind == dnsname.CNAME:
		s.at.Errorf("a CNAME cannot be at the zone's apex: use the type ALIAS")
	case s.name == zone && s.kind == dnsname.NS:
		s.at.Errorf(
			"the NS records at the apex are the zone's own name servers, which its provider manages: " +
				"remove this record")
	case s.kind.IsAlias() && slices.Contains(s.values, s.name+"."):
		s.at.Errorf("the %s record of %s points to itself: give another host", s.kind, s.name)
	default:
		return true
	}
	return false
}

func (s recordSet) fitsBeside(others []recordSet) bool {
	for _, other := range others {
		switch {
		case other.kind == s.kind:
			s.at.Errorf(
				"the %s record of %s is defined twice, here and by %s on line %s: keep one, with all the values",
				s.kind, s.name, other.at.Path, other.at.LineFrom(s.at))
			return false
		case other.kind == dnsname.CNAME || s.kind == dnsname.CNAME:
			s.at.Errorf(
				"a CNAME cannot share its name with other records, and %s has both this %s record and the %s record "+
					"of line %s: remove one, or use ALIAS for the CNAME", s.name, s.kind, other.kind,
				other.at.LineFrom(s.at))
			return false
		}
	}
	return true
}
