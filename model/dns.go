package model

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

// controlPlaneTTL is short, so that a moved API server or etcd member is soon found again.
const controlPlaneTTL = 60

// addRecords adds dns.records. It must see every Service that the spec makes.
func (b *build) addRecords() {
	if b.cluster.Spec.DNS == nil {
		return
	}
	keys := b.keys()
	for i, record := range b.cluster.Spec.DNS.Records {
		task := &dns.RecordSet{
			Name: record.Name, Type: dnsname.Type(record.Type), TTL: record.TTL, Values: record.Values,
			Source: b.cluster.Source(fmt.Sprintf("spec.dns.records[%d]", i)),
		}
		if from := record.ValuesFrom; from != nil && from.Nodes != nil {
			b.followNodes(task, from.Nodes)
		} else if from != nil {
			b.followService(task, from.Service, keys)
		}
		b.addRecord(task)
	}
}

func (b *build) keys() map[upup.Key]bool {
	keys := map[upup.Key]bool{}
	for _, task := range b.tasks {
		keys[task.Meta().Key] = true
	}
	return keys
}

// followService has a record take its values from a Service, given as "namespace/name". keys are those of the tasks.
func (b *build) followService(record *dns.RecordSet, service string, keys map[upup.Key]bool) {
	namespace, name, _ := strings.Cut(service, "/")
	address := &kube.ServiceAddress{Namespace: namespace, Name: name, Source: record.Source}
	if key := kube.Address(schema.GroupKind{Kind: "Service"}, namespace, name); keys[key] {
		address.After = []upup.Key{key}
	}
	if record.ValuesFrom = address.Meta().Key; !keys[record.ValuesFrom] {
		keys[record.ValuesFrom] = true
		b.add(address)
	}
}

// followNodes has a record take its values from nodes. Records that follow the same ones share the task that reads
// them.
func (b *build) followNodes(record *dns.RecordSet, nodes *v1.Nodes) {
	addresses := &kube.NodeAddresses{Selector: nodes.Selector, AddressType: nodes.AddressType, Source: record.Source}
	record.ValuesFrom, record.FromNodes = addresses.Meta().Key, true
	if !slices.Contains(b.followed, *nodes) {
		b.followed = append(b.followed, *nodes)
		b.add(addresses)
	}
}

// addRecord puts a record in the spec's zone, with its values in canonical form.
func (b *build) addRecord(record *dns.RecordSet) {
	var err error
	record.Zone = b.cluster.Spec.DNS.Zone
	if record.ValuesFrom != "" {
		record.Values = nil
	} else if record.Values, err = dnsname.Values(record.Type, record.Values); err != nil {
		b.report(fmt.Errorf("%s: %w", record.Source, err))
		return
	}
	b.add(record)
}
