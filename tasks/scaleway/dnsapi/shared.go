package dnsapi

import (
	"context"
	"slices"

	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"
	"golang.org/x/time/rate"

	"github.com/clusterctl/clusterctl/upup/parallel"
)

type (
	limiterKey         struct{}
	listingsKey[T any] struct{}
	// listing identifies a request of an account.
	listing struct{ host, accessKey, request string }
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
	ctx = context.WithValue(ctx, listingsKey[domain.DNSZone]{}, new(parallel.Memo[listing, []*domain.DNSZone]))
	return context.WithValue(ctx, listingsKey[domain.Record]{}, new(parallel.Memo[listing, []*domain.Record]))
}

// once is [list], unless the context has the answer to that request.
func once[T any](ctx context.Context, c *Client, request string, id func(*T) string, read pageReader[T]) ([]*T, error) {
	listings, _ := ctx.Value(listingsKey[T]{}).(*parallel.Memo[listing, []*T])
	items, err := listings.Get(listing{c.host, c.accessKey, request}, func() ([]*T, error) {
		return list(ctx, c, id, read)
	})
	return slices.Clone(items), err
}
