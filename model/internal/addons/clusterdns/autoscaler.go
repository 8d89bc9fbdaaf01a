package clusterdns

import (
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clusterctl/clusterctl/model/internal/addons/addon"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/upup"
)

const autoscalerImage = "registry.k8s.io/cpa/cluster-proportional-autoscaler:v1.11.0"

type linearParams struct {
	CoresPerReplica           float64 `json:"coresPerReplica"`
	NodesPerReplica           float64 `json:"nodesPerReplica"`
	Min                       int32   `json:"min"`
	Max                       int32   `json:"max,omitempty"`
	PreventSinglePointFailure bool    `json:"preventSinglePointFailure"`
	IncludeUnschedulableNodes bool    `json:"includeUnschedulableNodes,omitempty"`
}

// autoscaler scales the target, which starts with one pod. It is named after its target, as in kops, so that while
// providers are switched each has its own.
func autoscaler(cluster *v1.Cluster, target *addon.Object) *addon.Set {
	const healthPort = 8080
	spec := cluster.Spec.Addons.ClusterDNS.Autoscaler
	namespace, deployment := target.Object.GetNamespace(), target.Object.GetName()
	name := deployment + "-autoscaler"
	set := addon.NewSet(cluster, "clusterDNS.autoscaler", name, spec.Overrides)

	addon.Guard(target, func(patched *appsv1.Deployment) error {
		if patched.Spec.Replicas != nil {
			return errors.New("the autoscaler owns spec.replicas: for a fixed number, set clusterDNS.replicas")
		}
		return nil
	})

	account := set.Account(name)
	account.Allow("", name, addon.Watch("", "nodes"))
	account.Allow(namespace, name,
		addon.Rule("apps", "deployments/scale", []string{deployment}, "get", "update"),
		addon.Rule("", "configmaps", []string{name}, "get"),
	)
	// It is read at every poll, from the target's namespace.
	params := set.Add("v1", &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Data: map[string]string{"linear": jsonText(linearParams{
			CoresPerReplica: spec.CoresPerReplica, NodesPerReplica: spec.NodesPerReplica, Min: spec.Min, Max: spec.Max,
			PreventSinglePointFailure: spec.PreventSinglePointFailure,
			IncludeUnschedulableNodes: spec.IncludeUnschedulableNodes,
		})},
	})

	args := []string{"--namespace=" + namespace, "--configmap=" + name, "--target=deployment/" + deployment,
		"--logtostderr=true", "--v=2"}
	if spec.PollPeriodSeconds > 0 {
		args = append(args, fmt.Sprint("--poll-period-seconds=", spec.PollPeriodSeconds))
	}
	// Ready means that the last poll worked, so the former provider stays until the new one has been scaled.
	// Before the first poll the answer is yes too, hence the delay.
	scaled := addon.Readiness(addon.HTTP("/last-poll", healthPort))
	scaled.InitialDelaySeconds = 5
	workload := set.Deployment(name, 1, addon.Surge(), corev1.PodSpec{
		ServiceAccountName: name,
		Tolerations:        addon.Critical(),
		Containers: []corev1.Container{{
			Name:            "autoscaler",
			Image:           autoscalerImage,
			Command:         []string{"/cluster-proportional-autoscaler"},
			Args:            args,
			Resources:       addon.Resources("20m", "10Mi", ""),
			LivenessProbe:   addon.Liveness(addon.HTTP("/healthz", healthPort)),
			ReadinessProbe:  scaled,
			SecurityContext: addon.Restricted(65535),
		}},
	})
	workload.After = []upup.Key{target.Key(), params.Key()}
	set.Budget(name)
	return set
}
