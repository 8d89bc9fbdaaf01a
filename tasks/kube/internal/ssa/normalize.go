package ssa

import (
	"encoding/base64"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Normalize returns a copy of a manifest without what would make it differ from the live object for ever, or fight
// with the controller that fills it in.
func Normalize(manifest *unstructured.Unstructured) *unstructured.Unstructured {
	content, kind := nested.Clone(manifest.Object), kubeapi.KindOf(manifest)
	if MayHoldNulls(kind) {
		for key := range content {
			if key != "metadata" {
				content[key] = nested.Copy(manifest.Object[key], true)
			}
		}
	}
	delete(content, "status")
	for _, key := range serverMetadata() {
		delete(nested.Map(content, "metadata"), key)
	}
	marks.Strip(content)

	switch {
	case kind == kubeapi.SecretKind():
		foldStringData(content)
	case kind == schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"} &&
		content["aggregationRule"] != nil:
		delete(content, "rules")
	case kind == kubeapi.CRDKind():
		dropEmptyCABundle(nested.Map(content, "spec", "conversion", "webhook", "clientConfig"))
	case kind == kubeapi.APIServiceKind():
		dropEmptyCABundle(nested.Map(content, "spec"))
	case kubeapi.IsWebhookConfiguration(kind):
		for _, webhook := range nested.Maps(content, "webhooks") {
			dropEmptyCABundle(nested.Map(webhook, "clientConfig"))
		}
	}
	return &unstructured.Unstructured{Object: content}
}

// StateAliases gives a pod's service account under both its names. The server fills each in from the other, and then
// keeps what it filled in unless we own both.
func StateAliases(object *unstructured.Unstructured) {
	pod := kubeapi.PodSpec(object.Object)
	name, alias := pod["serviceAccountName"], pod["serviceAccount"]
	switch _, named := name.(string); {
	case named && alias == nil:
		pod["serviceAccount"] = name
	case nested.String(pod, "serviceAccount") != "" && (name == nil || name == ""):
		pod["serviceAccountName"] = alias
	}
}

// View returns a copy of an object without what is not its content: status, versions, marks and aliases.
func View(object *unstructured.Unstructured) map[string]any {
	content := maps.Clone(object.Object)
	delete(content, "status")
	metadata := maps.Clone(nested.Map(content, "metadata"))
	for _, key := range serverMetadata() {
		delete(metadata, key)
	}
	content["metadata"] = metadata
	if MayHoldNulls(kubeapi.KindOf(object)) {
		content = nested.AsMap(nested.Copy(content, true))
		markNulls(content)
	}
	content = nested.Clone(content)
	delete(nested.Map(content, "metadata", "annotations"), "deprecated.daemonset.template.generation")
	marks.Strip(content)
	if pod := kubeapi.PodSpec(content); reflect.DeepEqual(pod["serviceAccount"], pod["serviceAccountName"]) {
		delete(pod, "serviceAccount")
	}
	return content
}

func serverMetadata() []string {
	return []string{
		"creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "generation", "managedFields",
		"resourceVersion", "selfLink", "uid",
	}
}

// foldStringData moves stringData into data. The server does the same, but then tracks no owner for the values, so
// that an edit would be no conflict and a dropped key would stay.
func foldStringData(secret map[string]any) {
	plain := nested.Map(secret, "stringData")
	for key, value := range plain {
		if text, ok := value.(string); ok {
			nested.EnsureMap(secret, "data")[key] = base64.StdEncoding.EncodeToString([]byte(text))
			delete(plain, key)
		}
	}
	if plain != nil && len(plain) == 0 {
		delete(secret, "stringData")
	}
}

// dropEmptyCABundle removes the stand-ins that publishers put where an injector will write the real bundle.
func dropEmptyCABundle(config map[string]any) {
	const encodedNewline = "Cg=="
	if bundle := config["caBundle"]; bundle == "" || bundle == encodedNewline {
		delete(config, "caBundle")
	}
}
