// Package patch picks objects by kind and name, and changes them as kubectl patch would.
package patch

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// Target returns the selector of a patch's objects.
func Target(p v1.Patch) v1.ObjectSelector {
	return v1.ObjectSelector{Kind: p.Kind, Name: p.Name, Namespace: p.Namespace}
}

// Select returns the indexes of the manifests that a selector picks, or an error if there is none.
func Select(s v1.ObjectSelector, manifests []*kube.Manifest) (picked []int, err error) {
	var kinds, sameKind []string
	for i, m := range manifests {
		kind, name := kubeapi.KindOf(m.Object), m.Object.GetName()
		namespace := cmp.Or(m.Object.GetNamespace(), m.DefaultNamespace)
		switch {
		case !strings.EqualFold(s.Kind, kind.Kind) && !strings.EqualFold(s.Kind, kind.String()):
			kinds = append(kinds, kind.Kind+" "+name)
		case s.Name != "" && s.Name != name:
			sameKind = append(sameKind, kind.Kind+" "+name)
		case s.Namespace != "" && s.Namespace != namespace:
			sameKind = append(sameKind, fmt.Sprintf("%s %s in the namespace %s", kind.Kind, name, namespace))
		default:
			picked = append(picked, i)
		}
	}
	if len(picked) > 0 {
		return picked, nil
	}
	others := slices.Compact(slices.Concat(slices.Sorted(slices.Values(sameKind)), slices.Sorted(slices.Values(kinds))))
	return nil, fmt.Errorf("matches no object: give the kind and name of one of %s",
		strings.Join(printable.First(others, 20), ", "))
}

// Apply returns a patched copy of an object, which is still the same object.
func Apply(object *unstructured.Unstructured, p v1.Patch) (*unstructured.Unstructured, error) {
	document, err := json.Marshal(object.Object)
	if err != nil {
		return nil, err
	}
	if p.Patch != nil {
		document, err = merge(document, p.Patch, typeOf(object))
	} else {
		document, err = operate(document, p.JSONPatch)
	}
	patched := &unstructured.Unstructured{}
	if err == nil {
		err = kubejson.Unmarshal(document, &patched.Object)
	}
	if err != nil {
		return nil, fmt.Errorf("the patch does not apply: %w: `clusterctl render` without it shows the object", err)
	}
	if kubeapi.AddressOf(patched) != kubeapi.AddressOf(object) || patched.GetAPIVersion() != object.GetAPIVersion() {
		return nil, errors.New(
			"a patch cannot change apiVersion, kind, name or namespace: to move the addon, set its namespace")
	}
	return patched, nil
}

// typeOf returns the Go type whose tags say how a kind's lists merge, or nil. The other built-in kinds have no list
// that merges.
func typeOf(object *unstructured.Unstructured) any {
	return map[string]any{
		"ConfigMap": &corev1.ConfigMap{}, "Secret": &corev1.Secret{}, "Service": &corev1.Service{},
		"ServiceAccount": &corev1.ServiceAccount{}, "Pod": &corev1.Pod{}, "PodTemplate": &corev1.PodTemplate{},
		"ReplicationController": &corev1.ReplicationController{}, "Deployment.apps": &appsv1.Deployment{},
		"DaemonSet.apps": &appsv1.DaemonSet{}, "StatefulSet.apps": &appsv1.StatefulSet{},
		"ReplicaSet.apps": &appsv1.ReplicaSet{}, "Job.batch": &batchv1.Job{}, "CronJob.batch": &batchv1.CronJob{},
		"PodDisruptionBudget.policy":                   &policyv1.PodDisruptionBudget{},
		"Ingress.networking.k8s.io":                    &networkingv1.Ingress{},
		"NetworkPolicy.networking.k8s.io":              &networkingv1.NetworkPolicy{},
		"Role.rbac.authorization.k8s.io":               &rbacv1.Role{},
		"RoleBinding.rbac.authorization.k8s.io":        &rbacv1.RoleBinding{},
		"ClusterRole.rbac.authorization.k8s.io":        &rbacv1.ClusterRole{},
		"ClusterRoleBinding.rbac.authorization.k8s.io": &rbacv1.ClusterRoleBinding{},

		"MutatingWebhookConfiguration.admissionregistration.k8s.io":   &admissionv1.MutatingWebhookConfiguration{},
		"ValidatingWebhookConfiguration.admissionregistration.k8s.io": &admissionv1.ValidatingWebhookConfiguration{},
		"ValidatingAdmissionPolicy.admissionregistration.k8s.io":      &admissionv1.ValidatingAdmissionPolicy{},
	}[kubeapi.KindOf(object).String()]
}

func merge(document []byte, patch, schema any) (merged []byte, err error) {
	data, err := json.Marshal(patch)
	switch {
	case err != nil:
		return nil, err
	case schema == nil && bytes.Contains(data, []byte(`"$patch":`)):
		return nil,
			errors.New("this kind takes a JSON merge patch, which replaces lists and knows no $patch: use jsonPatch")
	case schema == nil:
		return jsonpatch.MergePatch(document, data)
	}
	// The library panics on some ill-typed input, such as a map where a list's merge key should be.
	defer func() {
		if recover() != nil {
			err = errors.New("a list item in it has the wrong type")
		}
	}()
	return strategicpatch.StrategicMergePatch(document, data, schema)
}

func operate(document []byte, operations []any) ([]byte, error) {
	data, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.DecodePatch(data)
	if err != nil {
		return nil, err
	}
	options := jsonpatch.NewApplyOptions()
	options.AccumulatedCopySizeLimit = 1 << 20 // each copy can double the object
	return patch.ApplyWithOptions(document, options)
}
