package scaleway

import "golang.org/x/time/rate"

// Unpace lifts the rate limit, so that tests of other things need not wait for it.
func Unpace(t *Target) { t.client.Limiter.SetLimit(rate.Inf) }

// Share has one target use the client of another.
func Share(t, with *Target) { t.client = with.client }
