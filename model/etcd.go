package model

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

// etcdAddon groups the objects of all etcd clusters, under their key in the spec.
const etcdAddon = "etcdClusters"

// addEtcd makes each etcd cluster reachable through whichever targets are on.
func (b *build) addEtcd() {
	for i := range b.cluster.Spec.EtcdClusters {
		etcd, path := &b.cluster.Spec.EtcdClusters[i], fmt.Sprintf("spec.etcdClusters[%d]", i)
		if b.cluster.Spec.DNS != nil {
			b.addEtcdRecords(etcd, path)
		}
		if b.cluster.Spec.Kubernetes != nil {
			b.addEtcdService(etcd, b.cluster.Source(path))
		}
	}
}

func (b *build) addEtcdRecords(etcd *v1.EtcdCluster, path string) {
	add := func(name string, kind dnsname.Type, path string, values ...string) {
		b.addRecord(&dns.RecordSet{
			Name: name, Type: kind, TTL: controlPlaneTTL, Values: values, Source: b.cluster.Source(path),
		})
	}
	var peers, clients []string
	for i, member := range etcd.Members {
		name, address := etcd.MemberName(member, b.cluster.Metadata.Name), member.Address.String()
		add(name, dnsname.TypeFor(address), fmt.Sprintf("%s.members[%d]", path, i), address)
		peers = append(peers, fmt.Sprintf("0 0 %d %s", etcd.PeerPort, name))
		clients = append(clients, fmt.Sprintf("0 0 %d %s", etcd.ClientPort, name))
	}
	peerName, clientName := etcd.DiscoveryNames(b.cluster.Metadata.Name)
	add(peerName, dnsname.SRV, path, peers...)
	add(clientName, dnsname.SRV, path, clients...)
}

// addEtcdService adds a Service with an address of its own, since kube-dns does not read EndpointSlices. Only members
// of another IP family than the Service range get a headless one: no such address would lead to them.
func (b *build) addEtcdService(etcd *v1.EtcdCluster, source string) {
	protocol := "http"
	if etcd.TLS {
		protocol = "https"
	}
	port := func(name string, number int32) any {
		return map[string]any{"name": name, "port": int64(number), "targetPort": int64(number), "protocol": "TCP",
			"appProtocol": protocol}
	}
	spec := map[string]any{"ports": []any{port("client", etcd.ClientPort), port("peer", etcd.PeerPort)}}
	if etcd.Members[0].Address.Is6() != b.cluster.Spec.Kubernetes.ServiceCIDR.Addr().Is6() {
		spec["clusterIP"] = "None"
	}
	service := &kube.Manifest{Addon: etcdAddon, Source: source,
		Object: &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "v1",
			"kind":       "Service",
			"metadata":   map[string]any{"namespace": etcd.Namespace, "name": etcd.ServiceName()},
			"spec":       spec,
		}}}
	endpoint := &kube.EtcdEndpoint{
		Cluster: etcd.Name, Addon: etcdAddon, Namespace: etcd.Namespace, Service: etcd.ServiceName(),
		ClientPort: etcd.ClientPort, PeerPort: etcd.PeerPort, TLS: etcd.TLS, Source: source,
		After: []upup.Key{service.Meta().Key},
	}
	for _, member := range etcd.Members {
		endpoint.Members = append(endpoint.Members, kube.EtcdMember{Name: member.Name, Address: member.Address})
	}
	b.add(service, endpoint)
}
