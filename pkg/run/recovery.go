package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/pkg/revision"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

var errNoWayBack = errors.New("a rollback on failure needs the history")

// checkRollbackOnFailure refuses a run that is to roll back on failure and never could.
func (r *run) checkRollbackOnFailure() error {
	switch {
	case !r.opts.RollbackOnFailure:
		return nil
	case r.Mode != ModeUpdate:
		return fmt.Errorf("only an update can be rolled back on failure, and this is a %s", r.Mode)
	case r.opts.NoWait:
		return errors.New(
			"a run that does not wait cannot notice a failure, so it cannot roll back on one: remove --wait=false " +
				"or --rollback-on-failure")
	case !r.scope.targets[Kubernetes]:
		return fmt.Errorf("%w, which is kept in the cluster that this run leaves out", errNoWayBack)
	case r.spec.Cluster.Spec.History.Limit == 0:
		return fmt.Errorf("%w, and spec.history.limit is 0", errNoWayBack)
	}
	return nil
}

// recover follows an update that has failed. It rolls back if the options say so, and finds the way back for the rest.
func (r *run) recover(ctx context.Context, failure *Result) *revision.Recovery {
	if r.history == nil {
		return nil
	}
	recovery, failed := &revision.Recovery{}, r.described(failure.Plan).Failed(failure.Execution)
	recovery.Context = cmp.Or(r.opts.Context, r.spec.Cluster.Spec.Kubernetes.Context)
	ways, whole := revision.WaysBack(r.history, failed, r.recorded), revision.WaysBack(r.history, nil, false)
	if r.opts.RollbackOnFailure && r.recorded && ctx.Err() == nil {
		r.rollBack(ctx, failure, revision.Unfinished(failure.Execution), recovery)
	}
	if recovery.Execution != nil && !recovery.Execution.OK() { // The cause may lie in an addon that succeeded.
		ways = whole
	}
	for _, way := range ways {
		narrowed := way.Addons != nil
		way.Addons = slices.DeleteFunc(way.Addons, func(name string) bool { return recovery.RolledBack[name] != 0 })
		if !narrowed || len(way.Addons) > 0 {
			recovery.WaysBack = append(recovery.WaysBack, way)
		}
	}
	return recovery
}

// rollBack takes each failed addon back to its last healthy state, under the lock that the update still holds.
func (r *run) rollBack(ctx context.Context, failure *Result, failed []string, recovery *revision.Recovery) {
	note := func(format string, args ...any) {
		recovery.Notes = append(recovery.Notes, fmt.Sprintf(format, args...))
	}
	numbers := map[string]int{}
	for _, name := range failed {
		if number, err := revision.Fallback(r.history, name); name == "" {
			note("the records are not rolled back, since they are in no addon")
		} else if err != nil {
			note("the addon %s is not rolled back, since %v", name, err)
		} else {
			numbers[name] = number
		}
	}
	if len(numbers) == 0 {
		return
	}
	back, err := r.rollbackOf(ctx, failure, numbers, note)
	var result *Result
	if err == nil {
		result, err = back.do(ctx)
	}
	if result == nil {
		note("the rollback could not start: %v", err)
		return
	}
	recovery.Plan, recovery.Execution, recovery.RolledBack = result.Plan, result.Execution, map[string]int{}
	if recovery.Notes = append(recovery.Notes, result.Plan.Shortfalls...); result.Execution == nil {
		note("the rollback was not made: %v", err)
		return
	}
	stillFailed := revision.Unfinished(result.Execution)
	for _, name := range slices.Sorted(maps.Keys(numbers)) {
		if !result.Plan.Scope.Covers(name) {
			continue
		}
		if slices.Contains(stillFailed, name) || result.Plan.Target(Kubernetes).Steps == nil {
			note("the addon %s is not healthy after its rollback to revision %d either", name, numbers[name])
		} else {
			recovery.RolledBack[name] = numbers[name]
		}
		if hooks := revision.HooksSince(r.history, name, numbers[name]); len(hooks) > 0 {
			note("these hooks of the addon %s were started, and what they did is not undone: %s", name,
				strings.Join(hooks, ", "))
		}
	}
}

