package apply

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// deleteStuckPods follows the write of a StatefulSet. It first gives the set's controller a moment to see that write,
// or the pods would come back as they were.
func (a *Applier) deleteStuckPods(ctx context.Context, p *progress) error {
	const attempts, pause = 25, 200 * time.Millisecond
	var wanted any
	for attempt := 0; len(p.StuckPods) > 0 && attempt < attempts; attempt++ {
		set, err := a.writer.Get(ctx, p.Resource, p.Namespace, p.Name)
		if err != nil {
			return err
		}
		if observed, _ := nested.Value(set.Object, "status",
			"observedGeneration").(int64); observed >= set.GetGeneration() {
			wanted = nested.Value(set.Object, "status", "updateRevision")
			break
		}
		kubeapi.Sleep(ctx, pause)
	}
	for ; len(p.StuckPods) > 0; p.StuckPods = p.StuckPods[1:] {
		pod := p.StuckPods[0]
		if pod.GetLabels()[plan.RevisionLabel] == wanted {
			continue
		}
		pod.SetResourceVersion("") // A pod that keeps failing keeps changing. Its UID tells it from its successor.
		if _, err := a.writer.Delete(ctx, kubeapi.Pods(), pod); err != nil && !apierrors.IsConflict(err) {
			return fmt.Errorf("deleting its pod %s: %w", pod.GetName(), err)
		}
	}
	return nil
}
