package v1

import (
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// Manifest is an addon of the user's own.
type Manifest struct {
	// Name is the addon's name in plans, in status and in dependsOn.
	Name string `json:"name" required:"true"`
	// Path is a file or a folder of YAML or JSON, relative to the spec's folder unless it is absolute.
	Path string `json:"path" required:"true"`
	// Namespace is for the objects that name none.
	Namespace string `json:"namespace"`
	// DependsOn names the manifests and built-in addons that must be ready first.
	DependsOn []string `json:"dependsOn"`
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
			name.errorf("%q is already the name of the manifest on line %d: choose another", manifest.Name, at.index(first).line())
		} else if builtIn[manifest.Name] {
			name.errorf("%q is the name of a built-in addon that is on: choose another", manifest.Name)
		} else if manifest.Name != "" {
			position[manifest.Name] = i
		}
		if manifest.Namespace != "" {
			checkLabel(at.index(i).child("namespace"), manifest.Namespace)
		}
		if strings.Contains(manifest.Path, "://") {
			at.index(i).child("path").errorf("is a URL: download the file and give its path, so that a plan depends only on what is checked in")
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
