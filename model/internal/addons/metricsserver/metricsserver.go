// Package metricsserver is the addon metricsServer, which serves the resource metrics API.
package metricsserver

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clusterctl/clusterctl/model/internal/addons/addon"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/upup"
)

const (
	app      = "metrics-server"
	apiGroup = "metrics.k8s.io"
	port     = 10250
)

// image returns the newest release that supports a Kubernetes version.
func image(minor int) string {
	const repository = "registry.k8s.io/metrics-server/metrics-server"
	switch {
	case minor >= 34:
		return repository + ":v0.9.0"
	case minor >= 31:
		return repository + ":v0.8.1"
	default:
		return repository + ":v0.7.2"
	}
}

// Build lists the addon's objects.
func Build(cluster *v1.Cluster) []*addon.Set {
	spec := cluster.Spec.Addons.MetricsServer
	if spec == nil {
		return nil
	}
	set := addon.NewSet(cluster, "metricsServer", app, spec.Overrides)
	https := addon.TCP("https", port)

	account := set.Account(app)
	account.Allow("", "system:"+app,
		addon.Rule("", "nodes/metrics", nil, "get"),
		addon.Read("", "pods", "nodes"),
	)
	account.Bind("", app+":system:auth-delegator", "system:auth-delegator")
	account.Bind(metav1.NamespaceSystem, app+"-auth-reader", "extension-apiserver-authentication-reader")
	const aggregateTo = "rbac.authorization.k8s.io/aggregate-to-"
	set.Add("rbac.authorization.k8s.io/v1", &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{
			Name: "system:aggregated-metrics-reader",
			Labels: map[string]string{aggregateTo + "view": "true", aggregateTo + "edit": "true",
				aggregateTo + "admin": "true"},
		},
		Rules: []rbacv1.PolicyRule{addon.Read(apiGroup, "pods", "nodes")},
	})

	pod := corev1.PodSpec{
		ServiceAccountName:        app,
		TopologySpreadConstraints: set.Spread(),
		Containers: []corev1.Container{{
			Name:            app,
			Image:           image(cluster.Spec.Kubernetes.Minor()),
			Args:            flags(spec),
			Ports:           []corev1.ContainerPort{https},
			Resources:       addon.Resources("100m", "200Mi", ""),
			LivenessProbe:   addon.Liveness(probe("/livez")),
			ReadinessProbe:  addon.Readiness(probe("/readyz")),
			SecurityContext: addon.Restricted(1000),
		}},
	}
	addon.Scratch(&pod, "tmp-dir", "/tmp")
	server := set.Deployment(app, spec.Replicas, addon.Surge(), pod)
	set.Budget(app)
	service := set.Service(app, corev1.ServiceSpec{Ports: []corev1.ServicePort{addon.ServicePort(443, https)}})

	api := set.Add("apiregistration.k8s.io/v1", &APIService{
		ObjectMeta: metav1.ObjectMeta{Name: "v1beta1." + apiGroup},
		Spec: apiServiceSpec{
			Group: apiGroup, Version: "v1beta1", GroupPriorityMinimum: 100, VersionPriority: 100,
			Service:               serviceReference{Namespace: spec.Namespace, Name: app},
			InsecureSkipTLSVerify: true, // It makes its own certificate at every start.
		},
	})
	// An API that nobody serves breaks discovery for every client, and keeps namespaces from being deleted.
	api.Needs = []upup.Key{server.Key(), service.Key()}
	return []*addon.Set{set}
}

func flags(spec *v1.MetricsServer) []string {
	args := []string{
		"--cert-dir=/tmp", fmt.Sprint("--secure-port=", port), "--metric-resolution=15s",
		"--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname", "--kubelet-use-node-status-port",
	}
	if spec.KubeletInsecureTLS {
		args = append(args, "--kubelet-insecure-tls")
	}
	return args
}

func probe(path string) corev1.ProbeHandler {
	handler := addon.HTTP(path, port)
	handler.HTTPGet.Scheme = corev1.URISchemeHTTPS
	return handler
}

// APIService is the kind of that name, whose own Go type would bring in the whole API server as a dependency.
type APIService struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              apiServiceSpec `json:"spec"`
}

type apiServiceSpec struct {
	Group                 string           `json:"group"`
	Version               string           `json:"version"`
	GroupPriorityMinimum  int32            `json:"groupPriorityMinimum"`
	VersionPriority       int32            `json:"versionPriority"`
	Service               serviceReference `json:"service"`
	InsecureSkipTLSVerify bool             `json:"insecureSkipTLSVerify,omitempty"`
	CABundle              []byte           `json:"caBundle,omitempty"`
}

type serviceReference struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Port      int32  `json:"port,omitempty"`
}
