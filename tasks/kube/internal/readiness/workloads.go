package readiness

import (
	"cmp"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/upup/nested"
)

func deployment(object *unstructured.Unstructured) error {
	if nested.Value(object.Object, "spec", "paused") != true {
		return withReplicaFailure(object, kstatus(object))
	}
	// It rolls nothing out, and one that was created paused has no pods at all.
	return available(object, "availableReplicas", min(replicas(object), number(object, "status", "replicas")))
}

func statefulSet(object *unstructured.Unstructured) error {
	// kstatus overlooks minReadySeconds, and with OnDelete all else too.
	count := "readyReplicas"
	if number(object, "spec", "minReadySeconds") > 0 {
		count = "availableReplicas"
	}
	return cmp.Or(kstatus(object), available(object, count, replicas(object)))
}

func daemonSet(object *unstructured.Unstructured) error {
	if nested.String(object.Object, "spec", "updateStrategy", "type") == "OnDelete" {
		return available(object, "numberAvailable", number(object, "status", "desiredNumberScheduled"))
	}
	return kstatus(object)
}

func replicaSet(object *unstructured.Unstructured) error {
	return withReplicaFailure(object, available(object, "availableReplicas", replicas(object)))
}

// available asks only that the controller has seen the spec and has enough pods, of whatever revision.
func available(object *unstructured.Unstructured, count string, want int64) error {
	if observed := number(object, "status", "observedGeneration"); observed < object.GetGeneration() {
		return unobserved(object, observed)
	}
	if have := number(object, "status", count); have < want {
		return fmt.Errorf("%d of %d pods are available", have, want)
	}
	return nil
}

func replicas(object *unstructured.Unstructured) int64 {
	if nested.Value(object.Object, "spec", "replicas") == nil {
		return 1
	}
	return number(object, "spec", "replicas")
}

// withReplicaFailure adds why pods cannot be created, such as a quota.
func withReplicaFailure(object *unstructured.Unstructured, err error) error {
	if err != nil && holds(object, "ReplicaFailure") {
		return fmt.Errorf("%w; %s", err, conditionOf(object, "ReplicaFailure").message)
	}
	return err
}

// job waits for the end, since what follows a Job needs its work done.
func job(object *unstructured.Unstructured) error {
	switch failed := conditionOf(object, "Failed"); {
	case failed.isTrue():
		return failure{fmt.Errorf("the Job failed: %s", cmp.Or(failed.message, failed.reason))}
	case holds(object, "Complete"), nested.Value(object.Object, "spec", "suspend") == true,
		nested.Value(object.Object, "spec", "parallelism") == int64(0):
		return nil
	}
	return errors.New("the Job has not finished")
}

func pod(object *unstructured.Unstructured) error {
	phase := nested.String(object.Object, "status", "phase")
	reason := troubleOf(object).reason
	switch {
	case phase == "Failed":
		return failure{errors.New(sentence("the Pod failed", reason))}
	case phase == "Succeeded", holds(object, "Ready"), len(nested.List(object.Object, "spec", "schedulingGates")) > 0:
		return nil
	}
	return errors.New(sentence("the Pod is not ready", cmp.Or(reason, phase)))
}
