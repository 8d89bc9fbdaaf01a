package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/clusterctl/clusterctl"
)

// Validate is [clusterctl.Spec.Validate] for every member. It keeps no member's tasks, and says each thing once.
func (f *Fleet) Validate(ctx context.Context, events clusterctl.Events) (unchecked []string, err error) {
	var telling sync.Mutex
	told, warn := map[string]bool{}, events.Warning
	events.Warning = func(warning error) {
		telling.Lock()
		defer telling.Unlock()
		if !told[warning.Error()] && warn != nil {
			told[warning.Error()] = true
			warn(warning)
		}
	}
	err = f.Each(func(m *Member) error {
		notes, err := m.Spec.Validate(ctx, events)
		telling.Lock()
		unchecked = append(unchecked, notes...)
		telling.Unlock()
		for _, name := range slices.Sorted(maps.Keys(m.input.Member.Vars)) {
			if err == nil && len(notes) == 0 && !m.Spec.Cluster.UsesVar(name) {
				events.Warning(fmt.Errorf("%s: nothing in %s uses the variable %s", m.input.Member.Source(), m.Name, name))
			}
		}
		return err
	})
	return slices.Compact(slices.Sorted(slices.Values(unchecked))), cmp.Or(err, f.CheckVars(len(unchecked) == 0))
}
