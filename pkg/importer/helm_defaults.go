package importer

import (
	"bytes"
	"reflect"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/tasks/kube/helmrelease"
	"github.com/clusterctl/clusterctl/upup/nested"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// keptDefaults returns the values with which a release's chart gives what it does under Helm after --reuse-values. With
// the chart at hand those are only the ones that differ from its own, and otherwise all that the record has.
func (c *conversion) keptDefaults(
	cluster HelmCluster, release helmrelease.Release, repository, file string,
) map[string]any {
	subject := release.Namespace + "/" + release.Name
	own, subcharts, found := ownDefaults(cluster, release, repository)
	if !found {
		c.note("%s: it seems to have been upgraded with --reuse-values, which keeps the earlier chart's defaults. "+
			"They are in %s: remove that file when you want the new ones. The preview shows any default that only the "+
			"new chart has", subject, file)
		return release.Defaults
	}
	kept := difference(release.Defaults, own, release.Values)
	for _, name := range subcharts {
		if kept[name] == nil {
			delete(kept, name) // A subchart that the earlier chart lacked has its own defaults.
		}
	}
	if len(kept) > 0 {
		c.note("%s: an upgrade with --reuse-values has kept the earlier chart's defaults for %s. They are in %s: "+
			"remove that file when you want the new ones", subject,
			printable.List(sortedKeys(flatten("", kept)), 10), file)
	}
	return kept
}

// ownDefaults returns the defaults that a record of the release's chart would have, and the names of its subcharts.
func ownDefaults(
	cluster HelmCluster, release helmrelease.Release, repository string,
) (defaults map[string]any, subcharts []string, found bool) {
	if repository == "" {
		return nil, nil, false
	}
	archive, err := cluster.Fetch(sources.Remote{Repository: repository, Name: release.Chart,
		Version: release.ChartVersion})
	if err != nil {
		return nil, nil, false
	}
	chart, err := loader.LoadArchive(bytes.NewReader(archive))
	if err != nil || chartutil.ProcessDependencies(chart, nested.Clone(release.Values)) != nil {
		return nil, nil, false
	}
	for _, subchart := range chart.Dependencies() {
		subcharts = append(subcharts, subchart.Name())
	}
	return chart.Values, subcharts, true
}

// difference returns the values that turn a chart's defaults into the wanted ones, where the user's do not win anyway.
func difference(wanted, defaults, user map[string]any) map[string]any {
	changes := map[string]any{}
	for _, key := range append(sortedKeys(wanted), sortedKeys(defaults)...) {
		_, isGiven := user[key]
		switch {
		case nested.Map(wanted, key) != nil && nested.Map(defaults, key) != nil:
			if inner := difference(nested.Map(wanted, key), nested.Map(defaults, key),
				nested.Map(user, key)); len(inner) > 0 {
				changes[key] = inner
			}
		case isGiven && nested.Map(user, key) == nil, reflect.DeepEqual(wanted[key], defaults[key]):
		case wanted[key] == nil && isGiven:
			if inner := difference(nil, nested.Map(defaults, key), nested.Map(user, key)); len(inner) > 0 {
				changes[key] = inner
			}
		default:
			changes[key] = wanted[key]
		}
	}
	return changes
}
