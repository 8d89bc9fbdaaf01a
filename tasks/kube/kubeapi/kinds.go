package kubeapi

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// DNSService is the name that Kubernetes gives the Service of a cluster's DNS, whichever server is behind it and
// whatever installs that.
const DNSService = "kube-dns"

func NamespaceKind() schema.GroupKind { return schema.GroupKind{Kind: "Namespace"} }
func SecretKind() schema.GroupKind    { return schema.GroupKind{Kind: "Secret"} }
func ConfigMapKind() schema.GroupKind { return schema.GroupKind{Kind: "ConfigMap"} }
func ServiceKind() schema.GroupKind   { return schema.GroupKind{Kind: "Service"} }
func ClaimKind() schema.GroupKind     { return schema.GroupKind{Kind: "PersistentVolumeClaim"} }
func JobKind() schema.GroupKind       { return schema.GroupKind{Group: "batch", Kind: "Job"} }

func StatefulSetKind() schema.GroupKind { return schema.GroupKind{Group: "apps", Kind: "StatefulSet"} }

func CRDKind() schema.GroupKind {
	return schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
}

func APIServiceKind() schema.GroupKind {
	return schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
}

func IsWebhookConfiguration(kind schema.GroupKind) bool {
	return kind.Group == "admissionregistration.k8s.io" &&
		(kind.Kind == "ValidatingWebhookConfiguration" || kind.Kind == "MutatingWebhookConfiguration")
}

// IsWorkload reports whether the kind runs pods from spec.template, chosen by spec.selector.
func IsWorkload(kind schema.GroupKind) bool {
	switch kind.String() {
	case "Deployment.apps", "DaemonSet.apps", "StatefulSet.apps", "ReplicaSet.apps", "Job.batch",
		"ReplicationController":
		return true
	}
	return false
}

// IsCustom reports a kind that extends the API: a custom resource, or the CRD or APIService that adds one.
func IsCustom(kind schema.GroupKind) bool {
	group, _ := strings.CutSuffix(kind.Group, ".k8s.io")
	return !slices.Contains([]string{
		"", "admissionregistration", "apps", "autoscaling", "batch", "certificates", "coordination", "discovery",
		"flowcontrol.apiserver", "networking", "node", "policy", "rbac.authorization", "resource", "scheduling",
		"storage",
	}, group)
}

// IsCustomResource is like [IsCustom], but leaves out the CRDs and APIServices themselves.
func IsCustomResource(kind schema.GroupKind) bool {
	return IsCustom(kind) && kind != CRDKind() && kind != APIServiceKind()
}

// IsMapField reports whether a field of that name in a built-in kind is a map whose keys its author chooses.
func IsMapField(name string) bool {
	return slices.Contains([]string{
		"annotations", "binaryData", "capacity", "data", "hard", "labels", "limits", "matchLabels", "nodeSelector",
		"options", "parameters", "requests", "selector", "stringData", "volumeAttributes",
	}, name)
}

// SystemNamespaces returns the namespaces that every cluster has.
func SystemNamespaces() []string {
	return []string{"default", "kube-system", "kube-public", "kube-node-lease"}
}

func IsTerminating(live *unstructured.Unstructured) bool {
	return nested.Value(live.Object, "metadata", "deletionTimestamp") != nil
}

// Address returns an object's key, such as "Deployment.apps/kube-system/coredns" or "Namespace/tools".
func Address(kind schema.GroupKind, namespace, name string) upup.Key {
	if namespace == "" {
		return upup.Key(kind.String() + "/" + name)
	}
	return upup.Key(kind.String() + "/" + namespace + "/" + name)
}

func AddressOf(object *unstructured.Unstructured) upup.Key {
	return Address(KindOf(object), object.GetNamespace(), object.GetName())
}

func KindOf(object *unstructured.Unstructured) schema.GroupKind {
	return object.GroupVersionKind().GroupKind()
}

func DataKinds() []schema.GroupKind {
	return []schema.GroupKind{NamespaceKind(), CRDKind(), ClaimKind(), {Kind: "PersistentVolume"}}
}

// HoldsData reports whether deleting an object of the kind can destroy things that no manifest brings back.
func HoldsData(kind schema.GroupKind) bool { return slices.Contains(DataKinds(), kind) }
