// Package readiness says whether a Kubernetes object is ready, and if not, why. [Assess] judges one object by the rule
// for its kind, which ruleFor picks. A [Tracker] follows objects until they are ready or gone.
package readiness

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// failure is a state that no waiting will mend.
type failure struct{ error }

// rule says why an object is not ready, or returns nil.
type rule func(*unstructured.Unstructured) error

// ruleFor returns nil for the built-in kinds that are ready once they are written.
func ruleFor(kind schema.GroupKind) rule {
	switch kind.String() {
	case "Deployment.apps":
		return deployment
	case "StatefulSet.apps":
		return statefulSet
	case "DaemonSet.apps":
		return daemonSet
	case "ReplicaSet.apps", "ReplicationController":
		return replicaSet
	case "Job.batch":
		return job
	case "Pod":
		return pod
	case "Service":
		return service
	case "PersistentVolumeClaim":
		return claim
	case "PersistentVolume":
		return volume
	case "HorizontalPodAutoscaler.autoscaling":
		return autoscaler
	case "PodDisruptionBudget.policy":
		return disruptionBudget
	case "CustomResourceDefinition.apiextensions.k8s.io":
		return kstatus
	case "APIService.apiregistration.k8s.io":
		return apiService
	case "CertificateSigningRequest.certificates.k8s.io":
		return signingRequest
	case "FlowSchema.flowcontrol.apiserver.k8s.io":
		return flowSchema
	case "Node", "ServiceCIDR.networking.k8s.io":
		return usualConditions
	}
	if kubeapi.IsCustom(kind) {
		return customResource
	}
	return nil
}

// HasStatus is false for the built-in kinds that are ready once they are written.
func HasStatus(kind schema.GroupKind) bool { return ruleFor(kind) != nil }

// Assess says why an object is not ready, or returns nil. What is idle by design, such as a suspended Job, is ready.
func Assess(object *unstructured.Unstructured) error {
	kind := kubeapi.KindOf(object)
	// How a Job ended still counts while it deletes itself.
	if kubeapi.IsTerminating(object) &&
		(kind != kubeapi.JobKind() || !holds(object, "Complete") && !holds(object, "Failed")) {
		return terminating(object)
	}
	if assess := ruleFor(kind); assess != nil {
		return assess(object)
	}
	return nil
}

func terminating(object *unstructured.Unstructured) error {
	if finalizers := object.GetFinalizers(); len(finalizers) > 0 {
		return fmt.Errorf("it is being deleted, and is held by the finalizers %s", strings.Join(finalizers, ", "))
	}
	return errors.New("it is being deleted")
}

// kstatus is the common judgement of the built-in kinds. Give it no Pod: it panics on an odd container status.
func kstatus(object *unstructured.Unstructured) error {
	result, err := status.Compute(object)
	switch {
	case err != nil:
		return fmt.Errorf("its status cannot be read: %w", err)
	case result.Status == status.CurrentStatus:
		return nil
	case result.Status == status.FailedStatus:
		return failure{errors.New(result.Message)}
	}
	return errors.New(result.Message)
}

func number(object *unstructured.Unstructured, path ...string) int64 {
	n, _ := nested.Value(object.Object, path...).(int64)
	return n
}

func sentence(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}
