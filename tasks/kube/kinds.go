package kube

import "k8s.io/apimachinery/pkg/runtime/schema"

// The kinds that this target treats specially.

func kindNamespace() schema.GroupKind { return schema.GroupKind{Kind: "Namespace"} }
func kindSecret() schema.GroupKind    { return schema.GroupKind{Kind: "Secret"} }
func kindService() schema.GroupKind   { return schema.GroupKind{Kind: "Service"} }
func kindJob() schema.GroupKind       { return schema.GroupKind{Group: "batch", Kind: "Job"} }

func kindCRD() schema.GroupKind {
	return schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
}

func kindAPIService() schema.GroupKind {
	return schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
}

func isWebhookConfiguration(kind schema.GroupKind) bool {
	return kind.Group == "admissionregistration.k8s.io" &&
		(kind.Kind == "ValidatingWebhookConfiguration" || kind.Kind == "MutatingWebhookConfiguration")
}

// isWorkload reports whether the kind runs pods from spec.template, chosen by spec.selector.
func isWorkload(kind schema.GroupKind) bool {
	switch kind.String() {
	case "Deployment.apps", "DaemonSet.apps", "StatefulSet.apps", "ReplicaSet.apps", "Job.batch", "ReplicationController":
		return true
	}
	return false
}

// holdsData reports whether deleting an object of the kind can destroy things that no manifest brings back.
func holdsData(kind schema.GroupKind) bool {
	return kind == kindNamespace() || kind == kindCRD() ||
		kind.Group == "" && (kind.Kind == "PersistentVolume" || kind.Kind == "PersistentVolumeClaim")
}
