package clusterctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/clusterctl/clusterctl/internal/planfile"
	"github.com/clusterctl/clusterctl/internal/redact"
	"github.com/clusterctl/clusterctl/internal/specfile"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
	"github.com/clusterctl/clusterctl/upup"
)

// ErrStale is wrapped by the error of an [Apply] whose saved plan is no longer what would be done.
var ErrStale = errors.New("no longer matches")

// Save writes a result of [Plan] to path, for [Apply]. It refuses a plan that is refused or incomplete, and replaces
// no file but an earlier plan.
func (r *Result) Save(path string) error {
	saved, err := r.approval()
	if err != nil {
		return err
	}
	saved.Spec = planfile.Locate(r.run.spec.input.Path, path)
	return saved.Write(path)
}

func (r *Result) approval() (*planfile.Saved, error) {
	if r.run == nil || r.run.teardown || r.run.writes || r.run.disowns() {
		return nil, errors.New("only what Plan returns for an update can be saved")
	}
	if err := r.err(); err != nil {
		return nil, err
	}
	opts := r.run.opts
	flags := planfile.NewFlags(opts.Context, opts.Only, opts.Overrides, opts.Grants)
	flags.Regenerate, flags.Addons, flags.SkipAddons = opts.Regenerate, opts.Addons, opts.SkipAddons
	flags.Replaces = r.run.records
	saved, err := planfile.New(planfile.Location{}, flags, r.run.wanted(r.run.graph), r.Plan)
	if err == nil {
		saved.Vars, saved.Message = r.run.spec.savedVars(r.run.graph, len(r.run.scope.Unread) == 0), opts.Message
		if from := r.run.spec.restored; from != nil {
			saved.Rollback = from.revision.Number
		}
	}
	return saved, err
}

// Apply is [Update], but changes nothing unless the new plan is complete and each change is in the plan saved at path.
// The scope, Overrides, Grants and Regenerate come from that file, and so does Context if it is empty. A nil spec is
// loaded from where the file says, with the variables that it keeps.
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
	return (&run{spec: spec, opts: opts, writes: true}).heldTo(ctx, "the saved plan "+path, saved)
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
	if err != nil {
		return nil, err
	}
	return load(in)
}

// heldTo does the run with the flags of an approved plan, and ends it if it would do anything else.
func (r *run) heldTo(ctx context.Context, name string, saved *planfile.Saved) (_ *Result, err error) {
	opts := &r.opts
	opts.Message = cmp.Or(opts.Message, saved.Message)
	opts.Context, opts.Only = cmp.Or(opts.Context, saved.Flags.Context), saved.Flags.Only
	opts.Regenerate, opts.Addons, opts.SkipAddons = saved.Flags.Regenerate, saved.Flags.Addons, saved.Flags.SkipAddons
	r.replaces = saved.Flags.Replaces
	if opts.Overrides, opts.Grants, err = saved.Flags.Parse(); err != nil {
		return nil, err
	}
	if saved.Rollback != 0 {
		if r.spec, err = rollbackSpec(ctx, saved.Owner, saved.Rollback, *opts); err != nil {
			return nil, err
		}
	}
	r.approved = func(graph *upup.Graph) error {
		if differences, err := saved.CompareSpec(r.wanted(graph)); err != nil || len(differences) > 0 {
			return cmp.Or(err, staleError(name, r.spec.name, differences))
		}
		return nil
	}
	r.review = func(ctx context.Context, plan *upup.Plan) error {
		if !plan.Evaluated() {
			r.writes = false // half of an approved plan was not approved
			return nil
		}
		differences, err := saved.ComparePlan(plan, func(target string, before upup.Document) (bool, error) {
			if target == DNS {
				return r.dns.Exists(ctx, before)
			}
			return r.kube.Exists(ctx, before)
		})
		if err != nil || len(differences) > 0 {
			return cmp.Or(err, staleError(name, "what is live", differences))
		}
		return nil
	}
	return r.do(ctx)
}

func staleError(name, what string, differences []string) error {
	const listed = 50
	if len(differences) > listed {
		differences = append(differences[:listed], fmt.Sprintf("and %d more", len(differences)-listed))
	}
	return fmt.Errorf("%s %w %s, so nothing was changed:\n  %s\nPlan again, and review the new plan",
		name, ErrStale, what, strings.Join(differences, "\n  "))
}

func (r *run) wanted(graph *upup.Graph) planfile.Wanted {
	return planfile.Wanted{Owner: r.spec.Cluster.Spec.OwnerID, Graph: graph, Content: content, Holds: r.scope.holds}
}

// content returns what a task asks for, without where it was written. Saved plans hold its digest, so it never
// changes. Of a Secret it has only the key names, because a digest of a guessable value gives the value away.
func content(task upup.Task) any {
	switch task := task.(type) {
	case *scaleway.DNSRecord:
		return []any{task.TTL, task.Values, task.Placeholder}
	case kube.Task:
		object := task.Desired()
		if object == nil {
			return nil
		}
		var paths []string
		manifest, ok := task.(*kube.Manifest)
		if ok {
			paths = redact.Paths(object, manifest.Sensitive)
		}
		redact.Values(object.Object, paths, func(string, any) any { return "" })
		if ok && manifest.Protect {
			return []any{object.Object, "protect"}
		}
		return object.Object
	}
	return nil
}
