// Package zonedns is the addon zoneDNS: a CoreDNS that serves zones from etcd, and that etcd.
package zonedns

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/clusterctl/clusterctl/model/internal/addons/addon"
	"github.com/clusterctl/clusterctl/model/internal/addons/coredns"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
)

const app = "zone-dns"

// Build lists the addon's objects.
func Build(cluster *v1.Cluster) []*addon.Set {
	spec := cluster.Spec.Addons.ZoneDNS
	if spec == nil {
		return nil
	}
	set := addon.NewSet(cluster, "zoneDNS", app, spec.Overrides)
	store := StoreOf(cluster)

	set.Account(app)
	server := coredns.Deploy(set, app, corefile(spec.Zones, store), spec.Replicas, func(pod *corev1.PodSpec) {
		pod.AutomountServiceAccountToken = new(false)
		store.MountCertificate(pod)
	})
	// CoreDNS is ready whether or not it reaches etcd, so only the order keeps it from answering with errors.
	server.Needs = store.Tasks
	coredns.Expose(set, app, spec.ClusterIP)
	set.Budget(app)

	if spec.Etcd.Cluster != "" {
		return []*addon.Set{set}
	}
	return []*addon.Set{ownEtcd(cluster), set}
}

// corefile gives each zone a server block, since CoreDNS reads only the first etcd directive of one.
func corefile(zones []string, store Store) string {
	options := []string{"path " + Prefix, "endpoint " + strings.Join(store.URLs, " ")}
	if store.TLS() {
		options = append(options, "tls "+CertFile+" "+KeyFile+" "+CAFile)
	}
	var text strings.Builder
	for i, zone := range zones {
		directives := []string{coredns.Block("etcd "+zone, options...), "cache 10", "loadbalance"}
		if i == 0 {
			directives = append(coredns.Probes(), directives...)
		}
		text.WriteString(coredns.Server(zone, directives...))
	}
	return text.String()
}
