package v1

import "net/netip"

// Addons are the built-in addons. After Load, one that is off is nil.
// Every field that points to a struct is an addon, and a manifest may depend on it by its key.
type Addons struct {
	// ClusterDNS answers the pods' DNS queries.
	ClusterDNS *ClusterDNS `json:"clusterDNS"`
	// ZoneDNS is a second CoreDNS, which serves zones from etcd.
	ZoneDNS *ZoneDNS `json:"zoneDNS"`
	// ExternalDNS publishes the names of Services and Ingresses.
	ExternalDNS *ExternalDNS `json:"externalDNS"`
	// Dashboard is a web interface to the cluster.
	Dashboard *Dashboard `json:"dashboard"`
	// MetricsServer measures what nodes and pods use.
	MetricsServer *MetricsServer `json:"metricsServer"`
}

// ClusterDNS is the cluster's own DNS server.
type ClusterDNS struct {
	Switch
	// Provider is the DNS server to run.
	Provider string `json:"provider" enum:"CoreDNS,KubeDNS" default:"CoreDNS"`
	// ClusterIP is the Service's address. It defaults to the tenth of kubernetes.serviceCIDR.
	ClusterIP netip.Addr `json:"clusterIP"`
	// Upstreams answer for names outside the cluster.
	Upstreams []string `json:"upstreams"`
	// StubDomains maps a domain to the servers that answer for it.
	StubDomains map[string][]string `json:"stubDomains"`
	// Autoscaler sets the number of replicas by the cluster's size.
	Autoscaler *Autoscaler `json:"autoscaler"`
}

// Autoscaler scales cluster DNS.
type Autoscaler struct {
	Switch
	// PollPeriodSeconds is how often it looks at the cluster.
	PollPeriodSeconds int32 `json:"pollPeriodSeconds" min:"1"`
}

// ZoneDNS serves zones from etcd.
type ZoneDNS struct {
	Switch
	// Zones are the zones to serve.
	Zones []string `json:"zones" required:"true"`
	// Etcd holds the records.
	Etcd ZoneEtcd `json:"etcd"`
}

// ZoneEtcd is the etcd behind ZoneDNS.
type ZoneEtcd struct {
	// Replicas is the size of an etcd of its own.
	Replicas int32 `json:"replicas" min:"1"`
	// Cluster names one of etcdClusters to use instead.
	Cluster string `json:"cluster"`
}

// ExternalDNS runs external-dns.
type ExternalDNS struct {
	Switch
	// Provider is where it writes records.
	Provider string `json:"provider" required:"true"`
	// Domains are the domains that it may write to.
	Domains []string `json:"domains"`
}

// Dashboard runs Headlamp.
type Dashboard struct {
	Switch
}

// MetricsServer runs metrics-server.
type MetricsServer struct {
	Switch
}

func (c *Cluster) setAddonDefaults() {
	addons := &c.Spec.Addons
	addons.ClusterDNS = ifEnabled(addons.ClusterDNS)
	addons.ZoneDNS = ifEnabled(addons.ZoneDNS)
	addons.ExternalDNS = ifEnabled(addons.ExternalDNS)
	addons.Dashboard = ifEnabled(addons.Dashboard)
	addons.MetricsServer = ifEnabled(addons.MetricsServer)
	if dns := addons.ClusterDNS; dns != nil {
		if dns.Autoscaler == nil {
			dns.Autoscaler = withDefaults[Autoscaler]()
		}
		dns.Autoscaler = ifEnabled(dns.Autoscaler)
	}
}

func (c *Cluster) validateAddons(at field) {
	for name, on := range c.Spec.Addons.all() {
		if on {
			c.needsKubernetes(at.child(name))
		}
	}
}
