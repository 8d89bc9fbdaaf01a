package importer

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// enabled returns an addon if it is on, and otherwise a value that does not exist. One that does not say
// is on or off as in the formula's own classes.
func enabled(addon value, byDefault bool) value {
	flag := switchOf(addon)
	switch on := flag.truth(byDefault && addon.exists()); {
	case on && flag.exists() && !addon.is(yaml.MappingNode):
		addon.layers = []layer{{addon.file, &yaml.Node{Kind: yaml.MappingNode}}}
	case on && !flag.exists():
		addon.note("has no enabled; it is taken as on, which is the formula's default")
	case !on && !flag.exists():
		addon.leaveOut("it has no enabled, and is off by the formula's default")
		addon.layers = nil
	case !on:
		addon.leaveOut("it is disabled")
		addon.layers = nil
	}
	return addon
}

// switchOf returns what turns an addon on or off. A plain truth value stands for enabled.
func switchOf(addon value) value {
	if addon.is(yaml.MappingNode) {
		return addon.get("enabled")
	}
	return addon
}

// dnsServers are the pillar's DNS addons. Those that are off do not exist.
type dnsServers struct {
	provider string // of cluster DNS, or empty for none
	cluster  value  // dns or coredns, whichever is cluster DNS
	coreDNS  value
	external value
	// federation is not an addon, but asks for a zone like one.
	federation value
}

func (s *salt) findDNSServers() dnsServers {
	coreDNS, external := s.addons.get("coredns"), s.addons.get("externaldns")
	if external.peek("coredns").exists() || external.peek("externaldns").exists() {
		external.note("holds coredns or externaldns, as the formula's README once had it; they are read as if they " +
			"stood beside it")
		coreDNS = external.get("coredns").under(coreDNS)
		if inner := external.get("externaldns"); inner.exists() {
			external = external.under(inner)
			inner.dismiss()
		}
		coreDNS.dismiss()
	}
	kubeDNS := s.addons.get("dns")
	servers := dnsServers{
		cluster: enabled(kubeDNS, true), coreDNS: enabled(coreDNS, false), external: enabled(external, false),
		federation: enabled(s.master.get("federation"), false),
	}
	// At first CoreDNS only served zones beside kube-dns. Later it took its place, with a domain and an address.
	servesZones := servers.external.exists() || servers.federation.exists()
	replacesKubeDNS := kubeDNS.exists() || coreDNS.peek("server").exists() ||
		coreDNS.peek("domain").exists() || !servesZones
	if servers.cluster.exists() {
		servers.provider = v1.ProviderKubeDNS
	} else if servers.coreDNS.exists() && replacesKubeDNS {
		servers.provider, servers.cluster = v1.ProviderCoreDNS, servers.coreDNS
	}
	return servers
}

// zones are what zoneDNS must serve, and what external-dns does.
type zones struct {
	names            []string
	from             value
	provider, domain string // of external-dns; no domain if it is left out
}

func (s *salt) findZones(servers dnsServers) zones {
	var z zones
	usable := func(addon value, key, param string) string {
		domain := strings.ToLower(strings.TrimSuffix(s.require(addon.get(key), param, "DOMAIN"), "."))
		if dnsname.Within(domain, s.clusterDomain) {
			addon.leaveOut("its %s is in the cluster domain, which cluster DNS answers for; give another with "+
				"--param %s=DOMAIN", key, param)
			return ""
		}
		return domain
	}
	if external := servers.external; external.exists() {
		z.provider = cmp.Or(strings.ToLower(external.get("provider").text()), v1.ExternalDNSCoreDNS)
		if z.domain = usable(external, "domain", "externaldns_domain"); z.domain != "" &&
			z.provider == v1.ExternalDNSCoreDNS {
			z.names, z.from = []string{z.domain}, external.get("domain")
		}
	}
	if federation := servers.federation; federation.exists() {
		if provider := federation.get("dns_provider").text(); provider != "" &&
			!strings.EqualFold(provider, "coredns") {
			federation.leaveOut("its zone is not served by CoreDNS, and Kubernetes Federation is retired")
		} else if name := usable(federation, "name", "federation_name"); name != "" && !slices.Contains(z.names, name) {
			z.names, z.from = append(z.names, name), federation.get("name")
			federation.note("zoneDNS serves its zone; Kubernetes Federation itself is retired, and is not installed")
			federation.leaveOutRest()
		}
	}
	return z
}

