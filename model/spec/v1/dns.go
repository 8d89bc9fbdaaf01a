package v1

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// DNS is the zones that the cluster's records are published in.
type DNS struct {
	Switch
	// Zone is the name of the main DNS zone. The zone must already exist: at Scaleway, or on the name server that
	// rfc2136 gives.
	Zone string `json:"zone"`
	// Type can be set to None to manage no DNS records. A cluster name that ends in .k8s.local has the same effect.
	Type string `json:"type" enum:"Public,None" default:"Public"`
	// RecordQuota is the number of records that Scaleway allows in the zone. A plan that would exceed it is refused.
	RecordQuota int `json:"recordQuota" default:"1000" min:"1" max:"1000000"`
	// RFC2136 gives the name server of the main zone, if that zone is not at Scaleway.
	RFC2136 *RFC2136 `json:"rfc2136"`
	// Zones lists more zones to manage. If a name fits several zones, it belongs to the zone with the longest name.
	Zones []Zone `json:"zones"`
	// HostsFrom lists the kinds of object whose host names are published as DNS records. Only the objects of this spec
	// count.
	HostsFrom []string `json:"hostsFrom" enum:"Ingress,HTTPRoute"`
	// Records lists the record sets to publish in the zones.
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
	// Values lists the data of the records, such as IP addresses. Write host names in full; the final dot is optional.
	Values []string `json:"values"`
	// ValuesFrom reads the values of an A, AAAA, CNAME or ALIAS record from the cluster. Use it instead of values.
	ValuesFrom *ValuesFrom `json:"valuesFrom"`
}

// ValuesFrom names where in the cluster a record's values come from.
type ValuesFrom struct {
	// Service takes the address of a Service of type LoadBalancer. Write it as NAMESPACE/NAME.
	Service string `json:"service"`
	// Nodes takes the addresses of the ready nodes, for an A or AAAA record.
	Nodes *Nodes `json:"nodes"`
}

// Nodes picks the nodes whose addresses a record holds. With none ready, the last addresses stay.
type Nodes struct {
	// Selector is a label selector, as kubectl takes it, such as role=ingress. It defaults to the control-plane nodes.
	Selector string `json:"selector"`
	// AddressType chooses which of a node's addresses to use. It defaults to InternalIP under internalAddressesFrom,
	// and to ExternalIP elsewhere.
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
	dns.RFC2136.setDefaults()
	for i := range dns.Zones {
		dns.Zones[i].Zone = canonicalDNSName(dns.Zones[i].Zone)
		dns.Zones[i].RFC2136.setDefaults()
	}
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
	zonesValid := dns.validateZones(at)
	if len(dns.HostsFrom) > 0 {
		c.needsKubernetes(at.Child("hostsFrom"))
	}
	var sets []recordSet
	for i := range dns.Records {
		record, at := &dns.Records[i], at.Child("records").Index(i)
		if record.ValuesFrom != nil {
			c.needsKubernetes(at.Child("valuesFrom"))
		}
		sets = append(sets, recordSet{at.Child("name"), record.Name, dnsname.Type(record.Type), record.validate(at)})
	}
	if zonesValid {
		checkZones(dns.AllZones(), append(c.derivedSets(at.At("spec")), sets...))
	}
}

// derivedSets lists the record sets that the api and etcdClusters sections stand for.
func (c *Cluster) derivedSets(spec field.Field) []recordSet {
	sets := slices.Concat(c.apiSets(spec.Child("api")), c.etcdSets(spec.Child("etcdClusters")))
	name := spec.At("metadata.name")
	switch {
	case len(sets) == 0 || len(validation.IsDNS1123Subdomain(c.Metadata.Name)) > 0: // that has its own error
		return nil
	case tasks.ZoneOf(c.Spec.DNS.AllZones(), "internal."+c.Metadata.Name, dnsname.A).Name == "":
		name.Errorf("%s is outside %s, and the API and etcd names are made from it: correct the name or "+
			"spec.dns.zone",
			c.Metadata.Name, nameZones(c.Spec.DNS.AllZones()))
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
