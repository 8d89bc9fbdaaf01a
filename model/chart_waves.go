package model

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/clusterctl/clusterctl/model/internal/helm/release"
	"github.com/clusterctl/clusterctl/model/sources"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// renderAllCharts renders the charts, and makes the checks that need them all.
func (b *build) renderAllCharts(ctx context.Context, entries []*entry) error {
	if err := b.renderInWaves(ctx, entries); err != nil {
		return err
	}
	parallel.Each(entries, func(_ int, e *entry) { e.checkNames(ctx) })
	holdBack(b.cluster, entries)
	var releases []*release.Release
	for _, e := range entries {
		if e.release != nil {
			releases = append(releases, e.release)
		}
	}
	if b.from.Cluster == nil || len(releases) == 0 {
		return nil
	}
	return release.CheckRegenerated(releases, b.from.Releases)
}

// renderInWaves is renderCharts for charts that may take their values from the objects of others. A chart waits while
// one that is not rendered yet could still bring a source that it lacks. If it has taken a source from the cluster, and
// another chart turns out to adopt that object, it is rendered again.
func (b *build) renderInWaves(ctx context.Context, entries []*entry) error {
	waiting := slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool {
		return e.release == nil || len(e.ValuesFrom) == 0
	})
	if len(waiting) == 0 {
		return b.renderCharts(ctx, entries)
	}
	rendered, repeated := map[*entry]bool{}, map[*entry]bool{}
	admit := func(among []*entry, ready func(*entry) bool) {
		chosen := slices.DeleteFunc(slices.Clone(among), func(e *entry) bool { return e.err == nil && !ready(e) })
		waiting = slices.DeleteFunc(waiting, func(e *entry) bool { return slices.Contains(chosen, e) })
		parallel.Each(chosen, func(_ int, e *entry) {
			if e.release = nil; e.err == nil {
				e.err = e.loadChart(ctx)
			}
		})
		for _, e := range chosen {
			e.warnOfMissingValues()
		}
	}
	isDue := func(e *entry) bool { return e.release != nil && !rendered[e] && !slices.Contains(waiting, e) }
	for {
		own := configurationOf(entries)
		for _, e := range entries {
			if rendered[e] && !repeated[e] && e.readTooEarly(own) {
				rendered[e], repeated[e], e.manifests, waiting = false, true, nil, append(waiting, e)
			}
		}
		parallel.Each(waiting, func(_ int, e *entry) { e.err = e.findValues(ctx, own) })
		admit(waiting, func(e *entry) bool {
			return !slices.ContainsFunc(e.valuesFrom, func(s sourceOfValues) bool { return !s.found })
		})
		for !slices.ContainsFunc(entries, isDue) {
			// Nothing more can come, unless a chart goes on without what it lacks.
			i := slices.IndexFunc(waiting, func(e *entry) bool { return e.missingSource() == nil })
			if i < 0 {
				for _, e := range waiting {
					e.release, e.err = nil, e.missingSource()
				}
				return nil
			}
			admit(waiting[i:i+1], func(*entry) bool { return true })
		}
		wave := slices.Clone(entries)
		for i, e := range entries {
			if isDue(e) {
				rendered[e] = true
				continue
			}
			wave[i] = new(*e)
			if wave[i].release, wave[i].extra = nil, nil; slices.Contains(waiting, e) {
				wave[i].manifests = slices.Concat(e.release.CRDs, e.extra) // Others may ask for its kinds.
			}
		}
		if err := b.renderCharts(ctx, wave); err != nil {
			return err
		}
	}
}

// holdBack keeps the addons that depend on one without its values from going ahead of it.
func holdBack(cluster *v1.Cluster, entries []*entry) {
	var lacking []string
	for _, e := range entries {
		if errors.Is(e.err, sources.ErrNoValues) && !e.outside(e.Name) {
			lacking = append(lacking, e.Name)
		}
	}
	dependencies := allDependencies(cluster)
	for _, e := range entries {
		for _, name := range lacking {
			if e.err == nil && slices.Contains(dependencies(e.Name), name) {
				e.err = fmt.Errorf("addon %s depends on %s, whose %w", e.Name, name, sources.ErrNoValues)
			}
		}
	}
}
