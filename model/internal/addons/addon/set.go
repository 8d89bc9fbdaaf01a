// Package addon is what the built-in addons share. An addon lists its objects in a [Set], which gives them secure
// defaults and the user's overrides and patches, and turns them into tasks.
package addon

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
)

const (
	// AnnotationPrefix starts the addons' own annotations. The target keeps clusterctl.dev/ for its ownership marks.
	AnnotationPrefix = "addons.clusterctl.dev/"

	appLabel = "k8s-app"
)

// Set is one workload and the objects that go with it.
type Set struct {
	cluster   *v1.Cluster
	path, app string
	overrides v1.Overrides
	objects   []*Object
}

// Object is a member of a Set. An addon may fill in the manifest's order, fixed fields and warnings.
type Object struct {
	kube.Manifest
	// RollsWith is a ConfigMap of the same set. When it changes, this workload's pods are replaced.
	RollsWith *Object

	schema reflect.Type
	rules  []func(patched any) error
}

// NewSet starts the set that the spec describes at path, such as "clusterDNS.autoscaler" under spec.addons.
// Its pods are selected by the label k8s-app=app.
func NewSet(cluster *v1.Cluster, path, app string, overrides v1.Overrides) *Set {
	return &Set{cluster: cluster, path: path, app: app, overrides: overrides}
}

// Selector returns the labels by which the pods of an app are selected.
func Selector(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{appLabel: app}}
}

// Meta returns the metadata of an object in the set's namespace.
func (s *Set) Meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.overrides.Namespace, Name: name}
}

func (s *Set) labels() map[string]string {
	return merged(s.overrides.Labels, Selector(s.app).MatchLabels)
}

// Add puts a typed object in the set. Its kind is its type's name.
func (s *Set) Add(apiVersion string, typed metav1.Object) *Object {
	typed.SetLabels(merged(typed.GetLabels(), s.labels()))
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		panic(err) // Only a type that JSON cannot hold gets here, whatever the spec says.
	}
	dropUnset(content)
	name, _, _ := strings.Cut(s.path, ".")
	object := &Object{
		Manifest: kube.Manifest{Addon: name, Source: s.source(""), Object: &unstructured.Unstructured{Object: content}},
		schema:   reflect.TypeOf(typed).Elem(),
	}
	object.Object.SetAPIVersion(apiVersion)
	object.Object.SetKind(object.schema.Name())
	if _, template := podsOf(typed); template != nil {
		object.rules = append(object.rules, s.keepsAppLabel)
	}
	s.objects = append(s.objects, object)
	return object
}

// Key returns the object's address.
func (o *Object) Key() upup.Key { return o.Meta().Key }

// dropUnset removes what Go's zero values leave in an object: nulls, status and empty structs.
func dropUnset(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			dropUnset(item)
		}
	case map[string]any:
		for key, child := range value {
			dropUnset(child)
			fields, isStruct := child.(map[string]any)
			if child == nil || isStruct && (key == "status" || len(fields) == 0 && key != "emptyDir") {
				delete(value, key)
			}
		}
	}
}

// Manifests applies the user's patches and returns the set's tasks.
func (s *Set) Manifests() ([]*kube.Manifest, error) {
	if err := s.override(); err != nil {
		return nil, err
	}
	var manifests []*kube.Manifest
	var errs []error
	for _, object := range s.objects {
		if err := object.finish(); err != nil {
			errs = append(errs, s.errorAt("", fmt.Errorf("%s: %w", object.Key(), err)))
		}
		manifests = append(manifests, &object.Manifest)
	}
	return manifests, errors.Join(errs...)
}

// finish checks the object as it will be sent, and ties a workload's pods to the configuration that they read.
func (o *Object) finish() error {
	typed, err := o.typed()
	if err != nil {
		return err
	}
	_, template := podsOf(typed)
	if template == nil {
		return nil
	}
	if err := checkResources(template.Spec.Containers); err != nil {
		return err
	}
	used, required := secretsOf(kubeapi.PodSpec(o.Object.Object))
	for _, secret := range used {
		key := kube.Address(secretKind, o.Object.GetNamespace(), secret)
		if o.RestartOn = append(o.RestartOn, key); slices.Contains(required, secret) {
			o.Requires = append(o.Requires, key)
		}
	}
	if o.RollsWith == nil {
		return nil
	}
	data, err := json.Marshal(o.RollsWith.Object.Object["data"])
	if err != nil {
		return err
	}
	sum := sha256.Sum256(data)
	return unstructured.SetNestedField(o.Object.Object, hex.EncodeToString(sum[:8]),
		"spec", "template", "metadata", "annotations", AnnotationPrefix+"config-checksum")
}

func (s *Set) source(field string) string { return s.cluster.Source("spec.addons." + s.path + field) }

func (s *Set) errorAt(field string, err error) error {
	return fmt.Errorf("%s: spec.addons.%s%s: %w", s.source(field), s.path, field, err)
}

// merged returns a new map with the entries of both. Those of over win.
func merged[M ~map[K]V, K comparable, V any](base, over M) M {
	result := M{}
	maps.Copy(result, base)
	maps.Copy(result, over)
	return result
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
