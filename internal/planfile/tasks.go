package planfile

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/clusterctl/clusterctl/upup"
)

// Wanted is what a spec asks for.
type Wanted struct {
	Owner string
	Graph *upup.Graph
	// Content returns what a task asks for, as a JSON value that holds no secret.
	Content func(upup.Task) any
	// Holds, if set, picks the tasks that the plan is held to: those in its scope.
	Holds func(upup.Task) bool
}

func (w Wanted) tasks() []upup.Task {
	return slices.DeleteFunc(w.Graph.Tasks(), func(task upup.Task) bool { return w.Holds != nil && !w.Holds(task) })
}

func (w Wanted) digests() (map[upup.Key]string, error) {
	sums := map[upup.Key]string{}
	for _, task := range w.tasks() {
		meta := task.Meta()
		sum, err := digest([]any{meta.Group, cmp.Or(meta.Lifecycle, upup.Sync), meta.Input, w.Content(task)})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", meta.Key, err)
		}
		sums[meta.Key] = sum
	}
	return sums, nil
}
