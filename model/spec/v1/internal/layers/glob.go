package layers

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/model/sources"
)

// maxListed ends a pattern such as /**/x.yaml, which would search a whole disk.
const maxListed = 100_000

// glob returns the sorted paths of the files that match a pattern, written as the layer would write them. Unlike
// fs.Glob it knows **, skips hidden names as a shell does, and fails at a folder that it cannot read: a layer that
// went missing unnoticed would have its addons deleted.
func glob(files fs.FS, from layer, pattern string) ([]string, error) {
	if _, err := path.Match(pattern, ""); err != nil {
		return nil, errors.New("is not a valid pattern: close each [ with a ]")
	}
	g := globber{files: files, from: from}
	if err := g.match("", strings.Split(pattern, "/")); err != nil {
		return nil, err
	}
	if len(g.matches) == 0 {
		return nil, fmt.Errorf("%s matches no file: correct it, or remove it", pattern)
	}
	return slices.Compact(slices.Sorted(slices.Values(g.matches))), nil
}

type globber struct {
	files   fs.FS
	from    layer
	matches []string
	listed  int
}

// match looks for the rest of a pattern at a path, which is empty or ends with a slash.
func (g *globber) match(at string, rest []string) error {
	written := at
	if len(at) > 1 {
		written = at[:len(at)-1]
	}
	name, err := sources.EvalLinks(g.files, g.from.absolute(written))
	var info fs.FileInfo
	if err == nil {
		info, err = fs.Stat(g.files, name)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("%s cannot be read: %w", written, cmp.Or(errors.Unwrap(err), err))
	case len(rest) == 0 && !info.IsDir():
		g.matches = append(g.matches, written)
		return nil
	case len(rest) == 0 || !info.IsDir():
		return nil
	case !strings.ContainsAny(rest[0], `*?[\`):
		return g.match(at+rest[0]+"/", rest[1:])
	}
	entries, err := fs.ReadDir(g.files, name)
	if err != nil {
		return fmt.Errorf("%s cannot be read: %w", cmp.Or(written, "."), cmp.Or(errors.Unwrap(err), err))
	}
	if g.listed += len(entries); g.listed > maxListed {
		return fmt.Errorf("searches more than %d files, which is the limit: name a folder further down", maxListed)
	}
	if rest[0] == "**" {
		err = g.match(at, rest[1:])
	}
	for _, entry := range entries {
		switch matches, _ := path.Match(rest[0], entry.Name()); {
		case err != nil, !matches, strings.HasPrefix(entry.Name(), ".") && !strings.HasPrefix(rest[0], "."):
		case rest[0] != "**":
			err = g.match(at+entry.Name()+"/", rest[1:])
		case entry.IsDir():
			err = g.match(at+entry.Name()+"/", rest)
		}
	}
	return err
}
