package clusterctl

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/clusterctl/clusterctl/internal/fetch"
	"github.com/clusterctl/clusterctl/internal/sops"
	"github.com/clusterctl/clusterctl/internal/sources"
	"github.com/clusterctl/clusterctl/model"
	v1 "github.com/clusterctl/clusterctl/pkg/apis/cluster/v1"
	"github.com/clusterctl/clusterctl/pkg/yamlfile"
	"github.com/clusterctl/clusterctl/upup"
)

// Spec is a valid spec, and the place of the files that it names. Any number of runs may use it, also at once.
type Spec struct {
	// Cluster has its defaults filled in. It must not be changed.
	Cluster *v1.Cluster

	name string // for messages
	path string // empty unless it is a file that can be read again
	dir  string // where its paths start: absolute, and without links, so that ../ means what it does to the shell

	building sync.Mutex
	graph    *upup.Graph
}

// Load reads and checks the spec at path. Its manifests are read later, by [Spec.Graph] or the first run.
func Load(path string) (*Spec, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || path == "/dev/stdin" {
		return Read(path, file)
	}
	return read(path, path, file)
}

// Read is [Load] for a spec that is in no file. Messages call it name, and its paths start from the current folder.
func Read(name string, input io.Reader) (*Spec, error) { return read(name, "", input) }

func read(name, path string, input io.Reader) (*Spec, error) {
	data, err := io.ReadAll(io.LimitReader(input, yamlfile.MaxBytes+1))
	if err != nil {
		return nil, err
	}
	cluster, err := v1.Load(name, data)
	if err != nil {
		if strings.Contains(err.Error(), "\n") { // so that each starts its line with its file and line
			err = fmt.Errorf("the spec has several mistakes:\n%w", err)
		}
		return nil, err
	}
	dir, err := folderOf(path)
	if err != nil {
		return nil, fmt.Errorf("finding the folder of %s: %w", name, err)
	}
	return &Spec{Cluster: cluster, name: name, path: path, dir: dir}, nil
}

func folderOf(path string) (string, error) {
	dir, _ := filepath.Split(path)
	if !filepath.IsAbs(dir) {
		current, err := os.Getwd()
		if err != nil {
			return "", err
		}
		dir = current + "/" + dir // Join would resolve .. before the links
	}
	return filepath.EvalSymlinks(dir)
}

// Graph returns the spec's tasks. It contacts neither the cluster nor Scaleway, and downloads only what is not cached.
// Charts are rendered as for an empty cluster, with generated values that no run will use. The first call that
// succeeds reads the manifests; to see later edits, load the spec again.
func (s *Spec) Graph(ctx context.Context, events Events) (*upup.Graph, error) {
	return s.build(ctx, events, true)
}

// build is Graph. Without preferCache, only what the lock file vouches for is taken from the cache.
func (s *Spec) build(ctx context.Context, events Events, preferCache bool) (*upup.Graph, error) {
	s.building.Lock()
	defer s.building.Unlock()
	if err := context.Cause(ctx); err != nil || s.graph != nil {
		return s.graph, err
	}
	graph, err := model.BuildFrom(ctx, s.Cluster, s.sources(events, preferCache))
	s.graph = graph
	return graph, err
}

func (s *Spec) sources(events Events, preferCache bool) sources.Sources {
	// A spec with nothing to fetch never reads a lock file, so another program's cluster.lock does it no harm.
	fetcher := sync.OnceValues(func() (*fetch.Fetcher, error) { return s.fetcher(events, preferCache) })
	return sources.Sources{
		// Rooted at /, because a manifest's path may be absolute or lead out of the spec's folder.
		Files: os.DirFS("/"), Dir: filepath.Join(".", s.dir),
		Fetch: func(ctx context.Context, remote sources.Remote) ([]byte, error) {
			f, err := fetcher()
			if err != nil {
				return nil, err
			}
			return f.Fetch(ctx, fetch.Source(remote))
		},
		Decrypt: new(sops.Program).Decrypt,
	}
}
