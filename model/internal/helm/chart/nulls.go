package chart

import (
	"maps"
	"slices"

	helm "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/clusterctl/clusterctl/upup/nested"
)

// applyNulls removes the defaults of subcharts that a chart's own values set to null. Since 4.2, Helm does that only if
// the user happens to set another value of the same subchart. given holds the values that win over the chart's own.
func applyNulls(loaded *helm.Chart, given Values) {
	for _, sub := range loaded.Dependencies() {
		name := sub.Name()
		of := func(values Values) Values {
			return loader.MergeMaps(nested.Map(values, name), Values{"global": nested.Map(values, "global")})
		}
		for _, path := range nullsOf(of(loaded.Values), of(given)) {
			if removeDefault(sub, path) {
				loaded.Values, _ = without(loaded.Values, slices.Concat([]string{name}, path))
			}
		}
		applyNulls(sub, loader.MergeMaps(of(loaded.Values), of(given)))
	}
}

// nullsOf returns the paths of the nulls that no given value replaces.
func nullsOf(values, given Values) (paths [][]string) {
	for key, value := range values {
		if _, replaced := given[key]; value == nil && !replaced {
			paths = append(paths, []string{key})
		}
		for _, path := range nullsOf(nested.AsMap(value), nested.AsMap(given[key])) {
			paths = append(paths, slices.Insert(path, 0, key))
		}
	}
	return paths
}

// removeDefault reports whether a chart or one below it had a default at the path.
func removeDefault(loaded *helm.Chart, path []string) (removed bool) {
	for _, sub := range loaded.Dependencies() {
		if len(path) > 1 && path[0] == sub.Name() && removeDefault(sub, path[1:]) {
			removed = true
		}
	}
	if values, former := without(loaded.Values, path); removed || former != nil {
		loaded.Values, removed = values, true
	}
	return removed
}

// without copies the mappings that it changes, because the aliases of one subchart share them.
func without(values Values, path []string) (rest Values, former any) {
	value, found := values[path[0]]
	inner, isMap := value.(Values)
	if !found || len(path) > 1 && !isMap {
		return values, nil
	}
	if rest = maps.Clone(values); len(path) == 1 {
		delete(rest, path[0])
		return rest, value
	}
	rest[path[0]], former = without(inner, path[1:])
	return rest, former
}
