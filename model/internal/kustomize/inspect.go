package kustomize

import (
	"bytes"
	"errors"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/clusterctl/clusterctl/model/internal/reader"
)

// remote matches what the library would download, or clone with git.
var remote = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^(https?:|ssh://|file://|git::|github\.com[/:]|[a-z][a-z0-9-]*@.*[/:])`)
})

// isURL reports whether the library would download a file of this name.
func isURL(written string) bool {
	scheme, _, found := strings.Cut(strings.ToLower(written), ":")
	return found && (scheme == "http" || scheme == "https")
}

// inspectKustomization refuses what would leave the disk, notes what each path is for, and returns the text to build.
func (f *fileSystem) inspectKustomization(name string, text []byte) ([]byte, error) {
	var k types.Kustomization
	if err := k.Unmarshal(text); err != nil {
		return nil, f.errorf("%s: %w", f.locate(name).Shown, err)
	}
	restated := len(*k.CheckDeprecatedFields()) > 0
	k.FixKustomization()
	if len(k.HelmCharts) > 0 {
		return nil, f.errorf("%s has helmCharts: make each chart an entry of spec.manifests", f.locate(name).Shown)
	}
	// The library takes these for git repositories if they look like one, and reads all other paths as files.
	for _, list := range [][]string{k.Resources, k.Components, k.Generators, k.Transformers, k.Validators} {
		for i, written := range list {
			if !remote().MatchString(written) {
				continue
			}
			if _, err := f.resolve(reader.Join(path.Dir(name), written)); err != nil || isURL(written) {
				return nil, f.remoteError(name, written)
			}
			list[i], restated = "./"+written, true
		}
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
	paths, inline := slices.Concat(included, plugins, k.Crds, k.Configurations, []string{
		k.OpenAPI["path"],
	}), slices.Clone(plugins)
	for _, patch := range k.PatchesStrategicMerge {
		paths, inline = append(paths, string(patch)), append(inline, string(patch))
	}
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) {
		paths, inline = append(paths, patch.Path), append(inline, patch.Patch)
	}
	for _, replacement := range k.Replacements {
		paths = append(paths, replacement.Path)
	}
	var data []string
	for _, generator := range k.ConfigMapGenerator {
		data = slices.Concat(data, generator.EnvSources, withoutKeys(generator.FileSources))
	}
	for _, generator := range k.SecretGenerator {
		data = slices.Concat(data, generator.EnvSources, withoutKeys(generator.FileSources))
	}
	errs := []error{f.refuseRemote(name, slices.Concat(paths, data))}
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
	return f.refuseRemote(name, slices.Concat(paths, data))
}

func (f *fileSystem) refuseRemote(name string, paths []string) error {
	if i := slices.IndexFunc(paths, isURL); i >= 0 {
		return f.remoteError(name, paths[i])
	}
	return nil
}

func (f *fileSystem) remoteError(name, written string) error {
	password := regexp.MustCompile(`//[^/]*@`)
	address, _, _ := strings.Cut(password.ReplaceAllString(written, "//"), "?") // either may hold a token
	return f.errorf(
		"%s names %s, which is remote and so could change unseen: check a copy in, as `kustomize localize` makes one, "+
			"or give a file its own entry with url", f.locate(name).Shown, address)
}

// mark adds to a set the paths that a file names.
func (f *fileSystem) mark(set map[string]bool, name string, paths []string) {
	for _, written := range paths {
		named := reader.Join(path.Dir(name), written)
		if resolved, err := f.resolve(named); err == nil {
			set[resolved], set[named] = true, true
		}
	}
}
