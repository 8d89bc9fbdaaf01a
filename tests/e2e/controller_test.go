//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"
	"github.com/scaleway/scaleway-sdk-go/scw"
)

// controllerSpec has no cluster DNS, which the controller must do without.
const controllerSpec = `apiVersion: clusterctl.dev/v1
kind: Cluster
metadata: {name: e2e.example.com}
spec:
  kubernetes: {version: "1.34"}
  dns:
    zone: example.com
    records: [{name: node.example.com, type: A, valuesFrom: {nodes: {selector: kubernetes.io/os,
        addressType: InternalIP}}}]
  manifests: [{name: shop, path: shop.yaml}]
  addons:
    controller: {image: "` + ownImage + `", credentialsSecret: controller, extraArgs: [--dns-interval=2s]}
`

func (n *node) proveController(t *testing.T) {
	simulator := n.sandbox.DNS
	n.system(t, "create", "secret", "generic", "controller", "--from-literal=SCW_API_URL="+simulatorURL,
		"--from-literal=SCW_ACCESS_KEY="+simulator.AccessKey, "--from-literal=SCW_SECRET_KEY="+simulator.SecretKey)
	check(t, os.WriteFile("cluster.yaml", []byte(controllerSpec), 0o600))
	n.updateShop(t, "red")
	n.planIsEmpty(t)
	n.putsBackShop(t, "red")

	check(t, n.simulatorAnswers("node.example.com.", nodeAddress))
	n.deleteRecord(t, "node")
	eventually(t, "the record is back", func() error { return n.simulatorAnswers("node.example.com.", nodeAddress) })

	n.updateShop(t, "green")
	n.putsBackShop(t, "green")
	n.run(t, "clusterctl", "rollback", "--yes")
	n.putsBackShop(t, "red")

	pods := strings.Fields(n.system(t, "get", "pods", "--selector=k8s-app=clusterctl-controller",
		"--output=jsonpath={.items[*].metadata.name}"))
	if len(pods) != 2 {
		t.Fatalf("want two pods, got %v", pods)
	}
	if !n.leads(t, pods[0]) {
		slices.Reverse(pods)
	}
	if !n.leads(t, pods[0]) {
		t.Fatalf("none of %v leads", pods)
	}
	killed := time.Now()
	n.kill(t, pods[0])
	n.putsBackShop(t, "red")
	took := time.Since(killed)
	if t.Logf("repaired %s after the leader was killed", took); took > 30*time.Second || !n.leads(t, pods[1]) {
		t.Errorf("want a repair by %s within 30 s", pods[1])
	}
	if log := n.system(t, "logs", pods[1]); strings.Contains(log, "forbidden") {
		t.Errorf("the addon's roles lack something:\n%s", log)
	}

	n.run(t, "clusterctl", "delete", "--yes", "--allow-destructive") // An earlier chart has left its password.
	n.eventuallyPrints(t, "^$", "kubectl", "get", "pods", "--all-namespaces",
		"--selector=k8s-app=clusterctl-controller", "--output=name")
	if left := n.run(t, "kubectl", "get", "configmaps,leases,secrets", "--all-namespaces",
		"--output=name"); strings.Contains(left, "/clusterctl") || strings.Contains(left, "/shop") {
		t.Errorf("something outlasted the deletion:\n%s", left)
	}
}

func (n *node) system(t *testing.T, args ...string) string {
	t.Helper()
	return n.run(t, "kubectl", append([]string{"--namespace=kube-system"}, args...)...)
}

func (n *node) updateShop(t *testing.T, colour string) {
	t.Helper()
	check(t, os.WriteFile("shop.yaml", fmt.Appendf(nil,
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: shop}\ndata: {colour: %s}\n", colour), 0o600))
	n.run(t, "clusterctl", "update", "--yes", "--timeout=2m")
}

// putsBackShop deletes the ConfigMap, and judges it as it first comes back.
func (n *node) putsBackShop(t *testing.T, colour string) {
	t.Helper()
	n.run(t, "kubectl", "delete", "configmap/shop", "--wait=false")
	n.eventuallyPrints(t, "", "kubectl", "get", "configmap/shop")
	if got := n.run(t, "kubectl", "get", "configmap/shop", "--output=jsonpath={.data.colour}"); got != colour {
		t.Fatalf("it came back %s, want %s", got, colour)
	}
}

func (n *node) deleteRecord(t *testing.T, name string) {
	simulator := n.sandbox.DNS
	client, err := scw.NewClient(scw.WithAPIURL(simulator.URL), scw.WithAuth(simulator.AccessKey, simulator.SecretKey))
	check(t, err)
	_, err = domain.NewAPI(client).UpdateDNSZoneRecords(&domain.UpdateDNSZoneRecordsRequest{DNSZone: "example.com",
		Changes: []*domain.RecordChange{
			{Delete: &domain.RecordChangeDelete{
				IDFields: &domain.RecordIdentifier{Name: name, Type: domain.RecordTypeA},
			}},
		}})
	check(t, err)
}

func (n *node) leads(t *testing.T, pod string) bool {
	return strings.Contains(n.system(t, "get", "lease/clusterctl-controller",
		"--output=jsonpath={.spec.holderIdentity}"), pod)
}

// kill gives a pod no chance to release its Lease, and lets neither it nor a successor start.
func (n *node) kill(t *testing.T, pod string) {
	container := n.system(t, "get", "pod", pod, "--output=jsonpath={.status.containerStatuses[0].containerID}")
	n.run(t, "kubectl", "cordon", "node")
	t.Cleanup(func() { n.run(t, "kubectl", "uncordon", "node") })
	n.run(t, "ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=SIGKILL",
		strings.TrimPrefix(container, "containerd://"))
	n.system(t, "delete", "pod", pod, "--force", "--wait=false")
}
