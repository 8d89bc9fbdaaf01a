package planfile

import (
	"cmp"
	"fmt"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/export"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
	"github.com/clusterctl/clusterctl/upup"
)

func digests(graph *upup.Graph) (map[upup.Key]string, error) {
	sums := map[upup.Key]string{}
	for _, task := range graph.Tasks() {
		meta := task.Meta()
		sum, err := digest([]any{meta.Group, cmp.Or(meta.Lifecycle, upup.Sync), meta.Input, content(task)})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", meta.Key, err)
		}
		sums[meta.Key] = sum
	}
	return sums, nil
}

// content returns what a task asks for, without where it was written. Of a Secret it has only the key names, because
// a digest of a guessable value gives the value away.
func content(task upup.Task) any {
	switch task := task.(type) {
	case *scaleway.DNSRecord:
		return []any{task.TTL, task.Values, task.Placeholder}
	case kube.Task:
		if object := task.Desired(); object != nil {
			export.HideSecret(object, func(string, any) any { return "" })
			return object.Object
		}
	}
	return nil
}
