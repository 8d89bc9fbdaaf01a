package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/clusterctl/clusterctl/model/internal/helm/chart"
	"github.com/clusterctl/clusterctl/model/internal/helm/release"
	"github.com/clusterctl/clusterctl/model/internal/reader"
	"github.com/clusterctl/clusterctl/model/sources"
)

// loadChart gets the entry's chart ready for renderCharts, which needs all other entries first.
func (e *entry) loadChart(ctx context.Context) error {
	r := &release.Release{
		Addon: e.Name, Name: cmp.Or(e.ReleaseName, e.Name), Namespace: cmp.Or(e.Namespace, "default"),
		Hooks: e.Hooks == nil || *e.Hooks, Regenerate: slices.Contains(e.from.Regenerate, e.Name),
		Minor:  e.reader.Minor,
		Unseen: func(addon string) bool { return e.from.Cluster != nil && e.outside(addon) && !e.outside(e.Name) },
	}
	files, err := e.chartFiles(ctx)
	if err = errors.Join(err, e.readValues(r)); err != nil {
		return err
	}
	if r.Chart, err = chart.New(ctx, files, r.Values, !e.unchecked); err != nil {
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
	name := e.locate(e.Chart.Path, "chart.path").Name
	if _, err := fs.Stat(e.from.Files, name); errors.Is(err, fs.ErrNotExist) {
		return nil, e.chartError(errors.New("it does not exist: a chart's path starts from the spec's folder"))
	}
	files, err := chart.Once(e.from.Charts, name, func() (*chart.Files, error) {
		return chart.Read(ctx, e.from.Files, name)
	})
	return files, e.chartError(err)
}

func (e *entry) readValues(r *release.Release) error {
	values, standIns := chart.Values{}, chart.Values{}
	for i, name := range e.ValuesFiles {
		at := e.locate(name, fmt.Sprintf("valuesFiles[%d]", i))
		file, err := e.reader.ReadFile(at)
		if err != nil {
			return err
		}
		if file.Encrypted {
			r.EncryptedFiles = append(r.EncryptedFiles, name)
		} else if reader.IsEmpty(file.Plain) {
			r.EmptyFiles = append(r.EmptyFiles, name)
		}
		if file.Plain, err = e.reader.SubstituteValues(at, file.Plain); err == nil {
			file.StandIn, err = e.reader.SubstituteValues(at, file.StandIn)
		}
		if err != nil {
			return err
		}
		if values, err = chart.MergeValues(values, file.Plain); err == nil {
			standIns, err = chart.MergeValues(standIns, file.StandIn)
		}
		if err != nil {
			return fmt.Errorf("%s: %s %w", at.Source, at.Shown, err)
		}
		e.unchecked = e.unchecked || file.Unchecked
	}
	inline, err := json.Marshal(e.Values) // Helm's reader gives them the types that charts expect
	if err == nil {
		r.Values, err = chart.MergeValues(values, inline)
	}
	if err == nil && len(r.EncryptedFiles) > 0 {
		r.StandIns, err = chart.MergeValues(standIns, inline)
	}
	return e.chartError(err)
}

func (e *entry) chartError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: addon %s: chart %s: %w", e.source("chart"), e.Name, cmp.Or(e.Chart.Path, e.Chart.Name), err)
}
