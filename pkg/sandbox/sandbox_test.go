package sandbox_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/yaml"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
)

const (
	podSpec  = `{restartPolicy: %s, containers: [{name: c, image: example.com/c}]}`
	workload = `{selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: ` + podSpec + `}}`
)

func TestStandInsMakeObjectsCurrent(t *testing.T) {
	s := sandboxtest.Start(t, sandbox.Options{NoDNS: true})
	client := dynamic.NewForConfigOrDie(s.RESTConfig())
	create := func(t *testing.T, apiVersion, kind, metadata, spec string) dynamic.ResourceInterface {
		t.Helper()
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: %s, spec: %s}", apiVersion,
			kind, metadata, spec), object); err != nil {
			t.Fatal(err)
		}
		resource := client.Resource(object.GroupVersionKind().GroupVersion().WithResource(strings.ToLower(kind) + "s")).
			Namespace("default")
		if _, err := resource.Create(t.Context(), object, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
		return resource
	}
	always := fmt.Sprintf(workload, "Always")
	held := create(t, "apps/v1", "Deployment", `{name: held, annotations: {`+sandbox.HoldAnnotation+`: ""}}`, always)
	for _, object := range []struct{ apiVersion, kind, spec string }{
		{"apps/v1", "Deployment", always},
		{"apps/v1", "DaemonSet", always},
		{"apps/v1", "StatefulSet", always},
		{"apps/v1", "ReplicaSet", always},
		{"v1", "Pod", fmt.Sprintf(podSpec, "Always")},
		{"batch/v1", "Job", `{completions: 2, template: {spec: ` + fmt.Sprintf(podSpec, "Never") + `}}`},
		{"v1", "PersistentVolumeClaim", `{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`},
	} {
		t.Run(object.kind, func(t *testing.T) {
			resource := create(t, object.apiVersion, object.kind, "{name: one}", object.spec)
			eventually(t, "it is current", func() bool { return isCurrent(t, resource, "one") })
			if err := resource.Delete(t.Context(), "one", metav1.DeleteOptions{}); err != nil {
				t.Fatal(err)
			}
			eventually(t, "it is gone", func() bool {
				_, err := resource.Get(t.Context(), "one", metav1.GetOptions{})
				return apierrors.IsNotFound(err)
			})
		})
	}
	t.Run("after a restart", func(t *testing.T) {
		s.StopAPIServer()
		if _, err := held.Get(t.Context(), "held", metav1.GetOptions{}); err == nil {
			t.Fatal("a stopped API server answers")
		}
		if err := s.StartAPIServer(t.Context()); err != nil {
			t.Fatal(err)
		}
		resource := create(t, "apps/v1", "Deployment", "{name: later}", always)
		eventually(t, "it is current", func() bool { return isCurrent(t, resource, "later") })
	})
	if isCurrent(t, held, "held") {
		t.Error("a held Deployment was marked as rolled out")
	}
}

func TestEnvHidesRealCredentials(t *testing.T) {
	for _, name := range []string{"SCW_SECRET_KEY", "SCW_PROFILE", "SCW_CONFIG_PATH", "KUBECONFIG",
		"KUBERNETES_SERVICE_HOST", "HELM_KUBETOKEN"} {
		t.Setenv(name, "the-real-one")
	}
	t.Setenv("EDITOR", "ed")
	s := sandboxtest.Start(t, sandbox.Options{NoKubernetes: true})
	for _, variable := range s.Env() {
		if strings.Contains(variable, "the-real-one") {
			t.Errorf("%s got through", variable)
		}
	}
	for _, want := range []string{"EDITOR=ed", "KUBECONFIG=" + s.Kubeconfig} {
		if !slices.Contains(s.Env(), want) {
			t.Errorf("%s is missing", want)
		}
	}
}

func TestFailedStartSaysWhyAndLeavesNothing(t *testing.T) {
	sandboxtest.Tool(t, "kube-apiserver")
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	_, err := sandbox.Start(t.Context(), sandbox.Options{APIServerArgs: []string{"--no-such-flag"}})
	if err == nil || !strings.Contains(err.Error(), "unknown flag: --no-such-flag") {
		t.Errorf("got %v, want the server's own complaint", err)
	}
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func isCurrent(t *testing.T, resource dynamic.ResourceInterface, name string) bool {
	t.Helper()
	object, err := resource.Get(t.Context(), name, metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	result, err := status.Compute(object)
	if err != nil {
		t.Fatal(err)
	}
	return result.Status == status.CurrentStatus
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, time.Minute, true,
		func(context.Context) (bool, error) { return holds(), nil })
	if err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}
