package sources

import "errors"

// ErrOffline is what [Sources.Fetch] answers if its caller only wants to learn which sources are asked for.
var ErrOffline = errors.New("it is not downloaded here")
