package v1

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/decode"
	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
)

// The providers of cluster DNS.
const (
	ProviderCoreDNS = "CoreDNS"
	ProviderKubeDNS = "KubeDNS"
)

// clusterDNSOffset is the place in the Service range where kubeadm and kops tell kubelets to look for DNS.
const clusterDNSOffset = 10

// ClusterDNS is the cluster's own DNS server, behind the Service kube-dns.
type ClusterDNS struct {
	Switch
	// Suspend leaves the addon exactly as it is: no run changes, prunes or deletes its objects.
	Suspend bool `json:"suspend"`
	// Provider is the DNS server to run.
	Provider string `json:"provider" enum:"CoreDNS,KubeDNS" default:"CoreDNS"`
	// ClusterIP is the Service's address, which must be the kubelets' clusterDNS. It defaults to the tenth
	// address of kubernetes.serviceCIDR.
	ClusterIP netip.Addr `json:"clusterIP"`
	// Replicas is a fixed number of pods. Setting it turns the autoscaler off. If it is not set and the autoscaler is
	// off, there are 2 pods.
	Replicas int32 `json:"replicas" min:"1"`
	// Upstreams lists the DNS servers that answer for names outside the cluster, each as IP or IP:port. CoreDNS takes
	// at most 15, and KubeDNS 3. By default, the node's own resolvers are used.
	Upstreams []string `json:"upstreams"`
	// StubDomains maps a domain to the servers that answer for it, each as IP or IP:port.
	StubDomains map[string][]string `json:"stubDomains"`
	// Cache sets how answers are cached.
	Cache DNSCache `json:"cache"`
	// Corefile is CoreDNS's whole configuration, used as written in place of upstreams, stubDomains and cache.
	Corefile string `json:"corefile"`
	// KubeDNS has the settings that only the provider KubeDNS takes.
	KubeDNS KubeDNS `json:"kubeDNS"`
	// Autoscaler sets the number of pods by the cluster's size. It is on by default, and off for a
	// DaemonSet or when replicas is set.
	Autoscaler *Autoscaler `json:"autoscaler"`
	Overrides

	autoscalerOverruled bool
}

// DNSCache is the cache of cluster DNS.
type DNSCache struct {
	// Enabled can be set to false to turn the cache off.
	Enabled bool `json:"enabled" default:"true"`
	// TTL is the longest time, in seconds, for which an answer is kept. CoreDNS defaults to 30, KubeDNS to the answer's
	// own.
	TTL int32 `json:"ttl" min:"1"`
	// Size is the number of answers kept. CoreDNS defaults to about 10,000, KubeDNS to 1,000.
	Size int32 `json:"size" min:"1"`
}

// Autoscaler runs cluster-proportional-autoscaler. It asks for the larger of two counts: by cores and by nodes.
type Autoscaler struct {
	Switch
	// PollPeriodSeconds is how often the autoscaler checks the size of the cluster. The autoscaler's own default is 10.
	PollPeriodSeconds int32 `json:"pollPeriodSeconds" min:"1"`
	// CoresPerReplica is the number of CPU cores that one pod serves. With 0, cores do not count.
	CoresPerReplica float64 `json:"coresPerReplica" min:"0" max:"1000000" default:"256"`
	// NodesPerReplica is the number of nodes that one pod serves. With 0, nodes do not count.
	NodesPerReplica float64 `json:"nodesPerReplica" min:"0" max:"1000000" default:"10"`
	// Min is the minimum number of pods.
	Min int32 `json:"min" min:"1" default:"2"`
	// Max is the maximum number of pods. By default there is no maximum.
	Max int32 `json:"max" min:"0"`
	// PreventSinglePointFailure asks for two pods as soon as there are two nodes, whatever min says.
	PreventSinglePointFailure bool `json:"preventSinglePointFailure" default:"true"`
	// IncludeUnschedulableNodes counts cordoned nodes too.
	IncludeUnschedulableNodes bool `json:"includeUnschedulableNodes"`
	Overrides
}

// AutoscalerIsOverruled reports whether the spec asks for the autoscaler, but replicas or a DaemonSet turn it off.
func (d *ClusterDNS) AutoscalerIsOverruled() bool { return d.autoscalerOverruled }

func (d *ClusterDNS) setDefaults(c *Cluster) {
	d.defaultNamespace(systemNamespace)
	d.ClusterIP = cmp.Or(d.ClusterIP, c.serviceAddress(clusterDNSOffset))
	d.KubeDNS.DaemonSet = ifEnabled(d.KubeDNS.DaemonSet)
	for i, mount := range d.KubeDNS.HostMounts {
		d.KubeDNS.HostMounts[i].MountPath = cmp.Or(mount.MountPath, mount.Path)
	}
	switch {
	case d.Replicas > 0 || d.KubeDNS.DaemonSet != nil:
		d.autoscalerOverruled, d.Autoscaler = ifEnabled(d.Autoscaler) != nil, nil
	case d.Autoscaler == nil:
		d.Autoscaler = decode.Defaults[Autoscaler]()
	case d.Autoscaler.isOff():
		d.Autoscaler, d.Replicas = nil, 2
	}
	if d.Autoscaler != nil {
		d.Autoscaler.defaultNamespace(d.Namespace)
	}
}

