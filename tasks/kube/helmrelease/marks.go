package helmrelease

import (
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup/nested"
)

const nameAnnotation, namespaceAnnotation = "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"

// Of returns the release that Helm's annotations on an object name.
func Of(object map[string]any) record.ID {
	annotations := nested.Map(object, "metadata", "annotations")
	return record.ID{
		Namespace: nested.String(annotations, namespaceAnnotation), Name: nested.String(annotations, nameAnnotation),
	}
}

// Mark gives an object the label and the annotations that Helm adds to the objects of a release.
func Mark(object map[string]any, id record.ID) {
	annotations := nested.EnsureMap(object, "metadata", "annotations")
	annotations[namespaceAnnotation], annotations[nameAnnotation] = id.Namespace, id.Name
	nested.EnsureMap(object, "metadata", "labels")["app.kubernetes.io/managed-by"] = "Helm"
}
