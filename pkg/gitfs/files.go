// Package gitfs gives the files of a git repository as an [fs.FS]: those of its working tree, or those of a commit. It
// changes nothing in the repository.
//
// Both are rooted at /, with the repository where it is on disk, so a path means the same in either.
package gitfs

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/model/sources"
)

// ErrOutside is wrapped by the error about a path that leads out of the repository, or into its .git folder.
var ErrOutside = errors.New("it is outside the repository's files")

// mounted is a tree in its place on disk. It follows links itself, one at a time, so it knows where each leads.
type mounted struct{ unresolved }

// unresolved takes names that lead through no link.
type unresolved struct {
	// top is the repository's folder, as a name in the file system.
	top  string
	tree fs.FS
	// confined refuses all that is not in the tree.
	confined bool
}

// locate returns the file system that has a name, and the name in it. A confined one shows of the folders above the
// repository only that they are folders.
func (u unresolved) locate(op, name string) (fs.FS, string, error) {
	inside, isInside := strings.CutPrefix(path.Join("/", name)+"/", strings.TrimSuffix(path.Join("/", u.top), "/")+"/")
	// A checkout's .git holds the token of a CI job.
	isGit := slices.ContainsFunc(strings.Split(inside, "/"), func(part string) bool {
		return strings.EqualFold(part, ".git")
	})
	isAbove := name == "." || strings.HasPrefix(u.top, name+"/")
	switch {
	case isInside && !isGit:
		return u.tree, path.Join(".", inside), nil
	case !u.confined || isAbove && op == "lstat":
		return os.DirFS("/"), name, nil
	}
	return nil, "", &fs.PathError{Op: op, Path: name, Err: ErrOutside}
}

func (u unresolved) Open(name string) (fs.File, error) { return at(u, "open", name, fs.FS.Open) }

func (u unresolved) Lstat(name string) (fs.FileInfo, error) { return at(u, "lstat", name, fs.Lstat) }

func (u unresolved) ReadLink(name string) (string, error) {
	return at(u, "readlink", name, fs.ReadLink)
}

func at[T any](u unresolved, op, name string, do func(fs.FS, string) (T, error)) (none T, err error) {
	files, name, err := u.locate(op, name)
	if err != nil {
		return none, err
	}
	return do(files, name)
}

// follow is at for the file that a name leads to.
func follow[T any](m mounted, op, name string, do func(fs.FS, string) (T, error)) (none T, err error) {
	if name, err = sources.EvalLinks(m.unresolved, name); err != nil {
		return none, err
	}
	return at(m.unresolved, op, name, do)
}

// beside follows the links of a name's folder only.
func beside[T any](m mounted, op, name string, do func(fs.FS, string) (T, error)) (none T, err error) {
	dir, err := sources.EvalLinks(m.unresolved, path.Dir(name))
	if err != nil {
		return none, err
	}
	return at(m.unresolved, op, path.Join(dir, path.Base(name)), do)
}

func (m mounted) Open(name string) (fs.File, error) { return follow(m, "open", name, fs.FS.Open) }
func (m mounted) ReadDir(name string) ([]fs.DirEntry, error) {
	return follow(m, "open", name, fs.ReadDir)
}
func (m mounted) Stat(name string) (fs.FileInfo, error)  { return follow(m, "lstat", name, fs.Lstat) }
func (m mounted) Lstat(name string) (fs.FileInfo, error) { return beside(m, "lstat", name, fs.Lstat) }
func (m mounted) ReadLink(name string) (string, error) {
	return beside(m, "readlink", name, fs.ReadLink)
}
