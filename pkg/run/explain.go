package run

import (
	"context"
	"fmt"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// mostExplained bounds the requests and the report when hundreds of objects fail, which they do for one reason.
const mostExplained = 20

// explain adds to the error of each object that failed what the cluster tells about it.
func (r *run) explain(ctx context.Context, result *upup.Result) {
	var failed []*upup.Event
	for i, event := range result.Outcomes {
		if event.State == upup.Failed && event.Step.Target == Kubernetes && len(failed) < mostExplained {
			failed = append(failed, &result.Outcomes[i])
		}
	}
	parallel.Each(failed, func(_ int, event *upup.Event) {
		if lines := r.kube.Explain(ctx, event.Step); len(lines) > 0 {
			event.Err = fmt.Errorf("%w\n%s", event.Err, strings.Join(lines, "\n"))
		}
	})
}
