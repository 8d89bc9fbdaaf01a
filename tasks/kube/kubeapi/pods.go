package kubeapi

import (
	"cmp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/upup/nested"
)

// PodTemplate returns the metadata and spec of the pods that a workload or a CronJob makes, or nil.
func PodTemplate(content map[string]any) map[string]any {
	switch kind := KindOf(&unstructured.Unstructured{Object: content}); {
	case IsWorkload(kind):
		return nested.Map(content, "spec", "template")
	case kind.String() == "CronJob.batch":
		return nested.Map(content, "spec", "jobTemplate", "spec", "template")
	}
	return nil
}

// PodSpec returns the spec of the pods that a workload or a CronJob makes, or nil.
func PodSpec(content map[string]any) map[string]any { return nested.Map(PodTemplate(content), "spec") }

// PodOf is like [PodTemplate], but also returns a Pod itself.
func PodOf(object *unstructured.Unstructured) map[string]any {
	if KindOf(object) == Pods().GroupKind() {
		return object.Object
	}
	return PodTemplate(object.Object)
}

// ConfigRef is one place where a pod names a ConfigMap or a Secret of its namespace.
type ConfigRef struct {
	Kind schema.GroupKind
	Name string
	// Keys are the keys that the pod asks for by name.
	Keys []string
	// Optional is set if the pod starts without the object.
	Optional bool
	// Read is set if the containers see the data, as files or variables. Otherwise only the kubelet uses it.
	Read bool
	// Field is the place in the pod's spec.
	Field nested.Path
}

// ConfigRefs returns all ConfigMaps and Secrets that a pod's spec names.
func ConfigRefs(pod map[string]any) (refs []ConfigRef) {
	add := func(kind schema.GroupKind, read bool, fields ...nested.Path) {
		for _, field := range fields {
			for _, value := range nested.All(pod, field) {
				source := nested.AsMap(value)
				ref := ConfigRef{
					Kind: kind, Name: cmp.Or(nested.String(source, "name"), nested.String(source, "secretName")),
					Optional: source["optional"] == true, Read: read, Field: field,
				}
				for _, item := range append(nested.Maps(source, "items"), source) {
					if key := nested.String(item, "key"); key != "" {
						ref.Keys = append(ref.Keys, key)
					}
				}
				if ref.Name != "" {
					refs = append(refs, ref)
				}
			}
		}
	}
	add(ConfigMapKind(), true, "/volumes/*/configMap", "/volumes/*/projected/sources/*/configMap")
	add(SecretKind(), true, "/volumes/*/secret", "/volumes/*/projected/sources/*/secret")
	for _, container := range []nested.Path{"/initContainers/*", "/containers/*"} {
		add(ConfigMapKind(), true, container+"/env/*/valueFrom/configMapKeyRef", container+"/envFrom/*/configMapRef")
		add(SecretKind(), true, container+"/env/*/valueFrom/secretKeyRef", container+"/envFrom/*/secretRef")
	}
	add(SecretKind(), false, "/imagePullSecrets/*", "/volumes/*/csi/nodePublishSecretRef", "/volumes/*/azureFile",
		"/volumes/*/cephfs/secretRef", "/volumes/*/cinder/secretRef", "/volumes/*/flexVolume/secretRef",
		"/volumes/*/iscsi/secretRef", "/volumes/*/rbd/secretRef")
	return refs
}
