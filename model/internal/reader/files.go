package reader

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/clusterctl/clusterctl/model/internal/encrypted"
	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

const (
	kustomizeAdvice = "path is for plain manifests: write `kustomize: FOLDER` in its place"
	helmAdvice      = "path is for plain manifests: write `chart: {path: FOLDER}` in its place"
)

// load returns the documents of all files at a path, and whether it skipped one that says nothing without its key.
func (r *Reader) load(at Path) (documents []document, skipped bool, err error) {
	files, err := r.find(at, 0, map[string]bool{})
	if err != nil {
		return nil, false, err
	}
	contents, errs := make([]encrypted.File, len(files)), make([]error, len(files))
	// An encrypted one waits for sops.
	parallel.Each(files, func(i int, file Path) { contents[i], errs[i] = r.ReadFile(file) })
	for i, file := range files {
		if errs[i] != nil {
			return nil, false, errs[i]
		}
		if contents[i].Unchecked && contents[i].Opaque {
			skipped = true
		} else if documents, err = r.appendDocuments(documents, file, contents[i]); err != nil {
			return nil, false, err
		}
	}
	return documents, skipped, nil
}

func (r *Reader) appendDocuments(documents []document, file Path, content encrypted.File) ([]document, error) {
	text, err := asUTF8(file, content.Plain)
	if err != nil {
		return nil, err
	}
	var standIns []document
	if content.Encrypted {
		standIns = slices.Collect(split(file.Shown, content.StandIn))
	}
	for doc := range split(file.Shown, text) {
		if content.Encrypted {
			doc.lineOnDisk, doc.standIn = content.Line, &document{}
			if len(standIns) > 0 {
				doc.standIn, standIns = &standIns[0], standIns[1:]
			}
		}
		if documents = append(documents, doc); int(r.objects.Load())+len(documents) > maxObjects {
			return nil, fmt.Errorf("%s: %w", file.Source, errTooManyObjects)
		}
	}
	return documents, nil
}

// count adds a file's size to what has been read, unless that would pass the limit.
func (r *Reader) count(at Path, size int64) error {
	if size > maxBytes-r.bytes.Load() || r.bytes.Add(size) > maxBytes {
		return at.errorf("takes the manifests past %d MiB in all, which is the limit", maxBytes>>20)
	}
	return nil
}

// find lists the manifest files at a path. Unlike fs.WalkDir it follows links, which is how folders get shared.
// Each folder is read once, however many links lead to it.
func (r *Reader) find(at Path, depth int, seen map[string]bool) ([]Path, error) {
	info, err := fs.Stat(r.FilesOf(at), at.Name)
	switch named := depth == 0; {
	case errors.Is(err, sources.ErrNotInTree): // it may be a folder of manifests
		return nil, at.Unreadable(err)
	case !named && !isManifestName(at.Name) && (err != nil || !info.IsDir()):
		return nil, nil
	case err != nil:
		return nil, at.Unreadable(err)
	case !info.IsDir() && !info.Mode().IsRegular():
		return nil, at.errorf("is not a regular file: save the manifests in one")
	case !info.IsDir():
		return []Path{at}, nil
	case depth > maxFolderDepth:
		return nil, at.errorf("is more than %d folders deep, which is the limit: name a folder further down",
			maxFolderDepth)
	}
	if at.Name, err = sources.EvalLinks(r.FilesOf(at), at.Name); err != nil {
		return nil, at.Unreadable(err)
	} else if seen[at.Name] {
		return nil, nil
	}
	seen[at.Name] = true
	entries, err := fs.ReadDir(r.FilesOf(at), at.Name)
	if err != nil {
		return nil, at.Unreadable(err)
	}
	var files []Path
	for _, entry := range entries {
		switch name := entry.Name(); {
		case strings.HasPrefix(name, "."):
		case name == "Chart.yaml":
			return nil, at.errorf("is a Helm chart, and %s", helmAdvice)
		case name == "kustomization.yaml" || name == "kustomization.yml" || name == "Kustomization":
			return nil, at.errorf("has a %s, and %s", name, kustomizeAdvice)
		default:
			found, err := r.find(Path{Name: path.Join(at.Name, name), Shown: path.Join(at.Shown, name),
				Source: at.Source, Files: at.Files}, depth+1, seen)
			if err != nil {
				return nil, err
			}
			files = append(files, found...)
		}
	}
	return files, nil
}

func isManifestName(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
}

// ReadFile returns the content of any one file, decrypted if it is encrypted.
func (r *Reader) ReadFile(at Path) (encrypted.File, error) {
	data, err := r.content(at)
	if err != nil {
		return encrypted.File{}, err
	}
	if strings.Contains(strings.ToLower(path.Base(at.Shown)), ".sops.") && IsEmpty(data) {
		return encrypted.File{}, at.errorf("is empty, but its name says that it holds encrypted values: restore it. " +
			"A command such as `sops encrypt FILE >FILE` empties its own input")
	}
	if at.Foreign {
		return open(at, data, encrypted.Decrypter{})
	}
	return open(at, data, r.Decrypt)
}

// IsEmpty reports whether a file has nothing but blank lines, comments and document separators.
func IsEmpty(data []byte) bool {
	text, err := asUTF8(Path{}, data)
	for range split("", text) {
		return false
	}
	return err == nil
}

func open(at Path, data []byte, decrypt encrypted.Decrypter) (encrypted.File, error) {
	text, err := asUTF8(at, data)
	if err != nil {
		return encrypted.File{}, err
	}
	file, err := decrypt.Open(at.Shown, text)
	if err != nil {
		return file, at.errorf("%w", err)
	}
	if !file.Encrypted {
		file.Plain, file.StandIn = data, data // it need not be text
	}
	return file, nil
}

func (r *Reader) content(at Path) ([]byte, error) {
	// Opening a named pipe would wait for its writer.
	if info, err := fs.Stat(r.FilesOf(at), at.Name); err == nil && !info.Mode().IsRegular() {
		return nil, at.errorf("is not a regular file: give the path of one")
	}
	file, err := r.FilesOf(at).Open(at.Name)
	if err != nil {
		return nil, at.Unreadable(err)
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, at.Unreadable(err)
	}
	if err := r.count(at, info.Size()); err != nil {
		return nil, err
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(file, data); err != nil {
		return nil, at.Unreadable(err)
	}
	return data, nil
}

// asUTF8 converts text from UTF-16, if a byte order mark says that it is in that.
func asUTF8(at Path, data []byte) (_ []byte, err error) {
	if len(data) == 0 || data[0] < 0xFE {
		return data, nil // decoding UTF-8 would hide its errors, and copy the file
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return nil, at.Unreadable(err)
	}
	return data, nil
}

func (p Path) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s %w", p.Source, p.Shown, fmt.Errorf(format, args...))
}

// Unreadable explains an error of the file system.
func (p Path) Unreadable(err error) error {
	if errors.Is(err, fs.ErrNotExist) && p.Files != nil {
		return p.errorf("does not exist in that commit: the path is relative to the repository's top folder")
	}
	if errors.Is(err, fs.ErrNotExist) {
		return p.errorf("does not exist: a manifest's path is relative to the spec's folder")
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return p.errorf("cannot be read: %w", err)
}
