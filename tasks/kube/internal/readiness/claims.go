package readiness

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// errUnclaimed is the state of a claim that no pod has asked for. Its StorageClass says whether that is by design.
var errUnclaimed = errors.New("the claim is not bound")

func claim(object *unstructured.Unstructured) error {
	phase := nested.String(object.Object, "status", "phase")
	switch node := marks.Annotation(object, "volume.kubernetes.io/selected-node"); {
	case phase == "Bound":
		return nil
	case phase == "Lost":
		return failure{errors.New("the claim has lost its volume")}
	case node != "":
		return fmt.Errorf("the claim has no volume on the node %s yet", node)
	case nested.String(object.Object, "spec", "volumeName") != "":
		return errors.New("the claim is not bound to the volume that it names")
	}
	return errUnclaimed
}

func storageClasses() kubeapi.Query {
	kind := schema.GroupVersionKind{Group: "storage.k8s.io", Version: "v1", Kind: "StorageClass"}
	return kubeapi.Query{Resource: kubeapi.Resource{GroupVersionKind: kind, Plural: "storageclasses"}}
}

// unclaimed returns nil if the claim's class binds it only once a pod uses it.
func unclaimed(claim *unstructured.Unstructured, classes []*unstructured.Unstructured) error {
	name, named := nested.Value(claim.Object, "spec", "storageClassName").(string)
	if old := marks.Annotation(claim, "volume.beta.kubernetes.io/storage-class"); old != "" {
		name, named = old, true
	}
	classes = slices.DeleteFunc(slices.Clone(classes), func(class *unstructured.Unstructured) bool {
		return named && class.GetName() != name || !named && !isDefault(class)
	})
	switch {
	case len(classes) > 0:
		// Of several defaults, Kubernetes takes the newest, and then the first by name.
		class := slices.MinFunc(classes, func(a, b *unstructured.Unstructured) int {
			return cmp.Or(b.GetCreationTimestamp().Compare(a.GetCreationTimestamp().Time),
				cmp.Compare(a.GetName(), b.GetName()))
		})
		if nested.String(class.Object, "volumeBindingMode") == "WaitForFirstConsumer" {
			return nil
		}
	case !named:
		return fmt.Errorf("%w, and the cluster has no default StorageClass", errUnclaimed)
	case name != "":
		return fmt.Errorf("%w, and there is no StorageClass %s", errUnclaimed, name)
	}
	return errUnclaimed
}

func isDefault(class *unstructured.Unstructured) bool {
	return marks.Annotation(class, "storageclass.kubernetes.io/is-default-class") == "true" ||
		marks.Annotation(class, "storageclass.beta.kubernetes.io/is-default-class") == "true"
}
