package model

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/clusterctl/clusterctl/model/internal/helm/chart"
	"github.com/clusterctl/clusterctl/model/internal/helm/release"
	"github.com/clusterctl/clusterctl/tasks/kube"
)

// renderCharts fills in the entries that loadChart has got ready.
func (b *build) renderCharts(ctx context.Context, entries []*entry) error {
	var releases []*release.Release
	var others []*kube.Manifest
	for _, e := range entries {
		if others = append(others, e.manifests...); e.release != nil {
			releases, e.release.Overrides = append(releases, e.release), e.overrides()
		}
	}
	if len(releases) == 0 {
		return nil
	}
	if err := release.Render(ctx, releases, slices.Concat(others, namespacesFor(entries)), b.from,
		b.cluster.Spec.Kubernetes.Minor()); err != nil {
		return err
	}
	for _, e := range entries {
		if e.release == nil {
			continue
		}
		e.manifests, e.err = e.release.Manifests, e.chartError(e.release.Err)
		if release.IsInEntry(e.release.Err) {
			e.err = e.release.Err
		}
		if _, inTemplate := errors.AsType[*chart.TemplateError](e.err); inTemplate && e.unchecked {
			b.from.Unchecked(fmt.Sprintf("the objects of addon %s were not checked: its chart does not render "+
				"without its encrypted values or those from the cluster", e.Name))
			e.err = nil
		}
	}
	return nil
}
