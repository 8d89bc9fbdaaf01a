// Package externaldns is the addon externalDNS, which publishes the names of Services and Ingresses.
package externaldns

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/clusterctl/clusterctl/model/internal/addons/addon"
	"github.com/clusterctl/clusterctl/model/internal/addons/zonedns"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/upup"
)

const (
	app   = zonedns.WriterApp
	image = "registry.k8s.io/external-dns/external-dns:v0.21.0"
	port  = 7979
)

// Build lists the addon's objects.
func Build(cluster *v1.Cluster) []*addon.Set {
	spec := cluster.Spec.Addons.ExternalDNS
	if spec == nil {
		return nil
	}
	set := addon.NewSet(cluster, "externalDNS", app, spec.Overrides)
	allowSources(set.Account(app), spec)

	// The program answers at once, and exits some seconds later if it cannot reach its provider or its sources.
	running := addon.Readiness(addon.HTTP("/healthz", port))
	running.InitialDelaySeconds = 10
	pod := corev1.PodSpec{
		ServiceAccountName: app,
		Tolerations:        addon.Critical(),
		// This lets it read a cloud's projected token.
		SecurityContext: &corev1.PodSecurityContext{FSGroup: new(int64(65534))},
		Containers: []corev1.Container{{
			Name:            app,
			Image:           image,
			Args:            flags(spec),
			Ports:           []corev1.ContainerPort{addon.TCP("http", port)},
			Resources:       addon.Resources("50m", "50Mi", ""),
			LivenessProbe:   addon.Liveness(addon.HTTP("/healthz", port)),
			ReadinessProbe:  running,
			SecurityContext: addon.Restricted(addon.NonRoot),
		}},
	}
	setEnvironment(&pod.Containers[0], spec)
	var needs []upup.Key
	if spec.Provider == v1.ExternalDNSCoreDNS {
		store := zonedns.StoreOf(cluster)
		connect(&pod, store)
		needs = store.Tasks
	}
	// Two at once would write the same records twice.
	deployment := set.Deployment(app, 1, appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}, pod)
	deployment.Needs, deployment.Warnings = needs, skippedDomains(spec, cluster.Spec.DNS)
	set.Budget(app)
	return []*addon.Set{set}
}

// skippedDomains warns of domains that the provider scaleway may pass over in silence. Offline, a subzone cannot be
// ruled out.
func skippedDomains(spec *v1.ExternalDNS, dns *v1.DNS) []string {
	if spec.Provider != v1.ExternalDNSScaleway || dns == nil || dns.RFC2136 != nil ||
		slices.ContainsFunc(spec.Domains, func(domain string) bool { return dnsname.Within(dns.Zone, domain) }) {
		return nil
	}
	var warnings []string
	for _, domain := range spec.Domains {
		if dnsname.Within(domain, dns.Zone) {
			warnings = append(warnings, fmt.Sprintf(
				"external-dns publishes nothing under %s unless that is a zone of its own at Scaleway: if it is "+
					"not, list %s in externalDNS.domains", domain, dns.Zone))
		}
	}
	return warnings
}

// flags leaves nothing that matters to the program's defaults, which have changed between its releases.
func flags(spec *v1.ExternalDNS) []string {
	args := []string{"--provider=" + spec.Provider}
	for _, source := range slices.Compact(slices.Sorted(slices.Values(spec.Sources))) {
		args = append(args, "--source="+source)
	}
	for _, domain := range spec.Domains {
		args = append(args, "--domain-filter="+domain)
	}
	if spec.WatchNamespace != "" {
		args = append(args, "--namespace="+spec.WatchNamespace)
	}
	return append(args,
		"--policy="+spec.Policy, "--annotation-prefix="+spec.AnnotationPrefix, "--registry=txt",
		"--txt-owner-id="+spec.OwnerID, "--events")
}

func setEnvironment(container *corev1.Container, spec *v1.ExternalDNS) {
	addon.Credentials(container, spec.CredentialsSecret, spec.Provider == v1.ExternalDNSScaleway)
	for _, name := range slices.Sorted(maps.Keys(spec.Env)) {
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: addon.Literal(spec.Env[name])})
	}
}

// connect leads external-dns to the etcd that zoneDNS reads.
func connect(pod *corev1.PodSpec, store zonedns.Store) {
	container := &pod.Containers[0]
	container.Args = append(container.Args, "--coredns-prefix="+zonedns.Prefix+"/")
	container.Env = append(container.Env, corev1.EnvVar{Name: "ETCD_URLS", Value: strings.Join(store.URLs, ",")})
	if store.TLS() {
		container.Env = append(container.Env,
			corev1.EnvVar{Name: "ETCD_CA_FILE", Value: zonedns.CAFile},
			corev1.EnvVar{Name: "ETCD_CERT_FILE", Value: zonedns.CertFile},
			corev1.EnvVar{Name: "ETCD_KEY_FILE", Value: zonedns.KeyFile},
		)
	}
	store.MountCertificate(pod)
}
