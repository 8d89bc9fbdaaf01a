package v1

import (
	"net/netip"
	"regexp"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/dnsname"
)

// Addons are the built-in addons. After Load, one that is off is nil.
// Every field that points to a struct is an addon, and a manifest may depend on it by its key.
type Addons struct {
	// ImageRegistry is a mirror, such as mirror.example.com/k8s. It takes the place of the registry's host in every
	// default image. An image that the spec names is used as written.
	ImageRegistry string `json:"imageRegistry"`
	// ClusterDNS answers the pods' DNS queries.
	ClusterDNS *ClusterDNS `json:"clusterDNS"`
	// ZoneDNS is a second CoreDNS, which serves zones from etcd.
	ZoneDNS *ZoneDNS `json:"zoneDNS"`
	// ExternalDNS publishes the names of Services and Ingresses.
	ExternalDNS *ExternalDNS `json:"externalDNS"`
	// Dashboard is Headlamp, a web interface to the cluster.
	Dashboard *Dashboard `json:"dashboard"`
	// MetricsServer measures what nodes and pods use, for kubectl top and for pod autoscalers.
	MetricsServer *MetricsServer `json:"metricsServer"`
	// Controller puts back what is deleted, and keeps records in line with Services and nodes.
	Controller *Controller `json:"controller"`
}

// Dashboard runs Headlamp. It is bound to no role: people log in with a token of their own.
type Dashboard struct {
	Switch
	// Suspend leaves the addon exactly as it is: no run changes, prunes or deletes its objects.
	Suspend bool `json:"suspend"`
	// PublicAddress is an IP address, routed to the nodes, on which the dashboard answers over plain HTTP.
	PublicAddress netip.Addr `json:"publicAddress"`
	Overrides
}

// MetricsServer runs metrics-server. Its default image follows kubernetes.version.
type MetricsServer struct {
	Switch
	// Suspend leaves the addon exactly as it is: no run changes, prunes or deletes its objects.
	Suspend bool `json:"suspend"`
	// Replicas is the number of pods.
	Replicas int32 `json:"replicas" min:"1" default:"1"`
	// KubeletInsecureTLS accepts kubelet certificates that the cluster's CA did not sign, as kubeadm's are by default.
	KubeletInsecureTLS bool `json:"kubeletInsecureTLS"`
	Overrides
}

func (c *Cluster) setAddonDefaults() {
	addons := &c.Spec.Addons
	addons.ImageRegistry = strings.TrimRight(addons.ImageRegistry, "/")
	if addons.ClusterDNS = ifEnabled(addons.ClusterDNS); addons.ClusterDNS != nil {
		addons.ClusterDNS.setDefaults(c)
	}
	if addons.ZoneDNS = ifEnabled(addons.ZoneDNS); addons.ZoneDNS != nil {
		addons.ZoneDNS.setDefaults(c)
	}
	if addons.ExternalDNS = ifEnabled(addons.ExternalDNS); addons.ExternalDNS != nil {
		addons.ExternalDNS.setDefaults(c)
	}
	if addons.Dashboard = ifEnabled(addons.Dashboard); addons.Dashboard != nil {
		addons.Dashboard.defaultNamespace(systemNamespace)
	}
	if addons.MetricsServer = ifEnabled(addons.MetricsServer); addons.MetricsServer != nil {
		addons.MetricsServer.defaultNamespace(systemNamespace)
	}
	if addons.Controller = ifEnabled(addons.Controller); addons.Controller != nil {
		addons.Controller.defaultNamespace(systemNamespace)
	}
}

var registryPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]*(:\d+)?(/[a-z0-9][a-z0-9._-]*)*$`)

func (c *Cluster) validateAddons(at field) {
	addons := &c.Spec.Addons
	for name, on := range addons.all() {
		if on {
			c.needsKubernetes(at.child(name))
		}
	}
	if addons.ImageRegistry != "" && !registryPattern.MatchString(addons.ImageRegistry) {
		at.child("imageRegistry").errorf("%q is not a registry: write a host and perhaps a path, such as mirror.example.com/k8s", addons.ImageRegistry)
	}
	if addons.ClusterDNS != nil {
		addons.ClusterDNS.validate(c, at.child("clusterDNS"))
	}
	if addons.ZoneDNS != nil {
		addons.ZoneDNS.validate(c, at.child("zoneDNS"))
	}
	if addons.ExternalDNS != nil {
		addons.ExternalDNS.validate(c, at.child("externalDNS"))
	}
	if addons.Dashboard != nil {
		addons.Dashboard.validate(c, at.child("dashboard"))
	}
	if addons.MetricsServer != nil {
		addons.MetricsServer.checkOverrides(at.child("metricsServer"))
	}
	if addons.Controller != nil {
		addons.Controller.validate(c, at.child("controller"))
	}
}

func (d *Dashboard) validate(c *Cluster, at field) {
	d.checkOverrides(at)
	switch address := d.PublicAddress; {
	case !address.IsValid():
	case !isServerAddress(address):
		at.child("publicAddress").errorf("%q cannot be reached from outside: use an address that is routed to the nodes", address)
	case c.serviceCIDR().Contains(address):
		at.child("publicAddress").errorf("%s is in the Service range %s: use an address that is routed to the nodes", address, c.serviceCIDR())
	}
}

// isServerAddress reports whether other hosts could reach a server there. An IPv6 zone is free text, so none is allowed.
func isServerAddress(address netip.Addr) bool {
	return address.IsGlobalUnicast() && address.Zone() == "" && !address.Is4In6()
}

func (c *Cluster) serviceCIDR() netip.Prefix {
	if c.Spec.Kubernetes == nil {
		return netip.Prefix{}
	}
	return c.Spec.Kubernetes.ServiceCIDR
}

// serviceAddress returns the nth address of the Service range, or none if the range is not known.
func (c *Cluster) serviceAddress(n int) netip.Addr {
	address := c.serviceCIDR().Masked().Addr()
	for range n {
		address = address.Next()
	}
	return address
}

// checkServiceAddress reports a fixed Service address that the API server would refuse.
func (c *Cluster) checkServiceAddress(at field, address netip.Addr) {
	switch services := c.serviceCIDR(); {
	case !address.IsValid():
		if c.Spec.Kubernetes != nil && !at.root().child("spec").child("kubernetes").child("serviceCIDR").isRefused() {
			at.errorf("is not known: set it, or set spec.kubernetes.serviceCIDR")
		}
	case !isServerAddress(address):
		at.errorf("%q cannot be a Service's address: use one from the Service range", address)
	case !services.IsValid():
	case !services.Contains(address):
		at.errorf("%s is outside the Service range %s: set an address inside it, or correct spec.kubernetes.serviceCIDR", address, services)
	case address == c.serviceAddress(0) || address.Is4() && !services.Contains(address.Next()):
		at.errorf("%s is at the edge of the Service range %s, where no Service can be: use another address", address, services)
	case address == c.serviceAddress(1):
		at.errorf("%s belongs to the Service kubernetes: use another address, such as %s", address, c.serviceAddress(clusterDNSOffset))
	}
}

// addonDomain spells a domain as the addons' programs want it. One that is not valid is left for checkAddonDomain.
func addonDomain(name string) string {
	if canonical, err := dnsname.Host(name); err == nil {
		return canonical
	}
	return name
}

// checkAddonDomains checks a list of domains that cluster DNS must leave to others.
func (c *Cluster) checkAddonDomains(at field, domains []string) {
	seen := map[string]bool{}
	for i, domain := range domains {
		c.checkAddonDomain(at.index(i), domain)
		if seen[domain] {
			at.index(i).errorf("%s is listed twice: remove one", domain)
		}
		seen[domain] = true
	}
}

func (c *Cluster) checkAddonDomain(at field, domain string) {
	if _, err := dnsname.Host(domain); err != nil {
		at.refuse("%v", err)
	}
	switch kubernetes := c.Spec.Kubernetes; {
	case kubernetes == nil:
	case domain == kubernetes.ClusterDomain:
		at.errorf("%s is the cluster domain, which cluster DNS answers for: use another domain", domain)
	case dnsname.Within(domain, kubernetes.ClusterDomain):
		at.errorf("%s is inside the cluster domain %s, which cluster DNS answers for: use another domain", domain, kubernetes.ClusterDomain)
	}
}
