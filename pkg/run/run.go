package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/pkg/controller/state"
	"github.com/clusterctl/clusterctl/pkg/fetch"
	"github.com/clusterctl/clusterctl/pkg/run/internal/facts"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/cache"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
)

const (
	defaultTimeout = 5 * time.Minute
	// grace is how long requests in flight may finish after a cancellation or the timeout, so that the report is true.
	grace = 3 * time.Second
)

// run is the state of one call of [Do].
type run struct {
	Request
	opts Options
	// spec is the request's, or stands for its revision.
	spec *Spec
	// shown, if set, is the preview of this run. Its graph serves again while the cluster tells the charts the same.
	shown *run
	// failed, if set, is the update that this run rolls back. It holds the lock.
	failed *run
	// elsewhere is what an earlier attempt found pending outside the saved plan, and what this one leaves out.
	elsewhere pendingElsewhere
	// stale is set if the graph is not the approved one, which may be only for what is pending elsewhere.
	stale error
	// distant names the addons that are not read. readsAll is set if an earlier attempt has found that they must be.
	distant  []string
	readsAll bool

	scope      scope
	graph      *upup.Graph
	reused     bool              // It is set if an earlier run has built the graph.
	records    map[string]string // for each addon to regenerate, a digest of its stored values
	facts      *facts.Cluster    // what the charts were rendered with; nil without any
	from       sources.Sources   // what the graph was built from
	cache      *cache.Cache      // nil if the run has no use for it
	connection kube.Connection
	reader     *kubeapi.Client // for what is no task: the facts, and the controller's state
	// remembering is set in a preview, and has the answers that its parts share. stopPrefetch ends its reads ahead.
	remembering  *kubeapi.Client
	stopPrefetch func()

	targets  map[string]tasks.Target // those in the scope, by name
	bindings []upup.Binding
	// kube is the target that holds the lock and the revisions. It is nil if it is not in the scope.
	kube *kube.Target
	// dns is nil likewise. vacated lists the zones that have left the spec, and hold nothing of ours.
	dns     *dns.Target
	vacated []tasks.Zone
	// history is nil if it has not been read, and historyErr is set if it could not be.
	history    *history.Store
	historyErr error
	// recorded is set once the latest revision tells of this run.
	recorded bool
}

// Do is the one way from a graph to the targets. It builds the graph, takes the lock if it is to execute, plans, checks
// the plan against an approval, and executes it unless a guard refuses it.
func Do(ctx context.Context, request Request, opts Options) (*Result, error) {
	return (&run{Request: request, opts: opts}).narrowing(ctx)
}

func (r *run) do(ctx context.Context) (*Result, error) {
	r.opts.Timeout = cmp.Or(r.opts.Timeout, defaultTimeout)
	defer r.close(ctx)
	err := r.open(ctx)
	if err == nil {
		err = r.checkUnknownAddons(ctx)
	}
	if err == nil && r.Execute {
		ctx, err = r.lock(ctx)
	}
	result := &Result{run: r}
	if err == nil {
		result.Plan, err = r.planWholeAddons(ctx)
	}
	if err == nil {
		err = r.readHistory(ctx, result.Plan)
	}
	if ctx.Err() != nil {
		return nil, fmt.Errorf("%w; nothing was changed", context.Cause(ctx))
	}
	if err == nil {
		err = r.verifyPlan(ctx, result.Plan)
	}
	switch {
	case err != nil:
	case r.executes(result.Plan):
		result.Execution, err = r.execute(ctx, result.Plan)
		r.saveCache(ctx, result)
	case r.assesses(result.Plan):
		result.Health = r.assess(ctx, result.Plan)
	}
	if len(r.distant) > 0 && (err != nil || r.needsDistant(result.Plan)) {
		return nil, errNeedsDistant
	}
	if err != nil {
		return nil, err
	}
	if r.Mode == ModeUpdate && result.Execution != nil && !result.Execution.OK() {
		result.Recovery = r.recover(ctx, result)
	}
	return result, result.err()
}

// open finds every mistake that needs no lock: it builds the graph, and reads the credentials.
func (r *run) open(ctx context.Context) (err error) {
	if err := r.check(r.opts); err != nil {
		return err
	}
	if err := r.loadOptions(ctx); err != nil {
		return err
	}
	if r.spec = r.Spec; r.Revision != nil {
		r.spec = &Spec{Cluster: r.Revision.Cluster, name: r.Revision.Name(), graph: r.Revision.Graph}
	}
	if err := r.resolveTags(); err != nil {
		return err
	}
	if err := r.setScope(); err != nil {
		return err
	}
	if err := r.checkRollbackOnFailure(); err != nil {
		return err
	}
	r.leaveOutElsewhere()
	if err = r.build(ctx); r.Mode == ModeDelete {
		err = r.ignoreFetchError(err)
	}
	if err == nil {
		err = cmp.Or(checkTypes(r.graph), r.verifyGraph())
	}
	if err != nil {
		return err
	}
	return r.openTargets()
}

// ignoreFetchError lets a deletion go on when a remote source cannot be had, since a repository may be gone for good.
// The marks say what is ours, and the inventory where to look. The spec's objects only stand in for a lost inventory.
func (r *run) ignoreFetchError(err error) error {
	if _, remote := errors.AsType[fetch.Error](err); !remote {
		return err
	}
	r.warn("deleting by the cluster's inventory alone", err)
	r.graph, err = upup.NewGraph(nil)
	return err
}

