package kube

import (
	"encoding/base64"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// normalize returns a copy of a manifest without what would make it differ from the live object for ever, or fight
// with the controller that fills it in.
func normalize(manifest *unstructured.Unstructured) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: asMap(copyWithoutNulls(manifest.Object))}
	content := object.Object
	if mayHoldNulls(object.GroupVersionKind().GroupKind()) {
		for key := range content {
			if key != "metadata" {
				content[key] = copyJSON(manifest.Object[key], true)
			}
		}
	}
	delete(content, "status")
	for _, key := range serverMetadata() {
		delete(mapAt(content, "metadata"), key)
	}
	stripMarks(content)

	switch object.GroupVersionKind().GroupKind() {
	case kindSecret():
		foldStringData(content)
	case schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}:
		if content["aggregationRule"] != nil {
			delete(content, "rules")
		}
	case kindCRD():
		dropEmptyCABundle(mapAt(content, "spec", "conversion", "webhook", "clientConfig"))
	case kindAPIService():
		dropEmptyCABundle(mapAt(content, "spec"))
	}
	if isWebhookConfiguration(object.GroupVersionKind().GroupKind()) {
		for _, webhook := range listAt(content, "webhooks") {
			dropEmptyCABundle(mapAt(asMap(webhook), "clientConfig"))
		}
	}
	return object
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
	plain := mapAt(secret, "stringData")
	for key, value := range plain {
		if text, ok := value.(string); ok {
			ensureMap(secret, "data")[key] = base64.StdEncoding.EncodeToString([]byte(text))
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
