package kube

import (
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/upup"
)

// A manifest without spec.replicas leaves the count as it is. Merely dropping a field that we own would reset it to 1.

func replicasOf(object *unstructured.Unstructured) any {
	return valueAt(object.Object, "spec", "replicas")
}

func handsOverReplicas(want, live *unstructured.Unstructured, owned fieldSet) bool {
	return owned.at("spec", "replicas").whole() && replicasOf(want) == nil && replicasOf(live) != nil
}

// withReplicasOf returns want with the replica count of from. It shares all else with want.
func withReplicasOf(want, from *unstructured.Unstructured) *unstructured.Unstructured {
	return with(want, "spec", "replicas", replicasOf(from))
}

// with returns a shallow copy of an object in which one second-level field is set.
func with(object *unstructured.Unstructured, section, name string, value any) *unstructured.Unstructured {
	content, fields := maps.Clone(object.Object), map[string]any{}
	maps.Copy(fields, mapAt(content, section))
	fields[name], content[section] = value, fields
	return &unstructured.Unstructured{Object: content}
}

// disownReplicas takes spec.replicas out of our entry, which changes no value.
func (t *Target) disownReplicas(ctx context.Context, it *item) error {
	live, err := t.writer.get(ctx, it.resource, it.namespace, it.name)
	if err != nil {
		return err
	}
	owned := t.owner.entry(live).fields()
	if !handsOverReplicas(it.want, live, owned) {
		return nil
	}
	if delete(owned.field("spec"), "f:replicas"); len(owned.field("spec")) == 0 {
		delete(owned, "f:spec")
	}
	return t.writer.setManagers(ctx, it.resource, live, listAt(live.Object, "metadata", "managedFields"))
}

// scaledBy returns the address of the workload that an object autoscales, or "".
func scaledBy(object *unstructured.Unstructured) upup.Key {
	if object.GetKind() != "HorizontalPodAutoscaler" {
		return ""
	}
	target := mapAt(object.Object, "spec", "scaleTargetRef")
	kind := schema.FromAPIVersionAndKind(stringAt(target, "apiVersion"), stringAt(target, "kind"))
	return Address(kind.GroupKind(), object.GetNamespace(), stringAt(target, "name"))
}
