//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

// TestRollback needs none of the addons' images, so it can run by itself within minutes.
func TestRollback(t *testing.T) {
	programs := os.Getenv(programsVariable)
	if programs == "" {
		rerunIsolated(t, false)
		return
	}
	n := startNode(t, programs, false)
	defer func() {
		if t.Failed() {
			n.logPods(t)
		}
	}()
	const good, bad = "192.0.2.1", "not..a-host"
	update := func(image, host, timeout string, flags ...string) (string, error) {
		check(t, os.WriteFile("cluster.yaml", fmt.Appendf(nil, rollbackSpec, timeout), 0o600))
		check(t, os.WriteFile("web.yaml", fmt.Appendf(nil, rollbackWeb, image), 0o600))
		check(t, os.WriteFile("db.yaml", fmt.Appendf(nil, rollbackDB, host), 0o600))
		return n.try(nil, "clusterctl", append([]string{"update", "--yes"}, flags...)...)
	}
	_, err := update(probeImage.name, good, "3m")
	check(t, err)

	output, err := update("e2e.invalid/missing:v2", bad, "40s", "--rollback-on-failure", "--logs")
	if t.Log(output); err == nil || strings.Contains(output, bad) {
		t.Fatal("want the run to fail, and to hide the Secret's value")
	}
	for _, reason := range []string{
		`pod web-\S+: container web: ErrImageNeverPull`,
		`Event of Pod web-\S+: ErrImageNeverPull: .*e2e.invalid/missing:v2`,
		`pod db-0: container connect: .*exited with status 1`,
		`the log of container connect ends with:\n.*lookup \(sensitive\): no such host`,
		`deletes the pod db-0, which is stuck`,
		`Rolled back: the addon db, to revision 1\.\nRolled back: the addon web, to revision 1\.`,
	} {
		if !regexp.MustCompile(reason).MatchString(output) {
			t.Errorf("the output lacks %s", reason)
		}
	}
	if log := n.run(t, "kubectl", "logs", "db-0", "--container=connect"); log != good+"\n" {
		t.Errorf("the pod has started with %q", log)
	}
	if output, err := update(probeImage.name, good, "40s"); err != nil || !strings.Contains(output, "No changes.") {
		t.Errorf("the former spec gives %v:\n%s", err, output)
	}
}

const (
	rollbackSpec = `apiVersion: clusterctl.dev/v1
kind: Cluster
metadata: {name: e2e.example.com}
spec:
  kubernetes: {}
  manifests:
    - {name: web, path: web.yaml, timeout: %[1]s}
    - {name: db, path: db.yaml, timeout: %[1]s, restartOnChange: true}
`
	rollbackWeb = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: %q, imagePullPolicy: Never}]}
`
	// The pod starts only if the Secret holds an address.
	rollbackDB = `apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {HOST: %q}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      initContainers:
        - {name: connect, image: "e2e.invalid/probe:v1", args: [$(HOST)], envFrom: [{secretRef: {name: db}}]}
      containers: [{name: db, image: "e2e.invalid/probe:v1"}]
`
)
