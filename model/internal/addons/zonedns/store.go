package zonedns

import (
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/model/internal/addons/addon"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

const (
	// Prefix is the etcd key under which the records lie.
	Prefix = "/skydns"
	// WriterApp labels the pods, besides CoreDNS's, that may connect to the addon's own etcd.
	WriterApp = "external-dns"

	tlsMount = "/etc/etcd/tls"
)

// Where etcd and its clients find their certificates.
const (
	CertFile = tlsMount + "/tls.crt"
	KeyFile  = tlsMount + "/tls.key"
	CAFile   = tlsMount + "/ca.crt"
)

// Store is the etcd with the records, as a client sees it. CoreDNS and external-dns are both set up from it,
// so they cannot disagree about its address or about TLS.
type Store struct {
	URLs []string
	// Tasks must be ready before the URLs answer.
	Tasks []upup.Key

	secret string
}

// StoreOf describes the etcd of a spec in which zoneDNS is on.
func StoreOf(cluster *v1.Cluster) Store {
	var store Store
	spec := &cluster.Spec.Addons.ZoneDNS.Etcd
	if spec.TLS != nil {
		store.secret = spec.TLS.ClientSecretName
	}
	if spec.Cluster == "" {
		store.URLs = []string{url(store.TLS(), serviceName(cluster, spec.Namespace, etcdApp), clientPort)}
		store.Tasks = []upup.Key{
			kube.Address(schema.GroupKind{Group: "apps", Kind: "StatefulSet"}, spec.Namespace, etcdApp),
			kube.Address(schema.GroupKind{Kind: "Service"}, spec.Namespace, etcdApp),
		}
	}
	// Another etcd is dialled by address: its certificates will not name its Service, and kube-dns cannot resolve that.
	for _, shared := range cluster.Spec.EtcdClusters {
		for _, member := range shared.Members {
			if shared.Name == spec.Cluster {
				store.URLs = append(store.URLs, url(store.TLS(), member.Address.String(), shared.ClientPort))
			}
		}
	}
	slices.Sort(store.URLs) // Reordering the members must restart no pod.
	return store
}

// TLS reports whether clients need the certificate files.
func (s Store) TLS() bool { return s.secret != "" }

// MountCertificate gives a client's pod those files, if it needs them.
func (s Store) MountCertificate(pod *corev1.PodSpec) {
	if s.TLS() {
		mountSecret(pod, s.secret)
	}
}

// mountSecret asks for each key by name, so that a missing one is the pod's stated reason for not starting.
func mountSecret(pod *corev1.PodSpec, name string) {
	secret := &corev1.SecretVolumeSource{SecretName: name}
	for _, key := range []string{"ca.crt", "tls.crt", "tls.key"} {
		secret.Items = append(secret.Items, corev1.KeyToPath{Key: key, Path: key})
	}
	addon.Mount(pod, corev1.Volume{Name: "etcd-tls", VolumeSource: corev1.VolumeSource{Secret: secret}}, tlsMount)
}

func serviceName(cluster *v1.Cluster, namespace, service string) string {
	return service + "." + namespace + ".svc." + cluster.Spec.Kubernetes.ClusterDomain
}

func url(tls bool, host string, port int32) string {
	scheme := "http"
	if tls {
		scheme = "https"
	}
	return scheme + "://" + net.JoinHostPort(host, strconv.Itoa(int(port)))
}
