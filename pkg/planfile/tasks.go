package planfile

import (
	"cmp"
	"fmt"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/upup"
)

// Wanted is what a spec asks for.
type Wanted struct {
	Owner string
	// Tasks are those that the plan is held to: the ones in its scope.
	Tasks []tasks.Task
}

func (w Wanted) digests() (map[upup.Key]string, error) {
	sums := map[upup.Key]string{}
	for _, task := range w.Tasks {
		meta := task.Meta()
		sum, err := digest([]any{meta.Group, cmp.Or(meta.Lifecycle, upup.Sync), meta.Input, task.Content()})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", meta.Key, err)
		}
		sums[meta.Key] = sum
	}
	return sums, nil
}
