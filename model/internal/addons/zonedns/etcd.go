package zonedns

import (
	"crypto/sha256"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/clusterctl/clusterctl/model/internal/addons/addon"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
)

const (
	etcdImage = "quay.io/coreos/etcd:v3.6.14"
	etcdApp   = app + "-etcd"
	etcdPeers = etcdApp + "-peers"
	dataMount = "/var/lib/etcd"

	clientPort, peerPort, metricsPort = 2379, 2380, 2381
)

func ownEtcd(cluster *v1.Cluster) *addon.Set {
	spec := &cluster.Spec.Addons.ZoneDNS.Etcd
	set := addon.NewSet(cluster, "zoneDNS.etcd", etcdApp, spec.Overrides)
	members := membership{spec: spec, domain: serviceName(cluster, spec.Namespace, etcdPeers)}
	client, peer := addon.TCP("client", clientPort), addon.TCP("peer", peerPort)

	set.Account(etcdApp)
	set.Service(etcdApp, corev1.ServiceSpec{Ports: []corev1.ServicePort{addon.ServicePort(clientPort, client)}})
	// A member is ready only with a quorum, so the members must find each other before that.
	peers := set.Service(etcdPeers, corev1.ServiceSpec{
		ClusterIP: corev1.ClusterIPNone, PublishNotReadyAddresses: true,
		Ports: []corev1.ServicePort{addon.ServicePort(peerPort, peer)},
	})
	policy := set.Add("networking.k8s.io/v1", networkPolicy(set, &cluster.Spec.Addons))
	set.Budget(etcdApp)

	pod := corev1.PodSpec{
		ServiceAccountName:           etcdApp,
		AutomountServiceAccountToken: new(false),
		SecurityContext: &corev1.PodSecurityContext{
			FSGroup: new(int64(addon.NonRoot)), FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
		},
		TopologySpreadConstraints: set.Spread(),
		Containers: []corev1.Container{{
			Name:    "etcd",
			Image:   etcdImage,
			Command: []string{"/usr/local/bin/etcd"},
			Args:    members.flags(),
			Env: []corev1.EnvVar{
				{Name: "POD_NAME", ValueFrom: &corev1.EnvVarSource{
					FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.name"},
				}},
			},
			Ports:           []corev1.ContainerPort{client, peer, addon.TCP("metrics", metricsPort)},
			Resources:       addon.Resources("50m", "100Mi", ""),
			VolumeMounts:    []corev1.VolumeMount{{Name: "data", MountPath: dataMount}},
			LivenessProbe:   addon.Liveness(addon.HTTP("/livez", metricsPort)),
			ReadinessProbe:  addon.Readiness(addon.HTTP("/readyz", metricsPort)),
			SecurityContext: addon.Restricted(addon.NonRoot),
		}},
	}
	if spec.TLS != nil {
		mountSecret(&pod, spec.TLS.SecretName)
	}
	statefulSet := &appsv1.StatefulSet{ObjectMeta: set.Meta(etcdApp), Spec: appsv1.StatefulSetSpec{
		Replicas:             &spec.Replicas,
		ServiceName:          etcdPeers,
		PodManagementPolicy:  appsv1.ParallelPodManagement,
		Selector:             addon.Selector(etcdApp),
		Template:             set.Template(pod),
		VolumeClaimTemplates: []corev1.PersistentVolumeClaim{claim(&spec.Storage)},
	}}
	etcd := addFixed(set, statefulSet, members)
	etcd.After = append(etcd.After, peers.Key(), policy.Key())
	return set
}

// membership is what etcd writes to its disk on the first start, and from then on prefers to its flags.
type membership struct {
	spec   *v1.ZoneEtcd
	domain string // The members' own names end in this.
}

