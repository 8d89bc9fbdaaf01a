package run

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/planfile"
	"github.com/clusterctl/clusterctl/pkg/specfile"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/upup"
)

// Apply is [Update], but changes nothing unless the new plan is complete and each change is in the plan saved at path.
// It covers only the addons and records that the saved plan changes: what is pending elsewhere is in the warnings.
// The scope, Overrides, Grants and Regenerate come from that file, and so does Context if it is empty. To give another
// scope or other Overrides is an error. A nil spec is loaded from where the file says, with the variables that it
// keeps.
func Apply(ctx context.Context, path string, spec *Spec, opts Options) (*Result, error) {
	saved, err := planfile.Read(path)
	if err == nil && saved.Fleet != nil {
		err = fmt.Errorf("%s is the plan of a fleet, which only the command applies", path)
	}
	if err == nil && spec == nil && saved.Rollback == 0 {
		spec, err = specOf(saved, path)
	}
	if err != nil {
		return nil, err
	}
	return Do(ctx, ApplyRequest(saved, spec), opts)
}

// Apply is [Apply] for a result of [Plan] that is in no file. What charts generated for that plan is kept.
func (r *Result) Apply(ctx context.Context, opts Options) (*Result, error) {
	saved, err := r.Approve()
	if errors.Is(err, upup.ErrRefused) || errors.Is(err, ErrIncomplete) {
		return r, err
	} else if err != nil {
		return nil, err
	}
	next := &run{Request: ApplyRequest(saved, r.run.Spec), opts: opts}
	// Otherwise its graph was built for a scope that may no longer be needed, or lacks addons.
	if r.run.elsewhere == nil && len(r.run.distant) == 0 {
		next.shown = r.run
	}
	return next.narrowing(ctx)
}

// Save writes a result of [Plan] to path, for [Apply]. It refuses a plan that is refused or incomplete, and replaces
// no file but an earlier plan.
func (r *Result) Save(path string) error {
	saved, err := r.Approve()
	if err != nil {
		return err
	}
	saved.Spec = planfile.Locate(r.run.spec.input.Path, path)
	saved.VarFiles = planfile.LocateVarFiles(r.run.spec.input.VarFiles, path)
	return saved.Write(path)
}

// Approve returns what [Result.Save] would write, but for the place of the spec.
func (r *Result) Approve() (*planfile.Saved, error) {
	if r.run == nil || r.run.Execute || r.run.Mode != ModeUpdate && r.run.Mode != ModeRollback {
		return nil, errors.New("only what Plan returns for an update can be saved or applied")
	}
	opts := r.run.opts
	if err := r.err(); err != nil || r.run.Approved != nil {
		return r.run.Approved, err
	}
	flags := planfile.NewFlags(opts.Context, opts.Only, opts.Overrides, opts.Grants)
	flags.Regenerate, flags.Addons, flags.SkipAddons = opts.Regenerate, opts.Addons, opts.SkipAddons
	flags.Tags, flags.SkipTags = opts.Tags, opts.SkipTags
	flags.Replaces, flags.Renewed = r.run.records, r.run.renewed()
	saved, err := planfile.New(flags, r.run.wanted(), r.Plan)
	if err == nil {
		saved.Vars, saved.Message = r.run.savedVars(), opts.Message
		if r.run.Mode == ModeRollback {
			saved.Rollback, saved.RollbackAddons = r.run.Revision.Stored.Number, r.run.Revision.Numbers()
		}
	}
	return saved, err
}

func specOf(saved *planfile.Saved, path string) (*Spec, error) {
	found, err := saved.Spec.Find(path)
	var in specfile.Input
	if err == nil {
		in.File, err = specfile.Open(found)
	}
	if err == nil {
		in.Vars, err = saved.Vars.Complete(nil)
	}
	if err == nil {
		in.VarFiles, err = saved.VarFiles.Complete(specfile.VarFiles{}, path)
	}
	if err != nil {
		return nil, err
	}
	return LoadInput(in)
}

