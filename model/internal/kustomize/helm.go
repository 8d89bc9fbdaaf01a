package kustomize

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v4/pkg/chart/common"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/kustomize/kyaml/yaml/merge2"

	"github.com/clusterctl/clusterctl/model/internal/helm/chart"
	"github.com/clusterctl/clusterctl/model/internal/helm/release"
	"github.com/clusterctl/clusterctl/model/internal/reader"
	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// chartFiles returns an item of helmCharts: from the folder where kustomize would look for it, or else from its
// repository.
func (s *source) chartFiles(
	ctx context.Context, dir string, globals *types.HelmGlobals, c types.HelmChart,
) (*chart.Files, error) {
	home := cmp.Or(cmp.Or(globals, &types.HelmGlobals{}).ChartHome, types.HelmDefaultHome)
	if c.Version != "" && c.Repo != "" {
		home = path.Join(home, c.Name+"-"+c.Version)
	}
	folder, remote := path.Join(home, c.Name), sources.Remote{Repository: c.Repo, Name: c.Name, Version: c.Version}
	if c.Devel && c.Version == "" {
		remote.Version = ">0.0.0-0"
	}
	return s.charts.Get([2]any{sources.Join(dir, folder), remote}, func() (*chart.Files, error) {
		if err := s.checkInside(dir, folder); err != nil {
			return nil, err
		}
		switch name := sources.Join(dir, folder); {
		case c.Name == "":
			return nil, errors.New("it has no name")
		case s.isDir(name):
			at := s.locate(name)
			return chart.Read(ctx, s.reader.FilesOf(at), at.Name, s.from.Fetch)
		case c.Repo == "":
			return nil, fmt.Errorf("it has no repo, and there is no folder %s", folder)
		}
		data, err := s.from.Fetch(ctx, remote)
		if err != nil {
			return nil, err
		}
		return chart.Unpack(ctx, data)
	})
}

func (s *source) chartError(name string, c types.HelmChart, err error) error {
	return s.errorf("%s: helmCharts: %s: %w", s.locate(name).Shown, c.Name, err)
}

// inflate puts resources in the place of a kustomization's helmCharts, for which the library would run helm.
func (f *fileSystem) inflate(name string, k *types.Kustomization) error {
	dir := path.Dir(name)
	for i, c := range k.HelmCharts {
		c.Namespace = cmp.Or(c.Namespace, k.Namespace, f.namespaces[dir], "default")
		objects, err := f.template(dir, k.HelmGlobals, c)
		if err != nil {
			return f.chartError(name, c, err)
		}
		var text []byte
		for _, object := range objects {
			// The namespace transformer leaves such objects alone.
			nested.EnsureMap(object.Object, "metadata", "annotations")[konfig.HelmGeneratedAnnotation] = "true"
			document, err := yaml.Marshal(object.Object)
			if err != nil {
				return f.chartError(name, c, err)
			}
			text = append(append(text, "---\n"...), document...)
		}
		if text != nil {
			file := fmt.Sprintf("%s/helmCharts[%d]", addedFolder[1:], i)
			f.added[path.Join(dir, file)], k.Resources = text, append(k.Resources, file)
		}
	}
	k.HelmCharts, k.HelmGlobals, k.HelmChartInflationGenerator = nil, nil, nil
	return nil
}

// template returns what `helm template` would print. It notes a chart that prints something else each time.
func (f *fileSystem) template(dir string, globals *types.HelmGlobals, c types.HelmChart) ([]reader.Object, error) {
	if strings.Contains(c.NameTemplate, "{{") {
		return nil, errors.New("a nameTemplate could give another name in each run: set releaseName")
	}
	files, err := f.chartFiles(f.ctx, dir, globals, c)
	if err != nil {
		return nil, err
	}
	values, areReal, err := f.chartValues(dir, files, c)
	if err != nil {
		return nil, err
	}
	loaded, err := chart.New(f.ctx, files, values, areReal)
	if err != nil {
		return nil, err
	}
	var renders [2][]reader.Object
	for i := range renders {
		if renders[i], err = f.render(loaded, values, c); err != nil {
			return nil, err
		}
	}
	if firstDifference(renders[0], renders[1]) != nil {
		// Tests often have random names, and they are never run.
		for i := range renders {
			renders[i] = slices.DeleteFunc(renders[i], isTest)
		}
		f.varies = f.varies || firstDifference(renders[0], renders[1]) != nil
	}
	return renders[0], nil
}

