package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/clusterctl/clusterctl/pkg/run"
)

// Validate is [run.Spec.Validate] for every member. It keeps no member's tasks, and says each thing once.
func (f *Fleet) Validate(ctx context.Context, events run.Events) (unchecked []string, err error) {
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
		if err == nil && len(notes) == 0 {
			for _, warning := range m.unusedVars() {
				events.Warning(errors.New(warning))
			}
		}
		return err
	})
	return slices.Compact(slices.Sorted(slices.Values(unchecked))), cmp.Or(err, f.CheckVars(len(unchecked) == 0))
}

// unusedVars warns of each variable that the fleet gives the member in vain. All its manifests must have been read.
func (m *Member) unusedVars() (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(m.input.Member.Vars)) {
		if !m.Spec.Cluster.UsesVar(name) {
			warnings = append(warnings,
				fmt.Sprintf("%s: nothing in %s uses the variable %s: correct its name, or remove it",
					m.input.Member.Source(), m.Name, name))
		}
	}
	return warnings
}
