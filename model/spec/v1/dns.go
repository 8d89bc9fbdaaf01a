package v1

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// DNS is the zone that the cluster's records are published in.
type DNS struct {
	Switch
	// Zone is the Scaleway DNS zone, which must exist already. It is required unless nothing is published.
	Zone string `json:"zone"`
	// Type None turns the DNS target off, as does a cluster name that ends in .k8s.local.
	Type string `json:"type" enum:"Public,None" default:"Public"`
	// RecordQuota is the most records that Scaleway lets the zone hold. A plan that would pass it is refused.
	RecordQuota int `json:"recordQuota" default:"1000" min:"1" max:"1000000"`
	// Records are further record sets in the zone.
	Records []Record `json:"records"`
}

// Record is one record set: all the values of one type at one name.
type Record struct {
	Switch
	// Name is the full name, such as www.example.com. Its first label may be *.
	Name string `json:"name" required:"true"`
	// Type is the record type.
	Type string `json:"type" required:"true" enum:"A,AAAA,CNAME,ALIAS,TXT,MX,SRV,CAA,NS,PTR"`
	// TTL is how many seconds resolvers may cache the answer.
	TTL uint32 `json:"ttl" default:"300" min:"60" max:"2592000"`
	// Values are the records' data. Host names in them are absolute, with a final dot or without.
	Values []string `json:"values"`
	// ValuesFrom takes the values of an A, AAAA, CNAME or ALIAS record from the cluster instead.
	ValuesFrom *ValuesFrom `json:"valuesFrom"`
}

// ValuesFrom names where in the cluster a record's values come from.
type ValuesFrom struct {
	// Service is a Service of type LoadBalancer, as NAMESPACE/NAME.
	Service string `json:"service"`
	// Nodes takes the addresses of the ready nodes instead, for an A or AAAA record.
	Nodes *Nodes `json:"nodes"`
}

// Nodes picks the nodes whose addresses a record holds. With none ready, the last addresses stay.
type Nodes struct {
	// Selector is a label selector, as kubectl takes it, such as role=ingress. It defaults to the control-plane nodes.
	Selector string `json:"selector"`
	// AddressType picks among a node's addresses. It defaults to InternalIP under internalAddressesFrom, else to
	// ExternalIP.
	AddressType string `json:"addressType" enum:"ExternalIP,InternalIP"`
}

// canonicalDNSName leaves what is no DNS name for validation to report.
func canonicalDNSName(text string) string {
	if name, err := dnsname.Name(text); err == nil {
		return name
	}
	return text
}

// usesGossip reports whether the name is one by which kops finds its servers without DNS.
func (c *Cluster) usesGossip() bool { return strings.HasSuffix(c.Metadata.Name, ".k8s.local") }

func (c *Cluster) setDNSDefaults() {
	dns := ifEnabled(c.Spec.DNS)
	if dns == nil || dns.Type == "None" || c.usesGossip() {
		c.Spec.DNS = nil
		return
	}
	dns.Zone = canonicalDNSName(dns.Zone)
	for i := range dns.Records {
		dns.Records[i].Name = canonicalDNSName(dns.Records[i].Name)
		if from := dns.Records[i].ValuesFrom; from != nil {
			from.Nodes.setDefaults("ExternalIP")
		}
	}
}

func (c *Cluster) validateDNS(at field.Field) {
	dns := c.Spec.DNS
	if dns == nil {
		return
	}
	_, zoneErr := dnsname.Host(dns.Zone)
	switch {
	case dns.Zone == "":
		at.Child("zone").Errorf("is required: name the Scaleway DNS zone, such as example.com")
	case zoneErr != nil:
		at.Child("zone").Errorf("%v", zoneErr)
	}
	var sets []recordSet
	for i := range dns.Records {
		record, at := &dns.Records[i], at.Child("records").Index(i)
		if record.ValuesFrom != nil {
			c.needsKubernetes(at.Child("valuesFrom"))
		}
		sets = append(sets, recordSet{at.Child("name"), record.Name, dnsname.Type(record.Type), record.validate(at)})
	}
	if zoneErr == nil {
		checkZone(dns.Zone, append(c.derivedSets(at.At("spec")), sets...))
	}
}

// derivedSets lists the record sets that the api and etcdClusters sections stand for.
func (c *Cluster) derivedSets(spec field.Field) []recordSet {
	sets := slices.Concat(c.apiSets(spec.Child("api")), c.etcdSets(spec.Child("etcdClusters")))
	name := spec.At("metadata.name")
	switch {
	case len(sets) == 0 || len(validation.IsDNS1123Subdomain(c.Metadata.Name)) > 0: // that has its own error
		return nil
	case !dnsname.Within("internal."+c.Metadata.Name, c.Spec.DNS.Zone):
		name.Errorf("%s is outside the zone %s, and the API and etcd names are made from it: correct the name or "+
			"spec.dns.zone",
			c.Metadata.Name, c.Spec.DNS.Zone)
		return nil
	}
	return sets
}

