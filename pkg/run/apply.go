package run

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/planfile"
	"github.com/clusterctl/clusterctl/pkg/specfile"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Apply is [Update], but changes nothing unless the new plan is complete and each change is in the plan saved at path.
// The scope, Overrides, Grants and Regenerate come from that file, and so does Context if it is empty. To give another
// scope or other Overrides is an error. A nil spec is loaded from where the file says, with the variables that it
// keeps.
func Apply(ctx context.Context, path string, spec *Spec, opts Options) (_ *Result, err error) {
	if opts.HeldTo, err = planfile.Read(path); err == nil && opts.HeldTo.Fleet != nil {
		err = fmt.Errorf("%s is the plan of a fleet, which only the command applies", path)
	}
	if err == nil && spec == nil && opts.HeldTo.Rollback == 0 {
		spec, err = specOf(opts.HeldTo, path)
	}
	if err != nil {
		return nil, err
	}
	return Update(ctx, spec, opts)
}

// Apply is [Apply] for a result of [Plan] that is in no file. What charts generated for that plan is kept.
func (r *Result) Apply(ctx context.Context, opts Options) (_ *Result, err error) {
	if opts.HeldTo, err = r.Approve(); errors.Is(err, upup.ErrRefused) || errors.Is(err, ErrIncomplete) {
		return r, err
	} else if err != nil {
		return nil, err
	}
	return (&run{spec: r.run.spec, opts: opts, writes: true, shown: r.run}).do(ctx)
}

// Save writes a result of [Plan] to path, for [Apply]. It refuses a plan that is refused or incomplete, and replaces
// no file but an earlier plan.
func (r *Result) Save(path string) error {
	saved, err := r.Approve()
	if err != nil {
		return err
	}
	saved.Spec = planfile.Locate(r.run.spec.input.Path, path)
	return saved.Write(path)
}

// Approve returns what [Result.Save] would write, but for the place of the spec.
func (r *Result) Approve() (*planfile.Saved, error) {
	if r.run == nil || r.run.teardown || r.run.writes || r.run.disowns() {
		return nil, errors.New("only what Plan returns for an update can be saved or applied")
	}
	opts := r.run.opts
	if err := r.err(); err != nil || opts.HeldTo != nil {
		return opts.HeldTo, err
	}
	flags := planfile.NewFlags(opts.Context, opts.Only, opts.Overrides, opts.Grants)
	flags.Regenerate, flags.Addons, flags.SkipAddons = opts.Regenerate, opts.Addons, opts.SkipAddons
	flags.Replaces = r.run.records
	saved, err := planfile.New(flags, r.run.wanted(), r.Plan)
	if err == nil {
		saved.Vars, saved.Message = r.run.savedVars(), opts.Message
		if from := r.run.spec.restored; from != nil {
			saved.Rollback = from.revision.Number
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
	if err != nil {
		return nil, err
	}
	return LoadInput(in)
}

// follow takes the choices from the saved plan, if there is one, and for a rollback the spec.
func (r *run) follow(ctx context.Context) (err error) {
	opts, saved := &r.opts, r.opts.HeldTo
	if saved == nil {
		return nil
	}
	given, flags := planfile.NewFlags("", opts.Only, opts.Overrides, nil), saved.Flags
	differs := func(given, saved []string) bool { return len(given) > 0 && !slices.Equal(given, saved) }
	if given.Only != "" && given.Only != flags.Only || differs(given.LifecycleOverrides, flags.LifecycleOverrides) ||
		differs(opts.Addons, flags.Addons) || differs(opts.SkipAddons, flags.SkipAddons) {
		return fmt.Errorf("%s was made with another scope or other lifecycles: leave those out of the options, "+
			"or plan again", saved.Name)
	}
	opts.Message = cmp.Or(opts.Message, saved.Message)
	opts.Context, opts.Only = cmp.Or(opts.Context, flags.Context), flags.Only
	opts.Regenerate, opts.Addons, opts.SkipAddons = flags.Regenerate, flags.Addons, flags.SkipAddons
	if opts.Overrides, opts.Grants, err = flags.Parse(); err == nil && saved.Rollback != 0 {
		r.spec, _, err = LoadRevision(ctx, saved.Owner, saved.Rollback, *opts)
	}
	return err
}

// holdGraph refuses a graph that is not that of the saved plan, if there is one.
func (r *run) holdGraph() error {
	if r.opts.HeldTo == nil {
		return nil
	}
	differences, err := r.opts.HeldTo.CompareSpec(r.wanted())
	return cmp.Or(err, r.opts.HeldTo.Stale(r.spec.name, differences))
}

// holdPlan refuses a plan that is not what is left of the saved one.
func (r *run) holdPlan(ctx context.Context, plan *upup.Plan) error {
	if !plan.Evaluated() {
		r.writes = false // half of an approved plan was not approved
		return nil
	}
	differences, err := r.opts.HeldTo.ComparePlan(plan, func(target string, before upup.Document) (bool, error) {
		if target == DNS {
			return r.dns.Exists(ctx, before)
		}
		return r.kube.Exists(ctx, before)
	})
	return cmp.Or(err, r.opts.HeldTo.Stale("what is live", differences))
}

func (r *run) wanted() planfile.Wanted {
	tasks := slices.DeleteFunc(r.graph.Tasks(), func(task upup.Task) bool {
		return !r.scope.includes(task.Meta().Addon)
	})
	return planfile.Wanted{Owner: r.spec.Cluster.Spec.OwnerID, Tasks: tasks, Content: content}
}

// content returns what a task asks for, without where it was written. Saved plans hold its digest, so it never
// changes. Of a Secret it has only the key names, because a digest of a guessable value gives the value away.
func content(task upup.Task) any {
	switch task := task.(type) {
	case *dns.RecordSet:
		return []any{task.TTL, task.Values, task.Placeholder}
	case kube.Task:
		object := task.Desired()
		if object == nil {
			return nil
		}
		var paths []nested.Path
		manifest, ok := task.(*kube.Manifest)
		if ok {
			paths = manifest.SensitivePaths()
		}
		redact.Values(object.Object, paths, func(string, any) any { return "" })
		if ok && manifest.Protect {
			return []any{object.Object, "protect"}
		}
		return object.Object
	}
	return nil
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
	for _, task := range r.graph.Tasks() {
		// What is missing there is only withheld.
		_ = json.NewEncoder(&public).Encode([]any{task.Meta().Key, content(task)})
		if manifest, ok := task.(*kube.Manifest); ok {
			object := manifest.Object.DeepCopy()
			redact.Values(object.Object, manifest.SensitivePaths(), func(_ string, value any) any {
				decoded, _ := base64.StdEncoding.DecodeString(fmt.Sprint(value))
				fmt.Fprintln(&hidden, value, string(decoded))
				return value
			})
		}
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
