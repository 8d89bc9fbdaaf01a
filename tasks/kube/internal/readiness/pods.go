package readiness

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// podTrouble returns why a workload's pods are not ready, in their own words, or "".
func (t *Tracker) podTrouble(ctx context.Context, workload *unstructured.Unstructured) string {
	if pod := t.worstPod(ctx, workload); pod != nil && !holds(workload, "ReplicaFailure") {
		if found := troubleOf(pod); found.reason != "" {
			return "pod " + pod.GetName() + ": " + found.reason
		}
	}
	return ""
}

// worstPod returns the one of a workload's unready pods whose state tells the most, or nil.
func (t *Tracker) worstPod(
	ctx context.Context, workload *unstructured.Unstructured,
) (worst *unstructured.Unstructured) {
	if !kubeapi.IsWorkload(kubeapi.KindOf(workload)) {
		return nil
	}
	selector := selectorOf(workload)
	pods, err := t.watching(ctx, kubeapi.Query{Resource: kubeapi.Pods(), Namespace: workload.GetNamespace()})
	if err != nil {
		return nil
	}
	var worstRank int
	for _, pod := range pods.snapshot() {
		if kubeapi.IsTerminating(pod) || !selector.Matches(labels.Set(pod.GetLabels())) {
			continue
		}
		rank := troubleOf(pod).rank
		if rank > worstRank || rank == worstRank && rank > 0 && pod.GetName() < worst.GetName() {
			worst, worstRank = pod, rank
		}
	}
	return worst
}

func selectorOf(workload *unstructured.Unstructured) labels.Selector {
	content := nested.Map(workload.Object, "spec", "selector")
	if workload.GetKind() == "ReplicationController" {
		content = map[string]any{"matchLabels": content}
	}
	var stated metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(content, &stated) == nil {
		if selector, err := metav1.LabelSelectorAsSelector(&stated); err == nil && !selector.Empty() {
			return selector
		}
	}
	return labels.Nothing()
}

// trouble is what holds a pod up.
type trouble struct {
	reason string
	// rank says how telling the reason is. It is 0 for a pod that is ready.
	rank int
	// container is the status of the container that the reason is about, or nil.
	container map[string]any
}

func troubleOf(pod *unstructured.Unstructured) (found trouble) {
	const silent, slow, faulty = 1, 2, 3
	if scheduled := conditionOf(pod, "PodScheduled"); scheduled.isFalse() {
		return trouble{sentence(scheduled.reason, scheduled.message), faulty, nil}
	}
	status := nested.Map(pod.Object, "status")
	if !holds(pod, "Ready") && status["phase"] != "Succeeded" {
		found.rank = silent
	}
	containers := slices.Concat(nested.Maps(status, "initContainerStatuses"), nested.Maps(status, "containerStatuses"))
	for _, container := range containers {
		if container["ready"] == true {
			continue
		}
		name := "container " + nested.String(container, "name")
		waiting := nested.Map(container, "state", "waiting")
		exit := cmp.Or(exitOf(nested.Map(container, "state", "terminated")),
			exitOf(nested.Map(container, "lastState", "terminated")))
		switch state := nested.String(waiting, "reason"); {
		case exit != "":
			return trouble{sentence(name, state, exit), faulty, container}
		case state != "" && state != "ContainerCreating" && state != "PodInitializing":
			return trouble{sentence(name, state, nested.String(waiting, "message")), faulty, container}
		case found.rank < slow && state != "":
			found = trouble{sentence(name, state), slow, container}
		case found.rank < slow && nested.Map(container, "state", "running") != nil:
			found = trouble{name + " is running but not ready", slow, container}
		}
	}
	if status["phase"] == "Failed" {
		return trouble{sentence(nested.String(status, "reason"), nested.String(status, "message")), faulty, nil}
	}
	return found
}

// exitOf describes a container's unsuccessful end, with the last line that it left.
func exitOf(terminated map[string]any) string {
	code, _ := terminated["exitCode"].(int64)
	if code == 0 {
		return ""
	}
	message := strings.TrimSpace(nested.String(terminated, "message"))
	return sentence(fmt.Sprintf("exited with status %d", code), nested.String(terminated, "reason"),
		message[strings.LastIndex(message, "\n")+1:])
}
