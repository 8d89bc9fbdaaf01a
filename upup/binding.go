package upup

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

// Binding is a named [Target] with its task type erased, so that one plan can hold several.
type Binding struct {
	name      string
	batchSize int
	finisher  Finisher
	accepts   func(Task) bool
	// plan gives each entry its step, and appends the deletions. It returns none if the target did not answer for all.
	plan  func(context.Context, []entry) ([]entry, TargetPlan, error)
	apply func(context.Context, []*entry) []error
	ready func(context.Context, *entry) ([]string, error)
}

// entry is a [Change] without its type.
type entry struct {
	task          Task
	meta          *Meta
	lifecycle     Lifecycle
	input, output []string
	step          *Step
	unwanted      bool // the target added it
}

// removes reports a deletion, or a hook that goes with deletions.
func (e *entry) removes() bool {
	return e.step.Action == Delete || e.unwanted && e.step.Hook != "" && e.step.Action != NoOp
}

// leavesAddon reports the deletion of something that an addon no longer has, and that nothing replaces.
func (e *entry) leavesAddon() bool {
	return e.unwanted && e.step.Action == Delete && e.step.Bundle == "" && e.meta.Addon != ""
}

// Bind gives target all tasks of type T. Up to batchSize changes that are ready together share one call of Apply.
func Bind[T Task](name string, target Target[T], batchSize int) Binding {
	b := bound[T]{name, target, &sync.Pool{New: func() any { return new([]Change[T]) }}}
	finisher, _ := target.(Finisher)
	return Binding{name, max(batchSize, 1), finisher, b.accepts, b.plan, b.apply, b.ready}
}

type bound[T Task] struct {
	name    string
	target  Target[T]
	batches *sync.Pool // of *[]Change[T]
}

func (bound[T]) accepts(task Task) bool {
	_, ok := task.(T)
	return ok
}

// fill works in place, since copying changes is a good part of the engine's own cost.
func (c *Change[T]) fill(e *entry) {
	c.Task, _ = e.task.(T) // a binding is only ever handed tasks that it accepts
	c.Lifecycle, c.Input, c.Output = e.lifecycle, e.input, e.output
	if e.step != nil {
		c.Step = *e.step
	}
}

func (b bound[T]) plan(ctx context.Context, entries []entry) ([]entry, TargetPlan, error) {
	want := make([]Change[T], len(entries))
	for i := range entries {
		want[i].fill(&entries[i])
	}
	survey, err := b.target.Plan(ctx, want)
	found := TargetPlan{Name: b.name, Identity: survey.Identity, Warnings: survey.Warnings, Refusal: survey.Refusal,
		Err: survey.Incomplete}
	switch {
	case err != nil || survey.Refusal != "" && len(survey.Changes) == 0:
		return nil, found, err
	case len(survey.Changes) < len(entries):
		return nil, found, fmt.Errorf("the target answered for %d of %d tasks", len(survey.Changes), len(entries))
	}
	for i := range survey.Changes {
		change := &survey.Changes[i]
		if i == len(entries) {
			entries = append(entries, entry{meta: new(change.Task.Meta()), unwanted: true})
		}
		entries[i].task, entries[i].output, entries[i].step = change.Task, change.Output, &change.Step
	}
	return entries, found, nil
}

func (b bound[T]) apply(ctx context.Context, batch []*entry) []error {
	buffer, _ := b.batches.Get().(*[]Change[T])
	defer b.batches.Put(buffer)
	*buffer = slices.Grow((*buffer)[:0], len(batch))
	changes := (*buffer)[:len(batch)]
	for i, e := range batch {
		changes[i].fill(e)
	}
	errs := b.target.Apply(ctx, changes)
	if len(errs) == len(batch) {
		return errs
	}
	broken := make([]error, len(batch))
	for i := range broken {
		broken[i] = fmt.Errorf("target %s gave %d results for %d changes", b.name, len(errs), len(batch))
	}
	return broken
}

func (b bound[T]) ready(ctx context.Context, e *entry) ([]string, error) {
	var change Change[T]
	change.fill(e)
	return b.target.Ready(ctx, change)
}
