// Package kustomize reads a kustomization with kustomize's own library, as `kustomize build` does.
//
// The library has no switch for the network, for its warnings or to cancel it. So each file is inspected, and if need
// be restated, as the library asks for it. Remotes are fetched for it, and it sees them as files on disk.
package kustomize

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/clusterctl/clusterctl/model/internal/encrypted"
	"github.com/clusterctl/clusterctl/model/internal/helm/chart"
	"github.com/clusterctl/clusterctl/model/internal/reader"
	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/tasks/kube/cache"
	"github.com/clusterctl/clusterctl/upup/nested"
	"github.com/clusterctl/clusterctl/upup/parallel"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// Remotes gives what a kustomization names by an address.
type Remotes struct {
	// Fetch returns a file or a chart's archive, and Tree the files of a git repository.
	Fetch func(context.Context, sources.Remote) ([]byte, error)
	Tree  func(context.Context, sources.Remote) (fs.FS, error)
	// Cache, if set, has the builds of earlier runs, under the addon's name.
	Cache *cache.Cache
	Addon string
}

// ErrRestricted follows kustomize's error about a file outside the kustomization's folder.
var ErrRestricted = errors.New("move the file, or add `loadRestrictions: none` to the entry")

// Build is [Read] for the objects as the library gives them.
func Build(ctx context.Context, r *reader.Reader, at reader.Path, from Remotes) ([]reader.Built, error) {
	s, err := newSource(r, at, from)
	if err == nil {
		err = s.fetchAll(ctx)
	}
	if err != nil {
		return nil, err
	}
	return s.build(ctx, func(file encrypted.File) []byte { return file.Plain })
}

// Read returns the objects of the kustomization in a folder.
func Read(ctx context.Context, r *reader.Reader, at reader.Path, from Remotes) ([]reader.Object, error) {
	s, err := newSource(r, at, from)
	if err == nil {
		// Only one build runs at a time, and none is to wait for another's downloads.
		err = s.fetchAll(ctx)
	}
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	if b, found := s.fromCache(ctx); found {
		return s.objectsOf(b)
	}
	built, err := s.build(ctx, func(file encrypted.File) []byte { return file.Plain })
	if ctx.Err() != nil {
		return nil, context.Cause(ctx) // the library may still be using s
	}
	if s.opaque && !s.failed {
		r.Decrypt.Skip(fmt.Sprintf(
			"the kustomization %s was not checked: even the kinds or names of its objects are encrypted", at.Shown))
		return nil, nil
	}
	if err == nil && s.varies {
		if err := s.checkRepeatable(ctx, built); err != nil {
			return nil, err
		}
	}
	b, maskedErr := builds{Plain: built, Encrypted: s.encrypted}, err
	if s.encrypted {
		b.Masked, maskedErr = s.build(ctx, func(file encrypted.File) []byte { return file.StandIn })
	}
	switch {
	case err != nil && maskedErr == nil:
		return nil, s.errorf("%w", errWithheld)
	case err != nil, ctx.Err() != nil:
		return nil, cmp.Or(context.Cause(ctx), maskedErr)
	}
	s.toCache(b)
	return s.objectsOf(b)
}

func (s *source) objectsOf(b builds) ([]reader.Object, error) {
	objects, err := s.reader.ReadBuilt(s.at, b.Plain)
	if !b.Encrypted {
		return objects, err
	}
	// Without them all values count.
	standIns, maskedErr := (&reader.Reader{Minor: s.reader.Minor}).ReadBuilt(s.at.Masked(), b.Masked)
	reader.MarkSensitive(objects, standIns)
	return objects, reader.HideReference(err, maskedErr)
}

// checkRepeatable refuses random values and times from helmCharts, unless the kustomization has replaced them. They
// would change a password in every run.
func (s *source) checkRepeatable(ctx context.Context, built []reader.Built) error {
	again, err := s.build(ctx, func(file encrypted.File) []byte { return file.Plain })
	if err != nil {
		return cmp.Or(context.Cause(ctx), s.errorf("one of its helmCharts renders only some of the time"))
	}
	var varying []string
	for _, object := range built {
		if !slices.ContainsFunc(again, func(other reader.Built) bool { return bytes.Equal(object.JSON, other.JSON) }) {
			var content map[string]any
			_ = json.Unmarshal(object.JSON, &content) // It has just been made from a mapping.
			varying = append(varying, nested.String(content, "kind")+" "+nested.String(content, "metadata", "name"))
		}
	}
	if len(varying) == 0 {
		return nil
	}
	return s.errorf("one of its helmCharts puts a random value or the time into %s, which would change in every run: "+
		"set that value, or make the chart an entry of spec.manifests, where generated values are kept",
		printable.List(varying, 5))
}

var errWithheld = errors.New("it fails only with its decrypted values, which the cause may quote: " +
	"decrypt a copy in a safe place, and run `kustomize build` there")

// source is one kustomization, and the files that its builds have read so far.
type source struct {
	reader *reader.Reader
	at     reader.Path
	root   string // absolute and without links, as all paths here are
	files  map[string]encrypted.File

	from         Remotes
	repositories []repository
	charts       parallel.Memo[[2]any, *chart.Files]
	renders      int
	varies       bool              // one of its helmCharts renders differently each time
	downloads    map[string]string // the address of each file that came from one

	// questions has what the builds have asked, in order. They are noted only while asked is not nil.
	questions []question
	asked     map[question]bool

	failed    bool // we refused a file, or could not read it
	encrypted bool
	opaque    bool // for want of a key, it is not known which objects a file holds
}

func newSource(r *reader.Reader, at reader.Path, from Remotes) (*source, error) {
	root, err := sources.EvalLinks(r.FilesOf(at), at.Name)
	if err != nil {
		return nil, at.Unreadable(err)
	}
	return &source{reader: r, at: at, root: path.Join("/", root), files: map[string]encrypted.File{}, from: from,
		downloads: map[string]string{}}, nil
}

// resolve follows the links in a path. They never lead out of a repository.
func (s *source) resolve(name string) (string, error) {
	if s.note(verbResolve, name); s.downloads[name] != "" {
		return name, nil
	}
	top, _, _ := s.repositoryOf(name)
	at := s.locate(name)
	resolved, err := sources.EvalLinks(s.reader.FilesOf(at), at.Name)
	return path.Join("/", top, resolved), err
}

func (s *source) isDir(name string) bool {
	s.note(verbStat, name)
	at := s.locate(name)
	info, err := fs.Stat(s.reader.FilesOf(at), at.Name)
	return err == nil && info.IsDir()
}

func (s *source) read(name string) (file encrypted.File, err error) {
	s.note(verbRead, name)
	file, known := s.files[name]
	if !known {
		if file, err = s.reader.ReadFile(s.locate(name)); err == nil {
			s.files[name] = file
		}
	}
	return file, err
}

func (s *source) locate(name string) reader.Path {
	if address := s.downloads[name]; address != "" {
		return reader.Path{Shown: address, Source: s.at.Source}
	}
	if top, inside, r := s.repositoryOf(name); top != "" {
		return reader.Path{Name: path.Join(".", inside), Shown: public(r.remote.Git) + "//" + inside,
			Source: s.at.Source, Files: r.files, Foreign: true}
	}
	return reader.Path{Name: path.Join(".", name), Shown: path.Join(s.at.Shown, s.relative(name)),
		Source: s.at.Source, Files: s.at.Files}
}

func (s *source) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: kustomization %s: %w", s.at.Source, s.at.Shown, fmt.Errorf(format, args...))
}
