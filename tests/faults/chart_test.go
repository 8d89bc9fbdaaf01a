package faults

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Version 2 generates a second password, in a call that comes before the first.
const chartTemplate = `
{{- $second := list }}
{{- if gt .Values.version 1.0 }}{{ $second = list (print "password2-" (randAlphaNum 16)) }}{{ end }}
{{- $passwords := prepend $second (print "password1-" (randAlphaNum 16)) }}
{{- $container := dict "name" "main" "image" (print "store:v" .Values.version) "args" $passwords | toJson }}
apiVersion: v1
kind: Secret
metadata: {name: store}
stringData: { {{- range $i, $password := $passwords }}key{{ $i }}: {{ $password }}, {{ end -}} }
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: store}
spec:
  selector: {matchLabels: {app: store}}
  template: {metadata: {labels: {app: store}}, spec: {containers: [{{ $container }}]}}
{{- range $event := list "pre-install" "post-install" "pre-upgrade" "post-upgrade" }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: {{ $event }}, annotations: {helm.sh/hook: {{ $event }}, helm.sh/hook-delete-policy: hook-succeeded}}
spec: {template: {spec: {restartPolicy: Never, containers: [{{ $container }}]}}}
{{- end }}
`

func chartFiles(version int) fstest.MapFS {
	return fstest.MapFS{
		"cluster.yaml": {Data: fmt.Appendf(nil,
			"{apiVersion: clusterctl.dev/v1, kind: Cluster, metadata: {name: prod.example.com}, "+
				"spec: {kubernetes: {}, manifests: [{name: store, chart: {path: store}, values: {version: %d}}]}}",
			version)},
		"store/Chart.yaml":         {Data: []byte("{apiVersion: v2, name: store, version: 1.0.0}")},
		"store/templates/all.yaml": {Data: []byte(chartTemplate)},
	}
}

// journal is what the runs of one installation have written, killed or not.
type journal struct {
	mu sync.Mutex
	// writes has "METHOD PATH" in order, and passwords each one that was sent outside a Secret.
	writes, passwords []string
}

var password = regexp.MustCompile(`password\d-\w+`)

func (j *journal) noting(f fault) fault {
	return func(r *request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		if r.isChange() {
			body, err := io.ReadAll(r.Body)
			if err != nil {
				hangUp() // its sender has died
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
			j.mu.Lock()
			j.writes = append(j.writes, r.Method+" "+r.URL.Path)
			j.passwords = append(j.passwords, password.FindAllString(string(body), -1)...)
			j.mu.Unlock()
		}
		f(r, w, forward)
	}
}

// killChartEverywhere installs and upgrades a chart again and again, and kills both runs one request later each time.
func (w *world) killChartEverywhere(t *testing.T) {
	w.kinds[schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}] = true
	w.kinds[schema.GroupVersionKind{Group: "batch", Version: "v1", Kind: "Job"}] = true
	w.reset(t)
	round := func(n int, kill func() fault) (struck bool) {
		j := &journal{}
		for i, occasion := range []string{"install", "upgrade"} {
			if !t.Run(fmt.Sprint(occasion, "-", n), func(t *testing.T) {
				struck = w.killChart(t, j, spec{Chart: i + 1}, occasion, kill()) || struck
			}) {
				t.FailNow()
			}
		}
		w.start(t, spec{Chart: 2}, noFault, "delete", "--yes", "--allow-destructive").succeed("the removal")
		for key := range w.objects(t) {
			if strings.HasSuffix(string(key), "store") {
				t.Fatalf("%s is left", key)
			}
		}
		return struck
	}
	if !*soak {
		const amidTheObjects = 5
		round(amidTheObjects, func() fault { return killAtChange(amidTheObjects) })
		return
	}
	for n := 1; round(n, func() fault { return killAt(n, true) }); n++ {
	}
}

// killChart reports whether the fault struck.
func (w *world) killChart(t *testing.T, j *journal, s spec, occasion string, kill fault) bool {
	j.writes = nil
	killed := w.start(t, s, j.noting(kill), "update", "--yes")
	killed.wait()
	w.freeLease(t)
	rerun := w.start(t, s, j.noting(noFault), "update", "--yes")
	rerun.succeed("the plain run")
	w.start(t, s, noFault, "update", "--detailed-exitcode").succeed("the next plan")

	objects := w.objects(t)
	data, _, _ := unstructured.NestedStringMap(objects["Secret/default/store"].Object, "data")
	var want []string
	for _, key := range slices.Sorted(maps.Keys(data)) {
		stored, err := base64.StdEncoding.DecodeString(data[key])
		must(t, err)
		want = append(want, string(stored))
	}
	sent := slices.Compact(slices.Sorted(slices.Values(j.passwords)))
	if len(want) != s.Chart || !slices.Equal(sent, want) {
		t.Errorf("the Secret has %q, and pods were given %q", want, sent)
	}
	if shown := password.FindString(killed.output() + rerun.output()); shown != "" {
		t.Errorf("%s was printed", shown)
	}
	checkHooksRan(t, j.writes, occasion)
	for key := range objects {
		if key.Type() == "Job.batch" {
			t.Errorf("the hook %s is left", key)
		}
	}
	if killed.struck.Load() {
		w.cases["kill in a chart's "+occasion]++
	}
	return killed.struck.Load()
}

// checkHooksRan wants the occasion's own hooks and no others, on either side of the Deployment. A hook is deleted once
// it is seen to have succeeded, and before a repeat, so its last write is a deletion. A rerun may repeat either.
func checkHooksRan(t *testing.T, writes []string, occasion string) {
	t.Helper()
	var order string
	for _, write := range writes {
		if _, name, found := strings.Cut(write, "/jobs/"); found && strings.HasPrefix(write, http.MethodDelete) {
			order += "-" + name + " "
		} else if found {
			order += "+" + name + " "
		} else if strings.HasSuffix(write, "/deployments/store") {
			order += "deployment "
		}
	}
	pattern := strings.ReplaceAll(
		`^(\+pre-X -pre-X )+deployment ([+-]pre-X |deployment )*([+-](pre|post)-X )*\+post-X -post-X $`, "X", occasion)
	if !regexp.MustCompile(pattern).MatchString(order) {
		t.Errorf("the writes were: %s", order)
	}
}
