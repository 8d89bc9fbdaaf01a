package model

import (
	"maps"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// addAPI adds the control plane's records. A name without an address gets a placeholder, so that resolvers do not
// cache "no such name" while the control plane boots.
func (b *build) addAPI() {
	for _, api := range b.cluster.APINames() {
		if api.Nodes != nil {
			for _, kind := range []dnsname.Type{dnsname.A, dnsname.AAAA} {
				record := &dns.RecordSet{Name: api.Name, Type: kind, TTL: controlPlaneTTL, API: true,
					Source: b.cluster.Source(api.Field)}
				b.followNodes(record, api.Nodes)
				b.addRecord(record)
			}
			continue
		}
		targets, placeholder := api.Targets, len(api.Targets) == 0
		if placeholder {
			targets = map[dnsname.Type][]string{dnsname.A: {dns.PlaceholderAddress}}
		}
		for _, kind := range slices.Sorted(maps.Keys(targets)) {
			b.addRecord(&dns.RecordSet{
				Name: api.Name, Type: kind, TTL: controlPlaneTTL, Values: targets[kind],
				Placeholder: placeholder, API: true, Source: b.cluster.Source(api.Field),
			})
		}
	}
}
