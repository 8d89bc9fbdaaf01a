package scaleway

import "golang.org/x/time/rate"

// Unpace lifts the rate limit, so that tests of other things need not wait for it.
func Unpace(p *Provider) { p.client.Limiter.SetLimit(rate.Inf) }