// peerURL is where the others reach a member. A single member has no others, so it is free to change its TLS setting.
func (m membership) peerURL(pod string) string {
	if m.spec.Replicas == 1 {
		return url(false, "127.0.0.1", peerPort)
	}
	return url(m.spec.TLS != nil, pod+"."+m.domain, peerPort)
}

func (m membership) flags() []string {
	var members []string
	for i := range m.spec.Replicas {
		pod := fmt.Sprint(etcdApp, "-", i)
		members = append(members, pod+"="+m.peerURL(pod))
	}
	initial, tls := strings.Join(members, ","), m.spec.TLS != nil
	listenForPeers := url(tls, "0.0.0.0", peerPort)
	if m.spec.Replicas == 1 {
		listenForPeers = m.peerURL("")
	}
	// Volumes outlive their StatefulSet. With a folder for each membership, a new etcd never wakes up as part of an old
	// one.
	sum := sha256.Sum256([]byte(initial))
	flags := []string{
		"--name=$(POD_NAME)",
		fmt.Sprintf("--data-dir=%s/%x", dataMount, sum[:4]),
		"--listen-client-urls=" + url(tls, "0.0.0.0", clientPort),
		"--advertise-client-urls=" + url(tls, "$(POD_NAME)."+m.domain, clientPort),
		"--listen-peer-urls=" + listenForPeers,
		"--initial-advertise-peer-urls=" + m.peerURL("$(POD_NAME)"),
		"--initial-cluster=" + initial,
		"--initial-cluster-state=new",
		"--initial-cluster-token=" + etcdApp,
		"--listen-metrics-urls=" + url(false, "0.0.0.0", metricsPort),
		"--auto-compaction-retention=1h",
	}
	if tls {
		flags = append(flags, tlsFlags("--")...)
	}
	if tls && m.spec.Replicas > 1 {
		flags = append(flags, tlsFlags("--peer-")...)
	}
	return flags
}

func tlsFlags(prefix string) []string {
	return []string{prefix + "cert-file=" + CertFile, prefix + "key-file=" + KeyFile,
		prefix + "trusted-ca-file=" + CAFile, prefix + "client-cert-auth"}
}

func claim(storage *v1.EtcdStorage) corev1.PersistentVolumeClaim {
	spec := corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceStorage: storage.Size},
		},
	}
	if storage.ClassName != "" {
		spec.StorageClassName = &storage.ClassName
	}
	return corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: spec}
}

// networkPolicy admits only those who have business with etcd, which without TLS asks nobody who they are.
func networkPolicy(set *addon.Set, addons *v1.Addons) *networkingv1.NetworkPolicy {
	pods := func(namespace, app string) networkingv1.NetworkPolicyPeer {
		return networkingv1.NetworkPolicyPeer{
			NamespaceSelector: &metav1.LabelSelector{
				MatchLabels: map[string]string{corev1.LabelMetadataName: namespace},
			},
			PodSelector: addon.Selector(app),
		}
	}
	admit := func(port int32, from ...networkingv1.NetworkPolicyPeer) networkingv1.NetworkPolicyIngressRule {
		return networkingv1.NetworkPolicyIngressRule{
			From: from,
			Ports: []networkingv1.NetworkPolicyPort{
				{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(port))},
			},
		}
	}
	clients := []networkingv1.NetworkPolicyPeer{pods(addons.ZoneDNS.Namespace, app)}
	if writer := addons.ExternalDNS; writer != nil && writer.Provider == v1.ExternalDNSCoreDNS {
		clients = append(clients, pods(writer.Namespace, WriterApp))
	}
	return &networkingv1.NetworkPolicy{ObjectMeta: set.Meta(etcdApp), Spec: networkingv1.NetworkPolicySpec{
		PodSelector: *addon.Selector(etcdApp),
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
		Ingress: []networkingv1.NetworkPolicyIngressRule{
			admit(clientPort, clients...), admit(peerPort, pods(addons.ZoneDNS.Etcd.Namespace, etcdApp)),
		},
	}}
}
