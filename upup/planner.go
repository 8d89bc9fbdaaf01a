package upup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// planner is the state of one call of [NewPlan].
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
			p.Partial, p.LacksTargets, p.place[i] = true, true, place{binding: -1}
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
	want := make([]entry, len(p.tasks[b]))
	noInput := map[int]error{}
	for n, i := range p.tasks[b] {
		meta := &p.graph.metas[i]
		want[n] = entry{task: p.graph.tasks[i], meta: meta, lifecycle: p.opts.lifecycleOf(meta, meta.Key)}
		if meta.Input != "" {
			want[n].input, noInput[n] = p.input(meta.Input, b)
		}
	}
	entries, target, err := p.bindings[b].plan(ctx, want)
	p.Targets[b] = target
	switch {
	case err != nil && len(want) > 0 && !slices.ContainsFunc(want, func(e entry) bool {
		return !e.lifecycle.excuses(err)
	}):
		p.Targets[b].Warnings = append(p.Targets[b].Warnings, fmt.Sprintf("%s is left as it is: %v", target.Name, err))
	case err != nil:
		p.Targets[b].Err = err
	case entries != nil:
		p.record(b, entries, noInput)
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
			return entries[from.position].output, nil
		}
	}
	return nil, fmt.Errorf("its value comes from %s, %w", key, why)
}

// record completes a target's steps, and holds them to their lifecycles and guards.
func (p *planner) record(b int, entries []entry, noInput map[int]error) {
	steps := make([]*Step, len(entries))
	broken := map[string]Key{} // bundles that lost a member
	for n := range entries {
		e := &entries[n]
		step, meta := e.step, e.meta
		if step.Address == "" {
			step.Address = meta.Key
		}
		step.Target, step.InputFrom = p.bindings[b].name, meta.Input
		step.Group, step.Addon, step.Source = meta.Group, meta.Addon, meta.Source
		bundle, action, required := step.Bundle, step.Action, step.RequiredReason
		if err := noInput[n]; err != nil && step.Provisional {
			e.input = []string{} // so that it waits for none
		} else if err != nil {
			step.withoutInput(err)
		}
		e.lifecycle = p.opts.lifecycleOf(meta, step.Address)
		e.lifecycle.limit(step)
		p.opts.guardUnread(step)
		p.opts.applyGrants(step, meta.Key)
		if p.opts.Filter != nil && p.opts.Filter(step, meta.Key) {
			step.ignore()
			required = "" // nobody is there to be refused
		}
		if bundle != "" && step.Action != action {
			broken[bundle] = step.Address
		}
		switch {
		case required == "" || step.Action == action:
		case step.Kept != "":
			step.Guards = append(step.Guards, Guard{Reason: fmt.Sprintf("%s, but %s", step.Kept, required)})
		default:
			step.Guards = append(step.Guards, Guard{
				Reason: fmt.Sprintf("its lifecycle is %s, but %s: use the lifecycle Sync", e.lifecycle, required),
			})
		}
		if only := p.opts.Scope.Only; len(only) > 0 && step.Ignored && !slices.Contains(only, step.Addon) {
			step.Uncounted = true // A plan for chosen parts may not see all others.
		}
		steps[n] = step
	}
	keepBundlesWhole(entries, broken)
	keepContainers(steps)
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

// keepContainers keeps each object whose deletion would take along one that is to stay, or pass over a hook.
func keepContainers(steps []*Step) {
	stays := map[Key]*Step{}
	for _, step := range steps {
		for _, key := range step.CascadesTo {
			switch cause := stays[key]; {
			case cause == nil:
			case step.Action != NoOp:
				step.Action, step.Guards, step.KeptFor = NoOp, nil, slices.Clone(cause.KeptFor)
				step.Kept = fmt.Sprintf("deleting it would delete %s, which stays", key)
				if cause.Hook != "" {
					step.Kept = fmt.Sprintf("its %s hook %s does not run", cause.Hook, key)
				}
			case step.KeptFor != nil && cause.KeptFor != nil:
				step.KeptFor = append(step.KeptFor, cause.KeptFor...)
			default:
				step.KeptFor = nil
			}
		}
		if step.Kept != "" || step.Ignored {
			slices.Sort(step.KeptFor)
			stays[step.Address], step.KeptFor = step, slices.Compact(step.KeptFor)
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
			return fmt.Errorf(
				"the lifecycle override %q matches nothing: give a type or an address as the plan shows it", selector)
		}
	}
	for _, grant := range p.opts.Grants {
		if grant.Address != "" && !known[string(grant.Address)] {
			p.Warnings = append(p.Warnings, fmt.Sprintf("the flag --%s names %s, which is not an address in this plan",
				grant.Consent, grant.Address))
		}
	}
	return nil
}
