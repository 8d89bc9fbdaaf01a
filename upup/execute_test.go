package upup_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/clusterctl/clusterctl/upup"
)

type states = map[upup.Key]upup.State

func same[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func notReady(stuck upup.Key) func(upup.Key) ([]string, error) {
	return func(key upup.Key) ([]string, error) {
		if key == stuck {
			return nil, upup.Retry(errors.New("no pod is up"))
		}
		return nil, nil
	}
}

func inGroup(name string) func(*job) { return func(j *job) { j.meta.Group = name } }

func TestThereAreNoWaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		takes := map[upup.Key]time.Duration{"a1": 9 * time.Second, "a2": time.Second, "b1": time.Second,
			"b2": 9 * time.Second}
		target := &scripted[*job]{apply: func(_ context.Context, c upup.Change[*job]) error {
			time.Sleep(takes[c.Address])
			return nil
		}}
		began := time.Now()
		execute(t, target, upup.ExecuteOptions{}, create("a1"), create("a2", "a1"), create("b1"), create("b2", "b1"))
		same(t, 10*time.Second, time.Since(began)) // of the bubble's clock
	})
}

func TestWaitingHoldsNoWorkerAndATimeoutGivesTheReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		result := execute(t, &scripted[*job]{ready: notReady("stuck")}, upup.ExecuteOptions{
			Parallelism: 1, Timeout: time.Minute,
		},
			create("stuck"), create("next", "stuck"), create("free"))
		same(t, states{"stuck": upup.Failed, "next": upup.Skipped, "free": upup.Done}, statesOf(result))
		same(t, "timed out after 1m0s: no pod is up", result.Outcomes[0].Err.Error())
	})
}

func TestEachAddonHasItsOwnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, in := time.Now(), func(addon string) func(*job) { return func(j *job) { j.meta.Addon = addon } }
		readyAfter := map[upup.Key]time.Duration{
			"slow": 10 * time.Minute, "early": 40 * time.Second, "late": 10*time.Minute + 10*time.Second,
			"too-late": 10*time.Minute + 30*time.Second, "stuck": time.Hour, "hasty": 30 * time.Second,
		}
		target := &scripted[*job]{ready: func(key upup.Key) ([]string, error) {
			if time.Since(began) < readyAfter[key] {
				return nil, upup.Retry(errors.New("not yet"))
			}
			return nil, nil
		}}
		result := execute(t, target, upup.ExecuteOptions{
			Timeout: time.Minute, AddonTimeouts: map[string]time.Duration{"a": 15 * time.Minute, "d": time.Second},
		}, create("slow").with(in("a")), create("stuck").with(in("c")), create("hasty").with(in("d")),
			// The addon b has 20 seconds left once its wait for a is over.
			create("early").with(in("b")), create("late", "slow").with(in("b")),
			create("too-late", "slow").with(in("b")))
		same(t, states{
			"slow": upup.Done, "early": upup.Done, "late": upup.Done,
			"too-late": upup.Failed, "stuck": upup.Failed, "hasty": upup.Failed,
		}, statesOf(result))
	})
}

func TestWaitingCostsTheSameForAnyNumberOfSteps(t *testing.T) {
	for _, steps := range []int{200, 2000} {
		synctest.Test(t, func(t *testing.T) {
			var probes atomic.Int64
			began := time.Now()
			target := &scripted[*job]{ready: func(upup.Key) ([]string, error) {
				if probes.Add(1); time.Since(began) < 20*time.Second {
					return nil, upup.Retry(errors.New("not yet"))
				}
				return nil, nil
			}}
			var tasks []upup.Task
			for i := range steps {
				tasks = append(tasks, create(upup.Key(strconv.Itoa(i))))
			}
			same(t, true, execute(t, target, upup.ExecuteOptions{}, tasks...).OK())
			if took := time.Since(began); probes.Load() > 26_000 || took > 22*time.Second {
				t.Errorf("%d steps were asked %d times in %s", steps, probes.Load(), took)
			}
		})
	}
}

func TestRetriesObeyTheServersDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		target := &scripted[*job]{apply: func(context.Context, upup.Change[*job]) error {
			if time.Since(began) == 0 {
				return upup.RetryAfter(7*time.Second, errors.New("slow down"))
			}
			return nil
		}}
		same(t, true, execute(t, target, upup.ExecuteOptions{}, create("a")).OK())
		same(t, 7*time.Second, time.Since(began))
	})
}

func TestDeletionsAreHeld(t *testing.T) {
	broken := func(_ context.Context, c upup.Change[*job]) error {
		if c.Address == "new" {
			return errors.New("broken")
		}
		return nil
	}
	for name, c := range map[string]struct {
		target scripted[*job]
		task   *job
		noWait bool
		want   states
	}{
		"not when all is well": {task: create("new"), want: states{"new": upup.Done, "old": upup.Done}},
		"by any failure": {
			target: scripted[*job]{apply: broken}, task: create("new").with(inGroup("other")),
			want: states{"new": upup.Failed, "old": upup.Held},
		},
		"by a task that was not read": {task: unchanged("new").with(func(j *job) {
			j.step.Err = errors.New("down")
		}), want: states{"new": upup.Failed, "old": upup.Held}},
		"by an unchanged, unready peer": {target: scripted[*job]{ready: notReady("new")}, task: unchanged("new"),
			want: states{"new": upup.Failed, "old": upup.Held}},
		"also without waiting": {target: scripted[*job]{ready: notReady("new")}, task: create("new"),
			noWait: true, want: states{"new": upup.Done, "old": upup.Held}},
		"not by another group": {target: scripted[*job]{ready: notReady("new")},
			task: unchanged("new").with(inGroup("other")), want: states{"old": upup.Done}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.target.orphans = []*job{orphan("old")}
				same(t, c.want, statesOf(execute(t, &c.target, upup.ExecuteOptions{
					Timeout: time.Minute, NoWait: c.noWait,
				}, c.task)))
			})
		})
	}
}

