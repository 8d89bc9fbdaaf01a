package model

import (
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/model/internal/addons/addon"
	"github.com/clusterctl/clusterctl/model/internal/addons/clusterdns"
	"github.com/clusterctl/clusterctl/model/internal/addons/controller"
	"github.com/clusterctl/clusterctl/model/internal/addons/dashboard"
	"github.com/clusterctl/clusterctl/model/internal/addons/externaldns"
	"github.com/clusterctl/clusterctl/model/internal/addons/metricsserver"
	"github.com/clusterctl/clusterctl/model/internal/addons/zonedns"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

// addAddons adds the built-in addons. It comes after the user's manifests, which may define the addons' namespaces.
func (b *build) addAddons() {
	b.addSets(slices.Concat(
		clusterdns.Build(b.cluster),
		zonedns.Build(b.cluster),
		externaldns.Build(b.cluster),
		dashboard.Build(b.cluster),
		metricsserver.Build(b.cluster),
	))
}

// addController comes last, since the controller's rights follow from all other tasks.
func (b *build) addController() {
	b.addSets(controller.Build(b.cluster, b.tasks, !b.unread))
}

func (b *build) addSets(sets []*addon.Set) {
	var manifests []*kube.Manifest
	for _, set := range sets {
		own, err := set.Manifests()
		manifests = append(manifests, own...)
		b.report(err)
	}
	waitForClusterDNS(manifests)
	b.addNamespacesOf(manifests)
	for _, manifest := range manifests {
		b.add(manifest)
	}
}

// waitForClusterDNS holds back the workloads that look up etcd or a provider as they start, and would crash until they
// could.
func waitForClusterDNS(manifests []*kube.Manifest) {
	var resolver []upup.Key
	for _, manifest := range manifests {
		switch object := manifest.Object; {
		case manifest.Addon == "clusterDNS" && clusterdns.Answers(object):
			// Its providers share nothing else.
			resolver, manifest.Interchangeable = append(resolver, manifest.Meta().Key), true
		case (manifest.Addon == "zoneDNS" || manifest.Addon == "externalDNS") && object.GetAPIVersion() == "apps/v1":
			manifest.Needs = slices.Concat(manifest.Needs, resolver)
		}
	}
}

// addNamespacesOf asks for the addons' namespaces, but not for those that every cluster has or that a task makes.
// One that exists may well be someone else's, so it is used as it is.
func (b *build) addNamespacesOf(manifests []*kube.Manifest) {
	present := standingNamespaces()
	for _, task := range b.tasks {
		if task.Meta().Key.Type() == "Namespace" && !task.(tasks.Task).Traits().Hook {
			present[kube.ObjectOf(task).GetName()] = true
		}
	}
	for _, manifest := range manifests {
		name := manifest.Object.GetNamespace()
		// Rights in a namespace that it only watches.
		if present[name] || strings.HasPrefix(manifest.Object.GetKind(), "Role") {
			continue
		}
		present[name] = true
		b.add(&kube.Manifest{Addon: manifest.Addon, Source: manifest.Source, Lifecycle: upup.CreateOnly,
			Object: namespace(name)})
	}
}
