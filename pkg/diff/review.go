package diff

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/clusterctl/clusterctl/pkg/gitfs"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

// review keeps of a simulated plan what holds for a real cluster too, and adds what was not compared.
func (c *comparison) review(ctx context.Context, result *run.Result) *upup.Plan {
	plan := &upup.Plan{Scope: result.Plan.Scope}
	plan.Warnings = slices.Concat(result.Plan.Warnings, c.warnings.sorted())
	for _, target := range result.Plan.Targets {
		target.Identity, target.Steps = "", slices.DeleteFunc(slices.Clone(target.Steps), func(step *upup.Step) bool {
			return step.Action == upup.NoOp && step.Kept == "" && step.Err == nil && !step.Refused() &&
				(len(step.Warnings) == 0 || !c.changed[step.Addon])
		})
		for _, step := range target.Steps {
			step.Unverified = "" // No change is verified, and the report says so once.
			if target.Name != kubernetes {
				hideStandIns(step)
			} else if len(c.leftOut) > 0 {
				step.Guards = slices.DeleteFunc(step.Guards, func(guard upup.Guard) bool { return guard.Proportional })
			}
		}
		if target.Name == kubernetes {
			hideRenewed(result)
			c.checkSchemas(ctx, result, &target)
			target.Err = errors.Join(target.Err, c.notCompared())
		}
		plan.Targets = append(plan.Targets, target)
	}
	return plan
}

// checkSchemas checks the objects that change, and those whose CRD does.
func (c *comparison) checkSchemas(ctx context.Context, result *run.Result, target *upup.TargetPlan) {
	groups := map[string]bool{}
	for _, step := range result.Plan.Changes() {
		groups[groupDefinedBy(step.Address)] = true
	}
	warnings, err := kube.CheckSchemas(ctx, result.Graph().Tasks(), kube.SchemaOptions{
		Minor: c.after.Cluster.Spec.Kubernetes.Minor(), StandIns: !c.working.Trust,
		Only: func(task upup.Task) bool {
			step, group := result.Plan.Step(task.Meta().Key), kube.ObjectOf(task).GroupVersionKind().Group
			return step != nil && step.Action != upup.NoOp || group != "" && groups[group]
		},
	})
	if target.Warnings = append(target.Warnings, warnings...); err != nil && target.Refusal == "" {
		target.Refusal = err.Error()
	}
}

func (c *comparison) notCompared() error {
	var errs []error
	for _, addon := range slices.Sorted(maps.Keys(c.failed)) {
		why, remedy := c.failed[addon], ""
		if errors.Is(why, ErrNewHost) || errors.Is(why, gitfs.ErrOutside) {
			remedy = ". If you trust this change, add --trust"
		}
		errs = append(errs, fmt.Errorf("addon %s was not compared: %w%s", addon, why, remedy))
	}
	return errors.Join(errs...)
}

// hideStandIns takes out of a record's step the addresses that the simulation has made up.
func hideStandIns(step *upup.Step) {
	const unknown = "(an address from the cluster)"
	standIn := kube.StandInAddress()
	for i, field := range step.Fields {
		if standIn.MatchString(field.Before.Text) {
			step.Fields[i].Before = upup.Value{Kind: upup.String, Text: unknown}
		}
		if standIn.MatchString(field.After.Text) {
			step.Fields[i].After = upup.Value{Kind: upup.Unknown, Text: string(step.InputFrom)}
		}
	}
	if standIn.MatchString(fmt.Sprint(step.Before["values"])) {
		delete(step.Before, "values")
	}
	if standIn.MatchString(fmt.Sprint(step.After["values"])) {
		delete(step.After, "values")
		step.Unknown = []string{"values"}
	}
}

// hideRenewed takes out the random values that the simulated upgrades have chosen, since a real one chooses others.
func hideRenewed(result *run.Result) {
	for _, m := range tasks.Filter[*kube.Manifest](tasks.Of(result.Graph())) {
		step := result.Plan.Step(m.Meta().Key)
		if m.Release == nil || step == nil {
			continue
		}
		for _, chosen := range m.Release.Renewed {
			for i, field := range step.Fields {
				if strings.Contains(field.Path, "template.metadata.") && field.Before.Kind == upup.String &&
					strings.Contains(field.After.Text, strings.Trim(string(chosen), `"`)) {
					step.Fields[i].Before.Text = "(renewed at each upgrade)"
					step.Fields[i].After = upup.Value{Kind: upup.Unknown}
				}
			}
		}
	}
}

// warnings gathers distinct messages from any goroutine.
type warnings struct {
	mu  sync.Mutex
	all []string
}

func (w *warnings) add(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.all = append(w.all, err.Error())
}

func (w *warnings) sorted() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(w.all)))
}
