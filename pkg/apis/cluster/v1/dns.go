package v1

// DNS is the zone that the cluster's records are published in.
type DNS struct {
	// Zone is the Scaleway DNS zone, which must exist already.
	Zone string `json:"zone"`
	// Type None publishes nothing, as does a cluster name that ends in .k8s.local.
	Type string `json:"type" enum:"Public,None" default:"Public"`
	// Records are further record sets in the zone.
	Records []Record `json:"records"`
}

// Record is one record set: all the values of one type at one name.
type Record struct {
	// Name is the full name, such as www.example.com.
	Name string `json:"name" required:"true"`
	// Type is the record type.
	Type string `json:"type" required:"true" enum:"A,AAAA,CNAME,ALIAS,TXT,MX,SRV,CAA,NS,PTR"`
	// TTL is how many seconds resolvers may cache the answer.
	TTL uint32 `json:"ttl" default:"300"`
	// Values are the records' data. Host names in them are absolute, with a final dot or without.
	Values []string `json:"values"`
	// ValuesFrom takes the values from the cluster instead.
	ValuesFrom *ValuesFrom `json:"valuesFrom"`
}

// ValuesFrom names where in the cluster a record's values come from.
type ValuesFrom struct {
	// Service is a Service of type LoadBalancer, as NAMESPACE/NAME.
	Service string `json:"service" required:"true"`
}

func (c *Cluster) setDNSDefaults() {
	if dns := c.Spec.DNS; dns != nil {
		dns.Zone = canonicalName(dns.Zone)
	}
}

func (c *Cluster) validateDNS(at field) {
	dns := c.Spec.DNS
	if dns == nil {
		return
	}
	if dns.Zone == "" && dns.Type != "None" {
		at.child("zone").errorf("is required: name the Scaleway DNS zone, such as example.com")
	}
	for i, record := range dns.Records {
		if record.ValuesFrom != nil {
			c.needsKubernetes(at.child("records").index(i).child("valuesFrom"))
		}
	}
}
