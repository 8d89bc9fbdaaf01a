package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/clusterctl/clusterctl/model/internal/encrypted"
	"github.com/clusterctl/clusterctl/model/internal/helm/release"
	"github.com/clusterctl/clusterctl/model/internal/kustomize"
	"github.com/clusterctl/clusterctl/model/internal/reader"
	"github.com/clusterctl/clusterctl/model/sources"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/kube"
)

// entry is one of spec.manifests, and what came of reading it.
type entry struct {
	v1.Manifest
	*build
	field  string
	reader *reader.Reader // shared by all entries, for its limits

	manifests []*kube.Manifest
	err       error
	release   *release.Release // a chart that is loaded
	unchecked bool             // its values have stand-ins, for want of a key
}

func (b *build) entries(ctx context.Context) []*entry {
	shared := &reader.Reader{Files: b.from.Files, Minor: b.cluster.Spec.Kubernetes.Minor(),
		Decrypt: encrypted.NewDecrypter(ctx, b.from), Parsed: b.from.Parsed}
	entries := make([]*entry, len(b.cluster.Spec.Manifests))
	for i, manifest := range b.cluster.Spec.Manifests {
		entries[i] = &entry{Manifest: manifest, build: b, field: fmt.Sprintf("spec.manifests[%d]", i), reader: shared}
	}
	return entries
}

// read returns the entry's objects. A source that cannot be read is an error and never an empty addon, which would
// be pruned.
func (e *entry) read(ctx context.Context) ([]reader.Object, error) {
	switch {
	case e.Chart != nil:
		return nil, e.loadChart(ctx)
	case e.Kustomize != "":
		at := e.locate(e.Kustomize, "kustomize")
		at.Source += ": addon " + e.Name
		return kustomize.Read(ctx, e.reader, at)
	case e.URL != "":
		return e.readURL(ctx)
	}
	return e.reader.Read(e.locate(e.Path, "path"))
}

func (e *entry) readURL(ctx context.Context) ([]reader.Object, error) {
	data, err := e.fetch(ctx, sources.Remote{URL: e.URL}, "url")
	if err != nil {
		return nil, err
	}
	shown, _, _ := strings.Cut(e.URL, "?") // a query may hold a token
	return e.reader.ReadBytes(reader.Path{Shown: shown, Source: e.source("url"), Substitute: e.substitute()}, data)
}

func (e *entry) manifestsOf(objects []reader.Object) []*kube.Manifest {
	manifests := make([]*kube.Manifest, len(objects))
	for i, object := range objects {
		manifests[i] = &kube.Manifest{
			Addon: e.Name, Object: object.Unstructured, Source: object.Source, Sensitive: object.Sensitive,
			DefaultNamespace: cmp.Or(e.Namespace, "default"), Warnings: object.Warnings,
		}
	}
	return release.SortHooks(manifests, e.Hooks)
}

// source returns "file:line" for one of the entry's fields.
func (e *entry) source(field string) string { return e.cluster.Source(e.field + "." + field) }

// locate finds a path that one of the entry's fields gives.
func (e *entry) locate(written, field string) reader.Path {
	return reader.Path{Name: path.Join(".", reader.Join(e.from.Dir, written)), Shown: path.Clean(written),
		Source: e.source(field), Substitute: e.substitute()}
}

func (e *entry) substitute() reader.Substitute { return e.cluster.Substitution(&e.Manifest) }

func (e *entry) fetch(ctx context.Context, remote sources.Remote, field string) (data []byte, err error) {
	if e.from.Fetch == nil {
		err = errors.New("nothing is downloaded here: check the source in, and give its path")
	} else {
		data, err = e.from.Fetch(ctx, remote)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: addon %s: %w", e.source(field), e.Name, err)
	}
	return data, nil
}
