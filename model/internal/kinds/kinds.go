// Package kinds holds what can be known about Kubernetes kinds without asking a server.
package kinds

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Scope says whether a kind's objects live in namespaces.
type Scope int

// The scopes.
const (
	Unknown Scope = iota
	Namespaced
	ClusterWide
)

// builtIn lists the kinds that an API server stores, by group. A test holds it to k8s.io/api.
var builtIn = map[string]struct{ namespaced, clusterWide string }{
	"": {
		"ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate ReplicationController " +
			"ResourceQuota Secret Service ServiceAccount",
		"ComponentStatus Namespace Node PersistentVolume",
	},
	"admissionregistration.k8s.io": {"",
		"MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration " +
			"ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration"},
	"apiextensions.k8s.io":         {"", "CustomResourceDefinition"},
	"apiregistration.k8s.io":       {"", "APIService"},
	"apps":                         {"ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet", ""},
	"autoscaling":                  {"HorizontalPodAutoscaler", ""},
	"batch":                        {"CronJob Job", ""},
	"certificates.k8s.io":          {"PodCertificateRequest", "CertificateSigningRequest ClusterTrustBundle"},
	"coordination.k8s.io":          {"Lease LeaseCandidate", ""},
	"discovery.k8s.io":             {"EndpointSlice", ""},
	"events.k8s.io":                {"Event", ""},
	"flowcontrol.apiserver.k8s.io": {"", "FlowSchema PriorityLevelConfiguration"},
	"internal.apiserver.k8s.io":    {"", "StorageVersion"},
	"lifecycle.k8s.io":             {"Eviction EvictionRequest", ""},
	"networking.k8s.io":            {"Ingress NetworkPolicy", "IPAddress IngressClass ServiceCIDR"},
	"node.k8s.io":                  {"", "RuntimeClass"},
	"policy":                       {"PodDisruptionBudget", ""},
	"rbac.authorization.k8s.io":    {"Role RoleBinding", "ClusterRole ClusterRoleBinding"},
	"resource.k8s.io": {
		"ResourceClaim ResourceClaimTemplate", "DeviceClass DeviceTaintRule ResourcePoolStatusRequest ResourceSlice",
	},
	"scheduling.k8s.io": {"CompositePodGroup PodGroup Workload", "PriorityClass"},
	"storage.k8s.io": {
		"CSIStorageCapacity", "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
	},
	"storagemigration.k8s.io": {"", "StorageVersionMigration"},
}

// IsBuiltIn reports whether a kind is of one of Kubernetes' own groups.
func IsBuiltIn(kind schema.GroupKind) bool {
	_, found := builtIn[kind.Group]
	return found
}

// Scopes returns the scope of every built-in kind, and of those that the CRDs among the manifests define.
func Scopes(manifests []*kube.Manifest) map[schema.GroupKind]Scope {
	scopes := map[schema.GroupKind]Scope{}
	for _, m := range manifests {
		if kind, isCRD := DefinedBy(m.Object); isCRD {
			scope := nested.String(m.Object.Object, "spec", "scope")
			scopes[kind] = map[string]Scope{"Namespaced": Namespaced, "Cluster": ClusterWide}[scope]
		}
	}
	for group, kinds := range builtIn {
		for kind := range strings.FieldsSeq(kinds.namespaced) {
			scopes[schema.GroupKind{Group: group, Kind: kind}] = Namespaced
		}
		for kind := range strings.FieldsSeq(kinds.clusterWide) {
			scopes[schema.GroupKind{Group: group, Kind: kind}] = ClusterWide
		}
	}
	return scopes
}

// Plurals returns the name of a kind's resource as English makes it, which is right for every built-in kind and for
// most others. Another kind that ends in s gets two, since it may be a plural already.
func Plurals(kind schema.GroupKind) []string {
	name := strings.ToLower(kind.Kind)
	endsIn := func(endings ...string) bool {
		return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) })
	}
	switch {
	case kind == schema.GroupKind{Kind: "Endpoints"}:
		return []string{name}
	case endsIn("s") && !IsBuiltIn(kind):
		return []string{name + "es", name}
	case endsIn("s", "x", "z", "ch", "sh"):
		return []string{name + "es"}
	case endsIn("y") && !endsIn("ay", "ey", "oy", "uy"):
		return []string{strings.TrimSuffix(name, "y") + "ies"}
	}
	return []string{name + "s"}
}

// DefinedBy returns the kind that an object defines, if it is a CRD.
func DefinedBy(object *unstructured.Unstructured) (kind schema.GroupKind, isCRD bool) {
	return kubeapi.KindDefinedBy(object.Object), kubeapi.KindOf(object) == kubeapi.CRDKind()
}
