// Package diff shows how a working tree differs from a git commit in what it would apply, without a cluster or a key.
//
// It applies the commit to targets in memory, and plans the working tree against them. So the comparison, the hooks and
// the guards are those of any other run.
package diff

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/clusterctl/clusterctl/pkg/fleet"
	"github.com/clusterctl/clusterctl/pkg/gitfs"
	"github.com/clusterctl/clusterctl/pkg/planfile"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/pkg/specfile"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// Options say what to compare.
type Options struct {
	// Path is that of the spec or the fleet in the working tree, and Ref names the commit.
	Path, Ref string
	// Vars and VarFiles go into both sides. A file that is in the repository is read from each.
	Vars     map[string]string
	VarFiles specfile.VarFiles
	// Selection narrows a fleet.
	Selection planfile.Selection
	// Trust lets the spec use files outside the repository, any host, stored credentials and sops.
	Trust  bool
	Events run.Events
}

// Result is a plan for each cluster. Its steps are only those that have something to say.
type Result struct {
	// Commit is the hash that the ref stood for.
	Commit string
	// Plan is set for a spec, and Fleet for a fleet.
	Plan  *upup.Plan
	Fleet *fleet.Run
}

// Plans returns the plans of all clusters.
func (r *Result) Plans() (plans []*upup.Plan) {
	if r.Fleet == nil {
		return []*upup.Plan{r.Plan}
	}
	for _, c := range r.Fleet.Clusters {
		plans = append(plans, c.Plan)
	}
	return plans
}

// Compare changes nothing, neither in the repository nor anywhere else but in the cache of downloads.
func Compare(ctx context.Context, opts Options) (*Result, error) {
	repository, path, err := gitfs.Find(opts.Path)
	if err != nil {
		return nil, err
	}
	repository.Confined = !opts.Trust
	commit, err := repository.Open(ctx, opts.Ref)
	if err != nil {
		return nil, err
	}
	defer commit.Close()
	working := &side{Options: opts, top: repository.Top, files: repository.WorkingTree()}
	base := &side{Options: opts, top: repository.Top, files: commit.Files, commit: commit.ID}
	if err := working.load(path); err != nil {
		return nil, err
	}
	if err := base.load(path); err != nil {
		return nil, base.explain(err)
	}
	connect(base, working)

	result := &Result{Commit: commit.ID}
	if working.fleet == nil {
		if !opts.Selection.IsZero() {
			return nil, fmt.Errorf("%s is the spec of one cluster, so there are no members to choose from", opts.Path)
		}
		if result.Plan, err = compare(ctx, base, working, working.specs[0]); err != nil {
			return nil, err
		}
		result.Plan.Warnings = append(result.Plan.Warnings, working.unlocked.sorted()...)
		return result, nil
	}
	members, err := working.fleet.Select(opts.Selection)
	if err != nil {
		return nil, err
	}
	result.Fleet = &fleet.Run{Fleet: members, Clusters: make([]*fleet.Cluster, len(members.Members))}
	parallel.Each(members.Members, func(i int, m *fleet.Member) {
		plan, err := compare(ctx, base, working, m.Spec)
		if err != nil {
			plan = &upup.Plan{Targets: []upup.TargetPlan{{Name: "cluster", Err: err}}}
		}
		result.Fleet.Clusters[i] = &fleet.Cluster{Member: m, Plan: plan}
	})
	for _, plan := range result.Plans() {
		plan.Warnings = slices.Concat(plan.Warnings, working.unlocked.sorted(), departures(base, working))
	}
	return result, context.Cause(ctx)
}

// departures names the clusters that have left the fleet.
func departures(base, working *side) (warnings []string) {
	for _, spec := range base.specs {
		if name := spec.Cluster.Metadata.Name; !slices.Contains(working.fleet.Names(), name) {
			warnings = append(warnings,
				fmt.Sprintf("the cluster %s is no longer in the fleet: nothing in it is deleted, but the fleet no "+
					"longer updates it", name))
		}
	}
	return warnings
}

// isAbsent reports whether a side has no file at a path.
func isAbsent(files fs.FS, path string) bool {
	_, err := fs.Stat(files, path[1:])
	return errors.Is(err, fs.ErrNotExist)
}

// The errors of [Result.Verdict].
var (
	ErrInvalid     = errors.New("a plan for this change would be refused, whatever consents it is given")
	ErrNotCompared = errors.New("not everything could be compared")
)

// Verdict returns an error if the result is not the whole difference, or if the change could not be applied. A change
// that only needs a consent is in order, since that is given to the plan.
func (r *Result) Verdict() (err error) {
	for _, plan := range r.Plans() {
		for _, target := range plan.Targets {
			if target.Refusal != "" || slices.ContainsFunc(target.Steps, func(step *upup.Step) bool {
				return slices.ContainsFunc(step.Guards, func(guard upup.Guard) bool { return guard.Consent == "" })
			}) {
				return ErrInvalid
			}
		}
		if !plan.Evaluated() {
			err = ErrNotCompared
		}
	}
	return err
}
