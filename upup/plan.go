package upup

import (
	"context"
	"slices"
	"sync"
)

// PlanOptions are the user's choices that shape a plan.
type PlanOptions struct {
	// Overrides maps a task type, a key's type or an address to the lifecycle that replaces the task's own.
	Overrides map[string]Lifecycle
	// Types lists task types that Overrides may name even if the plan holds no such task.
	Types  []string
	Grants []Grant
	// Teardown marks a plan that removes everything on purpose. It is its own consent to destructive changes, bar
	// those that are kept by default, and it is executed one target after another.
	Teardown bool
	// Scope is the one that the targets were given.
	Scope Scope
	// Filter, if set, sees each step with its task's key, after lifecycles and grants and dependencies first. Those for
	// which it returns true are Ignored. It is called at once for different targets.
	Filter func(*Step, Key) bool
}

// Plan is the difference between a graph and its targets. Making one writes nothing.
type Plan struct {
	// Targets holds one entry for each binding, in the order given.
	Targets []TargetPlan
	// Partial is set when some tasks were left out because no binding takes them, or by the scope.
	Partial bool
	// LacksTargets is set, with Partial, if a whole target was left out.
	LacksTargets bool
	Scope        Scope
	Warnings     []string
	// Shortfalls say what was asked for and is not in the plan, and what to do about it. The plan can be executed all
	// the same. They are the caller's to add.
	Shortfalls []string

	teardown bool
	bindings []Binding
	graph    *Graph
	place    []place   // by index into the graph
	entries  [][]entry // by binding
}

// TargetPlan is one target's part of a [Plan].
type TargetPlan struct {
	Name     string
	Identity string
	// Steps holds every task, changed or not, with dependencies first and deletions last.
	Steps    []*Step
	Warnings []string
	// Refusal, if set, stops the whole plan.
	Refusal string
	// Err is set when the target was not evaluated (Steps is then empty), or only in part.
	Err error
}

// NewPlan asks each target for its changes. Targets are read at the same time, except that one whose tasks take
// inputs waits for the bindings before it. A target that fails is recorded in the plan and does not stop the others.
func NewPlan(ctx context.Context, graph *Graph, opts PlanOptions, bindings ...Binding) (*Plan, error) {
	p := &planner{
		Plan: &Plan{
			Targets:  make([]TargetPlan, len(bindings)),
			Partial:  opts.Scope.partial(),
			Scope:    opts.Scope,
			teardown: opts.Teardown,
			bindings: bindings,
			graph:    graph,
			place:    make([]place, len(graph.tasks)),
			entries:  make([][]entry, len(bindings)),
		},
		opts:  &opts,
		tasks: make([][]int, len(bindings)),
		done:  make([]chan struct{}, len(bindings)),
	}
	if err := p.assign(); err != nil {
		return nil, err
	}
	var wg sync.WaitGroup
	for b := range bindings {
		wg.Go(func() {
			defer close(p.done[b])
			p.survey(ctx, b)
		})
	}
	wg.Wait()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err := p.checkNames(); err != nil {
		return nil, err
	}
	return p.Plan, nil
}

// Detached returns a copy that can only be shown, and so holds on to neither the graph nor the targets.
func (p *Plan) Detached() *Plan {
	detached := *p
	detached.bindings, detached.graph, detached.place, detached.entries = nil, &Graph{}, nil, nil
	return &detached
}

// Target returns the part of the plan for the binding with this name. It is empty if there is no such binding.
func (p *Plan) Target(name string) TargetPlan {
	if i := slices.IndexFunc(p.Targets, func(t TargetPlan) bool { return t.Name == name }); i >= 0 {
		return p.Targets[i]
	}
	return TargetPlan{}
}

// Steps returns the steps of all targets.
func (p *Plan) Steps() []*Step {
	var steps []*Step
	for _, target := range p.Targets {
		steps = append(steps, target.Steps...)
	}
	return steps
}

// Step returns the step of a task in the graph, or nil if its target was left out or not evaluated.
func (p *Plan) Step(key Key) *Step {
	index, found := p.graph.index[key]
	if !found || p.place[index].binding < 0 || p.entries[p.place[index].binding] == nil {
		return nil
	}
	return p.entries[p.place[index].binding][p.place[index].position].step
}

// Changes returns the steps that do something.
func (p *Plan) Changes() []*Step {
	return slices.DeleteFunc(p.Steps(), func(s *Step) bool { return s.Action == NoOp })
}

// Refused reports whether a guard or a target forbids executing the plan.
func (p *Plan) Refused() bool {
	return slices.ContainsFunc(p.Targets, func(t TargetPlan) bool {
		return t.Refusal != "" || slices.ContainsFunc(t.Steps, (*Step).Refused)
	})
}

// Evaluated reports whether every target and task that was asked about could be read.
func (p *Plan) Evaluated() bool {
	return !slices.ContainsFunc(p.Targets, func(t TargetPlan) bool {
		return t.Err != nil || t.Refusal != "" || slices.ContainsFunc(t.Steps, func(s *Step) bool {
			return s.Err != nil
		})
	})
}
