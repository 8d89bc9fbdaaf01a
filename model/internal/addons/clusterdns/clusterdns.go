// Package clusterdns is the addon clusterDNS: CoreDNS or kube-dns behind the Service kube-dns, and their autoscaler.
//
// Names and selectors are those of kubeadm and kops, so that their objects can be adopted in place. Both providers
// label their pods alike, so that the Service has endpoints all through a switch.
package clusterdns

import (
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/model/internal/addons/addon"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
)

const app = "kube-dns"

// Build lists the addon's objects.
func Build(cluster *v1.Cluster) []*addon.Set {
	spec := cluster.Spec.Addons.ClusterDNS
	if spec == nil {
		return nil
	}
	set := addon.NewSet(cluster, "clusterDNS", app, spec.Overrides)

	var server *addon.Object
	if spec.Provider == v1.ProviderKubeDNS {
		server = addKubeDNS(set, cluster)
	} else {
		server = addCoreDNS(set, cluster)
	}
	if spec.KubeDNS.DaemonSet == nil {
		set.Budget(app)
	}

	if spec.AutoscalerIsOverruled() {
		server.Warnings = append(server.Warnings,
			"clusterDNS.autoscaler has no effect, as replicas or a DaemonSet fix the number of pods: remove one "+
				"or the other")
	}
	if spec.Autoscaler == nil {
		return []*addon.Set{set}
	}
	return []*addon.Set{set, autoscaler(cluster, server)}
}

// Answers reports whether one of the addon's objects is the DNS server's workload or its Service.
func Answers(object *unstructured.Unstructured) bool {
	return object.GetKind() == "Service" || object.GetAPIVersion() == "apps/v1" && object.GetLabels()["k8s-app"] == app
}

// forwarded maps each domain that has servers of its own to them: the stub domains, and the zones of zoneDNS.
func forwarded(addons *v1.Addons) map[string][]string {
	servers := map[string][]string{}
	maps.Copy(servers, addons.ClusterDNS.StubDomains)
	if addons.ZoneDNS != nil {
		for _, zone := range addons.ZoneDNS.Zones {
			servers[zone] = []string{addons.ZoneDNS.ClusterIP.String()}
		}
	}
	return servers
}
