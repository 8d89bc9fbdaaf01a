package fleet

import (
	"context"
	"fmt"

	"github.com/clusterctl/clusterctl/pkg/planfile"
	"github.com/clusterctl/clusterctl/pkg/run"
)

// Save writes one plan that approves those of all members. It refuses a run that is refused or incomplete.
func (r *Run) Save(path string) error {
	if err := r.Verdict(); err != nil {
		return err
	}
	saved := &planfile.Saved{Spec: planfile.Locate(r.File.Path, path), Vars: planfile.Vars{}, Fleet: &planfile.Fleet{
		Name: r.Name, Selection: r.selection,
	}}
	for _, c := range r.Clusters {
		plan, err := c.result.Approve()
		if err != nil {
			return fmt.Errorf("%s: %w", c.Name, err)
		}
		for name, value := range plan.Vars {
			if former, known := saved.Vars[name]; !known || former != nil { // a secret of one is withheld for all
				saved.Vars[name] = value
			}
		}
		plan.Vars = nil
		saved.Fleet.Clusters = append(saved.Fleet.Clusters, planfile.Member{Place: c.place(), Plan: plan})
	}
	saved.Flags = saved.Fleet.Clusters[0].Plan.Flags
	saved.Flags.Regenerate, saved.Flags.Replaces, saved.Flags.Renewed = r.opts.Regenerate, nil, nil
	saved.VarFiles, saved.Flags.Addons = planfile.LocateVarFiles(r.varFiles, path), r.opts.Addons
	saved.Flags.SkipAddons = r.opts.SkipAddons
	return saved.Write(path)
}

func (m *Member) place() planfile.Place {
	return planfile.Place{Name: m.Name, Stage: m.Stage.Name, Parallel: m.Stage.Parallel}
}

// Resume plans again, for those members of a saved plan that the selection leaves, and writes nothing. If any has gone
// stale, or the fleet is not the one that was planned, the error wraps [run.ErrStale].
func (f *Fleet) Resume(
	ctx context.Context, saved *planfile.Saved, selection planfile.Selection, opts run.Options,
) (*Run, error) {
	planned, err := f.Select(saved.Fleet.Selection)
	if err == nil {
		planned, err = planned.within(run.Options{Only: saved.Flags.Only, Addons: saved.Flags.Addons,
			SkipAddons: saved.Flags.SkipAddons, Tags: saved.Flags.Tags, SkipTags: saved.Flags.SkipTags})
	}
	if err != nil {
		return nil, saved.Stale(f.File.Name, []string{err.Error()})
	}
	var places []planfile.Place
	for _, m := range planned.Members {
		places = append(places, m.place())
	}
	if err := saved.Stale(f.File.Name, saved.Fleet.Compare(places)); err != nil {
		return nil, err
	}
	chosen, err := planned.Select(selection)
	if err != nil {
		return nil, err
	}
	plans := map[*Member]*planfile.Saved{}
	for i, m := range planned.Members {
		plans[m] = saved.Fleet.Clusters[i].Plan
	}
	return chosen.plan(ctx, opts, plans)
}
