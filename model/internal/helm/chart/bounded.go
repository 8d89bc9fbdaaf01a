package chart

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/metrics"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/clusterctl/clusterctl/model/sources"
)

const (
	maxTime   = 30 * time.Second
	maxMemory = 1 << 30
)

// ErrLimit is wrapped by the error of a chart that takes too long or too much memory.
var ErrLimit = errors.New("which is the limit")

type turnsKey struct{}

// TakingTurns returns a context in which only some charts load or render at a time, among all builds that share the
// cache. The limits are measured on the clock and on the whole program, so a crowd would take a harmless chart past
// them.
func TakingTurns(ctx context.Context, cache *sources.Cache) context.Context {
	const fewest = 8 // Some may be waiting for a lookup.
	turns, _ := cache.Get(turnsKey{}, func() (any, error) {
		return semaphore.NewWeighted(int64(max(fewest, runtime.GOMAXPROCS(0)))), nil
	})
	return context.WithValue(ctx, turnsKey{}, turns)
}

// bounded gives up on work that does not end. A Go template cannot be stopped from outside, so that work goes on in
// the background until it ends or the program does.
func bounded[T any](ctx context.Context, what string, work func() (T, error)) (none T, _ error) {
	if turns, shared := ctx.Value(turnsKey{}).(*semaphore.Weighted); shared {
		if turns.Acquire(ctx, 1) != nil {
			return none, context.Cause(ctx)
		}
		defer turns.Release(1)
	}
	var result T
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			if recover() != nil {
				err = fmt.Errorf("%s failed inside Helm's library: see whether `helm template` takes it", what)
			}
		}()
		result, err = work()
	}()
	held, heap := memory()
	// The rest of the program may double the heap with garbage before that is collected.
	ceiling, step := held+heap+maxMemory, uint64(0)
	timeout, tick := time.After(maxTime), time.Tick(5*time.Millisecond)
	for {
		select {
		case <-done:
			return result, err
		case <-ctx.Done():
			return none, context.Cause(ctx)
		case <-timeout:
			return none, fmt.Errorf("%s takes more than %s, %w", what, maxTime, ErrLimit)
		case <-tick:
			// A buffer grows in ever larger steps, and nothing can interrupt one. So the next step counts already.
			now, _ := memory()
			if held, step = now, max(step, now-min(held, now)); held+step > ceiling {
				return none, fmt.Errorf("%s takes more than %d GiB of memory, %w", what, maxMemory>>30, ErrLimit)
			}
		}
	}
}

// memory returns what the program holds of the system's, and how much of that is objects. A buffer that keeps growing
// leaves free space behind that is too small to use again, so the objects alone would tell too little.
func memory() (held, heap uint64) {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
	}
	metrics.Read(samples)
	return samples[0].Value.Uint64() - samples[1].Value.Uint64(), samples[2].Value.Uint64()
}
