package readiness

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/clusterctl/clusterctl/upup/nested"
)

func parse(t testing.TB, kind, content string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("---\n{"+content+"}"), &object.Object); err != nil {
		t.Fatal(err)
	}
	object.SetGroupVersionKind(schema.ParseGroupKind(kind).WithVersion("v1"))
	if object.GetGeneration() == 0 {
		object.SetGeneration(2)
	}
	return object
}

// conditions turns "Ready=False,reason: Broken" and the like into the field of a status.
func conditions(entries ...string) string {
	for i, entry := range entries {
		entry, more, _ := strings.Cut(entry, ",")
		kind, status, _ := strings.Cut(entry, "=")
		entries[i] = fmt.Sprintf("{type: %s, status: %q, %s}", kind, status, more)
	}
	return "conditions: [" + strings.Join(entries, ", ") + "]"
}

func withConditions(entries ...string) string { return "status: {" + conditions(entries...) + "}" }

// example wants "" for ready, and otherwise a part of the reason, after "failed: " if waiting cannot help.
type example struct{ content, want string }

func examples() map[string][]example {
	const (
		seen     = "status: {observedGeneration: 2, "
		onDelete = "spec: {replicas: 2, updateStrategy: {type: OnDelete}}, "
		deleted  = `metadata: {deletionTimestamp: "2025-01-01T00:00:00Z", finalizers: [example.com/a]}, `
		twoUp    = "replicas: 2, readyReplicas: 2, availableReplicas: 2, "
		twoNodes = "desiredNumberScheduled: 2, currentNumberScheduled: 2, "
	)
	rolledOut := conditions("Available=True", "Progressing=True,reason: NewReplicaSetAvailable")
	return map[string][]example{
		"ConfigMap":                 {{"", ""}, {deleted, "held by the finalizers example.com/a"}},
		"Namespace":                 {{"status: {phase: Active}", ""}, {deleted, "being deleted"}},
		"CronJob.batch":             {{"status: {active: [{}]}", ""}},
		"Ingress.networking.k8s.io": {{"status: {loadBalancer: {}}", ""}},
		"Deployment.apps": {
			{"spec: {replicas: 2}, " + seen + twoUp + "updatedReplicas: 2, " + rolledOut + "}", ""},
			{"spec: {replicas: 2}, " + seen + twoUp + "updatedReplicas: 1, " + rolledOut + "}", "Updated: 1/2"},
			{"spec: {replicas: 0}, " + seen + rolledOut + "}", ""},
			{"status: {observedGeneration: 1, " + conditions("Progressing=False,reason: ProgressDeadlineExceeded") +
				"}", "generation is 2"},
			{seen + conditions("Progressing=False,reason: ProgressDeadlineExceeded") + "}",
				"failed: Progress deadline"},
			{seen + conditions("ReplicaFailure=True,message: over quota") + "}", "Replicas: 0/1; over quota"},
			{"spec: {paused: true, replicas: 2}, " + seen + twoUp + "}", ""},
			{"spec: {paused: true, replicas: 2}, " + seen + "}", ""},
			{"spec: {paused: true, replicas: 2}, " + seen + "replicas: 3, availableReplicas: 1}", "1 of 2 pods"},
			{"spec: {paused: true}", "generation is 2"},
		},
		"StatefulSet.apps": {
			{onDelete + seen + twoUp + "currentRevision: a, updateRevision: b}", ""},
			{onDelete + seen + "replicas: 2, readyReplicas: 1}", "1 of 2 pods"},
			{onDelete, "generation is 2"},
			{"spec: {replicas: 2, updateStrategy: {rollingUpdate: {partition: 1}}}, " + seen + twoUp +
				"updatedReplicas: 1}", ""},
			{"spec: {replicas: 2, updateStrategy: {rollingUpdate: {partition: 5}}}, " + seen + twoUp + "}", ""},
			{"spec: {replicas: 2, updateStrategy: {rollingUpdate: {partition: 0}}}, " + seen + twoUp +
				"updatedReplicas: 1}", "updated: 1/2"},
			{"spec: {replicas: 1, minReadySeconds: 9}, " + seen + "replicas: 1, readyReplicas: 1, currentReplicas: 1}",
				"0 of 1 pods"},
			{"spec: {replicas: 0}, " + seen + "}", ""},
		},
		"DaemonSet.apps": {
			{onDelete + seen + twoNodes + "numberAvailable: 2}", ""},
			{onDelete + seen + twoNodes + "numberAvailable: 1}", "1 of 2 pods"},
			{onDelete + "status: {desiredNumberScheduled: 0}", "generation is 2"},
			{seen + twoNodes + "numberAvailable: 2, numberReady: 2}", "Updated: 0/2"},
			{seen + "desiredNumberScheduled: 0}", ""},
		},
		"ReplicaSet.apps": {{"spec: {replicas: 2}, " + seen + twoUp + "}", ""}, {seen + "}", "0 of 1 pods"}},
		"ReplicationController": {{"spec: {replicas: 0}, " + seen + "}", ""},
			{seen + conditions("ReplicaFailure=True,message: over quota") + "}", "over quota"}},
		"Job.batch": {
			{"status: {active: 1, startTime: now}", "has not finished"},
			{withConditions("Complete=True"), ""},
			{deleted + withConditions("Complete=True"), ""},
			{deleted, "being deleted"},
			{withConditions("Failed=True,reason: BackoffLimitExceeded"),
				"failed: the Job failed: BackoffLimitExceeded"},
			{"spec: {suspend: true}", ""},
			{"spec: {parallelism: 0}", ""},
		},
		"Pod": {
			{"status: {phase: Succeeded}", ""},
			{"status: {phase: Running, " + conditions("Ready=True") + "}", ""},
			{"status: {phase: Failed, reason: Evicted}", "failed: the Pod failed: Evicted"},
			{"status: {phase: Unknown}", "not ready: Unknown"},
			{"status: {phase: Running, containerStatuses: [{name: a, state: {waiting: {reason: CrashLoopBackOff}}}]}",
				"container a: CrashLoopBackOff"},
			{"status: {phase: Pending, " + conditions("PodScheduled=False,reason: Unschedulable") + "}",
				"Unschedulable"},
			{"spec: {schedulingGates: [{name: a}]}, status: {phase: Pending}", ""},
		},
		"Service": {
			{"spec: {type: LoadBalancer}", ""},
			{"status: {loadBalancer: {ingress: [{ports: [{port: 53, error: MixedProtocol}]}]}}",
				"port 53: MixedProtocol"},
			{withConditions("LoadBalancerPortsError=True"), "LoadBalancerPortsError is True"},
		},
		"PersistentVolumeClaim": {
			{"status: {phase: Bound}", ""},
			{"status: {phase: Pending}", "not bound"},
			{"status: {phase: Lost}", "failed: the claim has lost"},
		},
		"PersistentVolume": {
			{"status: {phase: Released}", ""}, {"status: {phase: Failed, message: no plugin}", "no plugin"},
		},
		"HorizontalPodAutoscaler.autoscaling": {
			{"", ""},
			{withConditions("AbleToScale=False,reason: FailedGetScale"), "FailedGetScale"},
			{withConditions("AbleToScale=True", "ScalingActive=False,reason: FailedGetResourceMetric"),
				"FailedGetResourceMetric"},
			{withConditions("ScalingActive=False,reason: ScalingDisabled", "ScalingLimited=True"), ""},
		},
		"PodDisruptionBudget.policy": {
			{withConditions("DisruptionAllowed=False,reason: InsufficientPods"), ""},
			{withConditions("DisruptionAllowed=False,reason: SyncFailed"), "SyncFailed"},
		},
		"CustomResourceDefinition.apiextensions.k8s.io": {
			{"", "in progress"},
			{withConditions("Established=True"), ""},
			{withConditions("NamesAccepted=False,message: taken"), "failed: taken"},
		},
		"APIService.apiregistration.k8s.io": {
			{"", "not tried"},
			{withConditions("Available=True"), ""},
			{withConditions("Available=False,reason: MissingEndpoints"), "MissingEndpoints"},
		},
		"CertificateSigningRequest.certificates.k8s.io": {{"", ""}, {withConditions("Denied=True"), "failed: Denied"}},
		"FlowSchema.flowcontrol.apiserver.k8s.io": {
			{withConditions("Dangling=False"), ""}, {withConditions("Dangling=True"), "Dangling"},
		},
		"Node": {{withConditions("Ready=True", "DiskPressure=False"), ""},
			{withConditions("Ready=Unknown"), "Ready is Unknown"}},
		"Deployment.example.com": {
			{"", ""},
			{"status: broken", ""},
			{withConditions("Ready=True", "Degraded=False", "Stalled=False", "Active=False", "Progressing=True"), ""},
			{withConditions("Ready=False,reason: Broken, message: no disk"), "Ready is False: Broken: no disk"},
			{"status: {conditions: [{type: Ready, status: false}]}", "Ready is false"},
			{"status: {conditions: [{type: Ready, status: true}]}", ""},
			{withConditions("Available=False"), "Available is False"},
			{withConditions("Ready=True", "Synced=False"), "Synced is False"},
			{withConditions("Healthy=Unknown"), "Healthy is Unknown"},
			{withConditions("Accepted=True", "Programmed=False"), "Programmed is False"},
			{withConditions("Available=True", "Degraded=True"), "Degraded is True"},
			{withConditions("Ready=True", "Reconciling=True"), "Reconciling is True"},
			{withConditions("Ready=False", "Stalled=True,message: bad chart"), "failed: Stalled is True: bad chart"},
			{withConditions("Stalled=True,observedGeneration: 1"), "Stalled is True"},
			{withConditions("Ready=True,observedGeneration: 1"), "only seen generation 1"},
			{withConditions("Ready=True,observedGeneration: 2", "Accepted=True,observedGeneration: 1",
				"Issued=True,observedGeneration: 1"), ""},
			{"status: {observedGeneration: 1, " + conditions("Stalled=True") + "}", "only seen generation 1"},
			{`status: {observedGeneration: "1"}`, "only seen generation 1"},
			{"status: {observedGeneration: 7}", ""},
			{"status: {parents: [{" + conditions("Accepted=True") + "}, {" + conditions("ResolvedRefs=False") + "}]}",
				"ResolvedRefs is False"},
			{"spec: {suspend: true}, status: {observedGeneration: 1}", ""},
			{"spec: {suspend: false}, status: {observedGeneration: 1}", "only seen"},
			{"spec: {paused: true}, " + withConditions("Ready=False"), ""},
			{`metadata: {annotations: {crossplane.io/paused: "true"}}, ` + withConditions("Synced=False"), ""},
			{deleted + "spec: {suspend: true}", "being deleted"},
		},
	}
}

