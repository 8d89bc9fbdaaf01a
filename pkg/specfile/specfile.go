// Package specfile reads the file of a spec or a fleet, and holds what a spec is loaded with.
package specfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/model/yamlfile"
)

// File is a spec or a fleet that is not parsed yet.
type File struct {
	// Name is for messages. Path is empty unless it is a file that can be read again.
	Name, Path string
	// Dir is where its paths start: absolute, and without links, so that ../ means what it does to the shell.
	Dir  string
	Data []byte

	// files is nil unless the file comes from [OpenIn].
	files fs.FS
}

// Files returns what the file's paths lead into. It is rooted at /, because a path may be absolute or lead out of the
// file's folder.
func (f File) Files() fs.FS {
	if f.files == nil {
		return os.DirFS("/")
	}
	return f.files
}

// OpenIn is [Open] for an absolute path in other files than those on disk. Messages call the file name.
func OpenIn(files fs.FS, name, path string) (File, error) {
	folder, base := filepath.Split(path[1:])
	dir, err := sources.EvalLinks(files, folder)
	var info fs.FileInfo
	if err == nil {
		info, err = fs.Stat(files, filepath.Join(dir, base))
	}
	if err != nil {
		return File{}, fmt.Errorf("%s cannot be read: %w", name, cmp.Or(errors.Unwrap(err), err))
	} else if !info.Mode().IsRegular() { // Opening a named pipe would wait for its writer.
		return File{}, fmt.Errorf("%s is not a regular file", name)
	}
	file, err := files.Open(filepath.Join(dir, base))
	if err != nil {
		return File{}, fmt.Errorf("%s cannot be read: %w", name, cmp.Or(errors.Unwrap(err), err))
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, yamlfile.MaxBytes+1))
	return File{Name: name, Path: path, Dir: filepath.Join("/", dir), Data: data, files: files}, err
}

// Open reads the file at path.
func Open(path string) (File, error) {
	file, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || path == "/dev/stdin" {
		return Read(path, file)
	}
	return read(path, path, file)
}

// Open reads a file that this one names.
func (f File) Open(written string) (File, error) {
	name, path := written, written
	if !filepath.IsAbs(written) {
		name, path = filepath.Join(filepath.Dir(f.Name), written), f.Dir+"/"+written
	}
	return OpenIn(f.Files(), name, path)
}

// Read is [Open] for what is in no file. Its paths start from the current folder.
func Read(name string, input io.Reader) (File, error) { return read(name, "", input) }

func read(name, path string, input io.Reader) (File, error) {
	data, err := io.ReadAll(io.LimitReader(input, yamlfile.MaxBytes+1))
	if err != nil {
		return File{}, err
	}
	dir, err := folderOf(path)
	if err != nil {
		return File{}, fmt.Errorf("finding the folder of %s: %w", name, err)
	}
	return File{Name: name, Path: path, Dir: dir, Data: data}, nil
}

func folderOf(path string) (string, error) {
	dir, _ := filepath.Split(path)
	if !filepath.IsAbs(dir) {
		current, err := os.Getwd()
		if err != nil {
			return "", err
		}
		dir = current + "/" + dir // Join would resolve .. before the links
	}
	return filepath.EvalSymlinks(dir)
}

// Mistakes puts a heading before several errors, so that each starts its own with its file and line.
func Mistakes(heading string, err error) error {
	if err != nil && strings.Contains(err.Error(), "\n") {
		return fmt.Errorf("%s:\n%w", heading, err)
	}
	return err
}