func (f *fileSystem) render(loaded *chart.Chart, values chart.Values, c types.HelmChart) ([]reader.Object, error) {
	// Each render gets another time, so that any use of it shows.
	f.renders++
	now := time.Now().Add(time.Duration(f.renders) * (400*24*time.Hour + time.Hour + time.Minute + time.Second))
	files, err := loaded.Render(f.ctx, chart.Input{
		Revision: 1, Install: true,
		Release: cmp.Or(c.ReleaseName, c.NameTemplate, "release-name"), Namespace: c.Namespace, Values: values,
		KubeVersion: cmp.Or(c.KubeVersion, fmt.Sprintf("v1.%d.0", f.reader.Minor)),
		APIVersions: slices.Concat([]string(common.DefaultCapabilities.APIVersions), c.ApiVersions),
		Funcs:       map[string]any{"now": func() time.Time { return now }}, Enter: func(string) {}, Leave: func() {},
	})
	if err != nil {
		return nil, err
	}
	if c.IncludeCRDs {
		files = append(loaded.CRDs(), files...)
	}
	var objects []reader.Object
	limits := &reader.Reader{} // What is left of them after the build is counted and checked.
	for _, file := range files {
		more, err := limits.ReadRendered(file.Name, file.Text, nil)
		if err != nil {
			return nil, err
		}
		objects = append(objects, more...)
	}
	return slices.DeleteFunc(objects, func(object reader.Object) bool {
		hook, unknownEvent := release.HookOf(object.Unstructured)
		return hook != nil && !object.InList && (c.SkipHooks || unknownEvent != "" || c.SkipTests && isTest(object))
	}), nil
}

func isTest(object reader.Object) bool {
	return strings.Contains(strings.ToLower(object.GetAnnotations()["helm.sh/hook"]), "test")
}

// firstDifference returns the first of the objects that the others lack or have in another form, or nil.
func firstDifference(objects, others []reader.Object) *reader.Object {
	for i := range objects {
		if i >= len(others) || !reflect.DeepEqual(objects[i].Object, others[i].Object) {
			return &objects[i]
		}
	}
	return nil
}

// chartValues merges a chart's values as kustomize does. areReal is false if there are stand-ins among them.
func (f *fileSystem) chartValues(
	dir string, files *chart.Files, c types.HelmChart,
) (values chart.Values, areReal bool, err error) {
	areReal = true
	read := func(written string) ([]byte, error) {
		name, err := f.resolve(sources.Join(dir, written))
		if err != nil {
			return nil, f.locate(sources.Join(dir, written)).Unreadable(err)
		}
		if !strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/") {
			return nil, fmt.Errorf("%s is not in or below the kustomization's folder: move it there", written)
		}
		f.data[name] = true // As for Helm, the last of two equal keys wins.
		text, err := f.inspect(name)
		areReal = areReal && !f.files[name].Unchecked && bytes.Equal(text, f.files[name].Plain)
		return text, err
	}
	first := files.Defaults()
	if c.ValuesFile != "" {
		first, err = read(c.ValuesFile)
	}
	if err == nil && len(c.ValuesInline) > 0 {
		first, err = withInline(first, c)
	}
	if err != nil {
		return nil, false, err
	}
	if values, err = chart.MergeValues(nil, first); err != nil {
		return nil, false, fmt.Errorf("%s %w", cmp.Or(c.ValuesFile, "values.yaml"), err)
	}
	for _, written := range c.AdditionalValuesFiles {
		text, err := read(written)
		if err != nil {
			return nil, false, err
		}
		if values, err = chart.MergeValues(values, text); err != nil {
			return nil, false, fmt.Errorf("%s %w", written, err)
		}
	}
	return values, areReal, nil
}

// withInline returns a values file with valuesInline merged into it.
func withInline(file []byte, c types.HelmChart) ([]byte, error) {
	if !slices.Contains([]string{"", "override", "merge", "replace"}, c.ValuesMerge) {
		return nil, errors.New("valuesMerge must be override, merge or replace")
	}
	if c.ValuesMerge == "replace" {
		return json.Marshal(c.ValuesInline)
	}
	if reader.IsEmpty(file) {
		file = []byte("{}")
	}
	errInvalid := fmt.Errorf("%s is not a YAML mapping of values", cmp.Or(c.ValuesFile, "values.yaml"))
	if _, err := chart.MergeValues(nil, file); err != nil { // It also refuses aliases that expand too far.
		return nil, errInvalid
	}
	weaker, err := kyaml.Parse(string(file))
	stronger, inlineErr := kyaml.FromMap(c.ValuesInline)
	if err != nil || inlineErr != nil {
		return nil, errInvalid
	}
	if c.ValuesMerge == "merge" {
		weaker, stronger = stronger, weaker
	}
	merged, err := merge2.Merge(stronger, weaker, kyaml.MergeOptions{})
	if err != nil {
		return nil, errors.New("valuesInline and the values file give one key values of different shapes")
	}
	content, err := merged.Map()
	if err != nil {
		return nil, errInvalid
	}
	return json.Marshal(content)
}