// lock takes the cluster's Lease, and returns a context that ends if it is lost. Without a reachable cluster the run
// goes on unlocked, and only DNS can be written. A repair never does, since it cannot know that its revision is
// current.
func (r *run) lock(ctx context.Context) (context.Context, error) {
	if r.kube == nil || r.Simulation != nil {
		return ctx, nil
	}
	if r.failed != nil {
		r.kube.ShareLock(r.failed.kube)
		return ctx, nil
	}
	name := whoAmI()
	if r.Mode == ModeRepair {
		name = state.HolderPrefix + name
	}
	held, err := r.kube.Lock(ctx, kube.LockOptions{Name: name, Timeout: r.opts.Timeout, Waiting: r.opts.Events.Waiting})
	switch {
	case errors.Is(err, kube.ErrUnreachable) && r.Mode != ModeRepair:
		return ctx, nil
	case err != nil:
		return ctx, &LockError{err, r.scope.targets[DNS]}
	case r.Locked != nil:
		if err := r.Locked(held); err != nil {
			return held, err
		}
	}
	return held, r.rebuild(held)
}

func whoAmI() string {
	name := "unknown"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname() // It is only a hint for people.
	return fmt.Sprintf("%s@%s pid %d", name, host, os.Getpid())
}

func (r *run) plan(ctx context.Context) (*upup.Plan, error) {
	began, wanted := time.Now(), r.graph
	if r.Mode.wantsNothing() {
		wanted, _ = upup.NewGraph(nil) // An empty graph is always valid.
	}
	opts := upup.PlanOptions{
		Overrides: r.opts.Overrides, Grants: r.opts.Grants, Teardown: r.Mode == ModeDelete, Scope: r.scope.Scope,
	}
	for name, decode := range taskTypes() {
		if decode != nil {
			opts.Types = append(opts.Types, name)
		}
	}
	if r.Mode == ModeRollback { // Ignoring Secrets also keeps the sensitive values of other kinds that cannot be had.
		opts.Types = append(opts.Types, "Secret")
	}
	if r.failed != nil { // What the update's overrides name may not be in the revision.
		opts.Types = slices.AppendSeq(opts.Types, maps.Keys(opts.Overrides))
	}
	opts.Filter = func(step *upup.Step, key upup.Key) bool {
		if r.Mode == ModeRollback && step.Action != upup.NoOp && slices.Contains(r.scope.Skip, step.Addon) {
			return true // Its addon has been left whole since its target was opened.
		}
		if r.Revision.Publishes(step, key) {
			return true
		}
		return r.Filter != nil && r.Filter(step, key, r.targets[step.Target].LastWritten(tasks.Find(wanted, key)))
	}
	plan, err := upup.NewPlan(ctx, wanted, opts, r.bindings...)
	if err != nil {
		return nil, err
	}
	r.reviewDNS(ctx, plan)
	plan.Partial, plan.LacksTargets = plan.Partial || r.scope.partial, plan.LacksTargets || r.scope.partial
	r.scope.markIncomplete(plan)
	plan.Warnings = append(plan.Warnings, r.scope.warnings(r.Mode == ModeDelete)...)
	plan.Warnings = slices.Concat(plan.Warnings, sparedAddons(plan), r.spec.unlockedSources())
	if r.Mode == ModeDisown {
		plan.Warnings = append(plan.Warnings, r.stillWanted(plan)...)
	}
	klog.V(1).InfoS("Planned", "tasks", len(plan.Steps()), "changes", len(plan.Changes()), "took", time.Since(began))
	return plan, nil
}

// reached reports whether the cluster has answered a plan.
func reached(plan *upup.Plan) bool { return plan.Target(Kubernetes).Identity != "" }

// managed reports whether the cluster has answered a plan, and is ours to change.
func managed(plan *upup.Plan) bool { return reached(plan) && plan.Target(Kubernetes).Refusal == "" }

// executes reports whether the run goes on to make the changes. An approval is for a whole plan, never for half of one.
func (r *run) executes(plan *upup.Plan) bool {
	return r.Execute && !plan.Refused() && (r.Approved == nil || plan.Evaluated())
}

// assesses reports whether the result has the cluster's health. If there is something to repair, that is more urgent.
func (r *run) assesses(plan *upup.Plan) bool {
	return r.Mode == ModeStatus || r.Mode == ModeRepair && !r.Execute && managed(plan) && len(plan.Changes()) == 0
}

func (r *run) execute(ctx context.Context, plan *upup.Plan) (*upup.Result, error) {
	if executing := r.opts.Events.Executing; executing != nil {
		if err := executing(plan); err != nil {
			return nil, err
		}
	}
	recorder := r.record(ctx, plan)
	if r.recorded = recorder != nil; !r.recorded && r.opts.RollbackOnFailure && len(plan.Changes()) > 0 {
		return nil, fmt.Errorf("%w, and this run cannot store its revision, so nothing was changed", errNoWayBack)
	}
	opts := upup.ExecuteOptions{
		Parallelism: r.opts.Parallelism, Timeout: r.opts.Timeout, Grace: grace, NoWait: r.opts.NoWait,
		Observe: r.opts.Events.Step,
	}
	if r.Mode != ModeRepair { // A person's run may be waiting for a repair's lock.
		opts.AddonTimeouts = r.spec.Cluster.Spec.AddonTimeouts()
	}
	result, err := plan.Execute(ctx, opts)
	if err != nil {
		return nil, err
	}
	if recorder.Finish(ctx, result, grace); r.Mode != ModeRepair && ctx.Err() == nil {
		r.explain(ctx, result)
	}
	return result, nil
}

// close releases the lock. A lock that stays behind expires by itself, so that is only a warning.
func (r *run) close(ctx context.Context) {
	if r.stopPrefetch != nil {
		r.stopPrefetch()
	}
	if r.kube != nil {
		r.opts.Events.warn(r.kube.Close(ctx))
	}
}

func (r *run) warn(consequence string, why error) {
	if why != nil {
		r.opts.Events.warn(fmt.Errorf("%s: %w", consequence, why))
	}
}
