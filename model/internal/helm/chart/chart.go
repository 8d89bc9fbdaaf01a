package chart

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"

	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
)

// Values are values as Helm reads them: by YAML 1.1, and with every number a float64.
type Values = map[string]any

// MergeValues lays a values file over earlier values. Its error quotes nothing of the file, which may hold secrets.
func MergeValues(earlier Values, file []byte) (Values, error) {
	values, err := loader.LoadValues(bytes.NewReader(file))
	if err != nil {
		if line := regexp.MustCompile(`\bline \d+`).FindString(err.Error()); line != "" {
			return nil, fmt.Errorf("is not valid YAML near %s: check the indentation and the quotes", line)
		}
		return nil, errors.New("is not a YAML mapping of values: write key: value")
	}
	return loader.MergeMaps(earlier, values), nil
}

// Chart is a chart with the subcharts that its values turn on. It can be rendered any number of times, also at once.
type Chart struct {
	Name, Version string
	// KeptVersion is what templates see in place of Version, or "". See [Chart.KeepBuild].
	KeptVersion string
	// Warnings are about the values.
	Warnings []string

	// loaded is nil in a chart from [Deferred], until load has succeeded.
	loaded *helm.Chart
	load   func() error
	digest func() string
	// listsAPIs is set if one of its files does. It is valid once the chart is loaded.
	listsAPIs bool

	mu       sync.Mutex
	mentions map[string]bool
}

// New loads a chart, and checks the values against it. The files can be used again, with other values.
func New(ctx context.Context, files *Files, values Values, checkSchema bool) (*Chart, error) {
	return bounded(ctx, "loading it", func() (*Chart, error) {
		shared, err := files.parsed()
		if err == nil {
			err = checkInstallable(shared)
		}
		if err != nil {
			return nil, err
		}
		loaded := copyOf(shared)
		c := &Chart{Name: loaded.Name(), Version: loaded.Metadata.Version, loaded: loaded,
			Warnings: unknownKeys(loaded, values)}
		c.listsAPIs = slices.ContainsFunc(files.all, func(file *archive.BufferedFile) bool {
			return listsAPIs(file.Data)
		})
		c.load = func() error { return nil }
		c.digest = sync.OnceValue(func() string { return digestOf(loaded.Raw) })
		if err := checkTables(loaded, values, ""); err != nil {
			return nil, err
		}
		if err := chartutil.ProcessDependencies(loaded, values); err != nil {
			return nil, errNoTable
		}
		applyNulls(loaded, values)
		if checkSchema && hasSchema(loaded) {
			merged, err := util.CoalesceValues(loaded, values)
			if err != nil {
				return nil, errNoTable
			}
			if err := c.checkSchemas(loaded, merged, nil); err != nil {
				return nil, err
			}
		}
		markTemplates(loaded)
		return c, nil
	})
}

// errNoTable stands in for the one error of Helm's merge, which quotes the value.
var errNoTable = errors.New("the values of a subchart are not a mapping: write them as key: value, under its name")

// checkTables says which subchart errNoTable is about, where the user's own values are the cause.
func checkTables(loaded *helm.Chart, values Values, prefix string) error {
	for key, sub := range subcharts(loaded) {
		table, isTable := values[key].(Values)
		if values[key] != nil && !isTable {
			return fmt.Errorf("%s%s: %w", prefix, key, errNoTable)
		}
		if err := checkTables(sub, table, prefix+key+"."); err != nil {
			return err
		}
	}
	return nil
}

// subcharts returns a chart's subcharts by their keys in its values.
func subcharts(loaded *helm.Chart) map[string]*helm.Chart {
	byKey := map[string]*helm.Chart{}
	for _, sub := range loaded.Dependencies() {
		listed := false
		for _, wanted := range loaded.Metadata.Dependencies {
			if wanted.Name == sub.Name() {
				byKey[cmp.Or(wanted.Alias, wanted.Name)], listed = sub, true
			}
		}
		if !listed {
			byKey[sub.Name()] = sub
		}
	}
	return byKey
}

// File is a file of manifests.
type File struct {
	// Name starts with the chart's name, as in "shop/templates/service.yaml".
	Name string
	Text string
}

func byName(a, b File) int { return cmp.Compare(a.Name, b.Name) }

// CRDs returns the files under crds/, which are no templates.
func (c *Chart) CRDs() []File {
	var files []File
	for _, crd := range c.loaded.CRDObjects() {
		files = append(files, File{Name: crd.Filename, Text: string(crd.File.Data)})
	}
	slices.SortFunc(files, byName)
	return files
}
