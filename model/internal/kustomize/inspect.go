package kustomize

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/clusterctl/clusterctl/model/internal/reader"
	"github.com/clusterctl/clusterctl/model/sources"
)

// inspectKustomization replaces what is remote, notes what each path is for, and returns the text to build.
func (f *fileSystem) inspectKustomization(name string, text []byte) ([]byte, error) {
	var k types.Kustomization
	if err := k.Unmarshal(text); err != nil {
		return nil, f.errorf("%s: %w", f.locate(name).Shown, err)
	}
	restated := len(*k.CheckDeprecatedFields()) > 0
	k.FixKustomization()
	localized, err := f.localize(f.ctx, name, &k)
	if err != nil {
		return nil, err
	}
	restated = restated || localized || len(k.HelmCharts) > 0
	for _, written := range slices.Concat(k.Resources, k.Components) {
		if below, err := f.resolve(sources.Join(path.Dir(name), written)); err == nil {
			f.namespaces[below] = cmp.Or(k.Namespace, f.namespaces[path.Dir(name)])
		}
	}
	if len(k.HelmCharts) > 0 && f.plugins[path.Dir(name)] {
		return nil, f.errorf("%s makes the settings of plugins from helmCharts: write them out", f.locate(name).Shown)
	}
	if err := f.inflate(name, &k); err != nil {
		return nil, err
	}
	plugins, included := slices.Concat(k.Generators, k.Transformers, k.Validators), slices.Concat(k.Resources,
		k.Components)
	if f.plugins[path.Dir(name)] {
		// What it changes in a plugin's settings could be the address of a file.
		if len(plugins)+len(k.Patches)+len(k.PatchesStrategicMerge)+len(k.PatchesJson6902)+len(k.Replacements)+
			len(k.Vars)+len(k.Configurations)+len(k.Crds)+len(k.Labels) > 0 {
			return nil, f.errorf("%s changes the settings of plugins: write them out as they should be",
				f.locate(name).Shown)
		}
		plugins = included
	}
	// Where a path may also be the text itself, it counts as both.
	inline := slices.Clone(plugins)
	for _, patch := range k.PatchesStrategicMerge {
		inline = append(inline, string(patch))
	}
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) {
		inline = append(inline, patch.Patch)
	}
	var data []string
	for _, generator := range k.ConfigMapGenerator {
		data = slices.Concat(data, generator.EnvSources, withoutKeys(generator.FileSources))
	}
	for _, generator := range k.SecretGenerator {
		data = slices.Concat(data, generator.EnvSources, withoutKeys(generator.FileSources))
	}
	var errs []error
	for _, text := range inline {
		errs = append(errs, reader.CheckYAML(reader.Path{Shown: f.locate(name).Shown + " (inline)"}, []byte(text)))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	for _, plugin := range plugins {
		if err := f.inspectPlugins(name, []byte(plugin)); err != nil {
			return nil, err
		}
	}
	f.mark(f.data, name, data)
	f.mark(f.plugins, name, plugins)
	f.hasSchema = f.hasSchema || len(k.OpenAPI) > 0
	if slices.ContainsFunc(k.Vars, func(v types.Var) bool {
		return !slices.Contains([]string{"", "metadata.name", "metadata.namespace"}, v.FieldRef.FieldPath)
	}) {
		f.copiesValues = name
	}

	if path.Dir(name) == f.root {
		f.buildMetadata = slices.Clone(k.BuildMetadata)
		if f.addsOrigins = f.addsOrigins && !slices.Contains(k.BuildMetadata, types.OriginAnnotations); f.addsOrigins {
			k.BuildMetadata, restated = append(k.BuildMetadata, types.OriginAnnotations), true
		}
	}
	if !restated {
		return text, nil
	}
	return f.restate(path.Dir(name), k)
}

// withoutKeys returns the paths of a generator's files, which are written as PATH or KEY=PATH.
func withoutKeys(files []string) (paths []string) {
	for _, file := range files {
		if key, name, found := strings.Cut(file, "="); found && !isURL(key) {
			file = name
		}
		paths = append(paths, file)
	}
	return paths
}

// inspectPlugins checks the files that built-in plugins are told to read. The library runs no other plugins.
func (f *fileSystem) inspectPlugins(name string, text []byte) error {
	var paths, data []string
	var visit func(key string, value any)
	visit = func(key string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, child := range value {
				// Folded as JSON decoding does.
				if key = strings.ToLower(strings.ToUpper(key)); key != "labels" && key != "annotations" {
					visit(key, child)
				}
			}
		case []any:
			for _, item := range value {
				visit(key, item)
			}
		case string:
			switch key {
			case "files":
				data = append(data, withoutKeys([]string{value})...)
			case "env", "envs":
				data = append(data, value)
			case "path", "paths", "targetfilepath":
				paths = append(paths, value)
			}
		}
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if _, hasOtherKeys := document.(map[any]any); err != nil || hasOtherKeys {
			return f.errorf("%s: a plugin's settings have a key twice, or one that is not text: correct it",
				f.locate(name).Shown)
		}
		visit("", document)
	}
	f.mark(f.data, name, data)
	if paths = append(paths, data...); slices.ContainsFunc(paths, isURL) {
		return f.errorf("%s names %s in the settings of a plugin, where nothing is fetched: check the file in, or use "+
			"the kustomization's own field", f.locate(name).Shown, public(paths[slices.IndexFunc(paths, isURL)]))
	}
	return nil
}

// mark adds to a set the paths that a file names.
func (f *fileSystem) mark(set map[string]bool, name string, paths []string) {
	for _, written := range paths {
		named := sources.Join(path.Dir(name), written)
		if resolved, err := f.resolve(named); err == nil {
			set[resolved], set[named] = true, true
		}
	}
}
