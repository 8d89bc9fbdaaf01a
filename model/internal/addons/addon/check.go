package addon

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"
)

// typed reads the object back into its Go type, and reports the mistakes that can be seen without a server.
// The server's dry run finds the rest while planning.
func (o *Object) typed() (any, error) {
	data, err := json.Marshal(o.Object.Object)
	if err != nil {
		return nil, err
	}
	typed := reflect.New(o.schema).Interface()
	unknown, err := strictjson.UnmarshalStrict(data, typed)
	if err != nil {
		return nil, fmt.Errorf("%w: correct that value", err)
	}
	if len(unknown) > 0 {
		return nil, fmt.Errorf("%w: check its spelling and its place", unknown[0])
	}
	if err := checkObject(typed); err != nil {
		return nil, err
	}
	for _, rule := range o.rules {
		if err := rule(typed); err != nil {
			return nil, err
		}
	}
	return typed, nil
}

// podsOf returns how a workload selects and makes its pods, and nils for any other object.
func podsOf(typed any) (*metav1.LabelSelector, *corev1.PodTemplateSpec) {
	switch workload := typed.(type) {
	case *appsv1.Deployment:
		return workload.Spec.Selector, &workload.Spec.Template
	case *appsv1.DaemonSet:
		return workload.Spec.Selector, &workload.Spec.Template
	case *appsv1.StatefulSet:
		return workload.Spec.Selector, &workload.Spec.Template
	}
	return nil, nil
}

func checkObject(typed any) error {
	if object, ok := typed.(metav1.Object); ok {
		if err := checkMetadata(object, field.NewPath("metadata")); err != nil {
			return err
		}
	}
	var claims []corev1.PersistentVolumeClaim
	switch object := typed.(type) {
	case *corev1.Service:
		for _, port := range object.Spec.Ports {
			if len(validation.IsValidPortNum(int(port.Port))) > 0 {
				return fmt.Errorf("%d is not a port: use 1 to 65535", port.Port)
			}
		}
	case *appsv1.Deployment:
		if replicas := object.Spec.Replicas; replicas != nil && *replicas < 0 {
			return errors.New("spec.replicas is negative: use 0 or more")
		}
	case *appsv1.StatefulSet:
		claims = object.Spec.VolumeClaimTemplates
	}
	selector, template := podsOf(typed)
	if template == nil {
		return nil
	}
	if err := checkMetadata(template, field.NewPath("spec", "template", "metadata")); err != nil {
		return err
	}
	chosen, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil || chosen.Empty() || !chosen.Matches(labels.Set(template.Labels)) {
		return errors.New("spec.selector does not select the pods' labels: change both or neither")
	}
	return checkContainers(&template.Spec, claims)
}

func (s *Set) keepsAppLabel(workload any) error {
	if _, template := podsOf(workload); template.Labels[appLabel] != s.app {
		return fmt.Errorf("the addon's other objects find the pods by the label %s=%s: keep it", appLabel, s.app)
	}
	return nil
}

func checkMetadata(object metav1.Object, at *field.Path) error {
	return append(
		metavalidation.ValidateLabels(object.GetLabels(), at.Child("labels")),
		apivalidation.ValidateAnnotations(object.GetAnnotations(), at.Child("annotations"))...,
	).ToAggregate()
}

func checkContainers(pod *corev1.PodSpec, claims []corev1.PersistentVolumeClaim) error {
	if len(pod.Containers) == 0 {
		return errors.New("the pod has no container: keep at least one")
	}
	volumes := map[string]bool{}
	for _, volume := range pod.Volumes {
		volumes[volume.Name] = true
	}
	for _, claim := range claims {
		volumes[claim.Name] = true
	}
	for _, container := range slices.Concat(pod.Containers, pod.InitContainers) {
		if container.Name == "" || container.Image == "" {
			return fmt.Errorf("container %q needs a name and an image: to change an existing container, use its "+
				"name, which `clusterctl render` shows", container.Name)
		}
		mounted := map[string]bool{}
		for _, mount := range container.VolumeMounts {
			if !volumes[mount.Name] {
				return fmt.Errorf("container %s mounts %q, which is not a volume of the pod: add it in the same patch",
					container.Name, mount.Name)
			}
			if mounted[path.Clean(mount.MountPath)] {
				return fmt.Errorf("container %s has two mounts at %q: move one", container.Name, mount.MountPath)
			}
			mounted[path.Clean(mount.MountPath)] = true
		}
	}
	return nil
}

// checkResources runs after the last patch, since that may be the one which removes a limit.
func checkResources(containers []corev1.Container) error {
	for _, container := range containers {
		for _, name := range slices.Sorted(maps.Keys(container.Resources.Limits)) {
			request, limit := container.Resources.Requests[name], container.Resources.Limits[name]
			if request.Cmp(limit) > 0 {
				return fmt.Errorf("container %s requests %s of %s, above its limit of %s: set both under resources",
					container.Name, &request, name, &limit)
			}
		}
	}
	return nil
}