// rollbackOf returns the run that undoes a failed update for some addons. Nobody is there to consent, so it may do
// only what the update was allowed to, and nothing that deletes data.
func (r *run) rollbackOf(
	ctx context.Context, failure *Result, numbers map[string]int, note func(string, ...any),
) (*run, error) {
	choice, err := revision.NewChoice(r.history, numbers)
	if err != nil {
		return nil, err
	}
	snapshot, err := Restore(ctx, r.history, choice)
	if err != nil {
		return nil, err
	}
	opts := r.opts
	opts.Addons, opts.SkipAddons, opts.Tags, opts.SkipTags, opts.Regenerate = choice.Scope.Only, nil, nil, nil, nil
	opts.RollbackOnFailure, opts.Events.Executing = false, opts.Events.RollingBack
	opts.Message = fmt.Sprintf("revision %d failed", r.history.Latest().Number)
	if opts.Events.RollingBack == nil {
		opts.Events.Step = nil
	}
	opts.Grants = []upup.Grant{{Consent: upup.AllowMassDeletion}}
	for _, step := range failure.Plan.Changes() {
		if step.Action == upup.Replace && len(step.Cascade) == 0 &&
			!kubeapi.HoldsData(schema.ParseGroupKind(step.Address.Type())) {
			opts.Grants = append(opts.Grants, upup.Grant{Consent: upup.AllowDestructive, Address: step.Address})
		}
	}
	noted, created := map[upup.Key]bool{}, revision.Created(r.history)
	keep := func(step *upup.Step, _ upup.Key, _ tasks.Written) bool {
		stays := step.Action == upup.Delete && step.InputFrom == "" && // Otherwise a host name changes its type.
			(step.Refused() || !created(step.Address, numbers[step.Addon]))
		if stays && !noted[step.Address] {
			noted[step.Address] = true
			note("%s is kept, because it existed before this run or its deletion needs a flag", step.Address)
		}
		return stays
	}
	request := Request{Mode: ModeRollback, Execute: true, Revision: snapshot, Filter: keep}
	return &run{Request: request, opts: opts, failed: r, connection: r.connection, reader: r.reader}, nil
}

// obstacles returns the addons that a rollback's plan cannot take back whole, each with what to say about it.
func (r *run) obstacles(plan *upup.Plan) map[string][]string {
	if r.Mode != ModeRollback || r.kube == nil {
		return nil
	}
	obstacles := map[string][]string{}
	maps.Copy(obstacles, r.kube.Obstacles())
	generated, hints := map[string][]string{}, map[string][]string{}
	for _, step := range plan.Steps() {
		for _, guard := range step.Guards {
			switch addon := step.Addon; {
			case guard.Consent == upup.Regenerate:
				generated[addon], hints[addon] = append(generated[addon],
					guard.Reason), append(hints[addon], guard.Hint)
			// Without a person to give a consent, one addon's refusal must not keep the others from going back.
			case r.failed != nil && !guard.Granted && addon != "":
				obstacles[addon] = append(obstacles[addon], fmt.Sprintf("%s: %s", step.Address, guard.Reason))
			}
		}
	}
	for addon, reasons := range generated {
		remedy := "To restore the old values, add " +
			strings.Join(slices.Compact(slices.Sorted(slices.Values(hints[addon]))), " ")
		if r.opts.Overrides["Secret"] != upup.Ignore {
			remedy += ". To roll back the rest and keep the live Secrets, add --lifecycle-overrides Secret=Ignore"
		}
		obstacles[addon] = append(obstacles[addon], slices.Min(reasons)+". "+remedy)
	}
	maps.DeleteFunc(obstacles, func(addon string, _ []string) bool { return !r.scope.Covers(addon) })
	return obstacles
}

// planWholeAddons plans and, for as long as that finds addons that a rollback cannot take back whole, plans again
// without them.
func (r *run) planWholeAddons(ctx context.Context) (*upup.Plan, error) {
	var shortfalls []string
	for {
		plan, err := r.plan(ctx)
		if err != nil {
			return nil, err
		}
		obstacles := r.obstacles(plan)
		if len(obstacles) == 0 {
			if plan.Shortfalls = shortfalls; r.Mode == ModeRollback && r.kube != nil {
				plan.Shortfalls = append(plan.Shortfalls, r.kube.Unrestored()...)
			}
			return plan, nil
		}
		for _, addon := range slices.Sorted(maps.Keys(obstacles)) {
			const shown = 5
			shortfalls = append(shortfalls,
				fmt.Sprintf("the addon %s cannot be rolled back completely, so it is left as it is:\n%s",
					addon, strings.Join(printable.First(slices.Sorted(slices.Values(obstacles[addon])), shown), "\n")))
			r.scope.Skip = slices.Concat(r.scope.Skip, []string{addon})
			r.kube.Skip(addon)
		}
	}
}
