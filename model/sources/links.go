package sources

import (
	"errors"
	"io/fs"
	"path"
	"strings"
)

// maxLinks is the most links that one path may lead through, as on Linux.
const maxLinks = 40

var errTooManyLinks = errors.New("too many levels of symbolic links")

// Join returns the clean, absolute form of a path that was written in a file of the folder dir.
func Join(dir, written string) string {
	if path.IsAbs(written) {
		dir = ""
	}
	return path.Join("/", dir, written)
}

// EvalLinks returns the name of a file or folder that leads through no symbolic link.
func EvalLinks(files fs.FS, name string) (string, error) {
	resolved, rest := ".", name
	for links := 0; rest != ""; {
		var element string
		element, rest, _ = strings.Cut(rest, "/")
		next := path.Join(".", path.Join("/", resolved, element)) // above the root is the root
		info, err := fs.Lstat(files, next)
		if err != nil {
			return "", err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			resolved = next
			continue
		}
		if links++; links > maxLinks {
			return "", &fs.PathError{Op: "open", Path: name, Err: errTooManyLinks}
		}
		target, err := fs.ReadLink(files, next)
		if err != nil {
			return "", err
		}
		if rest = target + "/" + rest; path.IsAbs(target) {
			resolved = "."
		}
	}
	return resolved, nil
}
