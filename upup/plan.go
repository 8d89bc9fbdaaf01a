package upup

import (
	"context"
	"errors"
	"fmt"
	"maps"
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
}

// Plan is the difference between a graph and its targets. Making one writes nothing.
type Plan struct {
	// Targets holds one entry for each binding, in the order given.
	Targets []TargetPlan
	// Partial is set when some tasks were left out because no binding takes them.
	Partial  bool
	Warnings []string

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

// entry ties a step to what the executor needs to run it.
type entry struct {
	meta   *Meta
	change *Change[Task]
	step   *Step // change's own
}

// NewPlan asks each target for its changes. Targets are read at the same time, except that one whose tasks take
// inputs waits for the bindings before it. A target that fails is recorded in the plan and does not stop the others.
func NewPlan(ctx context.Context, graph *Graph, opts PlanOptions, bindings ...Binding) (*Plan, error) {
	p := &planner{
		Plan: &Plan{
			Targets:  make([]TargetPlan, len(bindings)),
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
		return t.Err != nil || t.Refusal != "" || slices.ContainsFunc(t.Steps, func(s *Step) bool { return s.Err != nil })
	})
}

type planner struct {
	*Plan
	opts  *PlanOptions
	tasks [][]int         // by binding: indexes into the graph
	done  []chan struct{} // by binding: closed once it is surveyed
}

// place locates a task among the bindings' entries. A binding of -1 means that none takes it.
type place struct{ binding, position int }

func (p *planner) assign() error {
	for b := range p.done {
		p.done[b] = make(chan struct{})
	}
	for _, i := range p.graph.order {
		b := slices.IndexFunc(p.bindings, func(b Binding) bool { return b.accepts(p.graph.tasks[i]) })
		if b < 0 {
			p.Partial, p.place[i] = true, place{binding: -1}
			continue
		}
		p.place[i] = place{b, len(p.tasks[b])}
		p.tasks[b] = append(p.tasks[b], i)
		if meta := &p.graph.metas[i]; meta.Input != "" && p.place[p.graph.index[meta.Input]].binding > b {
			return fmt.Errorf("%s takes its input from %s: bind that task's target first", meta.Key, meta.Input)
		}
	}
	return nil
}

func (p *planner) survey(ctx context.Context, b int) {
	want := make([]Change[Task], len(p.tasks[b]))
	noInput := map[int]error{}
	for n, i := range p.tasks[b] {
		meta := &p.graph.metas[i]
		want[n].Task, want[n].Lifecycle = p.graph.tasks[i], p.opts.lifecycleOf(meta, meta.Key)
		if meta.Input != "" {
			want[n].Input, noInput[n] = p.input(meta.Input, b)
		}
	}
	survey, err := p.bindings[b].plan(ctx, want)
	target := &p.Targets[b]
	*target = TargetPlan{
		Name: p.bindings[b].name, Identity: survey.Identity, Warnings: survey.Warnings,
		Refusal: survey.Refusal, Err: survey.Incomplete,
	}
	switch {
	case err != nil && len(want) > 0 && !slices.ContainsFunc(want, func(c Change[Task]) bool { return !c.Lifecycle.excuses(err) }):
		target.Warnings = append(target.Warnings, fmt.Sprintf("%s is left as it is: %v", target.Name, err))
	case err != nil:
		target.Err = err
	case len(survey.Changes) >= len(want):
		p.record(b, survey.Changes, noInput)
	case survey.Refusal == "":
		target.Err = fmt.Errorf("the target answered for %d of %d tasks", len(survey.Changes), len(want))
	}
}

var errLeftOut = errors.New("which this run leaves out")

// input returns a task's planned output: nil if it will be known after apply, an error if it never will be.
func (p *planner) input(key Key, consumer int) ([]string, error) {
	from := p.place[p.graph.index[key]]
	if from.binding == consumer {
		return nil, nil
	}
	why := errLeftOut
	if from.binding >= 0 {
		<-p.done[from.binding]
		switch entries := p.entries[from.binding]; {
		case entries == nil || entries[from.position].step.Err != nil:
			why = errors.New("which was not evaluated")
		case !entries[from.position].step.Ignored:
			return entries[from.position].change.Output, nil
		}
	}
	return nil, fmt.Errorf("its value comes from %s, %w", key, why)
}

func (p *planner) record(b int, changes []Change[Task], noInput map[int]error) {
	entries := make([]entry, len(changes))
	steps := make([]*Step, len(changes))
	broken := map[string]Key{} // bundles that lost a member
	for n := range changes {
		change, step := &changes[n], &changes[n].Step
		var meta *Meta
		if n < len(p.tasks[b]) {
			meta = &p.graph.metas[p.tasks[b][n]]
		} else {
			meta = new(change.Task.Meta())
		}
		if step.Address == "" {
			step.Address = meta.Key
		}
		step.Target, step.Group, step.Source = p.bindings[b].name, meta.Group, meta.Source
		bundle, action := step.Bundle, step.Action
		if err := noInput[n]; err != nil {
			step.withoutInput(err)
		}
		change.Lifecycle = p.opts.lifecycleOf(meta, step.Address)
		change.Lifecycle.limit(step)
		p.opts.weighGuards(step, meta.Key)
		if bundle != "" && step.Action != action {
			broken[bundle] = step.Address
		}
		entries[n], steps[n] = entry{meta, change, step}, step
	}
	keepBundlesWhole(entries, broken)
	p.opts.guardMassDeletion(entries)
	p.entries[b], p.Targets[b].Steps = entries, steps
}

// keepBundlesWhole drops the rest of each bundle that lost a member: half a swap would leave nothing, or a clash.
func keepBundlesWhole(entries []entry, broken map[string]Key) {
	if len(broken) == 0 {
		return
	}
	for _, e := range entries {
		if lost, found := broken[e.step.Bundle]; found && e.step.Action != NoOp {
			e.step.ignore()
			e.step.Warnings = []string{fmt.Sprintf("left as it is: it can only change together with %s", lost)}
		}
	}
}

func (s *Step) withoutInput(why error) {
	s.ignore()
	if errors.Is(why, errLeftOut) {
		s.Warnings = []string{"left as it is: " + why.Error()}
	} else {
		s.Ignored, s.Err = false, why
	}
}

// checkNames makes a misspelt override an error. A consent for an address that is gone is only a warning, so that
// the same command line can be run twice.
func (p *planner) checkNames() error {
	if len(p.opts.Overrides)+len(p.opts.Grants) == 0 || !p.Evaluated() {
		return nil
	}
	known := map[string]bool{}
	learn := func(meta *Meta, address Key) {
		for _, selector := range selectors(meta, address) {
			known[selector] = true
		}
	}
	for i := range p.graph.metas {
		learn(&p.graph.metas[i], "")
	}
	for _, e := range slices.Concat(p.entries...) {
		learn(e.meta, e.step.Address)
	}
	for _, selector := range slices.Sorted(maps.Keys(p.opts.Overrides)) {
		if selector == "" || !known[selector] && !slices.Contains(p.opts.Types, selector) {
			return fmt.Errorf("the lifecycle override %q matches no task: give a type or an address as the plan spells it", selector)
		}
	}
	for _, grant := range p.opts.Grants {
		if grant.Address != "" && !known[string(grant.Address)] {
			p.Warnings = append(p.Warnings, fmt.Sprintf("--%s names %s, which is not an address in this plan", grant.Consent, grant.Address))
		}
	}
	return nil
}
