// Package kube is the Kubernetes target: its task types, and the [Target] that plans and applies them.
//
// The work is done by the packages under internal, each of which imports only those after it: apply, rollback and
// release, plan, review, then ssa, readiness and inventory.
package kube

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
)

// Task is a task of this target: a *[Manifest], an *[EtcdEndpoint], a *[ServiceAddress] or a *[NodeAddresses].
type Task interface {
	upup.Task
	// Desired returns a copy of the object that the task asks for, without ownership marks, in the form that is
	// sent: a Secret's values are all under data. It is nil for a task that only reads.
	Desired() *unstructured.Unstructured
	addon() string
}

// Address returns an object's key, such as "Deployment.apps/kube-system/coredns" or "Namespace/tools".
func Address(kind schema.GroupKind, namespace, name string) upup.Key {
	return kubeapi.Address(kind, namespace, name)
}
