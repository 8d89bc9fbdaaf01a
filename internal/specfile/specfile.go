// Package specfile reads the file of a spec or a fleet, and holds what a spec is loaded with.
package specfile

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/yamlfile"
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

// Mistakes puts a line before several errors, so that each starts its own with its file and line.
func Mistakes(in string, err error) error {
	if err != nil && strings.Contains(err.Error(), "\n") {
		return fmt.Errorf("the %s has several mistakes:\n%w", in, err)
	}
	return err
}