// loadOptions takes the options from the approved plan, if there is one, and for a rollback the revision.
func (r *run) loadOptions(ctx context.Context) (err error) {
	opts, saved := &r.opts, r.Approved
	if saved == nil {
		return nil
	}
	given, flags := planfile.NewFlags("", opts.Only, opts.Overrides, nil), saved.Flags
	differs := func(given, saved []string) bool { return len(given) > 0 && !slices.Equal(given, saved) }
	if given.Only != "" && given.Only != flags.Only || differs(given.LifecycleOverrides, flags.LifecycleOverrides) ||
		differs(opts.Addons, flags.Addons) || differs(opts.SkipAddons, flags.SkipAddons) ||
		differs(opts.Tags, flags.Tags) || differs(opts.SkipTags, flags.SkipTags) {
		return fmt.Errorf("%s was made with another scope or other lifecycles: leave those out of the options, "+
			"or plan again", saved.Name)
	}
	opts.Message = cmp.Or(opts.Message, saved.Message)
	opts.Context, opts.Only = cmp.Or(opts.Context, flags.Context), flags.Only
	opts.Regenerate, opts.Addons, opts.SkipAddons = flags.Regenerate, flags.Addons, flags.SkipAddons
	opts.SkipTags = flags.SkipTags
	if opts.Overrides, opts.Grants, err = flags.Parse(); err == nil && saved.Rollback != 0 {
		r.Revision, err = loadRevision(ctx, saved.Owner, saved.Rollback, saved.RollbackAddons, *opts)
	}
	return err
}

// verifyGraph refuses a graph that is not that of the saved plan, if there is one.
func (r *run) verifyGraph() error {
	if r.Approved == nil {
		return nil
	}
	differences, err := r.Approved.CompareSpec(r.wanted())
	stale := r.Approved.Stale(r.spec.name, differences)
	if stale != nil && r.facts != nil && r.elsewhere == nil {
		// A chart sees other addons as they will be, so a preview must tell whether any of them is to be left out.
		r.stale, r.Execute = stale, false
		return nil
	}
	return cmp.Or(err, stale)
}

// verifyPlan refuses a plan that is not what is left of the approved one. An incomplete plan is not compared, because
// it is not executed either.
func (r *run) verifyPlan(ctx context.Context, plan *upup.Plan) error {
	if r.Approved == nil {
		return nil
	}
	if pending := r.Approved.Elsewhere(r.wanted(), plan); len(pending) > 0 {
		return pendingElsewhere(pending)
	}
	if r.stale != nil {
		return r.stale
	}
	if plan.Warnings = append(plan.Warnings, r.elsewhere.warnings()...); !plan.Evaluated() {
		return nil
	}
	differences, err := r.Approved.ComparePlan(plan, func(target string, before upup.Document) (bool, error) {
		if r.targets[target] == nil {
			return false, fmt.Errorf("%s has changes in the target %s, which this run leaves out",
				r.Approved.Name, target)
		}
		return r.targets[target].Exists(ctx, before)
	})
	return cmp.Or(err, r.Approved.Stale("what is live", append(differences, r.neededElsewhere(plan)...)))
}

func (r *run) wanted() planfile.Wanted {
	inScope := slices.DeleteFunc(tasks.Of(r.graph), func(task tasks.Task) bool {
		return !r.scope.Includes(task.Meta().Addon)
	})
	return planfile.Wanted{Owner: r.spec.Cluster.Spec.OwnerID, Tasks: inScope}
}

// savedVars returns the run's variables for a saved plan. It withholds a value that shows in sensitive fields alone,
// or that may, since the graph is not whole.
func (r *run) savedVars() planfile.Vars {
	given, whole := r.spec.input.Vars, len(r.scope.Unread) == 0
	if len(given) == 0 {
		return nil
	}
	var hidden, public strings.Builder
	public.WriteString(r.spec.Cluster.Metadata.Name)
	for _, task := range tasks.Of(r.graph) {
		// What is missing there is only withheld.
		_ = json.NewEncoder(&public).Encode([]any{task.Meta().Key, task.Content()})
		fmt.Fprintln(&hidden, strings.Join(task.Secrets(), " "))
	}
	vars := planfile.Vars{}
	for name, value := range given {
		if vars[name] = &value; (!whole || strings.Contains(hidden.String(), value)) &&
			!strings.Contains(public.String(), value) {
			vars[name] = nil
		}
	}
	return vars
}
