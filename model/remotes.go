package model

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/clusterctl/clusterctl/model/internal/kustomize"
	"github.com/clusterctl/clusterctl/model/sources"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
)

// FetchRemotes asks from.Fetch for each remote source that the entry of spec.manifests with this index needs, also for
// those that only its kustomizations and its chart name. It renders nothing, and needs no key. It goes on past a
// source for which the answer is [sources.ErrOffline].
func FetchRemotes(ctx context.Context, cluster *v1.Cluster, from sources.Sources, index int) error {
	b := &build{cluster: cluster, from: from}
	e := b.entry(index, b.newReader(ctx))
	errs, parts := []error{e.openRepository(ctx)}, e.parts()
	switch {
	case errs[0] != nil: // Only the extra sources are outside the repository.
		parts = parts[len(parts)-len(e.Extra):]
	case e.Chart != nil && e.Chart.Path != "": // A folder may have dependencies to fetch.
		_, err := e.chartSource(ctx)
		errs = append(errs, err)
	case e.Chart != nil:
		_, err := e.chartFiles(ctx)
		errs = append(errs, err)
	case e.URL != "":
		_, err := e.fetch(ctx, sources.Remote{URL: e.URL}, "url")
		errs = append(errs, err)
	}
	for _, part := range parts {
		if part.isKustomization {
			errs = append(errs, kustomize.Fetch(ctx, e.reader, part.Path, e.remotes(e.Name)))
		}
	}
	return errors.Join(errs...)
}

// openRepository fetches the entry's git repository, if it has one.
func (e *entry) openRepository(ctx context.Context) (err error) {
	if e.Git != nil {
		e.repository, err = e.tree(ctx, sources.Remote{Git: e.Git.URL, Version: e.Git.Ref})
	}
	return e.fetchError("git", err)
}

func (e *entry) fetch(ctx context.Context, remote sources.Remote, field string) ([]byte, error) {
	data, err := e.download(ctx, remote)
	return data, e.fetchError(field, err)
}

func (e *entry) fetchError(field string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: addon %s: %w", e.source(field), e.Name, err)
}

func (b *build) download(ctx context.Context, remote sources.Remote) ([]byte, error) {
	if b.from.Fetch == nil {
		return nil, errors.New("nothing is downloaded here: check the source in, and give its path")
	}
	return b.from.Fetch(ctx, remote)
}

// tree returns the files of a git repository. Entries that share one unpack it once.
func (b *build) tree(ctx context.Context, remote sources.Remote) (fs.FS, error) {
	return b.trees.Get(remote, func() (fs.FS, error) {
		packed, err := b.download(ctx, remote)
		if err != nil {
			return nil, err
		}
		return sources.OpenTree(packed)
	})
}

func (b *build) remotes(addon string) kustomize.Remotes {
	return kustomize.Remotes{Fetch: b.download, Tree: b.tree, Cache: b.from.Renders, Addon: addon}
}
