package plan

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// deepestOwner bounds a walk along owner references, which may form a cycle.
const deepestOwner = 8

// owners follows owner references, and reads each owner once.
type owners struct {
	Cluster
	read parallel.Memo[upup.Key, *unstructured.Unstructured]
}

// find returns the owner that a reference in a namespace names, or nil if it is gone.
func (o *owners) find(
	ctx context.Context, namespace string, ref metav1.OwnerReference,
) (*unstructured.Unstructured, error) {
	in, err := o.Discovery.AnyVersion(ctx, schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind))
	if err != nil {
		return nil, kubeapi.IgnoreAbsent(err)
	}
	owner, err := o.read.Get(in.Address(namespace, ref.Name), func() (*unstructured.Unstructured, error) {
		return o.Reader.Find(ctx, in, namespace, ref.Name)
	})
	if owner == nil || owner.GetUID() != ref.UID {
		return nil, err
	}
	return owner, nil
}

func kindOfOwner(ref metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
}

// failCheck takes a change out of the plan, since an error kept it from being checked for some harm.
func (c *Change) failCheck(what string, err error) {
	c.Step.Action, c.Step.Guards = upup.NoOp, nil
	c.Step.Err = fmt.Errorf("checking %s: %w", what, kubeapi.Explain(err))
}
