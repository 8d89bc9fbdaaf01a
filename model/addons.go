package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/model/internal/addons/addon"
	"github.com/clusterctl/clusterctl/model/internal/addons/clusterdns"
	"github.com/clusterctl/clusterctl/model/internal/addons/controller"
	"github.com/clusterctl/clusterctl/model/internal/addons/dashboard"
	"github.com/clusterctl/clusterctl/model/internal/addons/externaldns"
	"github.com/clusterctl/clusterctl/model/internal/addons/metricsserver"
	"github.com/clusterctl/clusterctl/model/internal/addons/zonedns"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

// addAddons adds the built-in addons. It comes after the user's manifests, which may define the addons' namespaces.
func (b *build) addAddons() {
	b.addSets(func(cluster *v1.Cluster) []*addon.Set {
		return slices.Concat(
			clusterdns.Build(cluster),
			zonedns.Build(cluster),
			externaldns.Build(cluster),
			dashboard.Build(cluster),
			metricsserver.Build(cluster),
		)
	})
}

// addController comes last, since the controller's rights follow from all other tasks.
func (b *build) addController() {
	b.addSets(func(cluster *v1.Cluster) []*addon.Set { return controller.Build(cluster, b.tasks, !b.unread) })
}

func (b *build) addSets(setsOf func(*v1.Cluster) []*addon.Set) {
	manifestsOf := func(cluster *v1.Cluster) (manifests []*kube.Manifest, err error) {
		for _, set := range setsOf(cluster) {
			own, setErr := set.Manifests()
			manifests, err = append(manifests, own...), errors.Join(err, setErr)
		}
		return manifests, err
	}
	manifests, err := manifestsOf(b.cluster)
	if len(manifests) > 0 && b.unrevealed != nil && b.cluster.AddonsHaveSensitive() {
		err = b.unrevealed
	} else if b.masked != nil {
		masked, maskedErr := manifestsOf(b.masked)
		if addSensitive(manifests, masked); err != nil {
			err = cmp.Or(maskedErr, fmt.Errorf("%s: spec.addons: %w", b.cluster.Source("spec.addons"), errOnlyRevealed))
		}
	}
	b.report(err)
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
