package importer

import (
	"cmp"
	"slices"
)

// addDependencies has each entry wait for what its Kustomization, and each one above that, depends on. A release does
// not wait for its own Kustomization, whose objects may need the chart; the order between their objects is inferred.
func (x *flux) addDependencies() {
	byName := map[string]*kustomization{}
	for _, k := range x.kustomizations {
		byName[k.String()] = k
	}
	var needsOf func(k *kustomization) []*manifest
	needsOf = func(k *kustomization) []*manifest {
		if k == nil {
			return nil
		} else if k.needs != nil {
			return k.needs
		}
		k.needs = []*manifest{} // That ends a cycle.
		needs := slices.Clone(needsOf(k.parent))
		for _, name := range x.dependsOn(k.spec, k.object) {
			other := byName[name]
			if other == nil {
				x.remark(k.spec, "%s depends on %s, which is not in the repository", k, name)
				continue
			}
			if k.entry != nil {
				k.entry.needs = append(k.entry.needs, other.entry)
			}
			for _, e := range slices.Concat(other.entries(k), needsOf(other)) {
				if !slices.Contains(needs, e) {
					needs = append(needs, e)
				}
			}
		}
		k.needs = append(k.needs, needs...)
		return needs
	}
	for _, k := range x.kustomizations {
		for _, e := range k.ownEntries() {
			e.after = append(e.after, needsOf(k)...)
		}
	}
	x.linkReleases()
}

func (x *flux) dependsOn(spec value, o object) (names []string) {
	for _, item := range spec.get("dependsOn").items() {
		names = append(names, subjectOf(o.kind, cmp.Or(item.get("namespace").text(), o.namespace),
			item.get("name").text()))
		x.omitRest(item)
	}
	return names
}

func (k *kustomization) ownEntries() []*manifest {
	entries := []*manifest{k.entry}
	for _, r := range k.releases {
		entries = append(entries, r.entry)
	}
	return slices.DeleteFunc(entries, func(e *manifest) bool { return e == nil })
}

// entries returns what another Kustomization waits for when it depends on this one.
func (k *kustomization) entries(dependent *kustomization) []*manifest {
	entries := k.ownEntries()
	for above := dependent; above != nil; above = above.parent {
		if above == k {
			return entries
		}
	}
	for _, child := range k.children {
		if k.spec.get("wait").truth(false) || k.spec.get("healthChecks").exists() {
			entries = append(entries, child.entries(dependent)...)
		}
	}
	return entries
}

func (x *flux) linkReleases() {
	byName := map[string]*helmRelease{}
	for _, r := range x.releases {
		byName[r.String()] = r
	}
	for _, r := range x.releases {
		for _, name := range x.dependsOn(r.spec, r.object) {
			if other := byName[name]; other == nil {
				x.remark(r.spec, "%s depends on %s, which is not in the repository", r.object, name)
			} else if r.entry != nil {
				r.entry.needs = append(r.entry.needs, other.entry)
			}
		}
	}
}
