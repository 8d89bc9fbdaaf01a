package chart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"reflect"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// Fetch returns the archive of a chart in a repository.
type Fetch func(context.Context, sources.Remote) ([]byte, error)

// maxNesting ends local charts that depend on one another.
const maxNesting = 10

// addDependencies adds what `helm dependency build` would put into the charts folder of the chart in dir.
func (f *Files) addDependencies(
	ctx context.Context, missing []helm.Dependency, tree fs.FS, dir string, fetch Fetch, depth int,
) error {
	if depth == maxNesting {
		return fmt.Errorf("its dependencies nest more than %d deep, which is the limit: do they form a cycle?",
			maxNesting)
	}
	subcharts, errs := make([]*Files, len(missing)), make([]error, len(missing))
	parallel.Each(missing, func(i int, wanted helm.Dependency) {
		var err error
		if subcharts[i], err = dependency(ctx, tree, dir, fetch, wanted, depth); err != nil {
			errs[i] = fmt.Errorf("its dependency %s: %w", wanted.Name, err)
		}
	})
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for i, sub := range subcharts {
		for _, file := range sub.all {
			if err := f.add(fmt.Sprintf("charts/dependency-%d.d/%s", i, file.Name), file.Data); err != nil {
				return err
			}
		}
	}
	return nil
}

func dependency(
	ctx context.Context, tree fs.FS, dir string, fetch Fetch, wanted helm.Dependency, depth int,
) (*Files, error) {
	scheme, rest, _ := strings.Cut(wanted.Repository, "://")
	switch scheme {
	case "file":
		dir, err := sources.EvalLinks(tree, dir)
		if err != nil {
			return nil, err
		}
		return read(ctx, tree, path.Join(".", sources.Join(dir, rest)), fetch, depth+1)
	case "http", "https", "oci":
		data, err := fetch(ctx, sources.Remote{Repository: wanted.Repository, Name: wanted.Name,
			Version: wanted.Version})
		if err != nil {
			return nil, err
		}
		return Unpack(ctx, data)
	}
	return nil, errors.New("it is not in the charts folder, and its repository is no address: write the " +
		"repository's URL in Chart.yaml, or run `helm dependency update`")
}

// missing returns the dependencies that are not in the charts folder, with the versions that Chart.lock has for them.
func (f *Files) missing() (missing []helm.Dependency, err error) {
	// Parsing the values is most of the cost of loading a chart.
	loaded, err := load(slices.DeleteFunc(slices.Clone(f.all), func(file *archive.BufferedFile) bool {
		return path.Base(file.Name) == "values.yaml"
	}))
	if err != nil {
		return nil, err
	}
	for _, declared := range missingFrom(loaded) {
		wanted := helm.Dependency{Name: declared.Name, Version: declared.Version, Repository: declared.Repository}
		if loaded.Lock != nil && !strings.HasPrefix(wanted.Repository, "file://") {
			i := slices.IndexFunc(loaded.Lock.Dependencies, func(locked *helm.Dependency) bool {
				// A repository may be written by the name that `helm repo add` gave it.
				return locked != nil && locked.Name == wanted.Name &&
					chartutil.IsCompatibleRange(cmp.Or(wanted.Version, "*"), locked.Version) &&
					(!strings.Contains(wanted.Repository, "://") ||
						strings.TrimRight(locked.Repository, "/") == strings.TrimRight(wanted.Repository, "/"))
			})
			if i < 0 {
				return nil, fmt.Errorf("its Chart.lock does not match what Chart.yaml says of %s: run "+
					"`helm dependency update`", wanted.Name)
			}
			wanted.Version, wanted.Repository = loaded.Lock.Dependencies[i].Version,
				loaded.Lock.Dependencies[i].Repository
		}
		if !slices.ContainsFunc(missing, func(other helm.Dependency) bool { return reflect.DeepEqual(other, wanted) }) {
			missing = append(missing, wanted)
		}
	}
	return missing, nil
}

func missingFrom(loaded *helm.Chart) []*helm.Dependency {
	return slices.DeleteFunc(slices.Clone(loaded.Metadata.Dependencies), func(wanted *helm.Dependency) bool {
		return slices.ContainsFunc(loaded.Dependencies(), func(sub *helm.Chart) bool {
			return sub.Name() == wanted.Name
		})
	})
}

// checkInstallable makes the checks that Helm leaves to its install command.
func checkInstallable(loaded *helm.Chart) error {
	if loaded.Metadata.Type == "library" {
		return errors.New("it is a library chart, which holds no objects: use a chart that depends on it")
	}
	if missing := missingFrom(loaded); len(missing) > 0 {
		return fmt.Errorf("it depends on %s, which is not in its charts folder: run `helm dependency build`",
			missing[0].Name)
	}
	return nil
}
