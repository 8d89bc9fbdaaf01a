package clusterdns

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/clusterctl/clusterctl/model/internal/addons/addon"
	"github.com/clusterctl/clusterctl/model/internal/addons/coredns"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

func addCoreDNS(set *addon.Set, cluster *v1.Cluster) *addon.Object {
	const name = "coredns"
	spec := cluster.Spec.Addons.ClusterDNS

	set.Account(name).Allow("", "system:coredns",
		addon.Watch("", "endpoints", "services", "pods", "namespaces"),
		addon.Watch("discovery.k8s.io", "endpointslices"),
	)
	server := coredns.Deploy(set, name, cmp.Or(spec.Corefile, corefile(cluster)), spec.Replicas,
		func(pod *corev1.PodSpec) { pod.DNSPolicy = corev1.DNSDefault })
	coredns.Expose(set, app, spec.ClusterIP)
	zones := cluster.Spec.Addons.ZoneDNS
	if zones != nil && spec.Corefile != "" && !strings.Contains(spec.Corefile, zones.ClusterIP.String()) {
		server.Warnings = append(server.Warnings, fmt.Sprintf(
			"pods cannot resolve the zones of zoneDNS: forward %s to %s in clusterDNS.corefile",
			strings.Join(zones.Zones, ", "), zones.ClusterIP))
	}
	return server
}

// corefile writes only domains and addresses that the spec's validation has parsed, so none can end a directive.
func corefile(cluster *v1.Cluster) string {
	spec, domain := cluster.Spec.Addons.ClusterDNS, cluster.Spec.Kubernetes.ClusterDomain
	block := func(zone string, directives ...string) string {
		return coredns.Server(zone, slices.Concat(directives, cache(spec.Cache), []string{"loadbalance"})...)
	}
	kubernetes := coredns.Block("kubernetes "+domain+" in-addr.arpa ip6.arpa", "pods insecure",
		"fallthrough in-addr.arpa ip6.arpa", "ttl 30")
	upstreams := cmp.Or(strings.Join(spec.Upstreams, " "), "/etc/resolv.conf")

	forward := coredns.Block("forward . "+upstreams, "max_concurrent 1000")
	blocks := []string{block(".", append(coredns.Probes(), kubernetes, forward, "loop")...)}

	servers, shadowed := forwarded(&cluster.Spec.Addons), false
	for _, stub := range slices.Sorted(maps.Keys(servers)) {
		blocks = append(blocks, block(stub, "forward . "+strings.Join(servers[stub], " ")))
		shadowed = shadowed || dnsname.Within(domain, stub)
	}
	// A query goes to the block with the longest zone, so a parent of the cluster domain would take its names away.
	if shadowed {
		blocks = append(blocks, block(domain, coredns.Block("kubernetes "+domain, "pods insecure", "ttl 30")))
	}
	return strings.Join(blocks, "")
}

func cache(spec v1.DNSCache) []string {
	head := fmt.Sprint("cache ", cmp.Or(spec.TTL, 30))
	switch {
	case !spec.Enabled:
		return nil
	case spec.Size == 0:
		return []string{head}
	}
	return []string{coredns.Block(head, fmt.Sprint("success ", spec.Size), fmt.Sprint("denial ", spec.Size))}
}
