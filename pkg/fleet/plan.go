package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/planfile"
	"github.com/clusterctl/clusterctl/pkg/revision"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/tasks/scaleway/dnsapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// readAtOnce bounds the members that are planned at one time, and with them the connections and the lists in memory.
const readAtOnce = 16

// Run is the plans of a fleet's members and, after [Run.Execute], what came of them.
type Run struct {
	*Fleet
	Clusters []*Cluster
	// Flags are those with which a command finds the fleet again. Reports put them into the commands that they suggest.
	Flags []string

	opts run.Options
}

// Cluster is one member's part of a run.
type Cluster struct {
	*Member
	// Plan is never nil: a member that could not be planned has one that says why.
	Plan *upup.Plan
	// State is empty until the run is executed.
	State State
	// Execution is nil unless the member's plan was executed. Err says why the member failed.
	Execution *upup.Result
	Err       error
	// Recovery is as in [run.Result].
	Recovery *revision.Recovery

	result *run.Result
}

// Plan plans every member, and writes nothing. What stands in one member's way is in its plan, and [Run.Verdict] weighs
// it.
func (f *Fleet) Plan(ctx context.Context, opts run.Options) (*Run, error) {
	f, err := f.within(opts)
	if err != nil {
		return nil, err
	}
	r, err := f.plan(ctx, opts, nil)
	if err != nil {
		return nil, err
	}
	if r.Verdict() == nil {
		unread := r.Where(func(plan *upup.Plan) bool { return len(plan.Scope.Unread) > 0 })
		err = errors.Join(r.CheckVars(len(unread) == 0), r.checkAddons())
	}
	return r, err
}

// read calls do for each member, with a context in which they share a rate limit and each zone is listed once.
func (f *Fleet) read(ctx context.Context, do func(ctx context.Context, i int)) error {
	shared := dnsapi.ListOnce(dnsapi.ShareLimit(ctx, f.limiter))
	parallel.For(len(f.Members), readAtOnce, func(i int) { do(shared, i) })
	if ctx.Err() != nil {
		return fmt.Errorf("%w; nothing was changed", context.Cause(ctx))
	}
	return nil
}

// plan holds each member to its saved plan, if it has one.
func (f *Fleet) plan(ctx context.Context, opts run.Options, saved map[*Member]*planfile.Saved) (*Run, error) {
	r, stale := &Run{Fleet: f, Clusters: make([]*Cluster, len(f.Members)), opts: opts}, make([]error, len(f.Members))
	err := f.read(ctx, func(ctx context.Context, i int) {
		c, own := &Cluster{Member: f.Members[i]}, opts
		r.Clusters[i] = c
		own.Regenerate = slices.DeleteFunc(slices.Clone(opts.Regenerate), func(name string) bool {
			return !c.hasChart(name)
		})
		result, err := run.Do(ctx, run.Request{Mode: run.ModeUpdate, Spec: c.Spec, Approved: saved[c.Member]}, own)
		if errors.Is(err, run.ErrStale) {
			stale[i] = err
		}
		if result == nil {
			c.Plan = &upup.Plan{Targets: []upup.TargetPlan{{Name: "cluster", Err: err}}}
			return
		}
		if c.result, c.Plan = result, result.Plan; len(c.Plan.Scope.Unread) == 0 {
			c.Plan.Warnings = append(c.Plan.Warnings, c.unusedVars()...)
		}
	})
	return r, cmp.Or(err, joinAlike(r.Members, stale), r.checkIdentities())
}

func (r *Run) checkIdentities() error {
	seen := map[string]*Cluster{}
	for _, c := range r.Clusters {
		for _, target := range c.Plan.Targets {
			if target.Name != run.Kubernetes || target.Identity == "" {
				continue
			}
			if other := seen[target.Identity]; other != nil {
				return fmt.Errorf("the contexts %s, of %s, and %s, of %s, are one cluster, so nothing was changed: "+
					"correct the kubeconfig, or a member's context",
					other.context(), other.Name, c.context(), c.Name)
			}
			seen[target.Identity] = c
		}
	}
	return nil
}

// Verdict returns [upup.ErrRefused] or [run.ErrIncomplete] if that holds for any member.
func (r *Run) Verdict() error {
	switch {
	case len(r.Where((*upup.Plan).Refused)) > 0:
		return upup.ErrRefused
	case len(r.NotEvaluated()) > 0:
		return run.ErrIncomplete
	}
	return nil
}

// NotEvaluated names the members that could not be read in full.
func (r *Run) NotEvaluated() []string {
	return r.Where(func(plan *upup.Plan) bool { return !plan.Evaluated() && !plan.Refused() })
}

// Changing names the members that have changes.
func (r *Run) Changing() []string {
	return r.Where(func(plan *upup.Plan) bool { return len(plan.Changes()) > 0 })
}

// Where names the members of whose plan something holds.
func (r *Run) Where(holds func(*upup.Plan) bool) (names []string) {
	for _, c := range r.Clusters {
		if holds(c.Plan) {
			names = append(names, c.Name)
		}
	}
	return names
}

// within leaves out the members that have no target that the options are about.
func (f *Fleet) within(opts run.Options) (*Fleet, error) {
	only := opts.Only
	if len(opts.Addons) > 0 {
		only = run.Kubernetes
	}
	if err := opts.CheckTags(f.Specs()...); err != nil {
		return nil, err
	}
	f = f.keep(func(m *Member) bool {
		spec := &m.Spec.Cluster.Spec
		if _, _, none := opts.ChosenAddons(spec); none {
			return false
		}
		return only == "" || only == run.DNS && spec.DNS != nil || only == run.Kubernetes && spec.Kubernetes != nil
	})
	if len(f.Members) == 0 {
		return nil, fmt.Errorf("the run is limited to %s, but no member's spec turns that target on", only)
	}
	for _, name := range opts.Regenerate {
		if !slices.ContainsFunc(f.Members, func(m *Member) bool { return m.hasChart(name) }) {
			return nil, fmt.Errorf("no cluster has a chart entry named %q, whose values could be regenerated", name)
		}
	}
	return f, nil
}

func (m *Member) hasChart(name string) bool {
	return slices.ContainsFunc(m.Spec.Cluster.Spec.Manifests, func(entry v1.Manifest) bool {
		return run.Regenerates(name, entry)
	})
}

// checkAddons makes a misspelt addon an error: one that no member has, in its spec or in its cluster.
func (r *Run) checkAddons() error {
	for _, name := range slices.Concat(r.opts.Addons, r.opts.SkipAddons) {
		inCluster := r.Where(func(plan *upup.Plan) bool {
			return slices.ContainsFunc(plan.Steps(), func(step *upup.Step) bool { return step.Addon == name })
		})
		if len(inCluster) == 0 && !r.hasAddon(name) {
			return fmt.Errorf("no cluster of %s has an addon named %q: correct the name", r.subject(), name)
		}
	}
	return nil
}

func (f *Fleet) hasAddon(name string) bool {
	return slices.ContainsFunc(f.Members, func(m *Member) bool {
		_, found := m.Spec.Cluster.Spec.AddonNames()[name]
		return found
	})
}
