package upup_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/clusterctl/clusterctl/upup"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line, parsed later, can still choose another
	goleak.VerifyTestMain(m)
}

// fate is what happens to one task of a random graph.
type fate struct {
	task               *job
	takes              time.Duration
	retries, waits     int
	fails, neverReady  bool
	writes             int
	written, nowIsDone bool
}

// trial is a random graph, with a target that records every broken promise.
type trial struct {
	fates       map[upup.Key]*fate
	order       []upup.Key
	parallelism int

	mu         sync.Mutex
	inFlight   int
	violations []string
}

func drawTrial(t *rapid.T) *trial {
	tr := &trial{fates: map[upup.Key]*fate{}, parallelism: rapid.IntRange(1, 8).Draw(t, "parallelism")}
	for i := range rapid.IntRange(1, 40).Draw(t, "tasks") {
		f := &fate{
			task:       create(upup.Key(fmt.Sprint("Job/", i))),
			takes:      time.Duration(rapid.IntRange(0, 50).Draw(t, "takes")) * time.Millisecond,
			retries:    rapid.IntRange(0, 2).Draw(t, "retries"),
			waits:      rapid.IntRange(0, 3).Draw(t, "waits"),
			fails:      rapid.IntRange(0, 9).Draw(t, "fails") == 9,
			neverReady: rapid.IntRange(0, 9).Draw(t, "neverReady") == 9,
		}
		for range min(i, rapid.IntRange(0, 3).Draw(t, "edges")) {
			key := rapid.SampledFrom(tr.order).Draw(t, "dependency")
			if rapid.Bool().Draw(t, "needs") {
				f.task.meta.Needs = append(f.task.meta.Needs, key)
			} else {
				f.task.meta.After = append(f.task.meta.After, key)
			}
		}
		tr.fates[f.task.meta.Key], tr.order = f, append(tr.order, f.task.meta.Key)
	}
	return tr
}

func (tr *trial) check(ok bool, format string, args ...any) {
	if !ok {
		tr.violations = append(tr.violations, fmt.Sprintf(format, args...))
	}
}

func (tr *trial) apply(ctx context.Context, change upup.Change[*job]) error {
	f := tr.fates[change.Address]
	tr.mu.Lock()
	tr.inFlight++
	tr.check(tr.inFlight <= tr.parallelism, "%d calls at once", tr.inFlight)
	tr.check(f.writes == 0, "%s ran twice", change.Address)
	for _, key := range f.task.meta.Needs {
		tr.check(tr.fates[key].nowIsDone, "%s ran before %s was ready", change.Address, key)
	}
	for _, key := range f.task.meta.After {
		tr.check(tr.fates[key].written, "%s ran before %s was written", change.Address, key)
	}
	tr.mu.Unlock()
	select {
	case <-time.After(f.takes):
	case <-ctx.Done():
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.inFlight--
	if f.retries--; f.retries >= 0 {
		return upup.Retry(errors.New("busy"))
	}
	if f.writes++; f.fails {
		return errors.New("broken")
	}
	f.written = true
	return nil
}

func (tr *trial) ready(key upup.Key) ([]string, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	f := tr.fates[key]
	if f.waits--; f.waits >= 0 {
		return nil, upup.Retry(errors.New("starting"))
	}
	if f.neverReady {
		return nil, errors.New("crashed")
	}
	f.nowIsDone = true
	return nil, nil
}

func (tr *trial) run(ctx context.Context, t *rapid.T) *upup.Result {
	var tasks []upup.Task
	for _, key := range rapid.Permutation(tr.order).Draw(t, "order") {
		tasks = append(tasks, tr.fates[key].task)
	}
	binding := upup.Bind("test", &scripted[*job]{apply: tr.apply, ready: tr.ready},
		rapid.IntRange(1, 3).Draw(t, "batch"))
	result, err := planOf(t, upup.PlanOptions{}, tasks, binding).Execute(ctx, upup.ExecuteOptions{
		Parallelism: tr.parallelism,
	})
	if err != nil || len(tr.violations) > 0 || len(result.Outcomes) != len(tasks) {
		t.Fatalf("error %v, violations %q, %d outcomes of %d", err, tr.violations, len(result.Outcomes), len(tasks))
	}
	return result
}

func TestAFailureSkipsExactlyItsDependants(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			tr := drawTrial(t)
			want := map[upup.Key]upup.State{}
			for _, key := range tr.order {
				f := tr.fates[key]
				if want[key] = upup.Done; f.fails || f.neverReady {
					want[key] = upup.Failed
				}
				for _, needed := range f.task.meta.Needs {
					if want[needed] != upup.Done {
						want[key] = upup.Skipped
					}
				}
				for _, earlier := range f.task.meta.After {
					if want[earlier] == upup.Skipped || tr.fates[earlier].fails {
						want[key] = upup.Skipped
					}
				}
			}
			if diff := cmp.Diff(want, statesOf(tr.run(context.Background(), t))); diff != "" {
				t.Fatal(diff)
			}
		})
	})
}

// A goroutine that outlives the run would fail the bubble as a deadlock, or else goleak.
func TestCancellationEndsEverythingAndTellsTheTruth(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			tr := drawTrial(t)
			ctx, cancel := context.WithTimeout(context.Background(),
				time.Duration(rapid.IntRange(0, 900).Draw(t, "cancel"))*time.Millisecond)
			defer cancel()
			for _, outcome := range tr.run(ctx, t).Outcomes {
				f := tr.fates[outcome.Step.Address]
				passing := outcome.State == "" || outcome.State == upup.Started || outcome.State == upup.Waiting ||
					outcome.State == upup.Retrying
				if passing || outcome.Written != f.written || (outcome.State == upup.Done) != f.nowIsDone {
					t.Fatalf("%s ended as %+v, but the target has %+v", outcome.Step.Address, outcome, f)
				}
			}
			if tr.inFlight != 0 {
				t.Fatalf("%d calls outlived the run", tr.inFlight)
			}
		})
	})
}