func (d *ClusterDNS) validate(c *Cluster, at field.Field) {
	d.checkOverrides(at)
	c.checkServiceAddress(at.Child("clusterIP"), d.ClusterIP)

	const mostForCoreDNS, mostForKubeDNS = 15, 3
	mostUpstreams := mostForCoreDNS
	if d.Provider == ProviderKubeDNS {
		mostUpstreams = mostForKubeDNS
	}
	d.checkServers(at.Child("upstreams"), d.Upstreams, mostUpstreams)
	stubs := map[string][]string{}
	for _, written := range slices.Sorted(maps.Keys(d.StubDomains)) {
		stub, domain, servers := at.Child("stubDomains").Key(written), addonDomain(written), d.StubDomains[written]
		c.checkAddonDomain(stub, domain)
		d.checkServers(stub, servers, mostForCoreDNS)
		if _, twice := stubs[domain]; twice {
			stub.Errorf("%s is listed twice: remove one", domain)
		} else if len(servers) == 0 {
			stub.Errorf("has no server: list at least one IP address")
		} else if zones := c.Spec.Addons.ZoneDNS; zones != nil && slices.Contains(zones.Zones, domain) {
			stub.Errorf("%s is a zone of zoneDNS, to which cluster DNS forwards it already: remove it here or there",
				domain)
		}
		stubs[domain] = servers
	}
	d.StubDomains = stubs // only now, as errors are reported under the keys as written

	if cache := at.Child("cache"); !d.Cache.Enabled && (d.Cache.TTL > 0 || d.Cache.Size > 0) {
		cache.Child("enabled").Errorf(
			"is false, so ttl and size would have no effect: remove them, or turn the cache on")
	}
	switch d.Provider {
	case ProviderCoreDNS:
		d.validateCoreDNS(at)
	case ProviderKubeDNS:
		d.validateKubeDNS(c, at)
	}
	if d.Autoscaler != nil {
		d.Autoscaler.validate(at.Child("autoscaler"))
	}
}

func (d *ClusterDNS) checkServers(at field.Field, servers []string, most int) {
	if len(servers) > most {
		at.Errorf("has %d servers, but %s takes at most %d: remove some", len(servers), d.Provider, most)
	}
	const dnsPort = 53
	for i, text := range servers {
		server, err := netip.ParseAddrPort(text)
		if err != nil {
			address, _ := netip.ParseAddr(text)
			server = netip.AddrPortFrom(address, dnsPort)
		}
		switch address := server.Addr(); {
		case !address.IsValid() || address.Zone() != "" || address.IsUnspecified() || server.Port() == 0:
			at.Index(i).Errorf("%q is not a DNS server's address: write it like 192.0.2.53, 192.0.2.53:5353 or "+
				"[2001:db8::53]:5353", text)
		case server.Port() == dnsPort && (address == d.ClusterIP || address.IsLoopback() && d.KubeDNS.DaemonSet == nil):
			at.Index(i).Errorf("%s is cluster DNS itself, so queries would go round in a loop: name another server",
				text)
		}
	}
}

func (d *ClusterDNS) validateCoreDNS(at field.Field) {
	if at.Child("kubeDNS").IsSet() {
		at.Child("kubeDNS").Errorf("has no effect on CoreDNS: add `provider: KubeDNS`, or remove it")
	}
	if d.Corefile == "" {
		return
	}
	if strings.TrimSpace(d.Corefile) == "" ||
		!strings.Contains(strings.TrimSpace(d.Corefile), " ") && !strings.Contains(d.Corefile, "\n") {
		at.Child("corefile").Errorf("%q is not a Corefile: give its text, after `corefile: |`", d.Corefile)
	}
	for _, key := range []string{"upstreams", "stubDomains", "cache"} {
		if at.Child(key).IsSet() {
			at.Child(key).Errorf("has no effect beside corefile, which is used as written: move it into the Corefile")
		}
	}
}

func (a *Autoscaler) validate(at field.Field) {
	a.checkOverrides(at)
	a.refuseFlags(at, func(flag string) string {
		if flag == "default-params" {
			return "would have no effect, as the parameters are in a ConfigMap: set coresPerReplica, " +
				"nodesPerReplica, min and max"
		}
		return ""
	})
	if cores, nodes := at.Child("coresPerReplica"), at.Child("nodesPerReplica"); a.CoresPerReplica == 0 &&
		a.NodesPerReplica == 0 && !cores.IsRefused() {
		nodes.Errorf("is 0, and so is coresPerReplica: set one of them above 0")
	}
	if a.Max > 0 && a.Max < a.Min {
		at.Child("max").Errorf("%d is less than min, which is %d: raise it, or lower min", a.Max, a.Min)
	}
}
