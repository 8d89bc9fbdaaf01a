package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/clusterctl/clusterctl/pkg/specfile"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube"
)

// Validate finds the mistakes that [Spec.Graph] does, and checks each object against its schema. It needs no key: it
// checks an encrypted file that it cannot decrypt with stand-ins for the values, and says what that leaves unchecked.
func (s *Spec) Validate(ctx context.Context, events Events) (unchecked []string, err error) {
	var noting sync.Mutex
	from := s.sources(events, true)
	from.Unchecked = func(note string) {
		noting.Lock()
		defer noting.Unlock()
		unchecked = append(unchecked, note)
	}
	graph, err := s.buildFrom(ctx, from)
	noting.Lock() // A build that was cancelled may still be winding down.
	defer noting.Unlock()
	notes := slices.Compact(slices.Sorted(slices.Values(unchecked)))
	if err != nil {
		return notes, err
	}
	for _, task := range tasks.Of(graph) {
		for _, warning := range task.Traits().Warnings {
			events.warn(fmt.Errorf("%s: %s", task.Meta().Group, warning))
		}
	}
	warnings, err := kube.CheckSchemas(ctx, graph.Tasks(),
		kube.SchemaOptions{Minor: s.Cluster.Spec.Kubernetes.Minor(), StandIns: len(notes) > 0})
	for _, warning := range warnings {
		events.warn(errors.New(warning))
	}
	return notes, specfile.Mistakes("several fields do not fit their schemas", err)
}
