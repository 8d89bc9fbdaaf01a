package kubeapi

import (
	"path"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Resource is where the server keeps one kind in one version.
type Resource struct {
	schema.GroupVersionKind
	Plural     string
	Namespaced bool
}

// Address returns the key of one of its objects. It passes over the namespace of a kind that has none.
func (r Resource) Address(namespace, name string) upup.Key {
	if !r.Namespaced {
		namespace = ""
	}
	return Address(r.GroupKind(), namespace, name)
}

func coreResource(kind, plural string, namespaced bool) Resource {
	return Resource{schema.GroupVersionKind{Version: "v1", Kind: kind}, plural, namespaced}
}

func apiPath(version schema.GroupVersion) string {
	if version.Group == "" {
		return "/api/" + version.Version
	}
	return path.Join("/apis", version.Group, version.Version)
}

func Namespaces() Resource { return coreResource("Namespace", "namespaces", false) }
func ConfigMaps() Resource { return coreResource("ConfigMap", "configmaps", true) }
func Secrets() Resource    { return coreResource("Secret", "secrets", true) }
func Services() Resource   { return coreResource("Service", "services", true) }
func Pods() Resource       { return coreResource("Pod", "pods", true) }
func Claims() Resource     { return coreResource("PersistentVolumeClaim", "persistentvolumeclaims", true) }
func Events() Resource     { return coreResource("Event", "events", true) }
func Nodes() Resource      { return coreResource("Node", "nodes", false) }
func CRDs() Resource {
	return Resource{CRDKind().WithVersion("v1"), "customresourcedefinitions", false}
}

func Leases() Resource {
	return Resource{schema.GroupVersionKind{Group: "coordination.k8s.io", Version: "v1", Kind: "Lease"}, "leases", true}
}

// DefinedBy returns the resource that a CRD gives a kind, if it serves that kind in that version.
func DefinedBy(crd map[string]any, kind schema.GroupVersionKind) (Resource, bool) {
	served := VersionIn(crd, kind.Version)["served"] == true
	return Resource{kind, nested.String(crd, "spec", "names", "plural"),
		nested.String(crd, "spec", "scope") == "Namespaced"}, served
}

func KindDefinedBy(crd map[string]any) schema.GroupKind {
	return schema.GroupKind{Group: nested.String(crd, "spec", "group"),
		Kind: nested.String(crd, "spec", "names", "kind")}
}

// VersionIn returns a CRD's entry for a version, or nil.
func VersionIn(crd map[string]any, name string) map[string]any {
	return nested.Item(nested.List(crd, "spec", "versions"), "name", name)
}
