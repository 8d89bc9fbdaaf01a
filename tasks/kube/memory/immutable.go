package memory

import (
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// immutable lists, by kind, the fields that no update may change.
var immutable = map[string]string{
	"Deployment.apps":  "spec.selector",
	"DaemonSet.apps":   "spec.selector",
	"ReplicaSet.apps":  "spec.selector",
	"StatefulSet.apps": "spec.selector spec.serviceName spec.volumeClaimTemplates spec.podManagementPolicy",
	"Job.batch": "spec.selector spec.template spec.completions spec.completionMode spec.podFailurePolicy " +
		"spec.successPolicy spec.backoffLimitPerIndex spec.managedBy",
	"Pod":                   "spec",
	"Secret":                "type",
	"PersistentVolumeClaim": "spec.accessModes spec.volumeMode spec.selector spec.dataSource spec.dataSourceRef",
	"PersistentVolume":      "spec.csi spec.nfs spec.hostPath spec.local spec.iscsi",

	"RoleBinding.rbac.authorization.k8s.io":         "roleRef",
	"ClusterRoleBinding.rbac.authorization.k8s.io":  "roleRef",
	"StorageClass.storage.k8s.io":                   "provisioner parameters reclaimPolicy volumeBindingMode",
	"PriorityClass.scheduling.k8s.io":               "value preemptionPolicy",
	"IngressClass.networking.k8s.io":                "spec.controller",
	"RuntimeClass.node.k8s.io":                      "handler",
	"EndpointSlice.discovery.k8s.io":                "addressType",
	"CustomResourceDefinition.apiextensions.k8s.io": "spec.scope spec.names.kind",
}

// immutableChanges returns what a server would object to in an update.
func immutableChanges(live, next *unstructured.Unstructured) (refused field.ErrorList) {
	kind := kubeapi.KindOf(live)
	paths, before, after := immutable[kind.String()], nested.Map(live.Object, "spec"), nested.Map(next.Object, "spec")
	switch kind.String() {
	case "Secret", "ConfigMap":
		if live.Object["immutable"] == true {
			paths += " immutable data binaryData"
		}
	case "Service":
		// Without an address in the manifest, the Service keeps the one that it has.
		if after["clusterIP"] != nil && before["type"] != "ExternalName" {
			paths += " spec.clusterIP"
		}
		if before["type"] == "LoadBalancer" && after["type"] == "LoadBalancer" {
			paths += " spec.loadBalancerClass"
		}
	case "PersistentVolumeClaim":
		if before["storageClassName"] != nil {
			paths += " spec.storageClassName"
		}
		if storageOf(after).Cmp(*storageOf(before)) < 0 {
			paths += " spec.resources.requests.storage"
		}
	case "Pod":
		live, next = withoutImages(live), withoutImages(next)
	}
	for path := range strings.FieldsSeq(paths) {
		keys := strings.Split(path, ".")
		if !reflect.DeepEqual(nested.Value(live.Object, keys...), nested.Value(next.Object, keys...)) {
			refused = append(refused, field.Forbidden(field.NewPath(path), "field is immutable"))
		}
	}
	return refused
}

func storageOf(claim map[string]any) *resource.Quantity {
	size, _ := resource.ParseQuantity(nested.String(claim, "resources", "requests", "storage")) // Otherwise it is 0.
	return &size
}

// withoutImages returns a Pod without the part of its spec that may change.
func withoutImages(pod *unstructured.Unstructured) *unstructured.Unstructured {
	spec := nested.Clone(nested.Map(pod.Object, "spec"))
	for _, container := range append(nested.Maps(spec, "containers"), nested.Maps(spec, "initContainers")...) {
		delete(container, "image")
	}
	delete(spec, "tolerations")
	delete(spec, "activeDeadlineSeconds")
	return &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
}
