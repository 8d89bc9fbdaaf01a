package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl"
	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/private"
	"github.com/clusterctl/clusterctl/internal/planfile"
)

// approve records each member's plan, unless the run is one of a saved plan.
func (r *Run) approve() error {
	if err := r.Verdict(); err != nil {
		return err
	}
	errs := make([]error, len(r.Clusters))
	atOnce(len(r.Clusters), readAtOnce, func(i int) {
		if c := r.Clusters[i]; c.approved == nil {
			c.approved, errs[i] = private.Root.Approve(c.result)
		}
	})
	return joinAlike(r.Members, errs)
}

// Save writes one plan that approves those of all members. It refuses a run that is refused or incomplete.
func (r *Run) Save(path string) error {
	if err := r.approve(); err != nil {
		return err
	}
	saved := &planfile.Saved{
		Spec: planfile.Locate(r.File.Path, path), Flags: r.Clusters[0].approved.Flags, Vars: planfile.Vars{},
		Fleet: &planfile.Fleet{Name: r.Name, Selection: r.selection},
	}
	saved.Flags.Regenerate, saved.Flags.Replaces = r.opts.Regenerate, nil
	for _, c := range r.Clusters {
		plan := *c.approved
		for name, value := range plan.Vars {
			if former, known := saved.Vars[name]; !known || former != nil { // a secret of one is withheld for all
				saved.Vars[name] = value
			}
		}
		plan.Vars = nil
		saved.Fleet.Clusters = append(saved.Fleet.Clusters, planfile.Member{Place: c.place(), Plan: &plan})
	}
	return saved.Write(path)
}

func (m *Member) place() planfile.Place {
	return planfile.Place{Name: m.Name, Stage: m.Stage.Name, Parallel: m.Stage.Parallel}
}

// Resume plans again, for those members of a saved plan that the selection leaves, and writes nothing. If any has gone
// stale, or the fleet is not the one that was planned, the error wraps [clusterctl.ErrStale].
func (f *Fleet) Resume(ctx context.Context, name string, saved *planfile.Saved, selection planfile.Selection, opts clusterctl.Options) (*Run, error) {
	stale := func(why string) error {
		return fmt.Errorf("%s %w %s, so nothing was changed:\n  %s\nPlan again, and review the new plan", name, clusterctl.ErrStale, f.File.Name, why)
	}
	planned, err := f.Select(saved.Fleet.Selection)
	if err == nil {
		planned, err = planned.within(clusterctl.Options{Only: saved.Flags.Only, Addons: saved.Flags.Addons})
	}
	if err != nil {
		return nil, stale(err.Error())
	}
	var places []planfile.Place
	for _, m := range planned.Members {
		places = append(places, m.place())
	}
	if differences := saved.Fleet.Compare(places); len(differences) > 0 {
		return nil, stale(strings.Join(differences[:min(len(differences), listed)], "\n  "))
	}
	chosen, err := planned.Select(selection)
	if err != nil {
		return nil, err
	}
	r := chosen.newRun(opts, name)
	for _, c := range r.Clusters {
		c.approved = saved.Fleet.Clusters[slices.Index(planned.Members, c.Member)].Plan
	}
	if err := r.plan(ctx, func(ctx context.Context, c *Cluster) (*clusterctl.Result, error) {
		return private.Root.Check(ctx, name, c.approved, c.Spec, opts)
	}); err != nil {
		return nil, err
	}
	return r, nil
}
