// Package specfile reads the file of a spec or a fleet, and holds what a spec is loaded with.
package specfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/clusterctl/clusterctl/model/yamlfile"
)

// File is a spec or a fleet that is not parsed yet.
type File struct {
	// Name is for messages. Path is empty unless it is a file that can be read again.
	Name, Path string
	// Dir is where its paths start: absolute, and without links, so that ../ means what it does to the shell.
	Dir  string
	Data []byte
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
	if info, err := os.Stat(path); err != nil {
		return File{}, fmt.Errorf("%s cannot be read: %w", name, errors.Unwrap(err))
	} else if !info.Mode().IsRegular() { // opening a named pipe would wait for its writer
		return File{}, fmt.Errorf("%s is not a regular file", name)
	}
	file, err := Open(path)
	file.Name = name
	return file, err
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
	return File{name, path, dir, data}, nil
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
