package run

import (
	"cmp"
	"context"
	"io"
	"path/filepath"
	"sync"

	"github.com/clusterctl/clusterctl/model"
	"github.com/clusterctl/clusterctl/model/sources"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/decrypt"
	"github.com/clusterctl/clusterctl/pkg/fetch"
	"github.com/clusterctl/clusterctl/pkg/specfile"
	"github.com/clusterctl/clusterctl/upup"
)

// Spec is a valid spec, and the place of the files that it names. Any number of runs may use it, also at once.
type Spec struct {
	// Cluster has its defaults filled in. It must not be changed.
	Cluster *v1.Cluster

	input specfile.Input
	name  string // for messages

	building sync.Mutex
	graph    *upup.Graph
	// sops keeps a second build from asking for the keys again. In a fleet, the members share one.
	sops decrypt.Program
	// unlocked has the warning, or nil, for each [sources.Remote] that a build has fetched. A graph that is used again
	// fetches nothing, and a fleet's fetcher warns only once.
	unlocked sync.Map
}

// Load reads and checks the spec at path, with the layers that it extends. Its manifests are read later, by
// [Spec.Graph] or the first run.
func Load(path string) (*Spec, error) {
	file, err := specfile.Open(path)
	if err != nil {
		return nil, err
	}
	return LoadInput(specfile.Input{File: file})
}

// Read is [Load] for a spec that is in no file. Messages call it name, and its paths start from the current folder.
func Read(name string, input io.Reader) (*Spec, error) {
	file, err := specfile.Read(name, input)
	if err != nil {
		return nil, err
	}
	return LoadInput(specfile.Input{File: file})
}

// LoadInput is [Load] with variables, or for a member of a fleet.
func LoadInput(in specfile.Input) (*Spec, error) {
	loader := v1.Loader{Dir: in.Dir, Files: in.Files(), Member: in.Member, Vars: in.Vars,
		VarFiles: in.VarFiles.InOrder()}
	cluster, err := loader.Load(in.Name, in.Data)
	if err != nil {
		return nil, specfile.Mistakes("the spec has several mistakes", err)
	}
	spec := &Spec{Cluster: cluster, input: in, name: in.Name}
	if err := spec.checkVars(false); err != nil {
		return nil, err
	}
	return spec, nil
}

// checkVars leaves a member to its fleet, where another may use what this one does not.
func (s *Spec) checkVars(built bool) error {
	if s.input.WithOthers {
		return nil
	}
	return specfile.CheckVars(s.input.Vars, built, s.Cluster)
}

// Graph returns the spec's tasks. It contacts neither the cluster nor Scaleway, and downloads only what is not cached.
// Charts are rendered as for an empty cluster, with generated values that no run will use. The first call that
// succeeds reads the manifests; to see later edits, load the spec again.
func (s *Spec) Graph(ctx context.Context, events Events) (*upup.Graph, error) {
	graph, _, err := s.build(ctx, s.sources(events, true))
	return graph, err
}

// build is Graph. It does not remember a graph that lacks an addon.
func (s *Spec) build(ctx context.Context, from sources.Sources) (_ *upup.Graph, reused bool, _ error) {
	s.building.Lock()
	defer s.building.Unlock()
	if err := context.Cause(ctx); err != nil || s.graph != nil {
		return s.graph, true, err
	}
	whole := watchUnread(&from)
	graph, err := s.buildFrom(ctx, from)
	if *whole {
		s.graph = graph
	}
	return graph, false, err
}

func (s *Spec) buildFrom(ctx context.Context, from sources.Sources) (*upup.Graph, error) {
	whole := watchUnread(&from)
	graph, err := model.BuildFrom(ctx, s.Cluster, from)
	if err == nil && *whole { // or what could not be read may use any variable
		err = s.checkVars(true)
	}
	if err != nil {
		return nil, err
	}
	return graph, nil
}

// watchUnread returns a flag that a build from these sources clears if it does without an addon.
func watchUnread(from *sources.Sources) (whole *bool) {
	whole, unread := new(from.Skip == nil), from.Unread
	from.Unread = func(addon string, why error) { *whole = false; unread(addon, why) }
	return whole
}

// member returns the cluster's name if it is in a fleet, and otherwise "".
func (s *Spec) member() string {
	if s.input.Member == nil {
		return ""
	}
	return s.Cluster.Metadata.Name
}

// shared returns what a fleet's members have in common or, for any other spec, a new one.
func (s *Spec) shared() *specfile.Shared {
	return cmp.Or(s.input.Shared, &specfile.Shared{LockFile: s.input.LockFile()})
}

// sources takes from the cache, without preferCache, only what the lock file vouches for.
func (s *Spec) sources(events Events, preferCache bool) sources.Sources {
	shared, sops := s.shared(), &s.sops
	if s.input.Shared != nil {
		sops = &shared.Sops
	}
	return sources.Sources{
		Files: s.input.Files(), Dir: filepath.Join(".", s.input.Dir),
		// A spec with nothing to fetch never reads a lock file, so another program's cluster.lock does it no harm.
		Fetch: func(ctx context.Context, remote sources.Remote) ([]byte, error) {
			fetcher, err := shared.Fetcher(fetchOptions(events, preferCache))
			if err != nil {
				return nil, err
			}
			content, err := fetcher.Fetch(ctx, fetch.Source(remote))
			if err == nil {
				s.unlocked.Store(remote, fetcher.Unlocked(fetch.Source(remote)))
			}
			return content, err
		},
		Decrypt: sops.Decrypt, Warning: events.warn, Charts: &shared.Charts, Parsed: shared.Parsed,
	}
}
