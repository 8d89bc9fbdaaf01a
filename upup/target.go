package upup

import (
	"context"
	"errors"
	"time"
)

// Target is a system that holds tasks of type T. One value serves one plan and its execution, so it may remember
// what it read. Apply and Ready are called concurrently.
type Target[T Task] interface {
	// Plan reads the live state in bulk and writes nothing. It returns every change of want, in the same order and
	// with its Step filled in, followed by a deletion for each object of ours that want lacks. It need not look at
	// tasks whose lifecycle is Ignore, but must not delete them. An error means that the target was not evaluated.
	Plan(ctx context.Context, want []Change[T]) (Survey[T], error)

	// Apply writes a batch of changes and returns one result for each. An error made by [Retry] is tried again.
	// The slice is used again after the call, so Apply must not keep it.
	Apply(ctx context.Context, batch []Change[T]) []error

	// Ready returns the task's output, or a [Retry] error that says why it is not ready yet. A deletion is ready
	// when its object is gone. Ready is asked up to several times a second, also about unchanged tasks, and must not
	// block.
	Ready(ctx context.Context, change Change[T]) ([]string, error)
}

// Finisher is a [Target] with bookkeeping to do after an execution, however that went.
type Finisher interface {
	Finish(ctx context.Context) error
}

// Change is a task on its way through a plan.
type Change[T Task] struct {
	Task T
	// Lifecycle is the task's own, or its override. The engine enforces it.
	Lifecycle Lifecycle
	// Input is the output of the task that Meta.Input names. While planning it is nil if that is not known yet.
	Input []string
	// Output is set by Plan if the task's output is known and this plan will not change it.
	Output []string
	Step
}

// Survey is what a target found.
type Survey[T Task] struct {
	Changes []Change[T]
	// Identity tells this zone or cluster from any other. A saved plan is held to it.
	Identity string
	Warnings []string
	// Refusal, if set, stops the whole run: it says why, and what to do. Changes may then be empty.
	Refusal string
	// Incomplete, if set, says which part of the target could not be searched for objects to delete.
	Incomplete error
}

// ErrDenied is wrapped by a target's error when the cause is a missing permission.
var ErrDenied = errors.New("permission denied")

// Retry marks an error as transient: the engine tries again with backoff until its timeout.
func Retry(why error) error { return RetryAfter(0, why) }

// RetryAfter is [Retry] with a least delay, for servers that name one.
func RetryAfter(delay time.Duration, why error) error { return &retryError{why, delay} }

type retryError struct {
	why   error
	delay time.Duration
}

func (e *retryError) Error() string { return e.why.Error() }
func (e *retryError) Unwrap() error { return e.why }
