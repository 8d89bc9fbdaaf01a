package diff

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/clusterctl/clusterctl/model"
	"github.com/clusterctl/clusterctl/model/sources"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/fetch"
	"github.com/clusterctl/clusterctl/pkg/fleet"
	"github.com/clusterctl/clusterctl/pkg/gitfs"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/pkg/specfile"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// side is the commit or the working tree.
type side struct {
	Options
	top   string
	files fs.FS
	// commit is empty for the working tree.
	commit string

	// specs has one for each cluster. It is empty if the commit has no such file, and fleet is nil unless it is one.
	specs []*run.Spec
	fleet *fleet.Fleet
	lock  func() (fetch.Lock, error)

	fetch func(context.Context, sources.Remote) ([]byte, error)
	// downloading is shared by both sides, since events are told one at a time.
	downloading *sync.Mutex
	// unlocked has the fetcher's warnings.
	unlocked warnings
	// keyless is as in [sources.Sources]. It is nil if sops may be run.
	keyless func(ciphertext string) bool
	inputs  parallel.Memo[*run.Spec, []*model.Input]
}

// explain says that an error is the commit's, since it reads as if it were about the files on disk.
func (s *side) explain(err error) error {
	if err == nil || s.commit == "" {
		return err
	}
	return fmt.Errorf("in the commit %.7s: %w", s.commit, err)
}

func (s *side) load(path string) error {
	s.lock = sync.OnceValues(func() (fetch.Lock, error) {
		name := fetch.LockPath(s.Path)
		if isAbsent(s.files, fetch.LockPath(path)) {
			return fetch.Lock{Path: name}, nil
		}
		file, err := specfile.OpenIn(s.files, name, fetch.LockPath(path))
		if err != nil {
			return fetch.Lock{}, err
		}
		return fetch.ParseLock(name, file.Data)
	})
	if s.commit != "" && isAbsent(s.files, path) {
		return nil
	}
	file, err := specfile.OpenIn(s.files, s.Path, path)
	plain, plainErr := s.reopen(s.VarFiles.Plain)
	secret, secretErr := s.reopen(s.VarFiles.Secret)
	if err := errors.Join(err, plainErr, secretErr); err != nil {
		return err
	}
	// A variable of the run may be one that only the working tree uses.
	in := specfile.Input{
		File: file, Vars: s.Vars, VarFiles: specfile.VarFiles{Plain: plain, Secret: secret}, WithOthers: s.commit != "",
		Shared: &specfile.Shared{Parsed: new(sources.Cache)},
	}
	spec, err := run.LoadInput(in)
	if s.specs = []*run.Spec{spec}; errors.Is(err, v1.ErrFleet) {
		if s.fleet, err = fleet.Load(file, in.Vars, in.VarFiles); err == nil {
			s.specs = s.fleet.Specs()
		}
	}
	return err
}

// reopen takes this side's version of each file that is in the repository.
func (s *side) reopen(given []specfile.File) (files []specfile.File, err error) {
	for _, file := range given {
		if _, path, err := gitfs.Find(file.Path); err == nil && file.Path != "" &&
			strings.HasPrefix(path, s.top+string(filepath.Separator)) && !isAbsent(s.files, path) {
			if file, err = specfile.OpenIn(s.files, file.Name, path); err != nil {
				return nil, err
			}
		}
		files = append(files, file)
	}
	return files, nil
}

// counterpart returns this side's version of one of the other side's specs, or nil.
func (s *side) counterpart(other *side, spec *run.Spec) *run.Spec {
	i := slices.IndexFunc(s.specs, func(own *run.Spec) bool {
		return own.Cluster.Metadata.Name == spec.Cluster.Metadata.Name || s.fleet == nil && other.fleet == nil ||
			own.Cluster.Spec.OwnerID == spec.Cluster.Spec.OwnerID
	})
	if i < 0 {
		return nil
	}
	return s.specs[i]
}

// restrict has a build fetch and decrypt as this side may.
func (s *side) restrict(from *sources.Sources) { from.Fetch, from.Keyless = s.fetch, s.keyless }

// inputsOf reads the entries of a spec, which may be nil.
func (s *side) inputsOf(ctx context.Context, spec *run.Spec) []*model.Input {
	if spec == nil {
		return nil
	}
	inputs, _ := s.inputs.Get(spec, func() ([]*model.Input, error) {
		from := spec.Sources(s.Events)
		s.restrict(&from)
		return model.Inputs(ctx, spec.Cluster, from), nil
	})
	return inputs
}

// pins returns what the lock file says of an entry's sources.
func (s *side) pins(in *model.Input) (sums []string) {
	for _, remote := range in.Remotes {
		lock, err := s.lock()
		entry, _ := lock.Find(fetch.Source(remote))
		sums = append(sums, fmt.Sprint(entry.SHA256, err))
	}
	return slices.Compact(slices.Sorted(slices.Values(sums)))
}