func (e example) check(t *testing.T, err error) {
	t.Helper()
	want, final := strings.CutPrefix(e.want, "failed: ")
	if _, failed := errors.AsType[failure](err); (err == nil) != (want == "") ||
		!strings.Contains(fmt.Sprint(err), want) || failed != final {
		t.Errorf("%s\ngot %v (final: %t), want %q", e.content, err, failed, e.want)
	}
}

func TestAssess(t *testing.T) {
	for kind, examples := range examples() {
		t.Run(kind, func(t *testing.T) {
			for _, e := range examples {
				e.check(t, Assess(parse(t, kind, e.content)))
			}
		})
	}
}

func TestAClaimMayWaitForItsFirstPod(t *testing.T) {
	class := func(name, mode, created, isDefault string) *unstructured.Unstructured {
		return parse(t, "StorageClass.storage.k8s.io", fmt.Sprintf(`volumeBindingMode: %s, metadata: {name: %s,
 creationTimestamp: "%s-01-01T00:00:00Z", annotations: {storageclass.kubernetes.io/is-default-class: %q}}`, mode,
			name, created, isDefault))
	}
	classes := []*unstructured.Unstructured{
		class("plain", "Immediate", "2025", "false"), class("former", "Immediate", "2020", "true"),
		class("zonal", "WaitForFirstConsumer", "2021", "true"),
	}
	assess := func(e example, classes []*unstructured.Unstructured, err error) {
		e.check(t, assessWith(parse(t, "PersistentVolumeClaim", e.content),
			func() ([]*unstructured.Unstructured, error) {
				return classes, err
			}))
	}
	for _, e := range []example{
		{"spec: {storageClassName: zonal}", ""},
		{"spec: {}", ""},
		{"spec: {storageClassName: plain}", "not bound"},
		{`spec: {storageClassName: ""}`, "not bound"},
		{"spec: {storageClassName: typo}", "no StorageClass typo"},
		{"metadata: {annotations: {volume.beta.kubernetes.io/storage-class: plain}}", "not bound"},
		{"spec: {storageClassName: zonal, volumeName: a}", "the volume that it names"},
		{"spec: {storageClassName: zonal}, metadata: {annotations: {volume.kubernetes.io/selected-node: a}}",
			"on the node a"},
	} {
		assess(e, classes, nil)
	}
	assess(example{"", "no default StorageClass"}, classes[:1], nil)
	assess(example{"", "cannot be read: denied"}, nil, errors.New("denied"))
}

// Every place of every example gets a value of every type.
func TestNoValuePanics(t *testing.T) {
	odd := []any{nil, true, int64(-1), 0.5, "text", []any{nil, "a", int64(1), []any{}}, map[string]any{"a": nil}}
	for kind, examples := range examples() {
		for _, e := range examples {
			object := parse(t, kind, e.content)
			var vary func(value any, set func(any))
			vary = func(value any, set func(any)) {
				for _, other := range odd {
					set(other)
					_, _, _ = Assess(object), selectorOf(object), ExternalAddresses(object)
				}
				set(value)
				for key, child := range nested.AsMap(value) {
					vary(child, func(v any) { nested.AsMap(value)[key] = v })
				}
				list, _ := value.([]any)
				for i, child := range list {
					vary(child, func(v any) { list[i] = v })
				}
			}
			vary(object.Object, func(any) {})
			e.check(t, Assess(object))
		}
	}
}
