// Package outfile writes the files that commands produce: whole or not at all, and never over someone else's.
package outfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// ErrTaken is wrapped by the error about a place that holds something else.
var ErrTaken = errors.New("it is left as it is")

// File is a file to be written.
type File struct {
	Path string
	Data []byte
	// Private keeps other users from reading it.
	Private bool
	// Ours reports whether the content that is at Path now may be replaced.
	Ours func(existing []byte) bool
}

// Write checks that every file may be written, and then replaces each in one step. It makes missing folders.
func Write(files ...File) error {
	for _, file := range files {
		if err := file.Check(); err != nil {
			return err
		}
	}
	for _, file := range files {
		if err := file.write(); err != nil {
			return fmt.Errorf("writing %s: %w", file.Path, err)
		}
	}
	return nil
}

// Check reports why the file must not be written, if that is so. An empty file, as mktemp leaves, may be replaced.
func (f File) Check() error {
	info, err := os.Lstat(f.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file, so %w", f.Path, ErrTaken)
	}
	existing, err := os.ReadFile(f.Path)
	if err == nil && len(existing) > 0 && !f.Ours(existing) {
		return fmt.Errorf("%s exists and is not an earlier output of this kind, so %w", f.Path, ErrTaken)
	}
	return err
}

func (f File) write() error {
	dir := filepath.Dir(f.Path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	temp, err := os.CreateTemp(dir, ".clusterctl-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }() // it is gone already, unless something failed
	_, err = temp.Write(f.Data)
	if !f.Private {
		err = errors.Join(err, temp.Chmod(0o644))
	}
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), f.Path)
}
