// Package coredns runs the program CoreDNS, for the two addons that are made of it.
package coredns

import (
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/clusterctl/clusterctl/model/internal/addons/addon"
)

const (
	image = "registry.k8s.io/coredns/coredns:v1.14.2"

	dnsPort, healthPort, readyPort, metricsPort = 53, 8080, 8181, 9153
)

func ports() []corev1.ContainerPort {
	return []corev1.ContainerPort{addon.UDP("dns", dnsPort), addon.TCP("dns-tcp", dnsPort),
		addon.TCP("metrics", metricsPort)}
}

// Expose adds the Service. It asks Prometheus to scrape it, as those of kubeadm and kops do.
func Expose(set *addon.Set, name string, address netip.Addr) {
	set.Service(name, addon.At(address, ports()...)).Object.SetAnnotations(map[string]string{
		"prometheus.io/scrape": "true", "prometheus.io/port": strconv.Itoa(metricsPort),
	})
}

// Deploy adds a ConfigMap with the Corefile and a Deployment that runs it, both of that name.
// The pod runs under the account of that name too, and customize may add to it.
func Deploy(set *addon.Set, name, corefile string, replicas int32, customize func(*corev1.PodSpec)) *addon.Object {
	pod := corev1.PodSpec{
		ServiceAccountName:        name,
		Tolerations:               addon.Critical(),
		TopologySpreadConstraints: set.Spread(),
		Containers: []corev1.Container{{
			Name:            "coredns",
			Image:           image,
			Args:            []string{"-conf=/etc/coredns/Corefile"},
			Ports:           ports(),
			Resources:       addon.Resources("100m", "70Mi", "170Mi"),
			LivenessProbe:   addon.Liveness(probe(corefile, "health", healthPort)),
			ReadinessProbe:  addon.Readiness(probe(corefile, "ready", readyPort)),
			SecurityContext: addon.Restricted(addon.NonRoot, "NET_BIND_SERVICE"),
		}},
	}
	addon.Mount(&pod, addon.ConfigVolume("config-volume", name), "/etc/coredns")
	customize(&pod)

	config := set.ConfigMap(name, map[string]string{"Corefile": corefile})
	deployment := set.Deployment(name, replicas, addon.Surge(), pod)
	deployment.RollsWith = config
	return deployment
}

// probe asks a plugin on the port that the Corefile gives it. Without the plugin, it is enough that DNS listens.
func probe(corefile, plugin string, port int32) corev1.ProbeHandler {
	directive := regexp.MustCompile(`(?m)^[ \t]*` + plugin + `(?:[ \t]+\S*:(\d+))?[ \t]*(?:[{#].*)?\r?$`)
	match := directive.FindStringSubmatch(corefile)
	if match == nil {
		return corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(dnsPort)}}
	}
	if chosen, err := strconv.ParseUint(match[1], 10, 16); err == nil {
		port = int32(chosen)
	}
	return addon.HTTP("/"+plugin, port)
}

// Block writes a directive with others inside its braces.
func Block(head string, directives ...string) string {
	return head + " {\n    " + strings.ReplaceAll(strings.Join(directives, "\n"), "\n", "\n    ") + "\n}"
}

// Server writes the server block of a zone, which logs its errors and counts its queries.
func Server(zone string, directives ...string) string {
	always := []string{"errors", "prometheus :" + strconv.Itoa(metricsPort)}
	return Block(zone+":"+strconv.Itoa(dnsPort), append(always, directives...)...) + "\n"
}

// Probes returns the directives that answer the kubelet. One server block of a Corefile has them.
//
// There is no `reload`: a new Corefile comes with new pods, and the old ones keep the one that is known to work.
func Probes() []string { return []string{Block("health", "lameduck 5s"), "ready"} }
