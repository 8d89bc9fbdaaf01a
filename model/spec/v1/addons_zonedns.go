package v1

import (
	"cmp"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/upup/suggest"
)

// ZoneDNS is a second CoreDNS, which serves zones from etcd. Cluster DNS forwards these zones to it.
type ZoneDNS struct {
	Switch
	// Suspend leaves the addon exactly as it is: no run changes, prunes or deletes its objects.
	Suspend bool `json:"suspend"`
	// Zones are the zones to serve, whether external-dns, a federation or anything else writes their records.
	Zones []string `json:"zones" required:"true"`
	// ClusterIP is the address of the Service zone-dns. It defaults to the eleventh address of kubernetes.serviceCIDR.
	ClusterIP netip.Addr `json:"clusterIP"`
	// Replicas is the number of CoreDNS pods.
	Replicas int32 `json:"replicas" min:"1" default:"2"`
	// Etcd holds the records, under /skydns. By default the addon runs one of its own.
	Etcd ZoneEtcd `json:"etcd"`
	Overrides
}

// ZoneEtcd is the etcd behind zoneDNS: a StatefulSet of its own, or one of etcdClusters.
type ZoneEtcd struct {
	// Cluster names an entry of spec.etcdClusters to use, so that the addon runs no etcd of its own. The only other
	// field that you can set with it is tls.
	Cluster string `json:"cluster"`
	// Replicas is the number of members: 1, 3, 5 or 7. It defaults to 3, and cannot change while etcd runs.
	Replicas int32 `json:"replicas" min:"1" max:"7"`
	// Storage is each member's volume. It cannot change while etcd runs.
	Storage EtcdStorage `json:"storage"`
	// TLS makes etcd, CoreDNS and external-dns all use TLS, with client certificates.
	TLS *ZoneEtcdTLS `json:"tls"`
	Overrides
}

// EtcdStorage is the volume of an etcd member.
type EtcdStorage struct {
	// Size is the volume's size.
	Size resource.Quantity `json:"size" default:"1Gi"`
	// ClassName is the volume's StorageClass. It defaults to the cluster's default one.
	ClassName string `json:"className"`
}

// ZoneEtcdTLS names the certificates for etcd and its clients. Each Secret has the keys tls.crt, tls.key and ca.crt,
// and must exist in the namespace of the pods that use it.
type ZoneEtcdTLS struct {
	Switch
	// SecretName is the Secret with etcd's certificate. With cluster, it holds the clients' certificate.
	SecretName string `json:"secretName" required:"true"`
	// ClientSecretName is the Secret with the certificate of CoreDNS and external-dns. It defaults to secretName.
	ClientSecretName string `json:"clientSecretName"`
}

func (z *ZoneDNS) setDefaults(c *Cluster) {
	z.defaultNamespace(systemNamespace)
	for i, zone := range z.Zones {
		z.Zones[i] = addonDomain(zone)
	}
	z.ClusterIP = cmp.Or(z.ClusterIP, c.serviceAddress(clusterDNSOffset+1))
	etcd := &z.Etcd
	etcd.defaultNamespace(z.Namespace)
	etcd.Cluster = canonicalName(etcd.Cluster)
	if etcd.Cluster == "" && etcd.Replicas == 0 {
		etcd.Replicas = 3
	}
	if etcd.TLS = ifEnabled(etcd.TLS); etcd.TLS != nil && etcd.TLS.ClientSecretName == "" {
		etcd.TLS.ClientSecretName = etcd.TLS.SecretName
	}
}

func (z *ZoneDNS) validate(c *Cluster, at field.Field) {
	z.checkOverrides(at)
	c.checkAddonDomains(at.Child("zones"), z.Zones)
	// Without cluster DNS to forward to it, any address that the server picks will do.
	if clusterDNS := c.Spec.Addons.ClusterDNS; z.ClusterIP.IsValid() || clusterDNS != nil {
		c.checkServiceAddress(at.Child("clusterIP"), z.ClusterIP)
		if clusterDNS != nil && z.ClusterIP.IsValid() && z.ClusterIP == clusterDNS.ClusterIP {
			at.Child("clusterIP").Errorf("%s is the address of clusterDNS: set another", z.ClusterIP)
		}
	}
	etcd, at := &z.Etcd, at.Child("etcd")
	if tls := at.Child("tls"); etcd.TLS != nil {
		checkObjectName(tls.Child("secretName"), etcd.TLS.SecretName)
		if etcd.TLS.ClientSecretName != etcd.TLS.SecretName {
			checkObjectName(tls.Child("clientSecretName"), etcd.TLS.ClientSecretName)
		}
	}
	if etcd.Cluster == "" {
		etcd.validateOwn(at)
	} else {
		etcd.validateShared(c, at)
	}
}

// etcdIdentityFlag matches the flags that say who a member is, where its data lies and how it is reached.
var etcdIdentityFlag = pattern(
	`^(name|data-dir|wal-dir|config-file|force-new-cluster|` +
		`(initial-(cluster|advertise)|listen-|advertise-|discovery).*|` +
		`(peer-)?(cert-file|key-file|trusted-ca-file|client-cert-auth|auto-tls))$`)

func (e *ZoneEtcd) validateOwn(at field.Field) {
	e.checkOverrides(at)
	e.refuseFlags(at, func(flag string) string {
		if etcdIdentityFlag().MatchString(flag) {
			return "would cut a running member off from its data, its peers or its clients: remove it"
		}
		return ""
	})
	if e.Replicas%2 == 0 {
		at.Child("replicas").Errorf("%d members survive no more failures than %d do: use 1, 3, 5 or 7",
			e.Replicas, e.Replicas-1)
	}
	if size := at.Child("storage.size"); e.Storage.Size.Cmp(resource.MustParse("256Mi")) < 0 {
		size.Errorf("%s is too small for etcd's log: use 256Mi or more", &e.Storage.Size)
	}
	if e.Storage.ClassName != "" {
		checkObjectName(at.Child("storage.className"), e.Storage.ClassName)
	}
}

func (e *ZoneEtcd) validateShared(c *Cluster, at field.Field) {
	for _, key := range []string{"replicas", "storage", "image", "namespace", "resources", "nodeSelector",
		"tolerations", "labels", "extraArgs", "patches"} {
		if at.Child(key).IsSet() {
			at.Child(key).Errorf("applies only to an etcd that the addon runs itself, but cluster names an existing " +
				"one: remove one of the two fields")
		}
	}
	var names []string
	for _, cluster := range c.Spec.EtcdClusters {
		names = append(names, cluster.Name)
	}
	switch i := slices.Index(names, e.Cluster); {
	case len(names) == 0:
		at.Child("cluster").Errorf(
			"spec.etcdClusters is empty: add %q there, or remove this field to let the addon run its own etcd",
			e.Cluster)
	case i < 0:
		at.Child("cluster").Errorf("no etcd cluster is named %q: %s", e.Cluster, suggest.Remedy(e.Cluster, names))
	case c.Spec.EtcdClusters[i].TLS && e.TLS == nil:
		at.Child("tls").Errorf("is required, as the etcd cluster %s uses TLS: add it, with the secretName of a "+
			"client certificate", e.Cluster)
	case !c.Spec.EtcdClusters[i].TLS && e.TLS != nil:
		at.Child("tls").Errorf("the etcd cluster %s does not use TLS: remove this, or set `tls: true` there", e.Cluster)
	}
}

func checkObjectName(at field.Field, name string) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		at.Errorf("%q is not an object's name: use lower-case letters, digits, hyphens and dots", name)
	}
}
