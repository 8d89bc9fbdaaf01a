package sources

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The modes that git gives the entries of a tree, other than those of regular files.
const (
	linkMode      = "120000"
	submoduleMode = "160000"
)

// ErrNotInTree is wrapped by the error about a path that a git commit has, but whose content is not part of it.
var ErrNotInTree = errors.New("its content is not in the repository")

// AppendEntry adds a file to a packed tree, which is what Fetch returns for a git commit. Lock files hold the SHA-256
// of these bytes, so the format never changes: for each entry of `git ls-tree -r`, in that order, "MODE SIZE PATH", a
// zero byte and the content.
func AppendEntry(packed []byte, mode, name string, content []byte) []byte {
	return append(fmt.Appendf(packed, "%s %d %s\x00", mode, len(content), name), content...)
}

// OpenTree returns the files of a packed tree. They share its bytes, and no link leads out of them.
func OpenTree(packed []byte) (fs.FS, error) {
	t := tree{".": {name: ".", mode: fs.ModeDir}}
	for len(packed) > 0 {
		header, rest, _ := bytes.Cut(packed, []byte{0})
		mode, fields, _ := strings.Cut(string(header), " ")
		digits, name, _ := strings.Cut(fields, " ")
		size, err := strconv.Atoi(digits)
		if err != nil || size < 0 || size > len(rest) {
			return nil, errors.New("the repository's files are damaged")
		}
		file := &treeEntry{data: rest[:size:size], mode: map[string]fs.FileMode{
			linkMode: fs.ModeSymlink, submoduleMode: fs.ModeIrregular,
		}[mode]}
		if !fs.ValidPath(name) || !t.add(name, file) {
			return nil, fmt.Errorf("the repository has a path that no checkout could have: %q", name)
		}
		packed = rest[size:]
	}
	return t, nil
}

type tree map[string]*treeEntry

func (t tree) add(name string, entry *treeEntry) bool {
	dir := path.Dir(name)
	if t[name] != nil || t[dir] == nil && !t.add(dir, &treeEntry{mode: fs.ModeDir}) || !t[dir].IsDir() {
		return false
	}
	entry.name, t[name], t[dir].children = path.Base(name), entry, append(t[dir].children, entry)
	return true
}

// find returns the entry at a path and, if that is a link, the one that it leads to.
func (t tree) find(name string) (own, target *treeEntry, err error) {
	fail := func(cause error) (_, _ *treeEntry, _ error) {
		return nil, nil, &fs.PathError{Op: "open", Path: name, Err: cause}
	}
	at, rest := ".", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(at, rest[0])
		entry := t[next]
		if rest = rest[1:]; len(rest) == 0 && own == nil {
			own = entry
		}
		switch {
		case next == "..", entry != nil && entry.mode == fs.ModeSymlink && path.IsAbs(string(entry.data)):
			return fail(fmt.Errorf("it is a link that leads elsewhere, so %w", ErrNotInTree))
		case entry == nil:
			return fail(fs.ErrNotExist)
		case entry.mode == fs.ModeIrregular:
			return fail(fmt.Errorf("%s is a submodule, so %w: name the submodule's own repository", next, ErrNotInTree))
		case entry.mode != fs.ModeSymlink:
			at = next
		case links == maxLinks:
			return fail(errTooManyLinks)
		default:
			links, rest = links+1, slices.Concat(strings.Split(string(entry.data), "/"), rest)
		}
	}
	return own, t[at], nil
}

func (t tree) Open(name string) (fs.File, error) {
	_, entry, err := t.find(name)
	if err != nil {
		return nil, err
	}
	return treeFile{entry, bytes.NewReader(entry.data)}, nil
}

func (t tree) ReadDir(name string) ([]fs.DirEntry, error) {
	_, entry, err := t.find(name)
	if err != nil {
		return nil, err
	}
	return slices.SortedFunc(slices.Values(entry.children), func(a, b fs.DirEntry) int {
		return cmp.Compare(a.Name(), b.Name())
	}), nil
}

func (t tree) Lstat(name string) (fs.FileInfo, error) {
	entry, _, err := t.find(name)
	if err != nil {
		return nil, err
	}
	return entry, nil
}

func (t tree) ReadLink(name string) (string, error) {
	entry, _, err := t.find(name)
	if err != nil {
		return "", err
	}
	return string(entry.data), nil
}

// treeEntry is both an [fs.FileInfo] and an [fs.DirEntry].
type treeEntry struct {
	name     string
	mode     fs.FileMode
	data     []byte
	children []fs.DirEntry
}

func (e *treeEntry) Name() string               { return e.name }
func (e *treeEntry) Size() int64                { return int64(len(e.data)) }
func (e *treeEntry) Mode() fs.FileMode          { return e.mode }
func (e *treeEntry) Type() fs.FileMode          { return e.mode }
func (e *treeEntry) IsDir() bool                { return e.mode.IsDir() }
func (e *treeEntry) ModTime() time.Time         { return time.Time{} }
func (e *treeEntry) Sys() any                   { return nil }
func (e *treeEntry) Info() (fs.FileInfo, error) { return e, nil }

type treeFile struct {
	entry *treeEntry
	*bytes.Reader
}

func (f treeFile) Stat() (fs.FileInfo, error) { return f.entry, nil }
func (f treeFile) Close() error               { return nil }
