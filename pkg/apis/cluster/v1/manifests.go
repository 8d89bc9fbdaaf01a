package v1

import (
	"iter"
	"maps"
	"reflect"
	"slices"
)

// Manifest is an addon of the user's own. It has exactly one of Path, URL, Chart and Kustomize.
type Manifest struct {
	Switch
	// Name is the addon's name in plans, in status and in dependsOn.
	Name string `json:"name" required:"true"`
	// Path is a file or a folder of YAML or JSON, relative to the spec's folder unless it is absolute. An entry has
	// exactly one of path, url, chart and kustomize.
	Path string `json:"path"`
	// URL is the http or https address of a file of YAML or JSON.
	URL string `json:"url"`
	// Chart is a Helm chart.
	Chart *Chart `json:"chart"`
	// Kustomize is the folder of a kustomization, relative to the spec's folder unless it is absolute.
	Kustomize string `json:"kustomize"`
	// Namespace is for the objects that name none, and is a chart's release namespace.
	Namespace string `json:"namespace"`
	// CreateNamespace makes that namespace if it is missing and in no addon. One that is someone else's is left to them.
	CreateNamespace bool `json:"createNamespace"`
	// ReleaseName is a chart's .Release.Name. It defaults to the entry's name.
	ReleaseName string `json:"releaseName"`
	// ValuesFiles are files of values for a chart. A later one wins.
	ValuesFiles []string `json:"valuesFiles"`
	// Values are laid over those of valuesFiles, and are read as Helm reads such a file.
	Values Values `json:"values"`
	// Hooks says whether objects with a helm.sh/hook annotation are run as hooks, as they are by default in a chart.
	// With false they are all left out.
	Hooks *bool `json:"hooks"`
	// Substitute replaces ${vars.NAME} in the entry's objects or, for a chart, in its valuesFiles.
	Substitute bool `json:"substitute"`
	// DependsOn names the manifests and built-in addons that must be ready first.
	DependsOn []string `json:"dependsOn"`
	// Exclude picks objects to leave out, as if the source did not have them.
	Exclude []ObjectSelector `json:"exclude"`
	// Patches change the objects that are left, in order.
	Patches []Patch `json:"patches"`
	// Protect picks objects that are never deleted or replaced, until a run has applied them without this.
	Protect []ObjectSelector `json:"protect"`
	// RestartOnChange rolls the addon's workloads when a ConfigMap or Secret of the spec that they use changes.
	RestartOnChange bool `json:"restartOnChange"`
	// Suspend leaves the addon exactly as it is: no run changes, prunes or deletes its objects.
	Suspend bool `json:"suspend"`
}

// ObjectSelector picks objects of an addon. It is an error if it matches none.
type ObjectSelector struct {
	// Kind is the objects' kind, such as Deployment or, with its group, Deployment.apps.
	Kind string `json:"kind" required:"true"`
	// Name picks the objects of that name. Without it, all of the kind are picked.
	Name string `json:"name"`
	// Namespace picks the objects in that namespace.
	Namespace string `json:"namespace"`
}

// AddonNames maps the name of each addon that the spec has, built in or not, to whether it is suspended.
func (s *ClusterSpec) AddonNames() map[string]bool {
	names := map[string]bool{}
	for _, f := range fieldsOf(reflect.TypeFor[Addons]()) {
		if addon := reflect.ValueOf(s.Addons).FieldByIndex(f.Index); f.isSection() && !addon.IsNil() {
			names[f.key] = addon.Elem().FieldByName("Suspend").Bool()
		}
	}
	if len(s.EtcdClusters) > 0 {
		names["etcdClusters"] = false
	}
	for _, manifest := range s.Manifests {
		names[manifest.Name] = manifest.Suspend
	}
	return names
}

// all yields each built-in addon's key, and whether it is on.
func (a *Addons) all() iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		for _, f := range fieldsOf(reflect.TypeFor[Addons]()) {
			if f.isSection() && !yield(f.key, !reflect.ValueOf(*a).FieldByIndex(f.Index).IsNil()) {
				return
			}
		}
	}
}

func (c *Cluster) validateManifests(at field) {
	manifests := c.Spec.Manifests
	if len(manifests) > 0 {
		c.needsKubernetes(at)
	}
	builtIn := maps.Collect(c.Spec.Addons.all())
	position := map[string]int{}
	for i, manifest := range manifests {
		name := at.index(i).child("name")
		checkLabel(name, manifest.Name)
		if first, taken := position[manifest.Name]; taken {
			name.errorf("%q is already the name of the manifest on line %s: choose another", manifest.Name, at.index(first).lineFrom(name))
		} else if builtIn[manifest.Name] {
			name.errorf("%q is the name of a built-in addon that is on: choose another", manifest.Name)
		} else if manifest.Name != "" {
			position[manifest.Name] = i
		}
		if manifest.Namespace != "" {
			checkLabel(at.index(i).child("namespace"), manifest.Namespace)
		}
		manifest.validateSource(at.index(i))
		for j, patch := range manifest.Patches {
			patch.validate(at.index(i).child("patches").index(j))
		}
	}
	known := slices.Concat(slices.Sorted(maps.Keys(position)), slices.Sorted(maps.Keys(builtIn)))
	for i, manifest := range manifests {
		for j, name := range manifest.DependsOn {
			dependency := at.index(i).child("dependsOn").index(j)
			_, isManifest := position[name]
			on, isBuiltIn := builtIn[name]
			switch {
			case name == manifest.Name:
				dependency.errorf("a manifest cannot depend on itself: remove %q", name)
			case isManifest || on:
			case isBuiltIn:
				dependency.errorf("the addon %s is off: add it to spec.addons, or remove it here", name)
			case !at.problems.full():
				dependency.errorf("no manifest or addon is named %q: %s", name, suggest(name, known))
			}
		}
	}
}
