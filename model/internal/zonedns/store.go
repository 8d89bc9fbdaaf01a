package zonedns

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/model/internal/addon"
	v1 "github.com/clusterctl/clusterctl/pkg/apis/cluster/v1"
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
	URL string
	// Tasks must be ready before the URL answers.
	Tasks []upup.Key

	secret string
}

// StoreOf finds zoneDNS's etcd: its own, or one among the tasks of etcdClusters. It is zero if the addon is off.
func StoreOf(cluster *v1.Cluster, tasks []upup.Task) Store {
	var store Store
	if cluster.Spec.Addons.ZoneDNS == nil {
		return store
	}
	spec := &cluster.Spec.Addons.ZoneDNS.Etcd
	if spec.TLS != nil {
		store.secret = spec.TLS.ClientSecretName
	}
	namespace, service, port := spec.Namespace, etcdApp, int32(clientPort)
	backend := kube.Address(schema.GroupKind{Group: "apps", Kind: "StatefulSet"}, namespace, etcdApp)
	for _, task := range tasks {
		if shared, ok := task.(*kube.EtcdEndpoint); ok && shared.Cluster == spec.Cluster {
			namespace, service, port, backend = shared.Namespace, shared.Service, shared.ClientPort, shared.Meta().Key
		}
	}
	store.URL = url(store.TLS(), serviceName(cluster, namespace, service), port)
	store.Tasks = []upup.Key{backend, kube.Address(schema.GroupKind{Kind: "Service"}, namespace, service)}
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
	return fmt.Sprintf("%s://%s:%d", scheme, host, port)
}