// validate returns the canonical form of those values that have one.
func (r *Record) validate(at field.Field) (values []string) {
	kind := dnsname.Type(r.Type)
	switch {
	case !slices.Contains(dnsname.Types(), kind): // that has its own error
		return nil
	case r.ValuesFrom != nil:
		r.validateValuesFrom(at.Child("valuesFrom"))
	case len(r.Values) == 0 && !at.Child("valuesFrom").IsRefused():
		at.Child("values").Errorf("is required: list at least one value, or use valuesFrom")
	}
	for i, text := range r.Values {
		value, err := dnsname.Value(kind, text)
		switch at := at.Child("values").Index(i); {
		case err != nil:
			at.Errorf("%v", err)
		case kind == dnsname.TXT && strings.Contains(value, "heritage=external-dns"):
			at.Errorf("this is an ownership record of external-dns: leave it to external-dns")
		default:
			values = append(values, value)
		}
	}
	slices.Sort(values)
	if values = slices.Compact(values); kind.IsAlias() && len(values) > 1 {
		at.Child("values").Errorf("a %s record has one value, and this has %d: keep one", kind, len(values))
	}
	return values
}

func (r *Record) validateValuesFrom(at field.Field) {
	if len(r.Values) > 0 {
		at.Errorf("cannot be used with values: remove one of them")
	}
	kind, from := dnsname.Type(r.Type), r.ValuesFrom
	switch {
	case from.Nodes != nil && kind != dnsname.A && kind != dnsname.AAAA:
		at.Errorf("gives IP addresses, which a %s record cannot hold: use the type A or AAAA", kind)
	case !kind.IsAddress():
		at.Errorf("gives addresses or a host name, which a %s record cannot hold: use the type A, AAAA, CNAME or ALIAS",
			kind)
	}
	switch namespace, name, _ := strings.Cut(from.Service, "/"); {
	case from.Nodes != nil && from.Service != "":
		at.Errorf("has both service and nodes: remove one of them")
	case from.Nodes != nil:
		from.Nodes.validate(at.Child("nodes"))
	case from.Service == "":
		at.Child("service").Errorf("is required: name a Service as NAMESPACE/NAME, or use nodes")
	case len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Label(name)) > 0:
		at.Child("service").Errorf("%q does not name a Service: write NAMESPACE/NAME, such as ingress/gateway",
			from.Service)
	}
}

func (n *Nodes) setDefaults(addressType string) {
	if n == nil {
		return
	}
	n.AddressType = cmp.Or(n.AddressType, addressType)
	if selector, err := labels.Parse(n.Selector); err == nil {
		// The label's value differs between installers.
		n.Selector = cmp.Or(selector.String(), "node-role.kubernetes.io/control-plane")
	}
}

func (n *Nodes) validate(at field.Field) {
	if _, err := labels.Parse(n.Selector); err != nil {
		at.Child("selector").Errorf("%q is not a label selector: write it as for kubectl, such as role=ingress,zone!=b",
			n.Selector)
	}
}

// longestName leaves room for the longest prefix that an ownership record puts before a name.
const longestName = dnsname.MaxLength - len("_clusterctl-cname._wildcard") + len("*")

// recordSet is a name and type that some field of the spec asks for.
type recordSet struct {
	at     field.Field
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
					set.at.Errorf("the NS record on line %s delegates %s to other servers, so nobody would see this "+
						"record: publish it there",
						other.at.LineFrom(set.at), name)
				}
			}
		}
	}
}

func (s recordSet) checkName(zone string) (ok bool) {
	label, _, _ := strings.Cut(s.name, ".")
	switch _, err := dnsname.Name(s.name); {
	case s.name == "@":
		s.at.Errorf("names are written in full: use %s for the zone's apex", zone)
	case err != nil:
		s.at.Errorf("%v", err)
	case !dnsname.Within(s.name, zone) && label == s.name:
		s.at.Errorf("%s is outside the zone %s, as names are written in full: did you mean %[1]s.%[2]s?", s.name, zone)
	case !dnsname.Within(s.name, zone):
		s.at.Errorf("%s is outside the zone %s: write a full name that ends in it", s.name, zone)
	case len(s.name) > longestName:
		s.at.Errorf("%s leaves no room for its ownership record's prefix: use at most %d characters",
			s.name, longestName)
	case strings.HasPrefix(label, "_clusterctl-") || label == "_wildcard":
		s.at.Errorf("the label %s is reserved for ownership records: use another name", label)
	case s.name == zone && s.kind == dnsname.CNAME:
		s.at.Errorf("a CNAME cannot be at the zone's apex: use the type ALIAS")
	case s.name == zone && s.kind == dnsname.NS:
		s.at.Errorf(
			"the NS records at the apex are the zone's own name servers, which Scaleway manages: remove this record")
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
				"a CNAME cannot stand beside other data, and %s has both this %s record and the %s record of line %s: "+
					"remove one, or use ALIAS for the CNAME", s.name, s.kind, other.kind, other.at.LineFrom(s.at))
			return false
		}
	}
	return true
}
