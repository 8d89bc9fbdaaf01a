package rollback

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/readiness"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// findStuckPods adds to each StatefulSet's change the pods to delete with it. The StatefulSet controller waits for a
// pod to become ready before it replaces any, so a pod that never will holds up the way back for good.
func findStuckPods(ctx context.Context, p *plan.Plan) {
	sets := slices.DeleteFunc(slices.Clone(p.Wanted), func(c *plan.Change) bool {
		rolls := c.Step.Action == upup.Update && c.Step.Restarts > 0
		// A rollback that was killed after its write has left the pods to this one.
		return c.Kind() != kubeapi.StatefulSetKind() || c.Ignored() || !rolls && !c.Step.Await
	})
	p.Cluster.Each(len(sets), func(i int) {
		c := sets[i]
		stuck, err := stuckPods(ctx, p.Cluster.Reader, c)
		if err != nil {
			c.Step.Warnings = append(c.Step.Warnings, fmt.Sprintf("if one of its pods is stuck on the revision that "+
				"failed, delete that yourself: %v", kubeapi.Explain(err)))
		}
		for _, pod := range stuck {
			text := fmt.Sprintf("deletes the pod %s, which is stuck on the revision that failed", pod.GetName())
			if c.StuckPods = append(c.StuckPods, pod); c.Step.Action == upup.NoOp {
				c.Step.Warnings = append(c.Step.Warnings, "this "+text)
			} else {
				c.Step.Effects = append(c.Step.Effects, text)
			}
		}
	})
}

func stuckPods(
	ctx context.Context, reader *kubeapi.Client, c *plan.Change,
) (stuck []*unstructured.Unstructured, _ error) {
	set, err := reader.Find(ctx, c.Resource, c.Namespace, c.Name)
	if set == nil || nested.String(set.Object, "spec", "updateStrategy", "type") == "OnDelete" {
		return nil, err
	}
	// A pod that has the template to which the set goes back gains nothing from a deletion.
	status := nested.Map(set.Object, "status")
	wanted := status["updateRevision"]
	if c.Step.Restarts > 0 {
		if wanted = status["currentRevision"]; wanted == status["updateRevision"] {
			wanted = nil
		}
	}
	query := kubeapi.Query{Resource: kubeapi.Pods(), Namespace: c.Namespace, Labels: plan.RevisionLabel}
	_, err = reader.List(ctx, query, func(pod *unstructured.Unstructured) {
		if metav1.IsControlledBy(pod, set) && !kubeapi.IsTerminating(pod) && readiness.Assess(pod) != nil &&
			pod.GetLabels()[plan.RevisionLabel] != wanted {
			stuck = append(stuck, pod)
		}
	})
	return stuck, err
}
