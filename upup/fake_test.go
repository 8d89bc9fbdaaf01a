package upup_test

import (
	"context"
	"slices"
	"testing"

	"github.com/clusterctl/clusterctl/upup"
)

// job is a task that says what its target should find.
type job struct {
	meta   upup.Meta
	step   upup.Step
	output []string
}

func (j *job) Meta() upup.Meta { return j.meta }

func create(key upup.Key, needs ...upup.Key) *job {
	return &job{meta: upup.Meta{Key: key, Needs: needs}, step: upup.Step{Action: upup.Create}}
}

func unchanged(key upup.Key) *job {
	return &job{meta: upup.Meta{Key: key}, step: upup.Step{Owned: true}}
}

func orphan(key upup.Key) *job {
	return &job{meta: upup.Meta{Key: key}, step: upup.Step{Action: upup.Delete, Owned: true}}
}

func (j *job) with(edit func(*job)) *job {
	edit(j)
	return j
}

// scripted is a target that behaves as its fields say.
type scripted[T interface {
	upup.Task
	self() *job
}] struct {
	orphans []T
	planErr error
	apply   func(context.Context, upup.Change[T]) error
	ready   func(upup.Key) ([]string, error)
	batch   func([]upup.Change[T])
}

func (j *job) self() *job { return j }

// otherJob belongs to a second target.
type otherJob struct{ *job }

func (s *scripted[T]) Plan(_ context.Context, want []upup.Change[T]) (upup.Survey[T], error) {
	for _, task := range s.orphans {
		want = append(want, upup.Change[T]{Task: task})
	}
	for i := range want {
		want[i].Step, want[i].Output = want[i].Task.self().step, want[i].Task.self().output
		want[i].Guards = slices.Clone(want[i].Guards)
	}
	return upup.Survey[T]{Changes: want}, s.planErr
}

func (s *scripted[T]) Apply(ctx context.Context, batch []upup.Change[T]) []error {
	if s.batch != nil {
		s.batch(batch)
	}
	errs := make([]error, len(batch))
	for i := range batch {
		if s.apply != nil {
			errs[i] = s.apply(ctx, batch[i])
		}
	}
	return errs
}

func (s *scripted[T]) Ready(_ context.Context, change upup.Change[T]) ([]string, error) {
	if s.ready == nil {
		return nil, nil
	}
	return s.ready(change.Address)
}

type failer interface {
	Helper()
	Fatal(args ...any)
}

func planOf(t failer, opts upup.PlanOptions, tasks []upup.Task, bindings ...upup.Binding) *upup.Plan {
	t.Helper()
	graph, err := upup.NewGraph(tasks)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := upup.NewPlan(context.Background(), graph, opts, bindings...)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func execute(t *testing.T, target *scripted[*job], opts upup.ExecuteOptions, tasks ...upup.Task) *upup.Result {
	t.Helper()
	result, err := planOf(t, upup.PlanOptions{}, tasks, upup.Bind("test", target, 1)).Execute(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func statesOf(result *upup.Result) map[upup.Key]upup.State {
	states := map[upup.Key]upup.State{}
	for _, outcome := range result.Outcomes {
		states[outcome.Step.Address] = outcome.State
	}
	return states
}
