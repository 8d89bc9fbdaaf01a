package chart

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"sync"

	"helm.sh/helm/v4/pkg/chart/common"

	"github.com/clusterctl/clusterctl/model/sources"
)

// Source is a chart that has been read, and is unpacked only when its files are asked for.
type Source struct {
	// Digest identifies the bytes that were read.
	Digest func() string
	Files  func() (*Files, error)
}

// FromArchive returns the source of a packed chart. The cache may be nil.
func FromArchive(ctx context.Context, cache *sources.Cache, data []byte) Source {
	type archive string
	digest := fmt.Sprintf("%x", sha256.Sum256(data))
	return Source{
		Digest: func() string { return digest },
		Files: func() (*Files, error) {
			return Once(cache, archive(digest), func() (*Files, error) { return Unpack(ctx, data) })
		},
	}
}

// Open is [Read] for a chart that may not have to be loaded. The cache knows a folder by key.
func Open(ctx context.Context, cache *sources.Cache, key any, tree fs.FS, name string, fetch Fetch) (Source, error) {
	if info, err := fs.Stat(tree, name); err == nil && !info.IsDir() {
		data, err := (&Files{}).readFile(tree, name, info)
		return FromArchive(ctx, cache, data), err
	}
	files, err := Once(cache, key, func() (*Files, error) { return Read(ctx, tree, name, fetch) })
	return Source{
		Digest: files.digest,
		Files:  func() (*Files, error) { return files, nil },
	}, err
}

func (f *Files) digest() string {
	all := make([]*common.File, len(f.all))
	for i, file := range f.all {
		all[i] = &common.File{Name: file.Name, Data: file.Data}
	}
	return digestOf(all)
}

// Summary is what a chart tells about itself, short of rendering.
type Summary struct {
	Name, Version string
	Warnings      []string
	Digest        string
	// Mentions has the answers that [Chart.Mentions] has given, by word.
	Mentions map[string]bool
}

// Summary returns what [Deferred] needs.
func (c *Chart) Summary() Summary {
	digest := c.Digest()
	c.mu.Lock()
	defer c.mu.Unlock()
	return Summary{c.Name, c.Version, c.Warnings, digest, maps.Clone(c.mentions)}
}

// Deferred returns a chart that is loaded only once it is rendered, or is asked what its summary does not say.
func Deferred(s Summary, load func() (*Chart, error)) *Chart {
	c := &Chart{Name: s.Name, Version: s.Version, Warnings: s.Warnings, mentions: s.Mentions,
		digest: func() string { return s.Digest }}
	c.load = sync.OnceValue(func() error {
		whole, err := load()
		if err == nil {
			whole.KeepBuild(c.KeptVersion)
			c.loaded, c.listsAPIs = whole.loaded, whole.listsAPIs
		}
		return err
	})
	return c
}
