package tree

import (
	"bytes"
	"errors"
	"io/fs"
	"strings"
	"testing/fstest"

	"github.com/clusterctl/clusterctl/upup/nested"
)

// Overlay is a file system with some files that exist only in memory.
type Overlay struct {
	Base  fs.FS
	Added fstest.MapFS
}

func (o Overlay) holder(name string) fs.FS {
	if o.Added[name] != nil {
		return o.Added
	}
	if _, err := fs.Lstat(o.Base, name); errors.Is(err, fs.ErrNotExist) {
		return o.Added // It makes up the folders on the way to its files.
	}
	return o.Base
}

func (o Overlay) Open(name string) (fs.File, error)      { return o.holder(name).Open(name) }
func (o Overlay) Stat(name string) (fs.FileInfo, error)  { return fs.Stat(o.holder(name), name) }
func (o Overlay) Lstat(name string) (fs.FileInfo, error) { return fs.Lstat(o.holder(name), name) }
func (o Overlay) ReadLink(name string) (string, error)   { return fs.ReadLink(o.holder(name), name) }

// An encrypted value gets another start here. A build then takes its file for a plain one, so it needs no key, and the
// objects show where the encrypted values went.
const (
	encryptedStart = "ENC[AES256_GCM,"
	markedStart    = "ENC[CIPHERTEXT,"
)

func mark(data []byte) []byte {
	return bytes.ReplaceAll(data, []byte(encryptedStart), []byte(markedStart))
}

// Encrypted reports whether a part of an object holds a value that SOPS has encrypted.
func Encrypted(content any) (found bool) {
	nested.Each(content, func(text string) { found = found || strings.Contains(text, markedStart) })
	return found
}

// marked hands a build its files with their encrypted values marked, and notes each.
type marked struct {
	Overlay
	tree   *Tree
	inputs map[string]string
}

func (m *marked) Open(name string) (fs.File, error) {
	if info, err := m.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() > maxFile {
		return m.Overlay.Open(name)
	}
	data, err := fs.ReadFile(m.Overlay, name)
	if err != nil {
		return nil, err
	}
	data = mark(data)
	m.inputs[string(data)] = m.tree.Rel(".", "/"+name)
	return fstest.MapFS{name: {Data: data}}.Open(name)
}
