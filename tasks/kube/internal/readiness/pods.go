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
	if !kubeapi.IsWorkload(kubeapi.KindOf(workload)) || holds(workload, "ReplicaFailure") {
		return ""
	}
	selector := selectorOf(workload)
	pods, err := t.watching(ctx, kubeapi.Query{Resource: kubeapi.Pods(), Namespace: workload.GetNamespace()})
	if err != nil {
		return ""
	}
	var worst, worstName string
	var worstRank int
	for _, pod := range pods.snapshot() {
		if kubeapi.IsTerminating(pod) || !selector.Matches(labels.Set(pod.GetLabels())) {
			continue
		}
		reason, rank := troubleOf(pod)
		if rank > worstRank || rank == worstRank && rank > 0 && pod.GetName() < worstName {
			worst, worstName, worstRank = reason, pod.GetName(), rank
		}
	}
	if worst == "" {
		return ""
	}
	return "pod " + worstName + ": " + worst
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

// troubleOf returns what holds a pod up, and how telling that is: 0 for nothing, 2 for a fault.
func troubleOf(pod *unstructured.Unstructured) (reason string, rank int) {
	const slow, faulty = 1, 2
	if scheduled := conditionOf(pod, "PodScheduled"); scheduled.isFalse() {
		return sentence(scheduled.reason, scheduled.message), faulty
	}
	status := nested.Map(pod.Object, "status")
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
			return sentence(name, state, exit), faulty
		case state != "" && state != "ContainerCreating" && state != "PodInitializing":
			return sentence(name, state, nested.String(waiting, "message")), faulty
		case rank == 0 && state != "":
			reason, rank = sentence(name, state), slow
		case rank == 0 && nested.Map(container, "state", "running") != nil:
			reason, rank = name+" is running but not ready", slow
		}
	}
	if nested.String(pod.Object, "status", "phase") == "Failed" {
		return sentence(nested.String(status, "reason"), nested.String(status, "message")), faulty
	}
	return reason, rank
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
