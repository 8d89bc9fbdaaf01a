package model

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks"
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
			task.From.Service = from.Service
			task.ValuesFrom = b.follow(task.From, task.Source, func(key upup.Key) bool { return keys[key] })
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

// followNodes has a record take its values from nodes.
func (b *build) followNodes(record *dns.RecordSet, nodes *v1.Nodes) {
	record.From.Nodes = &tasks.Nodes{Selector: nodes.Selector, AddressType: nodes.AddressType}
	record.ValuesFrom, record.FromNodes = b.follow(record.From, record.Source, nil), true
}

// follow adds the task that reads some addresses, unless it is there already, and returns its key. inGraph tells
// whether an object is one of the tasks.
func (b *build) follow(from tasks.AddressSource, source string, inGraph func(upup.Key) bool) upup.Key {
	var reader tasks.Task
	if from.Nodes != nil {
		reader = &kube.NodeAddresses{Selector: from.Nodes.Selector, AddressType: from.Nodes.AddressType, Source: source}
	} else if host := from.Host; host != nil {
		after := slices.DeleteFunc(slices.Concat(host.Objects, host.Gateways), func(key upup.Key) bool {
			return !inGraph(key)
		})
		reader = &kube.HostAddress{Host: *host, After: after, Source: source}
	} else {
		namespace, name, _ := strings.Cut(from.Service, "/")
		address := &kube.ServiceAddress{Namespace: namespace, Name: name, Source: source}
		if key := kube.Address(schema.GroupKind{Kind: "Service"}, namespace, name); inGraph(key) {
			address.After = []upup.Key{key}
		}
		reader = address
	}
	key := reader.Meta().Key
	if b.followed == nil {
		b.followed = map[upup.Key]bool{}
	}
	if !b.followed[key] {
		b.followed[key] = true
		b.add(reader)
	}
	return key
}

// addRecord puts a record in its zone, with its values in canonical form.
func (b *build) addRecord(record *dns.RecordSet) {
	var err error
	record.Zone = tasks.ZoneOf(b.cluster.Spec.DNS.AllZones(), record.Name, record.Type).Name
	if record.ValuesFrom != "" {
		record.Values = nil
	} else if record.Values, err = dnsname.Values(record.Type, record.Values); err != nil {
		b.report(fmt.Errorf("%s: %w", record.Source, err))
		return
	}
	b.add(record)
	b.records = append(b.records, record)
}
