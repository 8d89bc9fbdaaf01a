package memory

import (
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

var builtInTypes = sync.OnceValue(func() *runtime.Scheme {
	scheme, builder := runtime.NewScheme(), runtime.NewSchemeBuilder(admissionv1.AddToScheme, appsv1.AddToScheme,
		autoscalingv2.AddToScheme, batchv1.AddToScheme, corev1.AddToScheme, networkingv1.AddToScheme,
		policyv1.AddToScheme, rbacv1.AddToScheme, storagev1.AddToScheme)
	_ = builder.AddToScheme(scheme) // These never fail.
	return scheme
})

// complete gives an object the form in which a server stores it, so that stating a default, adding an empty list or
// respelling a quantity is no change. An object that its Go type cannot hold is not respelt.
func complete(object *unstructured.Unstructured) {
	converter := runtime.DefaultUnstructuredConverter
	if typed, err := builtInTypes().New(object.GroupVersionKind()); err == nil &&
		converter.FromUnstructuredWithValidation(object.Object, typed, true) == nil {
		if content, err := converter.ToUnstructured(typed); err == nil {
			object.Object = nested.Clone(content)
		}
	}
	delete(object.Object, "status")
	for _, section := range []string{"labels", "annotations"} {
		if len(nested.Map(object.Object, "metadata", section)) == 0 {
			delete(nested.Map(object.Object, "metadata"), section)
		}
	}
	if !kubeapi.IsCustomResource(kubeapi.KindOf(object)) {
		completeKind(object.GetKind(), object.Object)
		completePod(kubeapi.PodSpec(object.Object))
	}
}

// defaults maps the names of fields to their values.
type defaults map[string]any

// into fills in the fields that each of the maps lacks. It passes over a nil map.
func (d defaults) into(all ...map[string]any) {
	for _, content := range all {
		for key, value := range d {
			if content != nil && (content[key] == nil || content[key] == "") {
				content[key] = nested.Copy(value, false)
			}
		}
	}
}

func completeKind(kind string, object map[string]any) {
	spec := nested.Map(object, "spec")
	rolling := func(field string, settings defaults) {
		if spec == nil {
			return
		}
		strategy := nested.EnsureMap(spec, field)
		if (defaults{"type": "RollingUpdate"}).into(strategy); strategy["type"] == "RollingUpdate" {
			settings.into(nested.EnsureMap(strategy, "rollingUpdate"))
		}
		defaults{"revisionHistoryLimit": int64(10)}.into(spec)
	}
	switch kind {
	case "Deployment":
		defaults{"replicas": int64(1), "progressDeadlineSeconds": int64(600)}.into(spec)
		rolling("strategy", defaults{"maxSurge": "25%", "maxUnavailable": "25%"})
	case "DaemonSet":
		rolling("updateStrategy", defaults{"maxSurge": int64(0), "maxUnavailable": int64(1)})
	case "StatefulSet":
		defaults{"replicas": int64(1), "podManagementPolicy": "OrderedReady",
			"persistentVolumeClaimRetentionPolicy": map[string]any{}}.into(spec)
		defaults{"whenDeleted": "Retain", "whenScaled": "Retain"}.into(
			nested.Map(spec, "persistentVolumeClaimRetentionPolicy"))
		rolling("updateStrategy", defaults{"partition": int64(0)})
		for _, claim := range nested.Maps(spec, "volumeClaimTemplates") {
			defaults{"apiVersion": "v1", "kind": "PersistentVolumeClaim"}.into(claim)
			completeKind("PersistentVolumeClaim", claim)
			delete(claim, "status")
		}
	case "Job":
		defaults{"backoffLimit": int64(6), "completionMode": "NonIndexed", "suspend": false}.into(spec)
		if spec["parallelism"] == nil {
			defaults{"parallelism": int64(1), "completions": int64(1)}.into(spec)
		}
	case "CronJob":
		defaults{"concurrencyPolicy": "Allow", "suspend": false, "successfulJobsHistoryLimit": int64(3),
			"failedJobsHistoryLimit": int64(1)}.into(spec)
	case "Service":
		completeService(spec)
	case "Secret":
		defaults{"type": "Opaque"}.into(object)
	case "PersistentVolumeClaim":
		defaults{"volumeMode": "Filesystem"}.into(spec)
	case "StorageClass":
		defaults{"reclaimPolicy": "Delete", "volumeBindingMode": "Immediate"}.into(object)
	case "PriorityClass":
		defaults{"preemptionPolicy": "PreemptLowerPriority"}.into(object)
	case "RoleBinding", "ClusterRoleBinding":
		defaults{"apiGroup": rbacv1.GroupName}.into(nested.Map(object, "roleRef"))
	case "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration":
		defaults{"failurePolicy": "Fail", "matchPolicy": "Equivalent", "timeoutSeconds": int64(10),
			"namespaceSelector": map[string]any{}, "objectSelector": map[string]any{},
		}.into(nested.Maps(object, "webhooks")...)
	}
}

func completeService(spec map[string]any) {
	defaults{"type": "ClusterIP", "sessionAffinity": "None"}.into(spec)
	if spec["type"] != "ExternalName" {
		defaults{"internalTrafficPolicy": "Cluster"}.into(spec)
	}
	if spec["type"] == "NodePort" || spec["type"] == "LoadBalancer" {
		defaults{"externalTrafficPolicy": "Cluster"}.into(spec)
	}
	for _, port := range nested.Maps(spec, "ports") {
		if port["targetPort"] == int64(0) {
			delete(port, "targetPort")
		}
		defaults{"protocol": "TCP", "targetPort": port["port"]}.into(port)
	}
}

func completePod(spec map[string]any) {
	defaults{"restartPolicy": "Always", "dnsPolicy": "ClusterFirst", "schedulerName": "default-scheduler",
		"terminationGracePeriodSeconds": int64(30), "securityContext": map[string]any{}}.into(spec)
	for _, volume := range nested.Maps(spec, "volumes") {
		for _, source := range []string{"configMap", "secret", "projected", "downwardAPI"} {
			defaults{"defaultMode": int64(0o644)}.into(nested.Map(volume, source))
		}
	}
	for _, container := range append(nested.Maps(spec, "containers"), nested.Maps(spec, "initContainers")...) {
		defaults{"imagePullPolicy": pullPolicy(nested.String(container, "image")),
			"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}.into(container)
		defaults{"protocol": "TCP"}.into(nested.Maps(container, "ports")...)
		for _, variable := range nested.Maps(container, "env") {
			defaults{"apiVersion": "v1"}.into(nested.Map(variable, "valueFrom", "fieldRef"))
		}
		for _, name := range []string{"livenessProbe", "readinessProbe", "startupProbe"} {
			defaults{"timeoutSeconds": int64(1), "periodSeconds": int64(10), "successThreshold": int64(1),
				"failureThreshold": int64(3)}.into(nested.Map(container, name))
			defaults{"path": "/", "scheme": "HTTP"}.into(nested.Map(container, name, "httpGet"))
		}
	}
}

func pullPolicy(image string) string {
	name, _, pinned := strings.Cut(image[strings.LastIndex(image, "/")+1:], "@")
	if _, tag, tagged := strings.Cut(name, ":"); tag == "latest" || !tagged && !pinned {
		return "Always"
	}
	return "IfNotPresent"
}
