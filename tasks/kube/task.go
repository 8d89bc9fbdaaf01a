// Package kube is the Kubernetes target: its task types, and the [Target] that plans and applies them.
//
// The work is done by the packages under internal, each of which imports only those after it: apply, rollback and
// release, plan, review, then ssa, readiness and inventory.
package kube

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
)

// Task is a task of this target. [Types] lists them.
type Task interface {
	tasks.Task
	// Desired returns a copy of the object that the task asks for, without ownership marks, in the form that is
	// sent: a Secret's values are all under data. It is nil for a task that only reads.
	Desired() *unstructured.Unstructured
}

// reader is a task that writes nothing, and whose output follows the objects that its queries select.
type reader interface{ queries() []kubeapi.Query }

// unstored gives the methods of [tasks.Task] to a task that neither saved plans nor revisions hold.
type unstored struct{}

func (unstored) Content() any                                    { return nil }
func (unstored) Secrets() []string                               { return nil }
func (unstored) Encode(func(upup.Key) bool) (tasks.Stored, bool) { return tasks.Stored{}, false }
func (unstored) Traits() tasks.Traits                            { return tasks.Traits{} }

// ObjectOf returns a copy of the object that a task of any target asks for, or nil.
func ObjectOf(task upup.Task) *unstructured.Unstructured {
	if task, ok := task.(Task); ok {
		return task.Desired()
	}
	return nil
}

// IsKept reports whether a task is this target's and is kept in place, unlike a hook or a task that is ignored.
func IsKept(task upup.Task) bool {
	own, ok := task.(Task)
	return ok && !own.Traits().Hook && own.Meta().Lifecycle != upup.Ignore
}

// QueriesOf returns the objects that a task's output follows, or nil if it has no output.
func QueriesOf(task upup.Task) []kubeapi.Query {
	if task, ok := task.(reader); ok {
		return task.queries()
	}
	return nil
}

// Address returns an object's key, such as "Deployment.apps/kube-system/coredns" or "Namespace/tools".
func Address(kind schema.GroupKind, namespace, name string) upup.Key {
	return kubeapi.Address(kind, namespace, name)
}
