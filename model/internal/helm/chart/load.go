// Package chart loads and renders one Helm chart with Helm's own library, and makes the checks that Helm leaves to its
// command. It reads no environment, resolves no name and fetches nothing.
package chart

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/ignore"

	"github.com/clusterctl/clusterctl/model/sops"
)

// The limits count a chart together with its subcharts, packed or not.
const (
	maxBytes = 100 << 20
	maxFiles = 20_000
	maxDepth = 40 // folders
)

// Files are the files of a chart and its subcharts, all unpacked.
type Files struct {
	all   []*archive.BufferedFile
	bytes int64
	// parsed is shared by all who use the files, so each takes a copy for its own values to shape.
	parsed func() (*helm.Chart, error)
}

// Read returns the files of a chart's folder or archive. It fetches the dependencies that a folder lacks.
func Read(ctx context.Context, tree fs.FS, name string, fetch Fetch) (*Files, error) {
	return read(ctx, tree, name, fetch, 0)
}

func read(ctx context.Context, tree fs.FS, name string, fetch Fetch, depth int) (*Files, error) {
	var isFolder bool
	var missing []helm.Dependency
	f, err := gather(ctx, "reading it", func(f *Files) error {
		info, err := fs.Stat(tree, name)
		if err == nil {
			isFolder, err = info.IsDir(), f.read(tree, name, info)
		}
		if err == nil && isFolder {
			missing, err = f.missing() // Here it is held to the limits, which a download is not.
		}
		return err
	})
	if err != nil || len(missing) == 0 {
		return f, err
	}
	return f, f.addDependencies(ctx, missing, tree, name, fetch, depth)
}

// Unpack returns the files of a chart's archive.
func Unpack(ctx context.Context, data []byte) (*Files, error) {
	return gather(ctx, "unpacking it", func(f *Files) error { return f.unpack("", data) })
}

func gather(ctx context.Context, what string, fill func(*Files) error) (*Files, error) {
	f := &Files{}
	f.parsed = sync.OnceValues(func() (*helm.Chart, error) { return load(f.all) })
	return bounded(ctx, what, func() (*Files, error) { return f, fill(f) })
}

func (f *Files) read(tree fs.FS, name string, info fs.FileInfo) error {
	if !info.IsDir() {
		data, err := f.readFile(tree, name, info)
		if err != nil {
			return err
		}
		return f.unpack("", data)
	}
	rules := ignore.Empty()
	if text, err := fs.ReadFile(tree, path.Join(name, ignore.HelmIgnore)); err == nil {
		if rules, err = ignore.Parse(bytes.NewReader(text)); err != nil {
			return fmt.Errorf("%s: %w", ignore.HelmIgnore, err)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	rules.AddDefaults()
	if _, err := fs.Stat(tree, path.Join(name, "Chart.yaml")); err != nil {
		return errors.New("it has no Chart.yaml: give a chart's own folder, or its archive")
	}
	return f.walk(tree, name, "", rules)
}

// walk follows links, as Helm does.
func (f *Files) walk(tree fs.FS, root, folder string, rules *ignore.Rules) error {
	entries, err := fs.ReadDir(tree, path.Join(root, folder))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(folder, entry.Name())
		info, err := fs.Stat(tree, path.Join(root, name))
		switch {
		case err != nil:
		case rules.Ignore(name, info):
		case strings.Count(name, "/") > maxDepth:
			err = fmt.Errorf("it is more than %d folders deep, which is the limit: does a link lead back to "+
				"its own folder?", maxDepth)
		case info.IsDir():
			err = f.walk(tree, root, name, rules)
		default:
			var data []byte
			if data, err = f.readFile(tree, path.Join(root, name), info); err == nil {
				err = f.add(name, bytes.TrimPrefix(data, []byte("\uFEFF")))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var errTooLarge = fmt.Errorf("with its subcharts it unpacks to more than %d MiB or %d files, which is the limit",
	maxBytes>>20, maxFiles)

func (f *Files) readFile(tree fs.FS, name string, info fs.FileInfo) ([]byte, error) {
	switch {
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", info.Name())
	case f.bytes+info.Size() > maxBytes:
		return nil, errTooLarge
	}
	return fs.ReadFile(tree, name)
}

func (f *Files) unpack(folder string, data []byte) error {
	files, err := archive.LoadArchiveFiles(bytes.NewReader(data))
	if err != nil {
		return fmt.Errorf("%s cannot be unpacked as a chart archive: %w",
			cmp.Or(strings.TrimSuffix(folder, ".d"), "it"), err)
	}
	for _, file := range files {
		// Helm's buffer is up to twice as large.
		if err := f.add(path.Join(folder, file.Name), bytes.Clone(file.Data)); err != nil {
			return err
		}
	}
	return nil
}

var packedSubchart = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(charts/[^/]+/)*charts/[^/_.][^/]*\.tgz$`)
})

var chartFolder = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(charts/[^/]+/)*[^/]+$`) })

// add unpacks a subchart at once, because Helm would give each one a limit of its own.
func (f *Files) add(name string, data []byte) error {
	if f.bytes += int64(len(data)); f.bytes > maxBytes || len(f.all) == maxFiles ||
		strings.Count(name, "/") > maxDepth {
		return errTooLarge
	}
	if strings.HasSuffix(name, ".tgz") && packedSubchart().MatchString(name) {
		return f.unpack(name+".d", data)
	}
	if path.Base(name) == "values.yaml" && chartFolder().MatchString(name) {
		if format, _ := sops.FormatOf(name, data); format != sops.NotEncrypted {
			return fmt.Errorf("its %s is encrypted, and a chart's own files are never decrypted: rename the file, "+
				"and list it in the entry's valuesFiles", name)
		}
	}
	f.all = append(f.all, &archive.BufferedFile{Name: name, Data: data})
	return nil
}

// Defaults returns the chart's own values.yaml, which it need not have.
func (f *Files) Defaults() []byte {
	if i := slices.IndexFunc(f.all, func(file *archive.BufferedFile) bool {
		return file.Name == "values.yaml"
	}); i >= 0 {
		return f.all[i].Data
	}
	return nil
}

func load(files []*archive.BufferedFile) (*helm.Chart, error) {
	loaded, err := loader.LoadFiles(files)
	switch {
	case err != nil:
		return nil, err
	case loaded.Metadata.APIVersion != helm.APIVersionV1 && loaded.Metadata.APIVersion != helm.APIVersionV2:
		//nolint:staticcheck // a file's name
		return nil, fmt.Errorf("Chart.yaml has apiVersion %q, and only v1 and v2 are supported",
			loaded.Metadata.APIVersion)
	}
	return loaded, nil
}
