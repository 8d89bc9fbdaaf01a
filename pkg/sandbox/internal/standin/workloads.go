package standin

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	core = schema.GroupVersion{Version: "v1"}
	apps = schema.GroupVersion{Group: "apps", Version: "v1"}

	deployments  = apps.WithResource("deployments")
	daemonSets   = apps.WithResource("daemonsets")
	statefulSets = apps.WithResource("statefulsets")
	replicaSets  = apps.WithResource("replicasets")
	pods         = core.WithResource("pods")
	claims       = core.WithResource("persistentvolumeclaims")
	volumes      = core.WithResource("persistentvolumes")
	jobs         = schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}
)

// setStatus writes the status that a function gives, unless that is nil. Those functions answer once for each
// generation of an object, so a status that a test writes afterwards stays.
func (c *Cluster) setStatus(resource schema.GroupVersionResource, statusOf func(fields) fields) reconciler {
	return func(ctx context.Context, object *unstructured.Unstructured) error {
		status := statusOf(object.Object)
		if status == nil || object.GetDeletionTimestamp() != nil {
			return nil
		}
		return c.patch(ctx, resource, object, fields{"status": status}, "status")
	}
}

// rolledOut sets each of the counts to the number of replicas wanted. A DaemonSet has one.
func rolledOut(workload, status fields, counts ...string) fields {
	generation := number(workload, 0, "metadata", "generation")
	if number(workload, 0, "status", "observedGeneration") == generation {
		return nil
	}
	status["observedGeneration"] = generation
	for _, count := range counts {
		status[count] = number(workload, 1, "spec", "replicas")
	}
	return status
}

func deploymentStatus(deployment fields) fields {
	return rolledOut(deployment, fields{"unavailableReplicas": nil, "conditions": []fields{
		condition("Available", "MinimumReplicasAvailable"),
		condition("Progressing", "NewReplicaSetAvailable"),
	}}, "replicas", "updatedReplicas", "readyReplicas", "availableReplicas")
}

func daemonSetStatus(set fields) fields {
	return rolledOut(set, fields{"numberUnavailable": nil},
		"desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberReady", "numberAvailable")
}

func statefulSetStatus(set fields) fields {
	return rolledOut(set, fields{"currentRevision": "sandbox", "updateRevision": "sandbox"},
		"replicas", "currentReplicas", "updatedReplicas", "readyReplicas", "availableReplicas")
}

func replicaSetStatus(set fields) fields {
	return rolledOut(set, fields{}, "replicas", "fullyLabeledReplicas", "readyReplicas", "availableReplicas")
}

// podStatus leaves alone a pod with an owner: nothing here makes one, so a test did, and will give it its status.
func podStatus(pod fields) fields {
	if text(pod, "status", "phase") != "Pending" || len(items(pod, "metadata", "ownerReferences")) > 0 ||
		len(items(pod, "status", "conditions"))+len(items(pod, "status", "containerStatuses")) > 0 {
		return nil
	}
	if text(pod, "metadata", "annotations", "helm.sh/hook") != "" {
		return fields{"phase": "Succeeded"}
	}
	return fields{"phase": "Running", "conditions": []fields{condition("Ready", "")}}
}

// completeJob marks a Job as done. Later servers demand SuccessCriteriaMet before Complete, and 1.30 refuses it.
func (c *Cluster) completeJob(ctx context.Context, job *unstructured.Unstructured) error {
	met, complete := condition("SuccessCriteriaMet", "CompletionsReached"), condition("Complete", "CompletionsReached")
	err := c.setStatus(jobs, jobStatus(met, complete))(ctx, job)
	if apierrors.IsInvalid(err) {
		return c.setStatus(jobs, jobStatus(complete))(ctx, job)
	}
	return err
}

func jobStatus(conditions ...fields) func(fields) fields {
	return func(job fields) fields {
		if suspended, _, _ := unstructured.NestedBool(job, "spec", "suspend"); suspended ||
			text(job, "status", "startTime") != "" || len(items(job, "status", "conditions")) > 0 {
			return nil
		}
		started := now()
		return fields{
			"startTime": started, "completionTime": started, "succeeded": number(job, 1, "spec", "completions"),
			"conditions": conditions,
		}
	}
}

func claimStatus(claim fields) fields {
	if text(claim, "status", "phase") != "Pending" {
		return nil
	}
	modes, _, _ := unstructured.NestedStringSlice(claim, "spec", "accessModes")
	size := text(claim, "spec", "resources", "requests", "storage")
	return fields{"phase": "Bound", "accessModes": modes, "capacity": fields{"storage": size}}
}

func volumeStatus(volume fields) fields {
	if text(volume, "status", "phase") != "Pending" {
		return nil
	}
	return fields{"phase": "Available"}
}

// release lets a deleted claim or volume go, since no pod uses it, and hands any other to next.
func (c *Cluster) release(resource schema.GroupVersionResource, next reconciler) reconciler {
	return func(ctx context.Context, object *unstructured.Unstructured) error {
		kept := slices.DeleteFunc(object.GetFinalizers(), func(finalizer string) bool {
			return finalizer == "kubernetes.io/pvc-protection" || finalizer == "kubernetes.io/pv-protection"
		})
		if object.GetDeletionTimestamp() == nil || len(kept) == len(object.GetFinalizers()) {
			return next(ctx, object)
		}
		return c.patch(ctx, resource, object, fields{"metadata": fields{"finalizers": kept}})
	}
}

func condition(kind, reason string) fields {
	return fields{
		"type": kind, "status": "True", "reason": reason, "lastTransitionTime": now(),
		"message": "Marked by the clusterctl sandbox, which has no nodes: nothing really runs.",
	}
}

func now() string { return time.Now().UTC().Format(time.RFC3339) }
