package model

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/pkg/dnsname"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
	"github.com/clusterctl/clusterctl/upup"
)

// controlPlaneTTL is short, so that a moved API server or etcd member is soon found again.
const controlPlaneTTL = 60

// buildRecords adds dns.records. It must see every Service that the spec makes.
func buildRecords(b *build) error {
	if b.cluster.Spec.DNS == nil {
		return nil
	}
	keys := map[upup.Key]bool{}
	for _, task := range b.tasks {
		keys[task.Meta().Key] = true
	}
	var errs []error
	for i, record := range b.cluster.Spec.DNS.Records {
		task := &scaleway.DNSRecord{
			Name: record.Name, Type: dnsname.Type(record.Type), TTL: record.TTL, Values: record.Values,
			Source: b.cluster.Source(fmt.Sprintf("spec.dns.records[%d]", i)),
		}
		if record.ValuesFrom != nil {
			namespace, name, _ := strings.Cut(record.ValuesFrom.Service, "/")
			address := &kube.ServiceAddress{Namespace: namespace, Name: name, Source: task.Source}
			if service := kube.Address(schema.GroupKind{Kind: "Service"}, namespace, name); keys[service] {
				address.After = []upup.Key{service}
			}
			if task.ValuesFrom = address.Meta().Key; !keys[task.ValuesFrom] {
				keys[task.ValuesFrom] = true
				b.add(address)
			}
		}
		errs = append(errs, b.addRecord(task))
	}
	return errors.Join(errs...)
}

// addRecord puts a record in the spec's zone, with its values in canonical form.
func (b *build) addRecord(record *scaleway.DNSRecord) (err error) {
	record.Zone = b.cluster.Spec.DNS.Zone
	if record.ValuesFrom != "" {
		record.Values = nil
	} else if record.Values, err = dnsname.Values(record.Type, record.Values); err != nil {
		return fmt.Errorf("%s: %w", record.Source, err)
	}
	b.add(record)
	return nil
}
