package model

import (
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/model/internal/clusterdns"
	"github.com/clusterctl/clusterctl/model/internal/dashboard"
	"github.com/clusterctl/clusterctl/model/internal/externaldns"
	"github.com/clusterctl/clusterctl/model/internal/metricsserver"
	"github.com/clusterctl/clusterctl/model/internal/zonedns"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

// buildAddons adds the built-in addons. It comes after the user's manifests, which may define the addons' namespaces.
func buildAddons(b *build) error {
	var manifests []*kube.Manifest
	var errs []error
	for _, set := range slices.Concat(
		clusterdns.Build(b.cluster),
		zonedns.Build(b.cluster),
		externaldns.Build(b.cluster),
		dashboard.Build(b.cluster),
		metricsserver.Build(b.cluster),
	) {
		tasks, err := set.Manifests()
		manifests, errs = append(manifests, tasks...), append(errs, err)
	}
	waitForClusterDNS(manifests)
	for _, manifest := range manifests {
		b.ensureNamespaceOf(manifest)
		b.add(manifest)
	}
	return errors.Join(errs...)
}

// waitForClusterDNS holds back the workloads that look up etcd or a provider as they start, and would crash until they could.
func waitForClusterDNS(manifests []*kube.Manifest) {
	var resolver []upup.Key
	for _, manifest := range manifests {
		switch object := manifest.Object; {
		case manifest.Addon == "clusterDNS" && clusterdns.Answers(object):
			resolver = append(resolver, manifest.Meta().Key)
		case (manifest.Addon == "zoneDNS" || manifest.Addon == "externalDNS") && object.GetAPIVersion() == "apps/v1":
			manifest.Needs = slices.Concat(manifest.Needs, resolver)
		}
	}
}

// ensureNamespaceOf asks for an addon's namespace, unless every cluster has it or a task makes it.
// One that exists may well be someone else's, so it is used as it is.
func (b *build) ensureNamespaceOf(manifest *kube.Manifest) {
	name := manifest.Object.GetNamespace()
	if slices.Contains([]string{"", metav1.NamespaceSystem, metav1.NamespaceDefault, metav1.NamespacePublic, "kube-node-lease"}, name) {
		return
	}
	namespace := &kube.Manifest{
		Addon: manifest.Addon, Source: manifest.Source, Lifecycle: upup.CreateOnly,
		Object: &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": name}}},
	}
	key := namespace.Meta().Key
	if !slices.ContainsFunc(b.tasks, func(task upup.Task) bool { return task.Meta().Key == key }) {
		b.add(namespace)
	}
}
