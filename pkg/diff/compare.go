package diff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/klog/v2"

	"github.com/clusterctl/clusterctl/model"
	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/tasks/kube/memory"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
)

const kubernetes = run.Kubernetes

// comparison is that of one cluster.
type comparison struct {
	base, working *side
	// before is nil if the commit does not have the cluster.
	before, after *run.Spec

	// changed has the entries whose inputs differ, and leftOut those that are read on neither side.
	changed, leftOut map[string]bool
	// idle are the charts that are left out for being unchanged. served are APIs that they add to the cluster.
	idle   []*model.Input
	served []string
	// installed has the charts that fail as an upgrade of the commit, which the working tree may be mending.
	installed map[string]bool
	// failed says why each of the entries that cannot be compared is left out.
	failed map[string]error
	// warnings are those of the latest run's build.
	warnings *warnings
}

func compare(ctx context.Context, base, working *side, spec *run.Spec) (*upup.Plan, error) {
	c := &comparison{
		base: base, working: working, before: base.counterpart(working, spec), after: spec,
		changed: map[string]bool{}, leftOut: map[string]bool{}, installed: map[string]bool{},
		failed: map[string]error{},
	}
	// The commit comes first, since it tells which hosts and which encrypted values are not new.
	before := base.inputsOf(ctx, c.before)
	after := working.inputsOf(ctx, c.after)
	c.choose(before, after)
	for {
		c.supply(slices.Concat(before, after))
		klog.V(1).InfoS("Comparing", "changed", slices.Sorted(maps.Keys(c.changed)), "chartsLeftOut", len(c.idle))
		setbacks := len(c.failed) + len(c.installed)
		result, err := c.simulate(ctx)
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case len(c.failed)+len(c.installed) > setbacks:
		case result == nil:
			return nil, err
		case c.widen(result.Plan, result.Graph()):
		default:
			return c.review(ctx, result), nil
		}
	}
}

func (c *comparison) fail(addon string, why error) { c.failed[addon], c.leftOut[addon] = why, true }

// simulate installs and upgrades the commit, and plans the working tree. After the upgrade, what a chart renders only
// for an install is no longer a difference.
func (c *comparison) simulate(ctx context.Context) (*run.Result, error) {
	simulation := &run.Simulation{Server: memory.NewServer()}
	for _, upgrade := range []bool{false, true} {
		if c.before == nil {
			break
		}
		result, err := c.run(ctx, simulation, c.base, c.before, upgrade)
		if err != nil && result != nil {
			err = c.obstacles(result)
		}
		if err != nil {
			return nil, c.base.explain(err)
		}
	}
	return c.run(ctx, simulation, c.working, c.after, false)
}

func (c *comparison) run(
	ctx context.Context, simulation *run.Simulation, s *side, spec *run.Spec, upgrade bool,
) (*run.Result, error) {
	version, served := model.OfflineCapabilities(ctx, spec.Cluster)
	simulation.Server.SetVersion(version)
	simulation.Sources = func(from *sources.Sources) {
		s.restrict(from)
		c.warnings = &warnings{}
		from.Warning = c.warnings.add
		from.Skip = func(addon string) bool { return c.leftOut[addon] }
		from.Cluster = facts{from.Cluster, version, slices.Concat(served, c.served), func(addon string) bool {
			return upgrade && !c.installed[addon]
		}}
	}
	request, opts := run.Request{Spec: spec, Simulation: simulation, Execute: s == c.base}, run.Options{}
	if request.Execute { // Whoever applied the commit gave the consents that it took.
		for _, consent := range []upup.Consent{upup.Adopt, upup.ForceConflicts, upup.AllowDestructive} {
			opts.Grants = append(opts.Grants, upup.Grant{Consent: consent})
		}
	}
	result, err := run.Do(ctx, request, opts)
	if failed, ok := errors.AsType[*sources.AddonError](err); ok && upgrade && !c.installed[failed.Addon] {
		c.installed[failed.Addon] = true
	} else if ok {
		c.fail(failed.Addon, s.explain(failed))
	}
	return result, err
}

// obstacles says why the commit could not be applied, and leaves out the addons that are to blame.
func (c *comparison) obstacles(result *run.Result) error {
	var errs []error
	blame := func(step *upup.Step, why error) {
		why = fmt.Errorf("%s: %w", step.Address, why)
		if errs = append(errs, why); step.Addon != "" && c.failed[step.Addon] == nil {
			c.fail(step.Addon, c.base.explain(why))
		}
	}
	for _, target := range result.Plan.Targets {
		if errs = append(errs, target.Err); target.Refusal != "" {
			errs = append(errs, errors.New(target.Refusal))
		}
	}
	for _, step := range result.Plan.Steps() {
		if i := slices.IndexFunc(step.Guards, func(guard upup.Guard) bool { return !guard.Granted }); i >= 0 {
			blame(step, errors.New(step.Guards[i].Reason))
		} else if step.Err != nil {
			blame(step, step.Err)
		}
	}
	if result.Execution != nil {
		for _, event := range result.Execution.Outcomes {
			if event.State == upup.Failed {
				blame(event.Step, event.Err)
			}
		}
		errs = append(errs, result.Execution.Err)
	}
	return cmp.Or(errors.Join(errs...), run.ErrUnfinished)
}

// facts is what charts learn of the simulated cluster.
type facts struct {
	sources.Cluster
	version string
	served  []string
	// upgrade reports the addons whose releases are to be upgraded, although nothing has changed.
	upgrade func(addon string) bool
}

func (f facts) Capabilities(context.Context) (string, []string, error) {
	return f.version, f.served, nil
}

func (f facts) Records(ctx context.Context) record.Listing {
	listing := f.Cluster.Records(ctx)
	listing.All = slices.Clone(listing.All)
	for i, stored := range listing.All {
		if f.upgrade(stored.Addon) && stored.State != nil {
			// The release looks as if it had been installed from other inputs, with other objects.
			other, state := *stored, *stored.State
			state.Inputs, state.Objects, other.State = "other", "other", &state
			listing.All[i] = &other
		}
	}
	return listing
}
