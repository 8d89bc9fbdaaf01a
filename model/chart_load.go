package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/clusterctl/clusterctl/model/internal/helm/chart"
	"github.com/clusterctl/clusterctl/model/internal/helm/release"
	"github.com/clusterctl/clusterctl/model/sources"
)

// loadChart gets the entry's chart ready for renderCharts, which needs all other entries first.
func (e *entry) loadChart(ctx context.Context) error {
	r := &release.Release{
		Addon: e.Name, Name: cmp.Or(e.ReleaseName, e.Name), Namespace: cmp.Or(e.Namespace, "default"),
		Hooks: e.Hooks == nil || *e.Hooks, AlwaysInstall: e.AlwaysInstall, Override: e.overridden,
		Minor:  e.reader.Minor,
		Unseen: func(addon string) bool { return e.from.Cluster != nil && e.outside(addon) && !e.outside(e.Name) },
	}
	files, err := e.chartFiles(ctx)
	if err = errors.Join(err, e.readValues(r)); err != nil {
		return err
	}
	// A chart's schema says nothing about stand-ins.
	madeUp := e.unchecked || e.from.Keyless != nil && r.StandIns != nil
	if r.Chart, err = chart.New(ctx, files, r.Values, !madeUp && e.hasAllValues()); err != nil {
		return e.chartError(err)
	}
	for _, name := range r.EmptyFiles {
		r.Chart.Warnings = append(r.Chart.Warnings, fmt.Sprintf("the values file %s is empty, so the chart's "+
			"defaults apply in its place: restore it, or write {} in it if it is meant to set nothing", name))
	}
	for _, file := range r.Chart.CRDs() {
		objects, err := e.reader.ReadRendered(file.Name, file.Text)
		if err != nil {
			return e.chartError(err)
		}
		for _, object := range objects {
			r.CRDs = append(r.CRDs, r.ManifestOf(object))
		}
	}
	e.release = r
	return nil
}

func (e *entry) chartFiles(ctx context.Context) (*chart.Files, error) {
	if e.Chart.Path == "" {
		remote := sources.Remote{Repository: e.Chart.Repository, Name: e.Chart.Name, Version: e.Chart.Version}
		data, err := e.fetch(ctx, remote, "chart")
		if err != nil {
			return nil, err
		}
		files, err := chart.Once(e.from.Charts, remote, func() (*chart.Files, error) { return chart.Unpack(ctx, data) })
		return files, e.chartError(err)
	}
	at := e.locateOwn(e.Chart.Path, "chart.path")
	type folder struct{ git, ref, name string }
	key, top := folder{name: at.Name}, "the spec's folder"
	if e.Git != nil {
		key.git, key.ref, top = e.Git.URL, e.Git.Ref, "the repository's top folder"
	}
	if _, err := fs.Stat(e.reader.FilesOf(at), at.Name); errors.Is(err, fs.ErrNotExist) {
		return nil, e.chartError(errors.New("it does not exist: a chart's path starts from " + top))
	}
	files, err := chart.Once(e.from.Charts, key, func() (*chart.Files, error) {
		return chart.Read(ctx, e.reader.FilesOf(at), at.Name, e.download)
	})
	return files, e.chartError(err)
}

func (e *entry) chartError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: addon %s: chart %s: %w", e.source("chart"), e.Name, cmp.Or(e.Chart.Path, e.Chart.Name), err)
}
