// Package fleet repeats the runs of package clusterctl over many clusters: it plans them all, and changes them in
// stages. It never reaches a target in any other way.
package fleet

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/time/rate"

	"github.com/clusterctl/clusterctl/model/sources"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/planfile"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/pkg/specfile"
	"github.com/clusterctl/clusterctl/tasks/scaleway/dnsapi"
	"github.com/clusterctl/clusterctl/upup/parallel"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// Fleet is the members of a valid fleet, or those of them that a selection has left.
type Fleet struct {
	Name string
	File specfile.File
	// Members are in the order of the rollout.
	Members []*Member
	// Partial is set if any member was left out.
	Partial bool

	vars      map[string]string
	varFiles  specfile.VarFiles
	selection planfile.Selection
	limiter   *rate.Limiter // of all requests to Scaleway, from the plan to the last turn
}

// Member is one cluster of a fleet.
type Member struct {
	// Name is its metadata.name.
	Name  string
	Stage *v1.Stage
	Spec  *run.Spec

	input specfile.Input
}

func (m *Member) context() string {
	if kubernetes := m.Spec.Cluster.Spec.Kubernetes; kubernetes != nil {
		return kubernetes.Context
	}
	return ""
}

const mistakes = "the fleet has several mistakes"

// Load reads a fleet and the specs of all its members, and checks that they fit together. It reads no manifest.
func Load(file specfile.File, vars map[string]string, varFiles specfile.VarFiles) (*Fleet, error) {
	written, err := v1.LoadFleet(file.Name, file.Data)
	if err != nil {
		return nil, specfile.Mistakes(mistakes, err)
	}
	f := &Fleet{Name: written.Metadata.Name, File: file, vars: vars, varFiles: varFiles, limiter: dnsapi.NewLimiter()}
	shared := &specfile.Shared{LockFile: file.LockFile(), Parsed: new(sources.Cache)}
	for i := range written.Spec.Stages {
		stage := &written.Spec.Stages[i]
		for j := range stage.Clusters {
			member := &stage.Clusters[j]
			in := specfile.Input{Vars: vars, VarFiles: varFiles, Member: member, Shared: shared, WithOthers: true}
			f.Members = append(f.Members, &Member{Name: member.Source(), Stage: stage, input: in})
		}
	}
	if err := f.Each(func(m *Member) error { return m.load(file) }); err != nil {
		return nil, err
	}
	if err := errors.Join(f.check(), f.CheckVars(false)); err != nil {
		return nil, specfile.Mistakes(mistakes, err)
	}
	return f, nil
}

func (m *Member) load(fleet specfile.File) (err error) {
	if m.input.File, err = fleet.Open(m.input.Member.File); err != nil {
		return fmt.Errorf("%w: the path of a member's file is relative to the fleet's folder", err)
	}
	if m.Spec, err = run.LoadInput(m.input); errors.Is(err, v1.ErrFleet) {
		return fmt.Errorf("%s is a fleet, and fleets do not nest: list its clusters here",
			filepath.Clean(m.input.Member.File))
	} else if err == nil {
		m.Name = m.Spec.Cluster.Metadata.Name
	}
	return err
}

// Each does work that only the processor bounds for every member, a few at a time. It says each distinct error once.
func (f *Fleet) Each(do func(*Member) error) error {
	errs := make([]error, len(f.Members))
	parallel.For(len(f.Members), runtime.GOMAXPROCS(0), func(i int) { errs[i] = do(f.Members[i]) })
	return joinAlike(f.Members, errs)
}

// joinAlike puts before each distinct error the members that have it, since a mistake in a layer is that of them all.
func joinAlike(members []*Member, errs []error) error {
	var distinct []error
	names := map[string][]string{}
	for i, err := range errs {
		if err == nil {
			continue
		}
		if names[err.Error()] == nil {
			distinct = append(distinct, err)
		}
		names[err.Error()] = append(names[err.Error()], members[i].Name)
	}
	for i, err := range distinct {
		distinct[i] = fmt.Errorf("%s: %w", printable.List(names[err.Error()], 3), err)
	}
	return errors.Join(distinct...)
}

// CheckVars refuses a variable of the run that no member uses. Built says that their manifests have been read.
func (f *Fleet) CheckVars(built bool) error {
	var clusters []*v1.Cluster
	for _, m := range f.Members {
		clusters = append(clusters, m.Spec.Cluster)
	}
	return specfile.CheckVars(f.vars, built, clusters...)
}

// Specs returns the members' specs, which share the fleet's lock file.
func (f *Fleet) Specs() (specs []*run.Spec) {
	for _, m := range f.Members {
		specs = append(specs, m.Spec)
	}
	return specs
}

// Stages returns the members by stage.
func (f *Fleet) Stages() (stages [][]*Member) {
	for rest := f.Members; len(rest) > 0; {
		end := slices.IndexFunc(rest, func(m *Member) bool { return m.Stage != rest[0].Stage })
		if end < 0 {
			end = len(rest)
		}
		stages, rest = append(stages, rest[:end]), rest[end:]
	}
	return stages
}
