//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// proveChart runs testdata/node/shop, whose hook succeeds only if its pod reads the password that the chart renders.
func (n *node) proveChart(t *testing.T) {
	update := func(name string) (string, error) {
		check(t, os.WriteFile("cluster.yaml",
			fmt.Appendf(nil, "{apiVersion: clusterctl.dev/v1, kind: Cluster, metadata: {name: e2e.example.com}, "+
				"spec: {kubernetes: {}, manifests: [{name: shop, chart: {path: shop}, values: {name: %q}}]}}", name),
			0o600))
		return n.try(nil, "clusterctl", "update", "--yes", "--timeout=2m")
	}
	state := func() string {
		return n.run(t, "kubectl", "get", "secret/shop", "--output=jsonpath={.data}") + n.run(t, "kubectl", "get",
			"pods", "--selector=app=shop", "--output=name")
	}

	if output, err := update("no..name"); err == nil || !strings.Contains(output, "the post-install hook failed") ||
		!strings.Contains(output, "no such host") {
		t.Fatalf("want the hook to fail with its pod's own complaint, got:\n%s", output)
	}
	before := state()
	_, err := update("$(PASSWORD)")
	check(t, err)
	n.eventuallyPrints(t, "^192.0.2.1\n$", "kubectl", "logs", "job/check")
	if after := state(); after != before {
		t.Errorf("the password and the pod were %s, and now are %s", before, after)
	}
	n.planIsEmpty(t)

	n.run(t, "clusterctl", "delete", "--yes")
	n.eventuallyPrints(t, "^pod/probe\n$", "kubectl", "get", "pods,jobs,secrets", "--output=name")
}
