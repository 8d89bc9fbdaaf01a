package kustomize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/clusterctl/clusterctl/model/internal/encrypted"
	"github.com/clusterctl/clusterctl/model/internal/reader"
)

// maxReads ends a build whose bases include one another twice over, and so double at each level.
const maxReads = 20_000

// fileSystem is the files of one build as the library sees them.
type fileSystem struct {
	filesys.FileSystem // an empty one: a build calls only the two methods below
	*source
	ctx     context.Context
	content func(encrypted.File) []byte

	data    map[string]bool // a generator's files, which need not be YAML
	plugins map[string]bool // the files and folders that configure built-in plugins
	// expected holds the names under which the library is about to look for a folder's kustomization. At any other
	// time, a file of such a name is only data.
	expected map[string]bool
	added    map[string][]byte // the kustomizations that restate makes up
	// namespaces has, for each folder, the namespace that a kustomization above it gives its helmCharts.
	namespaces map[string]string
	reads      int
	err        error

	hasSchema bool
	// addsOrigins turns on kustomize's origin annotations, which say which file each object is from.
	addsOrigins   bool
	buildMetadata []string // as the top kustomization has it
	// copiesValues names a kustomization whose vars copy more than names.
	copiesValues string
}

func (s *source) newFileSystem(ctx context.Context, content func(encrypted.File) []byte) *fileSystem {
	return &fileSystem{
		FileSystem: filesys.MakeFsInMemory(), source: s, ctx: ctx, content: content,
		data: map[string]bool{}, plugins: map[string]bool{}, expected: map[string]bool{}, added: map[string][]byte{},
		namespaces: map[string]string{},
	}
}

// CleanedAbs follows links, and splits a file's path into its folder and its name.
func (f *fileSystem) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	name = path.Clean(name)
	if f.added[path.Join(name, konfig.DefaultKustomizationFileName())] != nil {
		return filesys.ConfirmedDir(name), "", nil
	}
	if strings.Contains(name, addedFolder) { // restate has followed the links
		return filesys.ConfirmedDir(path.Dir(name)), path.Base(name), nil
	}
	resolved, err := f.resolve(name)
	if err != nil {
		return "", "", fmt.Errorf("%s: %w", f.locate(name).Shown, cmp.Or(errors.Unwrap(err), err))
	}
	if f.isDir(resolved) {
		for _, file := range konfig.RecognizedKustomizationFileNames() {
			f.expected[path.Join(resolved, file)] = true
		}
		return filesys.ConfirmedDir(resolved), "", nil
	}
	if f.expected[name] {
		resolved = name // or ReadFile would not know it for one, nor where its paths start
	}
	return filesys.ConfirmedDir(path.Dir(resolved)), path.Base(resolved), nil
}

// isUnrestricted is false with a remote base, which the library takes for a folder on disk, and would let read the
// others there.
func (f *fileSystem) isUnrestricted() bool { return f.at.Unrestricted && len(f.repositories) == 0 }

func (f *fileSystem) ReadFile(name string) (text []byte, err error) {
	if text := f.added[name]; text != nil {
		return text, nil
	}
	if strings.Contains(name, addedFolder) &&
		slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name)) {
		return nil, fs.ErrNotExist
	}
	if f.isUnrestricted() {
		// The library then asks for names that it has not looked up, to see whether they are files.
		dir, base, err := f.CleanedAbs(name)
		if err != nil {
			return nil, err
		} else if base == "" {
			return nil, fmt.Errorf("'%s' must resolve to a file", name)
		}
		name = dir.Join(base)
	}
	if f.err == nil {
		text, f.err = f.inspect(strings.ReplaceAll(name, addedFolder, ""))
	}
	return text, f.err
}

func (f *fileSystem) inspect(name string) ([]byte, error) {
	if f.ctx.Err() != nil {
		return nil, context.Cause(f.ctx)
	}
	if f.reads++; f.reads > maxReads {
		return nil, f.errorf("it reads files more than %d times, which is the limit: include each base once", maxReads)
	}
	file, err := f.read(name)
	if err != nil {
		return nil, err
	}
	f.encrypted, f.opaque = f.encrypted || file.Encrypted, f.opaque || file.Unchecked && file.Opaque && !f.data[name]
	text, isPlugin, isKustomization := f.content(file), f.plugins[name], f.expected[name]
	delete(f.expected, name)
	if !f.data[name] || isPlugin || isKustomization {
		err = reader.CheckYAML(f.locate(name), text)
	}
	if err == nil && isPlugin {
		err = f.inspectPlugins(name, text)
	}
	if err == nil && isKustomization {
		text, err = f.inspectKustomization(name, text)
	}
	if err == nil && f.encrypted && f.copiesValues != "" {
		// The library logs a var's value if that is a mapping or a list.
		err = f.errorf("%s has vars, which can print what is decrypted: use replacements",
			f.locate(f.copiesValues).Shown)
	}
	return text, err
}
