package clusterdns

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clusterctl/clusterctl/model/internal/addons/addon"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
)

const (
	kubeDNSImage = "registry.k8s.io/dns/k8s-dns-kube-dns:1.26.7"
	dnsmasqImage = "registry.k8s.io/dns/k8s-dns-dnsmasq-nanny:1.26.7"
	sidecarImage = "registry.k8s.io/dns/k8s-dns-sidecar:1.26.7"

	kubeDNSPort, sidecarPort = 10053, 10054
	configVolume             = "kube-dns-config"
)

func addKubeDNS(set *addon.Set, cluster *v1.Cluster) *addon.Object {
	spec, domain := cluster.Spec.Addons.ClusterDNS, cluster.Spec.Kubernetes.ClusterDomain
	user := cmp.Or(spec.KubeDNS.RunAsUser, 1001)

	// The API server's own binding system:kube-dns holds only in kube-system.
	set.Account(app).Allow("", app, addon.Watch("", "endpoints", "services"))
	// Both programs watch these files, so a change needs no new pods.
	config, servers := forwarding(&cluster.Spec.Addons)
	set.ConfigMap(app, config)

	pod := corev1.PodSpec{
		ServiceAccountName: app,
		DNSPolicy:          corev1.DNSDefault,
		Tolerations:        addon.Critical(),
		Containers: []corev1.Container{
			kubedns(domain, user), dnsmasq(set, spec, dnsmasqFlags(spec, domain, servers), user),
			sidecar(set, spec, domain, user),
		},
		Volumes: []corev1.Volume{addon.ConfigVolume(configVolume, app)},
	}
	mountHostPaths(&pod, spec.KubeDNS.HostMounts)
	set.Service(app, addon.At(spec.ClusterIP, pod.Containers[1].Ports...))

	if spec.KubeDNS.DaemonSet != nil {
		return addDaemonSet(set, &spec.KubeDNS, pod)
	}
	// The image gives dnsmasq no capability, so it can have port 53 without root only if the port is not privileged.
	pod.SecurityContext = &corev1.PodSecurityContext{
		Sysctls: []corev1.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: "53"}},
	}
	pod.TopologySpreadConstraints = set.Spread()
	return set.Deployment(app, spec.Replicas, addon.Surge(), pod)
}

func addDaemonSet(set *addon.Set, spec *v1.KubeDNS, pod corev1.PodSpec) *addon.Object {
	pod.HostNetwork = true
	// On the node, port 53 takes root or a dnsmasq with the file capability, which counts as gaining a privilege.
	if dnsmasq := &pod.Containers[1]; spec.RunAsUser == 0 {
		// dnsmasq then changes to a user of its own, whose process the nanny must still be able to restart.
		dnsmasq.SecurityContext = addon.Restricted(0, "NET_BIND_SERVICE", "SETGID", "SETUID", "KILL")
	} else {
		dnsmasq.SecurityContext.AllowPrivilegeEscalation = new(true)
	}
	daemons := set.Add("apps/v1", &appsv1.DaemonSet{
		ObjectMeta: set.Meta(app),
		Spec:       appsv1.DaemonSetSpec{Selector: addon.Selector(app), Template: set.Template(pod)},
	})
	if spec.RunAsUser != 0 && spec.DnsmasqImage == "" {
		daemons.Warnings = []string{"the default dnsmasq image cannot open port 53 on a node without root, unless " +
			"the node sets net.ipv4.ip_unprivileged_port_start: remove runAsUser, or name a dnsmasqImage whose " +
			"dnsmasq has CAP_NET_BIND_SERVICE"}
	}
	return daemons
}

// forwarding says where to forward queries. It uses the ConfigMap, and dnsmasq's own flags for what that cannot carry:
// kube-dns drops all of it for one domain that is no RFC 1123 name, and hands dnsmasq [IPv6]:port with the brackets.
func forwarding(addons *v1.Addons) (config map[string]string, flags []string) {
	keep := func(scope string, servers []string, fitsConfig bool) (kept []string) {
		for _, server := range servers {
			if fitsConfig && !strings.HasPrefix(server, "[") {
				kept = append(kept, server)
			} else if withPort, err := netip.ParseAddrPort(server); err == nil {
				flags = append(flags, fmt.Sprintf("--server=%s%s#%d", scope, withPort.Addr(), withPort.Port()))
			} else {
				flags = append(flags, "--server="+scope+server)
			}
		}
		return kept
	}
	config = map[string]string{}
	if upstreams := keep("", addons.ClusterDNS.Upstreams, true); len(upstreams) > 0 {
		config["upstreamNameservers"] = jsonText(upstreams)
	} else if len(flags) > 0 {
		flags = append(flags, "--no-resolv") // This is what kube-dns adds for upstreams in the ConfigMap.
	}
	stubs := forwarded(addons)
	for _, domain := range slices.Sorted(maps.Keys(stubs)) {
		valid := len(validation.IsDNS1123Subdomain(domain)) == 0
		if stubs[domain] = keep("/"+domain+"/", stubs[domain], valid); stubs[domain] == nil {
			delete(stubs, domain)
		}
	}
	if len(stubs) > 0 {
		config["stubDomains"] = jsonText(stubs)
	}
	return config, flags
}

func jsonText[T []string | map[string][]string | linearParams](value T) string {
	data, _ := json.Marshal(value) //nolint:errchkjson // text and finite numbers always encode
	return string(data)
}

