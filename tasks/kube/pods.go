package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

// podTrouble returns why a workload's pods are not ready, in their own words, or "".
func (t *Target) podTrouble(ctx context.Context, workload *unstructured.Unstructured) string {
	if workload.GetKind() == "Pod" {
		reason, _ := troubleOf(workload)
		return reason
	}
	if !isWorkload(workload.GroupVersionKind().GroupKind()) {
		return ""
	}
	if refused := condition(workload.Object, "ReplicaFailure"); refused["status"] == "True" {
		return stringAt(refused, "message")
	}
	selector := selectorOf(workload)
	pods, err := t.watching(ctx, query{resource: coreResource("Pod", "pods", true), namespace: workload.GetNamespace()})
	if err != nil {
		return ""
	}
	var worst, worstName string
	var worstRank int
	for _, pod := range pods.snapshot() {
		if isEnding(pod) || !selector.Matches(labels.Set(pod.GetLabels())) {
			continue
		}
		if reason, rank := troubleOf(pod); rank > worstRank || rank == worstRank && rank > 0 && pod.GetName() < worstName {
			worst, worstName, worstRank = reason, pod.GetName(), rank
		}
	}
	if worst == "" {
		return ""
	}
	return "pod " + worstName + ": " + worst
}

func selectorOf(workload *unstructured.Unstructured) labels.Selector {
	content := mapAt(workload.Object, "spec", "selector")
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
	if scheduled := condition(pod.Object, "PodScheduled"); scheduled["status"] == "False" {
		return sentence(stringAt(scheduled, "reason"), stringAt(scheduled, "message")), faulty
	}
	for _, entry := range slices.Concat(listAt(pod.Object, "status", "initContainerStatuses"), listAt(pod.Object, "status", "containerStatuses")) {
		container := asMap(entry)
		if container["ready"] == true {
			continue
		}
		name := "container " + stringAt(container, "name")
		waiting := mapAt(container, "state", "waiting")
		exit := exitOf(mapAt(container, "state", "terminated"))
		if exit == "" {
			exit = exitOf(mapAt(container, "lastState", "terminated"))
		}
		switch state := stringAt(waiting, "reason"); {
		case exit != "":
			return sentence(name, state, exit), faulty
		case state != "" && state != "ContainerCreating" && state != "PodInitializing":
			return sentence(name, state, stringAt(waiting, "message")), faulty
		case rank == 0 && state != "":
			reason, rank = sentence(name, state), slow
		case rank == 0 && mapAt(container, "state", "running") != nil:
			reason, rank = name+" is running but not ready", slow
		}
	}
	if stringAt(pod.Object, "status", "phase") == "Failed" {
		return sentence(stringAt(pod.Object, "status", "reason"), stringAt(pod.Object, "status", "message")), faulty
	}
	return reason, rank
}

// exitOf describes a container's unsuccessful end, with the last line that it left.
func exitOf(terminated map[string]any) string {
	code, _ := terminated["exitCode"].(int64)
	if code == 0 {
		return ""
	}
	message := strings.TrimSpace(stringAt(terminated, "message"))
	return sentence(fmt.Sprintf("exited with status %d", code), stringAt(terminated, "reason"), message[strings.LastIndex(message, "\n")+1:])
}

func sentence(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}
