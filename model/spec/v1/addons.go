package v1

import (
	"iter"
	"net/netip"
	"reflect"
	"strings"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/decode"
	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// Addons are the built-in addons. After Load, one that is off is nil.
// Every field that points to a struct is an addon, and a manifest may depend on it by its key.
type Addons struct {
	// ImageRegistry is a registry mirror, such as mirror.example.com/k8s. It replaces the registry host in every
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
	// Controller runs clusterctl's controller in the cluster. It restores what is deleted, and keeps records in step
	// with the addresses of Services and nodes.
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

// Controller runs clusterctl controller in the cluster, which holds it to what was last applied. It has no default
// image.
type Controller struct {
	Switch
	// Suspend leaves the addon exactly as it is: no run changes, prunes or deletes its objects. The controller's pods
	// keep running, and keep repairing drift.
	Suspend bool `json:"suspend"`
	// Replicas is the number of pods. One of them leads.
	Replicas int32 `json:"replicas" min:"1" default:"2"`
	// CredentialsSecret names a Secret in the addon's namespace whose keys become environment variables. It is required
	// if the spec has a dns section, and holds SCW_ACCESS_KEY and SCW_SECRET_KEY for zones at Scaleway, and
	// CLUSTERCTL_TSIG_KEYS for zones with rfc2136.
	CredentialsSecret string `json:"credentialsSecret"`
	// ForceConflicts makes the controller also revert fields that someone else has changed.
	ForceConflicts bool `json:"forceConflicts"`
	Overrides
}

// AddonNames maps the name of each addon that the spec has, built in or not, to whether it is suspended.
func (s *ClusterSpec) AddonNames() map[string]bool {
	names := map[string]bool{}
	for name, section := range s.Addons.all() {
		if !section.IsNil() {
			names[name] = section.Elem().FieldByName("Suspend").Bool()
		}
	}
	if len(s.EtcdClusters) > 0 {
		names["etcdClusters"] = false
	}
	for _, manifest := range s.Manifests {
		names[manifest.Name] = manifest.Suspend
	}
	return names
}

// addon is what each built-in addon's type has.
type addon interface {
	switched
	setDefaults(*Cluster)
	validate(*Cluster, field.Field)
}

// all yields each built-in addon's key and its field, which is nil if it is off. An addon's defaults may use earlier
// ones'.
func (a *Addons) all() iter.Seq2[string, reflect.Value] {
	return func(yield func(string, reflect.Value) bool) {
		for _, f := range decode.FieldsOf(reflect.TypeFor[Addons]()) {
			if f.IsSection() && !yield(f.Key, reflect.ValueOf(a).Elem().FieldByIndex(f.Index)) {
				return
			}
		}
	}
}

func (c *Cluster) setAddonDefaults() {
	addons := &c.Spec.Addons
	addons.ImageRegistry = strings.TrimRight(addons.ImageRegistry, "/")
	for _, section := range addons.all() {
		switch spec := section.Interface().(addon); {
		case section.IsNil():
		case spec.isOff():
			section.SetZero()
		default:
			spec.setDefaults(c)
		}
	}
}

var registryPattern = pattern(`^[A-Za-z0-9][A-Za-z0-9.-]*(:\d+)?(/[a-z0-9][a-z0-9._-]*)*$`)

func (c *Cluster) validateAddons(at field.Field) {
	addons := &c.Spec.Addons
	for name, section := range addons.all() {
		if !section.IsNil() {
			c.needsKubernetes(at.Child(name))
			section.Interface().(addon).validate(c, at.Child(name))
		}
	}
	if addons.ImageRegistry != "" && !registryPattern().MatchString(addons.ImageRegistry) {
		at.Child("imageRegistry").Errorf("%q is not a registry: write a host and perhaps a path, such as "+
			"mirror.example.com/k8s", addons.ImageRegistry)
	}
}

func (m *MetricsServer) validate(_ *Cluster, at field.Field) { m.checkOverrides(at) }

func (d *Dashboard) validate(c *Cluster, at field.Field) {
	d.checkOverrides(at)
	switch address := d.PublicAddress; {
	case !address.IsValid():
	case !isServerAddress(address):
		at.Child("publicAddress").Errorf(
			"%q cannot be reached from outside: use an address that is routed to the nodes", address)
	case c.serviceCIDR().Contains(address):
		at.Child("publicAddress").Errorf("%s is in the Service range %s: use an address that is routed to the nodes",
			address, c.serviceCIDR())
	}
}

func (k *Controller) validate(c *Cluster, at field.Field) {
	k.checkOverrides(at)
	k.refuseFlags(at, func(flag string) string {
		return map[string]string{
			"force-conflicts": "is set by another field: use forceConflicts instead",
			"metrics-address": "would change the port that the probes use: remove it, or change both in a patch",
		}[flag]
	})
	if image := at.Child("image"); k.Image == "" && !image.IsRefused() {
		image.Errorf("is required: build one with `make image`, push it to a registry of yours, and name it here")
	}
	if limit := at.At("spec.history.limit"); c.Spec.History.Limit == 0 && limit.IsSet() && !limit.IsRefused() {
		limit.Errorf("is 0, but the addon controller needs a stored revision to work from: keep at least 1, or turn " +
			"the addon off")
	}
	switch secret := at.Child("credentialsSecret"); {
	case k.CredentialsSecret != "":
		checkObjectName(secret, k.CredentialsSecret)
	case c.Spec.DNS != nil && !c.Spec.DNS.UsesScaleway() && !secret.IsRefused():
		secret.Errorf("is required when the spec has a dns section: name a Secret in %s with the key "+
			"CLUSTERCTL_TSIG_KEYS", k.Namespace)
	case c.Spec.DNS != nil && !secret.IsRefused():
		secret.Errorf("is required when the spec has a dns section: name a Secret in %s with the keys "+
			"SCW_ACCESS_KEY and SCW_SECRET_KEY", k.Namespace)
	}
}

// isServerAddress reports whether other hosts could reach a server there. An IPv6 zone is free text, so none is
// allowed.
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
func (c *Cluster) checkServiceAddress(at field.Field, address netip.Addr) {
	switch services := c.serviceCIDR(); {
	case !address.IsValid():
		if c.Spec.Kubernetes != nil && !at.At("spec.kubernetes.serviceCIDR").IsRefused() {
			at.Errorf("is not known: set it, or set spec.kubernetes.serviceCIDR")
		}
	case !isServerAddress(address):
		at.Errorf("%q cannot be a Service's address: use one from the Service range", address)
	case !services.IsValid():
	case !services.Contains(address):
		at.Errorf("%s is outside the Service range %s: set an address inside it, or correct "+
			"spec.kubernetes.serviceCIDR", address, services)
	case address == c.serviceAddress(0) || address.Is4() && !services.Contains(address.Next()):
		at.Errorf("%s is at the edge of the Service range %s, where no Service can be: use another address",
			address, services)
	case address == c.serviceAddress(1):
		at.Errorf("%s belongs to the Service kubernetes: use another address, such as %s", address,
			c.serviceAddress(clusterDNSOffset))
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
func (c *Cluster) checkAddonDomains(at field.Field, domains []string) {
	seen := map[string]bool{}
	for i, domain := range domains {
		c.checkAddonDomain(at.Index(i), domain)
		if seen[domain] {
			at.Index(i).Errorf("%s is listed twice: remove one", domain)
		}
		seen[domain] = true
	}
}

func (c *Cluster) checkAddonDomain(at field.Field, domain string) {
	if _, err := dnsname.Host(domain); err != nil {
		at.Refuse("%v", err)
	}
	switch kubernetes := c.Spec.Kubernetes; {
	case kubernetes == nil:
	case domain == kubernetes.ClusterDomain:
		at.Errorf("%s is the cluster domain, which cluster DNS answers for: use another domain", domain)
	case dnsname.Within(domain, kubernetes.ClusterDomain):
		at.Errorf("%s is inside the cluster domain %s, which cluster DNS answers for: use another domain", domain,
			kubernetes.ClusterDomain)
	}
}
