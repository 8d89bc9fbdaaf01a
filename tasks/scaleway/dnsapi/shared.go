package dnsapi

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/time/rate"
)

type (
	limiterKey  struct{}
	listingsKey struct{}
)

// NewLimiter returns a limiter that keeps below Scaleway's rate limit.
func NewLimiter() *rate.Limiter { return rate.NewLimiter(requestsPerSecond, requestBurst) }

// ShareLimit returns a context in which the requests of all clients keep to one limiter.
func ShareLimit(ctx context.Context, limiter *rate.Limiter) context.Context {
	return context.WithValue(ctx, limiterKey{}, limiter)
}

func limiterOf(ctx context.Context, own *rate.Limiter) *rate.Limiter {
	if shared, ok := ctx.Value(limiterKey{}).(*rate.Limiter); ok {
		return shared
	}
	return own
}

// ListOnce returns a context in which all clients of an account get the first answer to each listing, a failure too.
// It is for planning: nothing may be written with it, and nobody may change an item.
func ListOnce(ctx context.Context) context.Context {
	return context.WithValue(ctx, listingsKey{}, new(sync.Map))
}

// once is [list], unless the context has the answer to that request.
func once[T any](ctx context.Context, c *Client, request string, id func(*T) string, read pageReader[T]) ([]*T, error) {
	listings, ok := ctx.Value(listingsKey{}).(*sync.Map)
	if !ok {
		return list(ctx, c, id, read)
	}
	first, _ := listings.LoadOrStore([...]string{c.host, c.accessKey, request}, sync.OnceValues(func() ([]*T, error) {
		return list(ctx, c, id, read)
	}))
	items, err := first.(func() ([]*T, error))()
	return slices.Clone(items), err
}
