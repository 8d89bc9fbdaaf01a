package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/clusterctl/clusterctl/model/internal/encrypted"
	"github.com/clusterctl/clusterctl/model/internal/helm/release"
	"github.com/clusterctl/clusterctl/model/internal/kustomize"
	"github.com/clusterctl/clusterctl/model/internal/reader"
	"github.com/clusterctl/clusterctl/model/sources"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/cache"
)

// entry is one of spec.manifests, and what came of reading it.
type entry struct {
	v1.Manifest
	*build
	index  int
	field  string
	reader *reader.Reader // shared by all entries, for its limits
	// standIns is the entry with stand-ins for its sensitive variables.
	standIns   *v1.Manifest
	repository fs.FS // nil without git
	// valuesFrom is nil until the sources have been looked for.
	valuesFrom []sourceOfValues
	// sensitiveTexts are those of the chart's values that sensitive variables have gone into.
	sensitiveTexts []string

	manifests []*kube.Manifest
	extra     []*kube.Manifest // override adds them to the manifests
	err       error
	release   *release.Release // a chart that is loaded
	unchecked bool             // its values have stand-ins, for want of a key
}

func (b *build) entries(ctx context.Context) []*entry {
	shared := b.newReader(ctx)
	entries := make([]*entry, len(b.cluster.Spec.Manifests))
	for i := range entries {
		entries[i] = b.entry(i, shared)
	}
	return entries
}

func (b *build) newReader(ctx context.Context) *reader.Reader {
	return &reader.Reader{Files: b.from.Files, Minor: b.cluster.Spec.Kubernetes.Minor(),
		Decrypt: encrypted.NewDecrypter(ctx, b.from), Parsed: b.from.Parsed}
}

func (b *build) entry(index int, shared *reader.Reader) *entry {
	return &entry{
		Manifest: b.cluster.Spec.Manifests[index], standIns: &cmp.Or(b.masked, b.cluster).Spec.Manifests[index],
		build: b, index: index, field: fmt.Sprintf("spec.manifests[%d]", index), reader: shared,
	}
}

// read returns the objects of the entry's own source, and keeps those of its extra ones. A source that cannot be read
// is an error and never an empty addon, which would be pruned.
func (e *entry) read(ctx context.Context) (objects []reader.Object, err error) {
	if e.unrevealed != nil && (e.Substitutes() || e.cluster.EntryHasSensitive(e.index)) {
		return nil, e.unrevealed
	}
	if err := e.openRepository(ctx); err != nil {
		return nil, err
	}
	switch {
	case e.Chart != nil:
		err = e.loadChart(ctx)
	case e.URL != "":
		objects, err = e.readURL(ctx)
	}
	var extra []reader.Object
	for _, part := range e.parts() {
		more, partErr := e.readPart(ctx, part)
		if err = errors.Join(err, partErr); e.Chart != nil {
			extra = append(extra, more...)
		} else {
			objects = append(objects, more...)
		}
	}
	if e.extra = e.manifestsOf(extra); err != nil {
		e.release = nil
	}
	return objects, err
}

// part is a path or a kustomization of an entry.
type part struct {
	reader.Path
	isKustomization bool
}

func (e *entry) parts() (parts []part) {
	add := func(locate func(written, field string) reader.Path, prefix, plain, kustomization string) {
		if plain != "" {
			parts = append(parts, part{Path: locate(plain, prefix+"path")})
		}
		if kustomization != "" {
			at := locate(kustomization, prefix+"kustomize")
			at.Source, at.Unrestricted = at.Source+": addon "+e.Name, e.LoadRestrictions == "none"
			parts = append(parts, part{at, true})
		}
	}
	add(e.locateOwn, "", e.Path, e.Kustomize)
	for i, extra := range e.Extra {
		add(e.locate, fmt.Sprintf("extra[%d].", i), extra.Path, extra.Kustomize)
	}
	return parts
}

func (e *entry) readPart(ctx context.Context, p part) ([]reader.Object, error) {
	if p.isKustomization {
		return kustomize.Read(ctx, e.reader, p.Path, e.remotes(e.Name))
	}
	return e.reader.Read(e.cached(ctx, p.Path))
}

func (e *entry) readURL(ctx context.Context) ([]reader.Object, error) {
	data, err := e.fetch(ctx, sources.Remote{URL: e.URL}, "url")
	if err != nil {
		return nil, err
	}
	at := e.locate("", "url")
	at.Shown, _, _ = strings.Cut(e.URL, "?") // a query may hold a token
	return e.reader.ReadBytes(e.cached(ctx, at), data)
}

// cached gives a path of plain manifests its entry in the cluster's cache, if there is one.
func (e *entry) cached(ctx context.Context, at reader.Path) reader.Path {
	if renders := e.from.Renders; renders != nil {
		key := func(digest []byte) cache.Key {
			return cache.Key{Addon: e.Name, Name: "manifests in " + at.Shown, Inputs: []any{digest}}
		}
		at.Cache = &reader.Cache{
			Get: func(digest []byte, into any) bool { return renders.Get(ctx, key(digest), into) },
			Put: func(digest []byte, value any) { renders.Put(key(digest), value) },
		}
	}
	return at
}

func (e *entry) manifestsOf(objects []reader.Object) []*kube.Manifest {
	manifests := make([]*kube.Manifest, len(objects))
	for i, object := range objects {
		manifests[i] = &kube.Manifest{
			Addon: e.Name, Object: object.Unstructured, Source: object.Source, Sensitive: object.Sensitive,
			DefaultNamespace: cmp.Or(e.Namespace, "default"), Warnings: object.Warnings, Locate: object.Locate,
		}
	}
	return release.SortHooks(manifests, e.Hooks)
}

// source returns "file:line" for one of the entry's fields.
func (e *entry) source(field string) string { return e.cluster.Source(e.field + "." + field) }

// locate finds a path on disk that one of the entry's fields gives.
func (e *entry) locate(written, field string) reader.Path {
	at := reader.Path{Name: path.Join(".", sources.Join(e.from.Dir, written)), Shown: path.Clean(written),
		Source: e.source(field), Substitute: e.cluster.Substitution(e.index)}
	if e.masked != nil && e.Substitutes() {
		at.SubstituteMasked = e.masked.Substitution(e.index)
	}
	return at
}

// locateOwn is locate for the entry's own source, which may be in a git repository.
func (e *entry) locateOwn(written, field string) reader.Path {
	at := e.locate(written, field)
	if e.repository != nil {
		at.Name, at.Files = path.Clean(written), e.repository
	}
	return at
}
