package clusterctl

import (
	"context"
	"slices"
	"sync"

	"github.com/clusterctl/clusterctl/model"
)

// Validate finds the mistakes that [Spec.Graph] does, but needs no key: it checks an encrypted file that it cannot
// decrypt with stand-ins for the values, and says what that leaves unchecked.
func (s *Spec) Validate(ctx context.Context, events Events) (unchecked []string, err error) {
	var noting sync.Mutex
	from := s.sources(events, true)
	from.Unchecked = func(note string) {
		noting.Lock()
		defer noting.Unlock()
		unchecked = append(unchecked, note)
	}
	_, err = model.BuildFrom(ctx, s.Cluster, from)
	noting.Lock() // a build that was cancelled may still be winding down
	defer noting.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(unchecked))), err
}
