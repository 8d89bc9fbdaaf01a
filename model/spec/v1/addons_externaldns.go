package v1

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/upup/suggest"
)

// The providers of external-dns that are set up for you.
const (
	ExternalDNSCoreDNS  = "coredns"
	ExternalDNSScaleway = "scaleway"
)

// ExternalDNS runs external-dns, which publishes the names of Services and Ingresses.
type ExternalDNS struct {
	Switch
	// Suspend leaves the addon exactly as it is: no run changes, prunes or deletes its objects.
	Suspend bool `json:"suspend"`
	// Provider says where external-dns writes records: coredns (the etcd of zoneDNS), scaleway, or another provider of
	// external-dns, which you set up with extraArgs, env and credentialsSecret.
	Provider string `json:"provider" required:"true"`
	// Domains lists the domains that external-dns may write to. For coredns, they default to the zones of zoneDNS.
	Domains []string `json:"domains"`
	// Sources lists the kinds of object that external-dns reads names from. It gets permission to read only these
	// kinds.
	Sources []string `json:"sources" enum:"service,ingress,node,pod,crd,gateway-httproute,gateway-grpcroute,gateway-tlsroute,gateway-tcproute,gateway-udproute,istio-gateway,istio-virtualservice" default:"[service, ingress]"`
	// Policy says what external-dns may do to the records that it created. Only sync deletes them.
	Policy string `json:"policy" enum:"sync,upsert-only,create-only" default:"sync"`
	// AnnotationPrefix is the prefix of the annotations that external-dns reads, such as hostname and ttl.
	AnnotationPrefix string `json:"annotationPrefix" default:"external-dns.alpha.kubernetes.io/"`
	// OwnerID marks the records of this external-dns, so that it leaves those of other clusters alone. It defaults to
	// spec.ownerID.
	OwnerID string `json:"ownerID"`
	// WatchNamespace limits external-dns to the objects of one namespace.
	WatchNamespace string `json:"watchNamespace"`
	// CredentialsSecret names a Secret in the addon's namespace whose keys become environment variables.
	// The provider scaleway needs one with SCW_ACCESS_KEY and SCW_SECRET_KEY.
	CredentialsSecret string `json:"credentialsSecret"`
	// Env sets environment variables. Plans show them, so keys and passwords belong in credentialsSecret.
	Env map[string]string `json:"env"`
	Overrides
}

func (e *ExternalDNS) setDefaults(c *Cluster) {
	e.defaultNamespace(systemNamespace)
	e.Provider = strings.ToLower(e.Provider)
	e.OwnerID = cmp.Or(e.OwnerID, c.Spec.OwnerID)
	if e.AnnotationPrefix != "" && !strings.HasSuffix(e.AnnotationPrefix, "/") {
		e.AnnotationPrefix += "/"
	}
	for i, domain := range e.Domains {
		e.Domains[i] = addonDomain(domain)
	}
	if zones := c.Spec.Addons.ZoneDNS; len(e.Domains) == 0 && e.Provider == ExternalDNSCoreDNS && zones != nil {
		e.Domains = slices.Clone(zones.Zones)
	}
}

func (e *ExternalDNS) validate(c *Cluster, at field.Field) {
	e.checkOverrides(at)
	fieldFor := map[string]string{
		"provider": "provider", "domain-filter": "domains", "policy": "policy", "annotation-prefix": "annotationPrefix",
		"txt-owner-id": "ownerID", "namespace": "watchNamespace",
	}
	e.refuseFlags(at, func(flag string) string {
		if key := fieldFor[flag]; key != "" {
			return "is set by another field: use " + key + " instead"
		}
		if flag == "coredns-prefix" {
			return "would put the records where zoneDNS does not look: remove it"
		}
		return ""
	})
	if at.Child("domains").IsSet() {
		c.checkAddonDomains(at.Child("domains"), e.Domains)
	}
	if len(e.Sources) == 0 {
		at.Child("sources").Errorf("is empty, so nothing would be published: list one, such as service")
	}
	if len(validation.IsQualifiedName(e.AnnotationPrefix+"hostname")) > 0 || e.AnnotationPrefix == "" {
		at.Child("annotationPrefix").Errorf("%q cannot start an annotation: write a domain and a slash, such as "+
			"external-dns.kubernetes.io/", e.AnnotationPrefix)
	}
	if e.OwnerID != c.Spec.OwnerID && !isOwnerID(e.OwnerID) {
		at.Child("ownerID").Errorf(
			"%q cannot be written into a TXT record: use letters, digits, dots, hyphens and underscores", e.OwnerID)
	}
	if e.WatchNamespace != "" {
		checkLabel(at.Child("watchNamespace"), e.WatchNamespace)
	}
	if e.CredentialsSecret != "" {
		checkObjectName(at.Child("credentialsSecret"), e.CredentialsSecret)
	}
	e.checkEnv(at.Child("env"))
	e.checkProvider(c, at)
}

var etcdConnectionVariable = pattern(`^ETCD_(URLS|CA_FILE|CERT_FILE|KEY_FILE)$`)

func (e *ExternalDNS) checkEnv(at field.Field) {
	for name := range e.Env {
		switch {
		case len(validation.IsEnvVarName(name)) > 0:
			at.Key(name).Errorf("%q is not a variable's name: use letters, digits and underscores", name)
		case name == "SCW_ACCESS_KEY" || name == "SCW_SECRET_KEY":
			at.Key(name).Errorf("would show in every plan: put it in a Secret, and name that in credentialsSecret")
		case e.Provider == ExternalDNSCoreDNS && etcdConnectionVariable().MatchString(name):
			at.Key(name).Errorf("is set from zoneDNS.etcd, so that both addons use the same etcd: set it there")
		}
	}
}

func (e *ExternalDNS) checkProvider(c *Cluster, at field.Field) {
	provider := at.Child("provider")
	switch meant := suggest.Closest(e.Provider, []string{ExternalDNSCoreDNS, ExternalDNSScaleway}); {
	case provider.IsRefused():
		return
	case e.Provider == ExternalDNSCoreDNS:
		e.checkZones(c.Spec.Addons.ZoneDNS, at)
		return
	case e.Provider == ExternalDNSScaleway:
		if e.CredentialsSecret == "" {
			at.Child("credentialsSecret").Errorf("is required for the provider scaleway: name a Secret in %s with "+
				"the keys SCW_ACCESS_KEY and SCW_SECRET_KEY", e.Namespace)
		}
	case meant != "":
		provider.Errorf("unknown provider %q: did you mean %q?", e.Provider, meant)
		return
	default:
		checkLabel(provider, e.Provider)
	}
	if len(e.Domains) == 0 {
		at.Child("domains").Errorf(
			"is required, or external-dns could write to every zone of the account: list its domains")
	}
}

func (e *ExternalDNS) checkZones(server *ZoneDNS, at field.Field) {
	if server == nil {
		at.Child("provider").Errorf("coredns writes to the etcd of zoneDNS, which is off: add spec.addons.zoneDNS " +
			"with these domains as its zones")
		return
	}
	for i, domain := range e.Domains {
		if len(server.Zones) > 0 && !slices.ContainsFunc(server.Zones, func(zone string) bool {
			return dnsname.Within(domain, zone)
		}) {
			at.Child("domains").Index(i).Errorf("no zone of zoneDNS serves %s: add it to zoneDNS.zones, or %s", domain,
				suggest.Remedy(domain, server.Zones))
		}
	}
}
