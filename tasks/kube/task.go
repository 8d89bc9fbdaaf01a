// Package kube is the Kubernetes target: its task types, and how they are read, compared, guarded and written.
package kube

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/upup"
)

// Task is a task of this target: a *[Manifest], an *[EtcdEndpoint] or a *[ServiceAddress].
type Task interface {
	upup.Task
	// Desired returns a copy of the object that the task asks for, without ownership marks, in the form that is
	// sent: a Secret's values are all under data. It is nil for a task that only reads.
	Desired() *unstructured.Unstructured
	addon() string
}

// Address returns an object's key, such as "Deployment.apps/kube-system/coredns" or "Namespace/tools".
func Address(kind schema.GroupKind, namespace, name string) upup.Key {
	if namespace == "" {
		return upup.Key(kind.String() + "/" + name)
	}
	return upup.Key(kind.String() + "/" + namespace + "/" + name)
}

func addressOf(object *unstructured.Unstructured) upup.Key {
	return Address(object.GroupVersionKind().GroupKind(), object.GetNamespace(), object.GetName())
}

func groupOf(addon string) string { return "addon " + addon }
