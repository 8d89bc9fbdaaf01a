package model

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/model/internal/kinds"
	"github.com/clusterctl/clusterctl/model/sources"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// addManifests adds a task for each object of the user's own addons.
func (b *build) addManifests(ctx context.Context) {
	if len(b.cluster.Spec.Manifests) == 0 {
		return
	}
	entries := b.entries(ctx)
	parallel.Each(entries, func(_ int, e *entry) {
		if b.from.Skip != nil && b.from.Skip(e.Name) {
			return
		}
		objects, err := e.read(ctx)
		e.manifests, e.err = e.manifestsOf(objects), err
		e.override()
	})
	b.report(checkDependsOn(b.cluster), b.renderAllCharts(ctx, entries))
	shareCRDs(entries)
	var manifests []*kube.Manifest
	for _, e := range entries {
		e.forgo()
		manifests = append(manifests, e.manifests...)
		if e.err != nil {
			b.report(&sources.AddonError{Addon: e.Name, Err: e.err})
		}
	}
	manifests = append(manifests, namespacesFor(entries)...)
	settleNamespaces(manifests)
	b.checkDuplicates(manifests)
	operators := allDependencies(b.cluster)
	for _, manifest := range sequenceHooks(manifests) {
		manifest.DependsOn = operators(manifest.Addon)
		b.add(manifest)
	}
}

// namespacesFor returns the namespaces that entries ask to have created, but not those that an addon has.
func namespacesFor(entries []*entry) (namespaces []*kube.Manifest) {
	present := standingNamespaces()
	for _, e := range entries {
		for _, m := range e.manifests {
			if isNamespace(m) {
				present[m.Object.GetName()] = true
			}
		}
	}
	for _, e := range entries {
		// It goes to an addon that the others can wait for.
		follows := func(other *entry) bool {
			return other.CreateNamespace && other.Namespace == e.Namespace && slices.Contains(e.DependsOn, other.Name)
		}
		if e.CreateNamespace && !present[e.Namespace] && !slices.ContainsFunc(entries, follows) {
			present[e.Namespace] = true
			namespaces = append(namespaces, &kube.Manifest{Addon: e.Name, Source: e.source("createNamespace"),
				Object: namespace(e.Namespace), IfMissing: true})
		}
	}
	return namespaces
}

// standingNamespaces returns the namespaces that never need to be created. The empty one stands for none.
func standingNamespaces() map[string]bool {
	standing := map[string]bool{"": true}
	for _, name := range kubeapi.SystemNamespaces() {
		standing[name] = true
	}
	return standing
}

func isNamespace(m *kube.Manifest) bool {
	return m.Hook == nil && kubeapi.KindOf(m.Object) == kubeapi.NamespaceKind()
}

func namespace(name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{
		Object: map[string]any{"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": name}},
	}
}

// settleNamespaces gives each object the namespace that the server will, so that it has one address however it is
// written. A default namespace remains only where the server has to say whether it applies.
func settleNamespaces(manifests []*kube.Manifest) {
	scopes := kinds.Scopes(manifests)
	for _, m := range manifests {
		switch scope := scopes[kubeapi.KindOf(m.Object)]; {
		case scope == kinds.ClusterWide:
			m.Object.SetNamespace("")
		case m.Object.GetNamespace() != "":
		case scope == kinds.Namespaced:
			m.Object.SetNamespace(m.DefaultNamespace)
		default:
			continue
		}
		m.DefaultNamespace = ""
	}
}

// checkDuplicates finds the duplicates that differ in their keys: an object of unknown scope that is written once with
// its default namespace and once without.
func (b *build) checkDuplicates(manifests []*kube.Manifest) {
	unsettled := map[upup.Key]*kube.Manifest{}
	for _, m := range manifests {
		if m.DefaultNamespace != "" {
			unsettled[kube.Address(kubeapi.KindOf(m.Object), m.DefaultNamespace, m.Object.GetName())] = m
		}
	}
	if len(unsettled) == 0 {
		return
	}
	for _, m := range manifests {
		if key := m.Meta().Key; unsettled[key] != nil {
			b.report(fmt.Errorf("%s is defined twice, in %s and in %s: remove one", key,
				unsettled[key].Source, m.Source))
		}
	}
}

// checkDependsOn reports the first cycle among the addons' dependsOn.
func checkDependsOn(cluster *v1.Cluster) error {
	dependencies, cleared := dependsOn(cluster), map[string]bool{}
	var cycleFrom func(trail []string) []string
	cycleFrom = func(trail []string) []string {
		addon := trail[len(trail)-1]
		if start := slices.Index(trail, addon); start < len(trail)-1 {
			return trail[start:]
		}
		for _, next := range dependencies[addon] {
			if cleared[next] {
				continue
			}
			if cycle := cycleFrom(append(trail, next)); cycle != nil {
				return cycle
			}
		}
		cleared[addon] = true
		return nil
	}
	for _, addon := range cluster.Spec.Manifests {
		if cycle := cycleFrom([]string{addon.Name}); cycle != nil {
			i := slices.IndexFunc(cluster.Spec.Manifests, func(m v1.Manifest) bool { return m.Name == cycle[0] })
			field := fmt.Sprintf("spec.manifests[%d].dependsOn", i)
			return fmt.Errorf("%s: %s: dependency cycle: %s: remove one of these dependencies", cluster.Source(field),
				field, strings.Join(cycle, " -> "))
		}
	}
	return nil
}

// allDependencies returns a function that lists what an addon depends on, directly or not.
func allDependencies(cluster *v1.Cluster) func(addon string) []string {
	const most = 100 // Only the nearest count, so that a long chain costs no more than its length.
	direct, all := dependsOn(cluster), map[string][]string{}
	return func(addon string) []string {
		if all[addon] == nil {
			names := slices.Clone(direct[addon])
			for i := 0; i < len(names) && len(names) < most; i++ {
				names = append(names, slices.DeleteFunc(slices.Clone(direct[names[i]]), func(name string) bool {
					return slices.Contains(names, name)
				})...)
			}
			all[addon] = names
		}
		return all[addon]
	}
}

// Dependencies returns some addons, and all that they depend on, directly or not.
func Dependencies(cluster *v1.Cluster, addons []string) []string {
	all, of := slices.Clone(addons), allDependencies(cluster)
	for _, addon := range addons {
		all = append(all, of(addon)...)
	}
	return all
}

func dependsOn(cluster *v1.Cluster) map[string][]string {
	dependencies := map[string][]string{}
	for _, addon := range cluster.Spec.Manifests {
		if len(addon.DependsOn) > 0 {
			dependencies[addon.Name] = addon.DependsOn
		}
	}
	return dependencies
}
