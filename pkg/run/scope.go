package run

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/upup"
)

// scope is what a run may change: some of the targets and, in Kubernetes, some of the addons. A target outside it is
// not contacted. An addon outside it is still read if it can be, to tell an object that has moved from one that has
// gone.
type scope struct {
	upup.Scope
	targets map[string]bool
	// partial is set if a target that is on is left out.
	partial bool
	// unknownAddons are the addons that the options name and the spec does not. Each must have objects in the cluster.
	unknownAddons []string
	// unread says why each addon outside the scope could not be read.
	unread map[string]error
	// withoutValues lists those of them that the run was meant to cover.
	withoutValues []string
}

// setScope settles the scope, from the options and the spec's suspended addons.
func (r *run) setScope() error {
	spec, opts := &r.spec.Cluster.Spec, r.opts
	s := scope{Scope: upup.Scope{Only: opts.Addons, Skip: opts.SkipAddons}, unread: map[string]error{}}
	on := map[string]bool{}
	for _, d := range drivers() {
		on[d.name] = d.enabled(spec)
	}
	s.targets = maps.Clone(on)
	addons := spec.AddonNames()
	if r.Mode == ModeDisown {
		if err := r.scopeToDisowned(&s, on); err != nil {
			return err
		}
	} else {
		s.Suspended = slices.DeleteFunc(slices.Sorted(maps.Keys(addons)), func(name string) bool {
			return !addons[name]
		})
	}
	if len(opts.SkipTags) > 0 && len(s.Only) == 0 { // Nothing says which tags a removed addon had.
		s.Within = slices.AppendSeq([]string{}, maps.Keys(addons))
	}
	for _, name := range slices.Concat(s.Only, s.Skip) {
		if _, known := addons[name]; !known {
			s.unknownAddons = append(s.unknownAddons, name)
		}
		if slices.Contains(s.Only, name) && slices.Contains(s.Skip, name) {
			return fmt.Errorf("the addon %s is both chosen and skipped: name it once", name)
		}
	}
	switch only := opts.Only; {
	case only != "" && !on[only]:
		return fmt.Errorf("the run is limited to %s, but the spec does not turn that target on", only)
	case only == DNS && len(s.Only) > 0:
		return errors.New(
			"the run is limited to dns, so it cannot also choose or skip addons: use only one of the two limits")
	case only != "":
		s.targets = map[string]bool{only: true}
	case len(s.Only) > 0:
		s.targets = map[string]bool{Kubernetes: on[Kubernetes], DNS: r.publishesHosts()}
	}
	for name, enabled := range on {
		s.partial = s.partial || enabled && !s.targets[name]
	}
	for _, name := range opts.Regenerate {
		if !strings.Contains(name, "/") && !s.covers(name) {
			return fmt.Errorf("the addon %s is suspended or left out, so its values cannot be regenerated", name)
		}
	}
	r.scope = s
	return nil
}

func (s *scope) covers(addon string) bool { return s.targets[Kubernetes] && s.Covers(addon) }

// sources returns the spec's sources, of which the run can do without those outside its scope.
func (r *run) sources() sources.Sources {
	from := r.spec.sources(Events{Download: r.opts.Events.Download}, false) // The result has the warnings.
	from.Releases = sources.Releases{Regenerate: r.opts.Regenerate, Member: r.spec.member()}
	from.Outside = func(addon string) bool { return r.Mode == ModeDisown || !r.scope.covers(addon) }
	from.Unread = func(addon string, why error) {
		// An addon that lacks its values is left out, and the plan is then incomplete. A deletion needs no values.
		if r.scope.covers(addon) && r.Mode != ModeDisown && r.Mode != ModeDelete {
			r.scope.Skip, r.scope.withoutValues = append(slices.Clip(r.scope.Skip),
				addon), append(r.scope.withoutValues, addon)
		}
		if r.scope.unread[addon] = why; r.Mode != ModeDisown {
			r.scope.Unread = slices.Sorted(maps.Keys(r.scope.unread))
		}
	}
	return from
}

// markIncomplete notes in a plan the addons that were left out for want of their values.
func (s *scope) markIncomplete(plan *upup.Plan) {
	for i := range plan.Targets {
		for _, addon := range s.withoutValues {
			if target := &plan.Targets[i]; target.Name == Kubernetes {
				target.Err = errors.Join(target.Err, s.unread[addon])
			}
		}
	}
}

// warnings says what the addons that could not be read mean for a plan.
func (s *scope) warnings(teardown bool) (all []string) {
	consequence := "nothing is pruned"
	if teardown {
		consequence = "its objects are found only by their ownership marks in the cluster"
	}
	for _, addon := range s.Unread {
		if slices.Contains(s.withoutValues, addon) {
			continue
		}
		all = append(all, fmt.Sprintf("addon %s could not be read, so %s: %v", addon, consequence, s.unread[addon]))
	}
	return all
}

// checkUnknownAddons makes a misspelt addon an error. It plans, so that the error comes before the lock is taken.
func (r *run) checkUnknownAddons(ctx context.Context) error {
	// A saved plan may have pruned the addon already, and in a fleet another member may have it.
	if len(r.scope.unknownAddons) == 0 || r.Approved != nil || r.spec.input.WithOthers || r.failed != nil {
		return nil
	}
	plan, err := r.plan(ctx)
	if err != nil {
		return err
	}
	known := r.spec.Cluster.Spec.AddonNames()
	if r.kube != nil {
		for _, addon := range r.kube.Addons() {
			known[addon] = true
		}
	}
	for _, name := range r.scope.unknownAddons {
		if _, found := known[name]; found {
			continue
		}
		where, remedy := r.spec.name, "it has no addons"
		if reached(plan) {
			where += " or in the cluster"
		}
		if len(known) > 0 {
			remedy = "use one of " + strings.Join(slices.Sorted(maps.Keys(known)), ", ")
		}
		return fmt.Errorf("no addon is named %q in %s: %s", name, where, remedy)
	}
	return nil
}
