package diff_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clusterctl/clusterctl/pkg/diff"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
	"github.com/clusterctl/clusterctl/upup"
)

var (
	commits = flag.Int("commits", 12, "how many random commits are compared with a plan")
	seed    = flag.Uint64("seed", 1, "picks other random commits")
)

// In these files, each <a|b|c> is one of its alternatives.
var platform = files{
	"cluster.yaml": `apiVersion: clusterctl.dev/v1
kind: Cluster
metadata: {name: prod.example.com}
spec:
  kubernetes: {}
  dns:
    zone: example.com
    records:
      - {name: www.example.com,
         <type: A, values: [192.0.2.1]|type: A, values: [192.0.2.2]|type: CNAME, values: [a.org.]>}
      - {name: <mail|post>.example.com, type: TXT, values: [text], ttl: <300|600>}
  manifests:
    - {name: <shop|store>, releaseName: shop, namespace: shop, createNamespace: true, chart: {path: shop},
       values: {level: <1|2>, worker: <true|false>}}
    - {name: plain, path: plain.yaml, namespace: shop, createNamespace: true, restartOnChange: <true|false>}
    <|- {name: other, chart: {path: other}, namespace: other, createNamespace: true}>
`,
	"other/Chart.yaml": chartYAML,
	"other/templates/all.yaml": configMap + `
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: <post-install|pre-delete>,
  helm.sh/hook-delete-policy: hook-succeeded}}}
`,
	"shop/Chart.yaml": "{apiVersion: v2, name: shop, version: <1.0.0|1.1.0>}",
	"shop/templates/all.yaml": `
apiVersion: v1
kind: Secret
metadata: {name: shop}
<|type: Opaque|type: example.com/own>
stringData: {password: {{ randAlphaNum 20 }}, user: <ann|bob>}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {version: {{ .Chart.Version }} }<|, annotations: {}>}
spec:
  replicas: <1|3>
  selector: {matchLabels: {app: web<|, tier: front>}}
  template:
    metadata: {labels: {app: web, tier: front}}
    spec:
      <|dnsPolicy: ClusterFirst|dnsPolicy: Default|hostNetwork: false>
      containers:
        - name: web
          image: registry.example/web:<1|2>
          <|imagePullPolicy: IfNotPresent|imagePullPolicy: Always>
          env: [{name: LEVEL, value: "{{ .Values.level }}"}<|, {name: MORE, value: more}>]
          ports: [{containerPort: 80<|, protocol: TCP>}]
          resources: {requests: {cpu: <1|1000m|500m>}}
          readinessProbe: {httpGet: {port: 80}<|, periodSeconds: 10|, periodSeconds: 5>}
{{- if .Values.worker }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: worker}
spec:
  serviceName: <one|two>
  <|podManagementPolicy: OrderedReady|podManagementPolicy: Parallel>
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
    spec: {containers: [{name: worker, image: "registry.example/worker:<1|2>"}]}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: <pre-upgrade|post-upgrade>, helm.sh/hook-delete-policy: hook-succeeded}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: migrate, image: "registry.example/migrate:<1|2>"}]}}}
`,
	"plain.yaml": `
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: <b|c>}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: <this|that>}, immutable: true, data: {a: <b|c>}}
---
{apiVersion: v1, kind: Service, metadata: {name: web},
  spec: {<|clusterIP: None, >ports: [{port: 80<|, targetPort: 80|, targetPort: 8080>}]}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {containers: [{name: agent, image: "registry.example/agent:1", envFrom: [{configMapRef: {name: settings}}]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: <view|edit>}
subjects: [{kind: ServiceAccount, name: <default|agent>}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: once, image: "registry.example/once:<1|2>"}]}}}
`,
}

// vary keeps most of the former choices, as a commit does.
func vary(random *rand.Rand, choices map[string]int) files {
	all := files{}
	for _, name := range slices.Sorted(maps.Keys(platform)) {
		place := 0
		all[name] = regexp.MustCompile(`<[^<>]*>`).ReplaceAllStringFunc(platform[name], func(text string) string {
			place++
			key, alternatives := fmt.Sprint(name, place), strings.Split(strings.Trim(text, "<>"), "|")
			if random.IntN(3) == 0 {
				choices[key] = random.IntN(len(alternatives))
			}
			return alternatives[choices[key]]
		})
	}
	return all
}

// changesOf leaves out the fields of a replacement, and the pods of a DaemonSet: only a real cluster can tell those.
func changesOf(plan *upup.Plan) (lines []string) {
	for _, step := range plan.Steps() {
		if step.Action == upup.NoOp && step.Kept == "" {
			continue
		}
		line := fmt.Sprintln(step.Address, step.Action, step.Hook, step.Kept)
		if step.Address.Type() != "DaemonSet.apps" {
			line += fmt.Sprintln("restarts", step.Restarts)
		}
		for _, guard := range step.Guards {
			if !guard.Proportional {
				line += fmt.Sprintln("needs", guard.Consent)
			}
		}
		for _, field := range step.Fields {
			if step.Action != upup.Replace {
				line += fmt.Sprintln(field.Path, field.Before, field.After)
			}
		}
		lines = append(lines, line)
	}
	return slices.Sorted(slices.Values(lines))
}

func TestADiffListsTheSameChangesAsAPlan(t *testing.T) {
	s := sandboxtest.Start(t, sandbox.Options{Zones: []string{"example.com"}})
	for _, variable := range s.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	r, random, choices, actions := newRepository(t), rand.New(rand.NewPCG(*seed, 0)), map[string]int{},
		map[upup.Action]int{}
	r.commit(nil) // The first commit has no spec at all.
	for i := range *commits {
		r.write(vary(random, choices))
		spec, err := run.Load(r.spec())
		r.check(err)
		planned, err := run.Plan(t.Context(), spec, run.Options{})
		if planned == nil || !planned.Plan.Evaluated() {
			t.Fatal(err)
		}
		compared, err := diff.Compare(t.Context(), diff.Options{Path: r.spec(), Ref: "HEAD"})
		r.check(err)
		r.check(compared.Verdict())
		if d := cmp.Diff(changesOf(planned.Plan), changesOf(compared.Plan)); d != "" {
			t.Errorf("commit %d of seed %d (-plan +diff):\n%s", i, *seed, d)
		}
		for _, step := range planned.Plan.Changes() {
			actions[step.Action]++
		}
		_, err = run.Update(t.Context(), spec, run.Options{Grants: []upup.Grant{{Consent: upup.AllowDestructive}}})
		r.check(err)
		r.commit(nil)
	}
	if len(actions) < 4 {
		t.Errorf("the commits do not have every kind of change: %v", actions)
	}
}
