package v1

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clusterctl/clusterctl/pkg/dnsname"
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

func (c *Cluster) validateDNS(at field) {
	dns := c.Spec.DNS
	if dns == nil {
		return
	}
	_, zoneErr := dnsname.Host(dns.Zone)
	switch {
	case dns.Zone == "":
		at.child("zone").errorf("is required: name the Scaleway DNS zone, such as example.com")
	case zoneErr != nil:
		at.child("zone").errorf("%v", zoneErr)
	}
	var sets []recordSet
	for i := range dns.Records {
		record, at := &dns.Records[i], at.child("records").index(i)
		if record.ValuesFrom != nil {
			c.needsKubernetes(at.child("valuesFrom"))
		}
		sets = append(sets, recordSet{at.child("name"), record.Name, dnsname.Type(record.Type), record.validate(at)})
	}
	if zoneErr == nil {
		checkZone(dns.Zone, append(c.derivedSets(at.root().child("spec")), sets...))
	}
}

// derivedSets lists the record sets that the api and etcdClusters sections stand for.
func (c *Cluster) derivedSets(spec field) []recordSet {
	sets := slices.Concat(c.apiSets(spec.child("api")), c.etcdSets(spec.child("etcdClusters")))
	name := spec.root().child("metadata").child("name")
	switch {
	case len(sets) == 0 || len(validation.IsDNS1123Subdomain(c.Metadata.Name)) > 0: // that has its own error
		return nil
	case !dnsname.Within("internal."+c.Metadata.Name, c.Spec.DNS.Zone):
		name.errorf("%s is outside the zone %s, and the API and etcd names are made from it: correct the name or spec.dns.zone",
			c.Metadata.Name, c.Spec.DNS.Zone)
		return nil
	}
	return sets
}

// validate returns the canonical form of those values that have one.
func (r *Record) validate(at field) (values []string) {
	kind := dnsname.Type(r.Type)
	switch {
	case !slices.Contains(dnsname.Types(), kind): // that has its own error
		return nil
	case r.ValuesFrom != nil:
		r.validateValuesFrom(at.child("valuesFrom"))
	case len(r.Values) == 0 && !at.child("valuesFrom").isRefused():
		at.child("values").errorf("is required: list at least one value, or use valuesFrom")
	}
	for i, text := range r.Values {
		value, err := dnsname.Value(kind, text)
		switch at := at.child("values").index(i); {
		case err != nil:
			at.errorf("%v", err)
		case kind == dnsname.TXT && strings.Contains(value, "heritage=external-dns"):
			at.errorf("this is an ownership record of external-dns: leave it to external-dns")
		default:
			values = append(values, value)
		}
	}
	slices.Sort(values)
	if values = slices.Compact(values); kind.IsAlias() && len(values) > 1 {
		at.child("values").errorf("a %s record has one value, and this has %d: keep one", kind, len(values))
	}
	return values
}

func (r *Record) validateValuesFrom(at field) {
	if len(r.Values) > 0 {
		at.errorf("cannot be used with values: remove one of them")
	}
	kind, from := dnsname.Type(r.Type), r.ValuesFrom
	switch {
	case from.Nodes != nil && kind != dnsname.A && kind != dnsname.AAAA:
		at.errorf("gives IP addresses, which a %s record cannot hold: use the type A or AAAA", kind)
	case !kind.IsAddress():
		at.errorf("gives addresses or a host name, which a %s record cannot hold: use the type A, AAAA, CNAME or ALIAS", kind)
	}
	switch namespace, name, _ := strings.Cut(from.Service, "/"); {
	case from.Nodes != nil && from.Service != "":
		at.errorf("has both service and nodes: remove one of them")
	case from.Nodes != nil:
		from.Nodes.validate(at.child("nodes"))
	case from.Service == "":
		at.child("service").errorf("is required: name a Service as NAMESPACE/NAME, or use nodes")
	case len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Label(name)) > 0:
		at.child("service").errorf("%q does not name a Service: write NAMESPACE/NAME, such as ingress/gateway", from.Service)
	}
}
