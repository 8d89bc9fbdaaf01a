package model

import (
	"fmt"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

type storedRecord struct {
	Name        string       `json:"name"`
	Type        dnsname.Type `json:"type"`
	TTL         uint32       `json:"ttl"`
	Values      []string     `json:"values,omitempty"`
	Service     string       `json:"service,omitempty"`
	Nodes       *storedNodes `json:"nodes,omitempty"`
	Placeholder bool         `json:"placeholder,omitempty"`
	API         bool         `json:"api,omitempty"`
}

type storedNodes struct {
	Selector    string `json:"selector"`
	AddressType string `json:"addressType"`
}

// storeRecord puts into a record the task that it takes its values from, which may be nil.
func storeRecord(record *dns.RecordSet, input upup.Task) storedRecord {
	stored := storedRecord{Name: record.Name, Type: record.Type, TTL: record.TTL, Values: record.Values,
		Placeholder: record.Placeholder, API: record.API}
	switch input := input.(type) {
	case *kube.ServiceAddress:
		stored.Service = input.Namespace + "/" + input.Name
	case *kube.NodeAddresses:
		stored.Nodes = &storedNodes{input.Selector, input.AddressType}
	}
	return stored
}

func (b *build) restoreRecords(records []storedRecord, source string) {
	if len(records) > 0 && b.cluster.Spec.DNS == nil {
		b.report(fmt.Errorf("%s has record sets, and no zone", source))
		return
	}
	keys := b.keys()
	for _, s := range records {
		record := &dns.RecordSet{Name: s.Name, Type: s.Type, TTL: s.TTL, Values: s.Values,
			Placeholder: s.Placeholder, API: s.API, Source: source}
		if s.Service != "" {
			b.followService(record, s.Service, keys)
		} else if s.Nodes != nil {
			b.followNodes(record, &v1.Nodes{Selector: s.Nodes.Selector, AddressType: s.Nodes.AddressType})
		}
		b.addRecord(record)
	}
}