func (s *salt) importClusterDNS(servers dnsServers) {
	dns := servers.cluster
	if !dns.exists() {
		return
	}
	s.set(dns, section{}, addon("clusterDNS")...)
	s.set(dns, servers.provider, addon("clusterDNS", "provider")...)
	s.setText(dns.get("server"), addon("clusterDNS", "clusterIP")...)

	autoscaler, replicas := dns.get("autoscaler"), dns.get("replicas")
	if flag := switchOf(autoscaler); !flag.truth(true) {
		s.set(replicas, replicas.number(), addon("clusterDNS", "replicas")...)
		s.set(flag, false, addon("clusterDNS", "autoscaler", "enabled")...)
	} else {
		replicas.leaveOut("the autoscaler is on, and sets the number of pods")
		s.set(autoscaler, section{}, addon("clusterDNS", "autoscaler")...)
		if autoscaler.is(yaml.MappingNode) {
			period := autoscaler.get("poll-period-seconds").or(autoscaler.get("poll_period_seconds"))
			s.set(period, period.number(), addon("clusterDNS", "autoscaler", "pollPeriodSeconds")...)
			leaveOutSettings(autoscaler)
		}
	}
	if servers.provider == v1.ProviderKubeDNS {
		flags := dns.get("dnsmasq")
		for _, name := range flags.mapKeys() {
			if flag := flags.get(name); flag.is(yaml.SequenceNode) {
				flag.leaveOut("a dnsmasq flag takes one value; for servers, use clusterDNS.upstreams or stubDomains")
			} else {
				s.offer(flag, flag.text(),
					addon("clusterDNS", "kubeDNS", "dnsmasqFlags", strings.TrimLeft(name, "-"))...)
			}
		}
	}
	s.importNamespace(dns, "clusterDNS")
	leaveOutSettings(dns)
}

func (s *salt) importZoneDNS(servers dnsServers, zones zones) {
	s.set(zones.from, zones.names, addon("zoneDNS", "zones")...)
	switch coreDNS := servers.coreDNS; {
	case servers.provider == v1.ProviderCoreDNS:
	case len(zones.names) == 0:
		coreDNS.leaveOut(
			"kube-dns is cluster DNS, and neither externaldns nor federation gives CoreDNS a zone to serve")
	case coreDNS.exists():
		s.importNamespace(coreDNS, "zoneDNS")
		leaveOutSettings(coreDNS)
	default:
		zones.from.note("needs a CoreDNS that serves it, so the spec has zoneDNS although coredns is not enabled")
	}
}

func (s *salt) importExternalDNS(external value, zones zones) {
	if zones.domain == "" {
		return
	}
	s.set(external.get("provider"), zones.provider, addon("externalDNS", "provider")...)
	s.set(external.get("domain"), []string{zones.domain}, addon("externalDNS", "domains")...)
	if zones.provider != v1.ExternalDNSCoreDNS {
		secret := "external-dns-" + zones.provider
		s.set(external.get("provider"), secret, addon("externalDNS", "credentialsSecret")...)
		external.note("credentials are not carried over; put the provider's environment variables in the Secret %s, "+
			"and its flags in extraArgs", secret)
	}
	if zones.provider == "designate" {
		external.note("external-dns no longer has the provider designate, and will not start with it; use its " +
			"webhook provider, through extraArgs and patches")
	}
	s.importNamespace(external, "externalDNS")
	leaveOutSettings(external)
}

func (s *salt) importDashboard() {
	dashboard := enabled(s.addons.get("ui").under(s.addons.get("dashboard")), true)
	if !dashboard.exists() {
		return
	}
	s.set(dashboard, section{}, addon("dashboard")...)
	dashboard.note("becomes Headlamp, as Kubernetes Dashboard is archived")
	if address := dashboard.get("public_ip"); address.text() != "" {
		s.offer(address, address.text(), addon("dashboard", "publicAddress")...)
		address.note("the dashboard answers there over plain HTTP; remove dashboard.publicAddress unless you need that")
	}
	s.importNamespace(dashboard, "dashboard")
	leaveOutSettings(dashboard)
}

func (s *salt) importMetrics() {
	for _, key := range []string{"heapster_influxdb", "metrics-server"} {
		if metrics := enabled(s.addons.get(key), false); metrics.exists() {
			s.set(metrics, section{}, addon("metricsServer")...)
			metrics.note("becomes metricsServer, which keeps no history")
			leaveOutSettings(metrics)
		}
	}
}

func (s *salt) importNamespace(from value, name string) {
	if namespace := from.get("namespace"); namespace.text() != "kube-system" {
		s.setText(namespace, addon(name, "namespace")...)
	}
}

// leaveOutSettings lists what remains of an addon that was imported.
func leaveOutSettings(addon value) {
	images := addon.names(func(key *yaml.Node) bool { return strings.HasSuffix(key.Value, "image") })
	for _, key := range images {
		addon.peek(key).leaveOut("the formula's images are too old; the addon's own is used")
	}
	addon.leaveOutRest()
}
