package gitfs

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Commit is the files of one commit, exactly as they were committed. A file's content is read only when it is asked
// for, so a large repository costs no more than its list of names.
type Commit struct {
	ID    string
	Files fs.FS

	entries map[string]*entry
	readers []*blobReader
}

// Close ends the programs that read the files.
func (c *Commit) Close() {
	for _, reader := range c.readers {
		reader.close()
	}
}

// add lists a commit of the repository at checkout, and puts its files into the folder dir.
func (c *Commit) add(ctx context.Context, checkout, dir, id string) error {
	listed, err := output(git(ctx, checkout, "ls-tree", "-r", "-t", "-l", "-z", "--full-tree", id))
	if err != nil {
		return err
	}
	reader := &blobReader{cmd: git(ctx, checkout, "cat-file", "--batch")}
	c.readers = append(c.readers, reader)
	for line := range strings.FieldsFuncSeq(string(listed), func(r rune) bool { return r == 0 }) {
		details, written, _ := strings.Cut(line, "\t")
		fields, name := strings.Fields(details), path.Join(dir, written)
		parent := c.entries[path.Dir(name)]
		if len(fields) != 4 || !fs.ValidPath(written) || parent == nil || c.entries[name] != nil {
			return fmt.Errorf("the commit has a path that no checkout could have: %q", written)
		}
		e := &entry{name: path.Base(name), id: fields[2], reader: reader}
		e.size, _ = strconv.ParseInt(fields[3], 10, 64) // A folder's is a dash.
		c.entries[name], parent.children = e, append(parent.children, e)
		switch fields[0] {
		case "040000":
			e.mode = fs.ModeDir
		case "120000":
			e.mode = fs.ModeSymlink
		case "160000":
			e.mode = fs.ModeDir
			if !isCheckout(filepath.Join(checkout, written)) || c.add(ctx, filepath.Join(checkout, written), name,
				e.id) != nil {
				e.err = fmt.Errorf("the submodule %s is not checked out, or lacks the commit %s: fetch it", name, e.id)
			}
		}
	}
	return nil
}

// isCheckout reports whether a folder holds a repository, and no link leads to it.
func isCheckout(dir string) bool {
	resolved, _ := filepath.EvalSymlinks(dir)
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil && resolved == dir
}

// tree takes names that lead through no link.
type tree struct{ *Commit }

func (t tree) find(name string) (*entry, error) {
	e, parent := t.entries[name], t.entries[path.Dir(name)]
	switch {
	case e != nil:
		return e, nil
	case parent != nil && parent.err != nil:
		return nil, &fs.PathError{Op: "open", Path: name, Err: parent.err}
	}
	return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
}

func (t tree) Lstat(name string) (fs.FileInfo, error) {
	e, err := t.find(name)
	if err != nil {
		return nil, err
	}
	return e, nil
}

func (t tree) Open(name string) (fs.File, error) {
	e, err := t.find(name)
	if err != nil {
		return nil, err
	}
	var content []byte
	if !e.IsDir() {
		if content, err = e.reader.read(e); err != nil {
			return nil, &fs.PathError{Op: "open", Path: name, Err: err}
		}
	}
	return file{e, bytes.NewReader(content)}, nil
}

func (t tree) ReadLink(name string) (string, error) {
	target, err := fs.ReadFile(t, name)
	return string(target), err
}

func (t tree) ReadDir(name string) ([]fs.DirEntry, error) {
	e, err := t.find(name)
	if err != nil {
		return nil, err
	}
	return slices.SortedFunc(slices.Values(e.children), func(a, b fs.DirEntry) int {
		return strings.Compare(a.Name(), b.Name())
	}), e.err
}

// entry is both an [fs.FileInfo] and an [fs.DirEntry].
type entry struct {
	name, id string
	mode     fs.FileMode
	size     int64
	children []fs.DirEntry
	reader   *blobReader
	// err says why a submodule's files are missing.
	err error
}

func (e *entry) Name() string               { return e.name }
func (e *entry) Size() int64                { return e.size }
func (e *entry) Mode() fs.FileMode          { return e.mode }
func (e *entry) Type() fs.FileMode          { return e.mode }
func (e *entry) IsDir() bool                { return e.mode.IsDir() }
func (e *entry) ModTime() time.Time         { return time.Time{} }
func (e *entry) Sys() any                   { return nil }
func (e *entry) Info() (fs.FileInfo, error) { return e, nil }

type file struct {
	entry *entry
	*bytes.Reader
}

func (f file) Stat() (fs.FileInfo, error) { return f.entry, nil }
func (f file) Close() error               { return nil }

// maxFile is more than any file that a spec may name.
const maxFile = 256 << 20

// blobReader asks one git process for file after file. It starts that for the first.
type blobReader struct {
	mu      sync.Mutex
	cmd     *exec.Cmd
	names   io.WriteCloser
	answers *bufio.Reader
}

func (b *blobReader) read(e *entry) ([]byte, error) {
	if e.size > maxFile {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxFile>>20)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.start(); err != nil {
		return nil, err
	}
	// The answer is a line about the file, its content, and a line break.
	_, _ = fmt.Fprintln(b.names, e.id) // If git has ended, no answer comes.
	if header, _ := b.answers.ReadString('\n'); header != fmt.Sprintf("%s blob %d\n", e.id, e.size) {
		return nil, errors.New("git does not have its content: if this is a partial clone, make a whole one")
	}
	content := make([]byte, e.size+1)
	_, err := io.ReadFull(b.answers, content)
	return content[:e.size], err
}

func (b *blobReader) start() (err error) {
	if b.cmd.Process != nil {
		return nil
	}
	if b.names, err = b.cmd.StdinPipe(); err != nil {
		return err
	}
	answers, err := b.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	b.answers = bufio.NewReader(answers)
	return b.cmd.Start()
}

func (b *blobReader) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.cmd.Process != nil {
		_ = b.names.Close() // That ends git, and all that was asked has been answered.
		_ = b.cmd.Wait()
	}
}