func TestStagesAndBundlesOrderDeletions(t *testing.T) {
	stage := func(n int) func(*job) { return func(j *job) { j.step.Stage = n } }
	swap := func(j *job) { j.step.Bundle = "swap" }
	var batches []string
	target := &scripted[*job]{
		orphans: []*job{orphan("last").with(stage(2)), orphan("late"), orphan("first").with(stage(-1)),
			orphan("room").with(swap)},
		batch: func(batch []upup.Change[*job]) {
			var keys []string
			for _, change := range batch {
				keys = append(keys, string(change.Address))
			}
			batches = append(batches, strings.Join(keys, "+"))
		},
	}
	execute(t, target, upup.ExecuteOptions{}, create("base"), create("heir", "base").with(swap))
	same(t, []string{"first", "base", "room+heir", "late", "last"}, batches)
}

func TestABundleFallsTogether(t *testing.T) {
	swap := func(j *job) { j.step.Bundle = "swap" }
	target := &scripted[*job]{
		orphans: []*job{orphan("room").with(swap)},
		apply:   func(context.Context, upup.Change[*job]) error { return errors.New("broken") },
	}
	result := execute(t, target, upup.ExecuteOptions{}, create("base"), create("heir", "base").with(swap))
	same(t, states{"base": upup.Failed, "heir": upup.Skipped, "room": upup.Skipped}, statesOf(result))
}

func TestReadyChangesShareABatch(t *testing.T) {
	var tasks []upup.Task
	for i := range 10 {
		tasks = append(tasks, create(upup.Key(fmt.Sprint(i))))
	}
	var sizes []int
	target := &scripted[*job]{batch: func(batch []upup.Change[*job]) { sizes = append(sizes, len(batch)) }}
	_, err := planOf(t, upup.PlanOptions{}, tasks, upup.Bind("test", target, 4)).Execute(t.Context(),
		upup.ExecuteOptions{
			Parallelism: 1,
		})
	same(t, nil, err)
	same(t, []int{4, 4, 2}, sizes)
}

func TestAnOutputCrossesTargetsEvenWithoutWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		source := &scripted[*job]{ready: func(upup.Key) ([]string, error) {
			if time.Since(began) < time.Second {
				return nil, upup.Retry(errors.New("no address"))
			}
			return []string{"192.0.2.1"}, nil
		}}
		var got []string
		sink := &scripted[otherJob]{apply: func(_ context.Context, c upup.Change[otherJob]) error {
			got = c.Input
			return nil
		}}
		tasks := []upup.Task{unchanged("address"), otherJob{create("record").with(func(j *job) {
			j.meta.Input = "address"
		})}}
		plan := planOf(t, upup.PlanOptions{}, tasks, upup.Bind("source", source, 1), upup.Bind("sink", sink, 1))
		_, err := plan.Execute(t.Context(), upup.ExecuteOptions{NoWait: true})
		same(t, nil, err)
		same(t, []string{"192.0.2.1"}, got)
	})
}

func TestATeardownEmptiesOneTargetBeforeTheNext(t *testing.T) {
	for failure, want := range map[error]upup.State{nil: upup.Done, errors.New("broken"): upup.Held} {
		var mu sync.Mutex
		var order []upup.Key
		note := func(key upup.Key) { mu.Lock(); defer mu.Unlock(); order = append(order, key) }
		first := &scripted[*job]{orphans: []*job{orphan("object")},
			apply: func(context.Context, upup.Change[*job]) error {
				note("object")
				return failure
			}}
		second := &scripted[otherJob]{orphans: []otherJob{{orphan("record")}}, batch: func([]upup.Change[otherJob]) {
			note("record")
		}}
		plan := planOf(t, upup.PlanOptions{Teardown: true}, nil, upup.Bind("first", first, 1),
			upup.Bind("second", second, 1))
		result, _ := plan.Execute(t.Context(), upup.ExecuteOptions{})
		same(t, want, statesOf(result)["record"])
		same(t, "object", order[0])
		same(t, want == upup.Done, slices.Contains(order, "record"))
	}
}

func TestACallInFlightMayFinishAfterACancellation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		target := &scripted[*job]{apply: func(ctx context.Context, _ upup.Change[*job]) error {
			cancel()
			time.Sleep(time.Second)
			return ctx.Err()
		}}
		plan := planOf(t, upup.PlanOptions{}, []upup.Task{create("a"), create("b", "a")}, upup.Bind("test", target, 1))
		result, _ := plan.Execute(ctx, upup.ExecuteOptions{Grace: 2 * time.Second, NoWait: true})
		same(t, states{"a": upup.Done, "b": upup.Interrupted}, statesOf(result))
	})
}

func TestAnInterruptedWaitIsNoSuccess(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	target := &scripted[*job]{ready: func(upup.Key) ([]string, error) {
		cancel()
		return nil, upup.Retry(errors.New("its pod crashes"))
	}}
	owed := unchanged("web").with(func(j *job) { j.step.Await = true })
	result, _ := planOf(t, upup.PlanOptions{}, []upup.Task{owed}, upup.Bind("test", target, 1)).Execute(ctx,
		upup.ExecuteOptions{})
	same(t, states{"web": upup.Interrupted}, statesOf(result))
	same(t, "context canceled: its pod crashes", result.Outcomes[0].Err.Error())
}
