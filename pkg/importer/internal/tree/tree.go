// Package tree reads the objects in a repository's files as Flux and Argo CD see them. It decrypts nothing.
package tree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/clusterctl/clusterctl/model"
	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/model/yamlfile"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// maxFile is the size of the largest file that is read, and the limit for all of a spec's manifests.
const maxFile = 64 << 20

// Tree is the disk, or a commit of a git repository. Its paths start from Dir, as a spec's do, and may lead out of it.
type Tree struct {
	Files fs.FS
	Dir   string
	// URL and Ref are empty for the disk.
	URL, Ref string
	Fetch    func(context.Context, sources.Remote) ([]byte, error)

	built map[string]Built
}

// Object is a Kubernetes object, and the file that it comes from.
type Object struct {
	File    string
	Content map[string]any
}

// Built is what a kustomization gives.
type Built struct {
	Objects []Object
	// Unrestricted says that it needs a file from outside its folder.
	Unrestricted bool
	// Inputs maps the content of each file that was read to its path.
	Inputs map[string]string
}

func (t *Tree) name(at string) string { return path.Join(".", sources.Join(t.Dir, at)) }

// Rel returns the path that leads from a folder to a file.
func (t *Tree) Rel(dir, file string) string {
	relative, _ := filepath.Rel(sources.Join(t.Dir, dir), sources.Join(t.Dir, file)) // Both are absolute.
	return relative
}

// Join returns the shortest path to what is written relative to a folder.
func (t *Tree) Join(dir string, written ...string) string {
	return t.Rel(".", sources.Join(t.name(dir), path.Join(written...)))
}

// Inside is Join for a path that cannot leave the folder.
func (t *Tree) Inside(dir, written string) string { return t.Join(dir, "."+path.Join("/", written)) }

// Contains reports whether a path is a folder or lies below it.
func (t *Tree) Contains(dir, at string) bool { return filepath.IsLocal(t.Rel(dir, at)) }

// Ancestors returns a folder and those above it, the nearest first.
func (t *Tree) Ancestors(dir string) []string {
	if t.name(dir) == "." {
		return []string{dir}
	}
	return append([]string{dir}, t.Ancestors(t.Join(dir, ".."))...)
}

func (t *Tree) Exists(at string) bool {
	_, err := fs.Stat(t.Files, t.name(at))
	return err == nil
}

func (t *Tree) IsDir(at string) bool {
	info, err := fs.Stat(t.Files, t.name(at))
	return err == nil && info.IsDir()
}

// Glob returns the sorted paths that match a pattern.
func (t *Tree) Glob(pattern string) []string {
	matches, _ := fs.Glob(t.Files, t.name(pattern)) // A malformed pattern matches nothing.
	for i, name := range matches {
		matches[i] = t.Rel(".", "/"+name)
	}
	return matches
}

// Walk visits what is below a folder, but nothing of git's own and no link. It enters a folder if visit says so.
func (t *Tree) Walk(dir string, visit func(at string, isDir bool) (enter bool)) error {
	entries, err := fs.ReadDir(t.Files, t.name(dir))
	if err != nil {
		return unreadable(dir, err)
	}
	for _, entry := range entries {
		at := t.Join(dir, entry.Name())
		if entry.Name() == ".git" || !entry.IsDir() && !entry.Type().IsRegular() {
			continue
		}
		if visit(at, entry.IsDir()) && entry.IsDir() {
			if err := t.Walk(at, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

// Read returns a file's content as UTF-8.
func (t *Tree) Read(at string) ([]byte, error) {
	info, err := fs.Stat(t.Files, t.name(at))
	if err != nil {
		return nil, unreadable(at, err)
	}
	if !info.Mode().IsRegular() || info.Size() > maxFile {
		return nil, fmt.Errorf("%s is not a regular file of at most %d MiB", at, maxFile>>20)
	}
	data, err := fs.ReadFile(t.Files, t.name(at))
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	return data, unreadable(at, err)
}

func unreadable(at string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s does not exist", at)
	} else if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s cannot be read: %w", at, pathError.Err)
	}
	return err
}

// Documents returns the mappings in a file of YAML or JSON, as kubectl reads them.
func (t *Tree) Documents(at string) ([]Object, error) {
	data, err := t.Read(at)
	if err != nil {
		return nil, err
	}
	return Parse(at, data)
}

// Parse is [Tree.Documents] for a file that has been read. A List gives its items.
func Parse(name string, data []byte) (objects []Object, _ error) {
	for decoder := kubeyaml.NewYAMLOrJSONDecoder(bytes.NewReader(mark(data)), 4096); ; {
		var raw rawJSON
		var content map[string]any
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return objects, nil
		} else if err == nil && len(raw) > 0 {
			err = kubejson.Unmarshal(raw, &content)
		}
		if err != nil { // That error may quote the file.
			if _, err := yamlfile.Parse(name, data); err != nil {
				return nil, err
			}
			return nil, fmt.Errorf("%s holds something other than Kubernetes objects", name)
		}
		items := []map[string]any{content}
		if strings.HasSuffix(nested.String(content, "kind"), "List") && content["items"] != nil {
			items = nested.Maps(content, "items")
		}
		for _, item := range items {
			if len(item) > 0 {
				objects = append(objects, Object{name, item})
			}
		}
	}
}

// rawJSON keeps a document's text, so that its integers can stay integers.
type rawJSON []byte

func (r *rawJSON) UnmarshalJSON(data []byte) error {
	*r = slices.Clone(data)
	return nil
}

// Kustomization returns the path of a folder's kustomization file, or "".
func (t *Tree) Kustomization(dir string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if t.Exists(t.Join(dir, name)) {
			return t.Join(dir, name)
		}
	}
	return ""
}

// Build builds the kustomization in a folder. text, unless it is nil, takes the place of its file.
func (t *Tree) Build(ctx context.Context, dir string, text []byte) (Built, error) {
	key := dir + "\x00" + string(text)
	if built, known := t.built[key]; known {
		return built, nil
	}
	files := &marked{Overlay: Overlay{Base: t.Files}, tree: t, inputs: map[string]string{}}
	if text != nil {
		file := t.Kustomization(dir)
		if file == "" {
			file = t.Join(dir, konfig.DefaultKustomizationFileName())
		}
		files.Added = fstest.MapFS{t.name(file): {Data: text}}
	}
	built := Built{Inputs: files.inputs}
	from := sources.Sources{Files: files, Dir: t.Dir, Fetch: t.Fetch}
	objects, err := model.Kustomization(ctx, from, dir, false)
	if built.Unrestricted = errors.Is(err, model.ErrRestricted); built.Unrestricted {
		objects, err = model.Kustomization(ctx, from, dir, true)
	}
	if err != nil {
		return Built{}, err
	}
	for _, object := range objects {
		var content map[string]any
		if err := kubejson.Unmarshal(object.JSON, &content); err != nil {
			return Built{}, err
		}
		built.Objects = append(built.Objects, Object{object.File, content})
	}
	if t.built == nil {
		t.built = map[string]Built{}
	}
	t.built[key] = built
	return built, nil
}
