// Package kustomize reads a kustomization with kustomize's own library, as `kustomize build` does.
//
// The library has no switch for the network, for its warnings or to cancel it. So each file is inspected, and if need
// be restated, as the library asks for it.
package kustomize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"

	"github.com/clusterctl/clusterctl/model/internal/encrypted"
	"github.com/clusterctl/clusterctl/model/internal/reader"
)

// Read returns the objects of the kustomization in a folder.
func Read(ctx context.Context, r *reader.Reader, at reader.Path) ([]reader.Object, error) {
	root, err := reader.EvalLinks(r.Files, at.Name)
	if err != nil {
		return nil, at.Unreadable(err)
	}
	s := &source{reader: r, at: at, root: path.Join("/", root), files: map[string]encrypted.File{}}
	built, err := s.build(ctx, func(file encrypted.File) []byte { return file.Plain })
	if ctx.Err() != nil {
		return nil, context.Cause(ctx) // the library may still be using s
	}
	if s.opaque && !s.failed {
		r.Decrypt.Skip(fmt.Sprintf(
			"the kustomization %s was not checked: even the kinds or names of its objects are encrypted", at.Shown))
		return nil, nil
	}
	if !s.encrypted {
		if err != nil {
			return nil, err
		}
		return r.ReadBuilt(at, built)
	}

	masked, maskedErr := s.build(ctx, func(file encrypted.File) []byte { return file.StandIn })
	switch {
	case err != nil && maskedErr == nil:
		return nil, s.errorf("%w", errWithheld)
	case err != nil, ctx.Err() != nil:
		return nil, cmp.Or(context.Cause(ctx), maskedErr)
	}
	objects, err := r.ReadBuilt(at, built)
	standIns, _ := (&reader.Reader{Minor: r.Minor}).ReadBuilt(at, masked) // without them all values count
	reader.MarkSensitive(objects, standIns)
	return objects, err
}

var errWithheld = errors.New("it fails only with its decrypted values, which the cause may quote: " +
	"decrypt a copy in a safe place, and run `kustomize build` there")

// source is one kustomization, and the files that its builds have read so far.
type source struct {
	reader *reader.Reader
	at     reader.Path
	root   string // absolute and without links, as all paths here are
	files  map[string]encrypted.File

	failed    bool // we refused a file, or could not read it
	encrypted bool
	opaque    bool // for want of a key, it is not known which objects a file holds
}

func (s *source) read(name string) (file encrypted.File, err error) {
	file, known := s.files[name]
	if !known {
		if file, err = s.reader.ReadFile(s.locate(name)); err == nil {
			s.files[name] = file
		}
	}
	return file, err
}

func (s *source) locate(name string) reader.Path {
	relative, _ := filepath.Rel(s.root, name) // both are absolute
	return reader.Path{Name: path.Join(".", name), Shown: path.Join(s.at.Shown, relative), Source: s.at.Source}
}

func (s *source) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: kustomization %s: %w", s.at.Source, s.at.Shown, fmt.Errorf(format, args...))
}
