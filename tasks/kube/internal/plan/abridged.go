package plan

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Abridged goes with a CRD whose schemas are left out. Those are most of what charts render, and a plan needs them only
// if the CRD has to be compared, or a changed object to be checked against it.
type Abridged struct {
	// Digest is the one in the marks of the whole CRD.
	Digest string
	// Versions returns the whole of spec.versions, which must not be changed.
	Versions func() []any
}

// leftOut stands in for a schema. Should it ever be sent, the server refuses it, whereas no schema would be a loss.
const leftOut = "left out"

// WithoutSchemas returns a copy of a CRD without its schemas, and the digest for [Abridged].
func WithoutSchemas(crd *unstructured.Unstructured) (short *unstructured.Unstructured, digest string) {
	var versions []any
	for _, version := range nested.Maps(crd.Object, "spec", "versions") {
		version = maps.Clone(version)
		version["schema"], versions = leftOut, append(versions, version)
	}
	whole := complete(Cluster{}, []*Task{{Object: ssa.Normalize(crd)}})[0].ServedBy(kubeapi.CRDs(), "")
	return ssa.With(crd, "spec", "versions", versions), marks.Digest(whole.Want)
}

func (a *Abridged) appliesTo(object *unstructured.Unstructured) bool {
	return a != nil && slices.ContainsFunc(nested.Maps(object.Object, "spec", "versions"),
		func(version map[string]any) bool { return version["schema"] == leftOut })
}

// Whole returns the object with its schemas. The receiver may be nil.
func (a *Abridged) Whole(object *unstructured.Unstructured) *unstructured.Unstructured {
	if !a.appliesTo(object) {
		return object
	}
	return ssa.With(object, "spec", "versions", a.Versions())
}

// definition returns a wanted CRD with its schemas, to read them.
func (d Desired) definition() map[string]any {
	if !d.Task.Abridged.appliesTo(d.Want) {
		return d.Want.Object
	}
	return ssa.Normalize(d.Task.Abridged.Whole(d.Want)).Object
}

// unabridged makes the object what it would have been if nothing had been left out.
func (d Desired) unabridged(owner marks.Owner) Desired {
	if !d.Task.Abridged.appliesTo(d.Want) {
		return d
	}
	d.Want.Object = d.definition()
	return d.remarked(owner)
}