func kubedns(domain string, user int64) corev1.Container {
	const configDir = "/kube-dns-config"
	return corev1.Container{
		Name:  "kubedns",
		Image: kubeDNSImage,
		Args: []string{"--domain=" + domain + ".", fmt.Sprint("--dns-port=", kubeDNSPort),
			"--config-dir=" + configDir, "--v=2"},
		Env: []corev1.EnvVar{{Name: "PROMETHEUS_PORT", Value: "10055"}},
		Ports: []corev1.ContainerPort{
			addon.UDP("dns-local", kubeDNSPort), addon.TCP("dns-tcp-local", kubeDNSPort), addon.TCP("metrics", 10055),
		},
		Resources:       addon.Resources("100m", "70Mi", "170Mi"),
		VolumeMounts:    []corev1.VolumeMount{{Name: configVolume, MountPath: configDir, ReadOnly: true}},
		LivenessProbe:   addon.Liveness(addon.HTTP("/healthcheck/kubedns", sidecarPort)),
		ReadinessProbe:  addon.Readiness(addon.HTTP("/readiness", 8081)),
		SecurityContext: addon.Restricted(user),
	}
}

func dnsmasq(set *addon.Set, spec *v1.ClusterDNS, flags []string, user int64) corev1.Container {
	const configDir = "/etc/k8s/dns/dnsmasq-nanny"
	nanny := []string{"-v=2", "-configDir=" + configDir, "-restartDnsmasq=true", "--"}
	answers := addon.HTTP("/healthcheck/dnsmasq", sidecarPort)
	return corev1.Container{
		Name:          "dnsmasq",
		Image:         set.Image(spec.KubeDNS.DnsmasqImage, dnsmasqImage),
		Args:          append(nanny, flags...),
		Ports:         []corev1.ContainerPort{addon.UDP("dns", 53), addon.TCP("dns-tcp", 53)},
		Resources:     addon.Resources("150m", "20Mi", ""),
		VolumeMounts:  []corev1.VolumeMount{{Name: configVolume, MountPath: configDir, ReadOnly: true}},
		LivenessProbe: addon.Liveness(answers),
		// Without this probe, a flag that dnsmasq rejects could pass for a good rollout.
		ReadinessProbe:  addon.Readiness(answers),
		SecurityContext: addon.Restricted(user, "NET_BIND_SERVICE"),
	}
}

func dnsmasqFlags(spec *v1.ClusterDNS, domain string, servers []string) []string {
	size := cmp.Or(spec.Cache.Size, 1000)
	if !spec.Cache.Enabled {
		size = 0
	}
	// With no name after --pid-file none is written, which lets the root be read-only.
	flags := []string{"-k", "--pid-file", fmt.Sprint("--cache-size=", size), "--no-negcache",
		"--dns-loop-detect", "--log-facility=-"}
	if spec.Cache.TTL > 0 {
		flags = append(flags, fmt.Sprint("--max-cache-ttl=", spec.Cache.TTL))
	}
	if daemons := spec.KubeDNS.DaemonSet; daemons != nil {
		flags = append(flags, "--interface="+daemons.Interface, "--bind-interfaces")
	}
	for _, zone := range []string{domain, "in-addr.arpa", "ip6.arpa"} {
		flags = append(flags, fmt.Sprintf("--server=/%s/127.0.0.1#%d", zone, kubeDNSPort))
	}
	flags = append(flags, servers...)
	var extra []string
	for _, name := range slices.Sorted(maps.Keys(spec.KubeDNS.DnsmasqFlags)) {
		switch value := spec.KubeDNS.DnsmasqFlags[name]; strings.ToLower(value) {
		case "", "true":
			extra = append(extra, "--"+name)
		case "false":
			flags = slices.DeleteFunc(flags, func(flag string) bool { return flag == "--"+name })
		default:
			extra = append(extra, "--"+name+"="+value)
		}
	}
	return addon.WithFlags(flags, extra)
}

func sidecar(set *addon.Set, spec *v1.ClusterDNS, domain string, user int64) corev1.Container {
	probe := func(name string, port int) string {
		return fmt.Sprintf("--probe=%s,127.0.0.1:%d,kubernetes.default.svc.%s,5,SRV", name, port, domain)
	}
	return corev1.Container{
		Name:            "sidecar",
		Image:           set.Image(spec.KubeDNS.SidecarImage, sidecarImage),
		Args:            []string{"--v=2", probe("kubedns", kubeDNSPort), probe("dnsmasq", 53)},
		Ports:           []corev1.ContainerPort{addon.TCP("sidecar-metrics", sidecarPort)},
		Resources:       addon.Resources("10m", "20Mi", ""),
		LivenessProbe:   addon.Liveness(addon.HTTP("/metrics", sidecarPort)),
		SecurityContext: addon.Restricted(user),
	}
}

func mountHostPaths(pod *corev1.PodSpec, mounts []v1.HostMount) {
	for i, mount := range mounts {
		name := fmt.Sprint("host-", i)
		pod.Volumes = append(pod.Volumes, corev1.Volume{
			Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: mount.Path}},
		})
		for _, container := range []*corev1.Container{&pod.Containers[0], &pod.Containers[1]} {
			container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{
				Name: name, MountPath: mount.MountPath, ReadOnly: mount.ReadOnly,
			})
		}
	}
}
