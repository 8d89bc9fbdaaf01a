package run

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/clusterctl/clusterctl/tasks"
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
	graph, err := s.buildFrom(ctx, from)
	if err == nil {
		for _, task := range tasks.Of(graph) {
			for _, warning := range task.Traits().Warnings {
				events.warn(fmt.Errorf("%s: %s", task.Meta().Group, warning))
			}
		}
	}
	noting.Lock() // a build that was cancelled may still be winding down
	defer noting.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(unchecked))), err
}
