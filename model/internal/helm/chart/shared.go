package chart

import (
	helm "helm.sh/helm/v4/pkg/chart/v2"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/clusterctl/clusterctl/model/sources"
)

// Once returns what read gave the first time that the cache was asked for this source. A nil cache keeps nothing.
func Once(cache *sources.Cache, source any, read func() (*Files, error)) (*Files, error) {
	files, err := cache.Get(source, func() (any, error) { return read() })
	return files.(*Files), err
}

// copyOf copies what Helm changes when it turns subcharts on and off and imports their values. Files are shared.
func copyOf(chart *helm.Chart) *helm.Chart {
	out := *chart
	out.Values, out.Metadata = runtime.DeepCopyJSON(chart.Values), new(*chart.Metadata)
	out.Metadata.Dependencies = nil
	for _, dependency := range chart.Metadata.Dependencies {
		out.Metadata.Dependencies = append(out.Metadata.Dependencies, new(*dependency))
	}
	out.SetDependencies()
	for _, sub := range chart.Dependencies() {
		out.AddDependency(copyOf(sub))
	}
	return &out
}
