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
		Minor: e.reader.Minor, Patched: len(e.Patches) > 0 || e.EncryptedValues != "",
		Unseen: func(addon string) bool { return e.from.Cluster != nil && e.outside(addon) && !e.outside(e.Name) },
	}
	source, err := e.chartSource(ctx)
	if err = errors.Join(err, e.readValues(r)); err != nil {
		return err
	}
	// A chart's schema says nothing about stand-ins.
	madeUp := e.unchecked || e.from.Keyless != nil && r.StandIns != nil
	if err := r.Load(ctx, source, !madeUp && e.hasAllValues(), e.reader, e.from); err != nil {
		return e.chartError(err)
	}
	e.release = r
	return nil
}

func (e *entry) chartFiles(ctx context.Context) (*chart.Files, error) {
	source, err := e.chartSource(ctx)
	if err != nil {
		return nil, err
	}
	files, err := source.Files()
	return files, e.chartError(err)
}

func (e *entry) chartSource(ctx context.Context) (chart.Source, error) {
	if e.Chart.Path == "" {
		remote := sources.Remote{Repository: e.Chart.Repository, Name: e.Chart.Name, Version: e.Chart.Version}
		data, err := e.fetch(ctx, remote, "chart")
		return chart.FromArchive(ctx, e.from.Charts, data), err
	}
	at := e.locateOwn(e.Chart.Path, "chart.path")
	type folder struct{ git, ref, name string }
	key, top := folder{name: at.Name}, "the spec's folder"
	if e.Git != nil {
		key.git, key.ref, top = e.Git.URL, e.Git.Ref, "the repository's top folder"
	}
	if _, err := fs.Stat(e.reader.FilesOf(at), at.Name); errors.Is(err, fs.ErrNotExist) {
		return chart.Source{}, e.chartError(errors.New("it does not exist: a chart's path is relative to " + top))
	}
	source, err := chart.Open(ctx, e.from.Charts, key, e.reader.FilesOf(at), at.Name, e.download)
	return source, e.chartError(err)
}

func (e *entry) chartError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: addon %s: chart %s: %w", e.source("chart"), e.Name, cmp.Or(e.Chart.Path, e.Chart.Name), err)
}
