// Package readiness says whether a Kubernetes object is ready, and if not, why.
package readiness

import (
	"cmp"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/clusterctl/clusterctl/internal/kubeapi"
	"github.com/clusterctl/clusterctl/internal/nested"
)

// failure is a state that no waiting will mend.
type failure struct{ error }

// Assess says why an object is not ready, or returns nil.
func Assess(object *unstructured.Unstructured) error {
	// kstatus takes a Job for ready once it has started, but what follows a Job needs its work done.
	if object.GroupVersionKind().GroupKind() == kubeapi.JobKind() {
		if failed := condition(object.Object, "Failed"); failed["status"] == "True" {
			return failure{fmt.Errorf("the Job failed: %s", cmp.Or(nested.String(failed, "message"), nested.String(failed, "reason")))}
		}
		if condition(object.Object, "Complete")["status"] == "True" || nested.Value(object.Object, "spec", "suspend") == true {
			return nil
		}
		return errors.New("the Job has not finished")
	}
	result, err := status.Compute(object)
	switch {
	case err != nil || result.Status == status.CurrentStatus:
		return nil // a status that kstatus cannot read is no reason to wait
	case result.Status == status.FailedStatus && object.GetKind() != "Pod":
		return failure{errors.New(result.Message)}
	}
	return errors.New(result.Message)
}

func condition(content map[string]any, kind string) map[string]any {
	for _, entry := range nested.List(content, "status", "conditions") {
		if nested.AsMap(entry)["type"] == kind {
			return nested.AsMap(entry)
		}
	}
	return nil
}

func ExternalAddresses(service *unstructured.Unstructured) []string {
	var addresses []string
	for _, ingress := range nested.List(service.Object, "status", "loadBalancer", "ingress") {
		for _, key := range []string{"ip", "hostname"} {
			if address := nested.String(nested.AsMap(ingress), key); address != "" {
				addresses = append(addresses, address)
			}
		}
	}
	if len(addresses) == 0 {
		addresses, _, _ = unstructured.NestedStringSlice(service.Object, "spec", "externalIPs")
	}
	return addresses
}

// HasStatus is false for the built-in kinds that are ready once they are written.
func HasStatus(kind schema.GroupKind) bool {
	switch kind.String() {
	case "Pod", "Service", "PersistentVolumeClaim", "PodDisruptionBudget.policy":
		return true
	}
	return kubeapi.IsWorkload(kind) || kubeapi.IsCustom(kind)
}
