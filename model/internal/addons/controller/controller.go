// Package controller is the addon controller, which runs `clusterctl controller` with the rights that the spec calls
// for.
package controller

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clusterctl/clusterctl/model/internal/addons/addon"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
)

const (
	app  = "clusterctl-controller"
	port = 8080
)

// Build lists the addon's objects. It takes the spec's other tasks, and whether those are all of them.
func Build(cluster *v1.Cluster, tasks []upup.Task, whole bool) []*addon.Set {
	spec := cluster.Spec.Addons.Controller
	if spec == nil {
		return nil
	}
	set := addon.NewSet(cluster, "controller", app, spec.Overrides)
	account := set.Account(app)
	role := account.Allow("", app, clusterRules(tasks, spec.Namespace)...)
	account.Allow(metav1.NamespaceSystem, app, systemRules()...)

	container := corev1.Container{
		Name:            "controller",
		Args:            []string{"controller", "--metrics-address=:" + strconv.Itoa(port)},
		Ports:           []corev1.ContainerPort{addon.TCP("metrics", port)},
		Resources:       addon.Resources("20m", "128Mi", "512Mi"),
		LivenessProbe:   addon.Liveness(addon.HTTP("/healthz", port)),
		ReadinessProbe:  addon.Readiness(addon.HTTP("/readyz", port)),
		SecurityContext: addon.Restricted(addon.NonRoot),
	}
	if spec.ForceConflicts {
		container.Args = append(container.Args, "--force-conflicts")
	}
	addon.Credentials(&container, spec.CredentialsSecret, cluster.Spec.DNS.UsesScaleway())
	limitHeap(&container, spec.Resources)
	deployment := set.Deployment(app, spec.Replicas, addon.Surge(), corev1.PodSpec{
		ServiceAccountName:        app,
		DNSPolicy:                 corev1.DNSDefault, // Cluster DNS may be what it has to repair.
		Tolerations:               addon.Critical(),
		TopologySpreadConstraints: set.Spread(),
		Containers:                []corev1.Container{container},
	})
	deployment.Object.SetAnnotations(map[string]string{marks.DeleteFirst: "true"})
	set.Budget(app)

	if !whole {
		role.Lifecycle = upup.CreateOnly
		deployment.Warnings = []string{
			"the controller's permissions depend on the kinds in all addons, and one addon could not be read, so " +
				"this run does not change them",
		}
	}
	return []*addon.Set{set}
}

// limitHeap has Go collect garbage harder before the kernel would end the process.
func limitHeap(container *corev1.Container, overrides v1.Resources) {
	limit, overridden := overrides.Limits[string(corev1.ResourceMemory)]
	if !overridden {
		limit = *container.Resources.Limits.Memory()
	}
	if !limit.IsZero() { // To Kubernetes, zero means no limit.
		container.Env = append(container.Env, corev1.EnvVar{
			Name: "GOMEMLIMIT", Value: strconv.FormatInt(limit.Value()/8*7, 10),
		})
	}
}
