package planfile

import (
	"cmp"
	"fmt"

	"github.com/clusterctl/clusterctl/upup"
)

// Wanted is what a spec asks for.
type Wanted struct {
	Owner string
	// Tasks are those that the plan is held to: the ones in its scope.
	Tasks []upup.Task
	// Content returns what a task asks for, as a JSON value that holds no secret.
	Content func(upup.Task) any
}

func (w Wanted) digests() (map[upup.Key]string, error) {
	sums := map[upup.Key]string{}
	for _, task := range w.Tasks {
		meta := task.Meta()
		sum, err := digest([]any{meta.Group, cmp.Or(meta.Lifecycle, upup.Sync), meta.Input, w.Content(task)})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", meta.Key, err)
		}
		sums[meta.Key] = sum
	}
	return sums, nil
}
