package v1

import (
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/dnsname"
)

// longestName leaves room for the longest prefix that an ownership record puts before a name.
const longestName = dnsname.MaxLength - len("_clusterctl-cname._wildcard") + len("*")

// recordSet is a name and type that some field of the spec asks for.
type recordSet struct {
	at     field
	name   string
	kind   dnsname.Type
	values []string // canonical; not all sets give them
}

// checkZone applies the rules that need the zone's name, or more than one set.
func checkZone(zone string, sets []recordSet) {
	named := map[string][]recordSet{}
	sets = slices.DeleteFunc(sets, func(set recordSet) bool { return !set.checkName(zone) || set.kind == "" })
	for _, set := range sets {
		if set.fitsBeside(named[set.name]) {
			named[set.name] = append(named[set.name], set)
		}
	}
	for _, set := range sets {
		for name := set.name; name != zone; _, name, _ = strings.Cut(name, ".") {
			for _, other := range named[name] {
				glue := set.kind.IsAddress() && slices.Contains(other.values, set.name+".")
				if other.kind == dnsname.NS && !glue && (name != set.name || set.kind != dnsname.NS) {
					set.at.errorf("the NS record on line %s delegates %s to other servers, so nobody would see this record: publish it there",
						other.at.lineFrom(set.at), name)
				}
			}
		}
	}
}

func (s recordSet) checkName(zone string) (ok bool) {
	label, _, _ := strings.Cut(s.name, ".")
	switch _, err := dnsname.Name(s.name); {
	case s.name == "@":
		s.at.errorf("names are written in full: use %s for the zone's apex", zone)
	case err != nil:
		s.at.errorf("%v", err)
	case !dnsname.Within(s.name, zone) && label == s.name:
		s.at.errorf("%s is outside the zone %s, as names are written in full: did you mean %[1]s.%[2]s?", s.name, zone)
	case !dnsname.Within(s.name, zone):
		s.at.errorf("%s is outside the zone %s: write a full name that ends in it", s.name, zone)
	case len(s.name) > longestName:
		s.at.errorf("%s leaves no room for its ownership record's prefix: use at most %d characters", s.name, longestName)
	case strings.HasPrefix(label, "_clusterctl-") || label == "_wildcard":
		s.at.errorf("the label %s is reserved for ownership records: use another name", label)
	case s.name == zone && s.kind == dnsname.CNAME:
		s.at.errorf("a CNAME cannot be at the zone's apex: use the type ALIAS")
	case s.name == zone && s.kind == dnsname.NS:
		s.at.errorf("the NS records at the apex are the zone's own name servers, which Scaleway manages: remove this record")
	case s.kind.IsAlias() && slices.Contains(s.values, s.name+"."):
		s.at.errorf("the %s record of %s points to itself: give another host", s.kind, s.name)
	default:
		return true
	}
	return false
}

func (s recordSet) fitsBeside(others []recordSet) bool {
	for _, other := range others {
		switch {
		case other.kind == s.kind:
			s.at.errorf("the %s record of %s is defined twice, here and by %s on line %s: keep one, with all the values",
				s.kind, s.name, other.at.path, other.at.lineFrom(s.at))
			return false
		case other.kind == dnsname.CNAME || s.kind == dnsname.CNAME:
			s.at.errorf("a CNAME cannot stand beside other data, and %s has both this %s record and the %s record of line %s: "+
				"remove one, or use ALIAS for the CNAME", s.name, s.kind, other.kind, other.at.lineFrom(s.at))
			return false
		}
	}
	return true
}
