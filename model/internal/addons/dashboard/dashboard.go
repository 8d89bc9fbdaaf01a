// Package dashboard is the addon dashboard: Headlamp, to which Kubernetes Dashboard has sent its users.
package dashboard

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/clusterctl/clusterctl/model/internal/addons/addon"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
)

const (
	app   = "headlamp"
	image = "ghcr.io/headlamp-k8s/headlamp:v0.45.0"
)

// Build lists the addon's objects.
func Build(cluster *v1.Cluster) []*addon.Set {
	spec := cluster.Spec.Addons.Dashboard
	if spec == nil {
		return nil
	}
	set := addon.NewSet(cluster, "dashboard", app, spec.Overrides)
	web := addon.TCP("http", 4466)

	set.Account(app) // It needs no role, since Headlamp acts with the token of whoever logs in.

	security := addon.Restricted(100)
	security.RunAsGroup = new(int64(101))
	pod := corev1.PodSpec{
		ServiceAccountName: app,
		Tolerations:        addon.Critical()[:1], // A web server has no business on the control plane.
		Containers: []corev1.Container{{
			Name:            app,
			Image:           image,
			Args:            []string{"-in-cluster", "-plugins-dir=/headlamp/plugins"},
			Ports:           []corev1.ContainerPort{web},
			Resources:       addon.Resources("100m", "50Mi", ""),
			LivenessProbe:   addon.Liveness(addon.HTTP("/", web.ContainerPort)),
			ReadinessProbe:  addon.Readiness(addon.HTTP("/", web.ContainerPort)),
			SecurityContext: security,
		}},
	}
	addon.Scratch(&pod, "tmp", "/tmp")
	addon.Scratch(&pod, "config", "/home/headlamp/.config")
	set.Deployment(app, 1, addon.Surge(), pod)
	set.Budget(app)

	ports := []corev1.ServicePort{addon.ServicePort(80, web)}
	set.Service(app, corev1.ServiceSpec{Ports: ports})
	if address := spec.PublicAddress; address.IsValid() {
		public := set.Service(app+"-public", corev1.ServiceSpec{Ports: ports, ExternalIPs: []string{address.String()}})
		public.Warnings = []string{fmt.Sprintf(
			"the dashboard is public on %s over plain HTTP, so anyone on the path can read login tokens: "+
				"remove publicAddress, and use `kubectl port-forward` or an Ingress with TLS", address)}
	}
	return []*addon.Set{set}
}
