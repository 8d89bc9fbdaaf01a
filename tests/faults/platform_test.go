package faults

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
)

// platform is a cluster of three addons that each hold sensitive values in another way. Each number picks a variant.
type platform struct {
	// Store is a chart with generated values, an encrypted values file and a checksum. Queue is a kustomization whose
	// Secret has a hashed name. API has an encrypted manifest, and restarts on a change.
	Store, Queue, API addon
	// Broken keeps the store's pods from becoming ready.
	Broken bool
}

// addon is left out if its image is 0.
type addon struct{ Image, Secret int }

func (p platform) mutate(random *rand.Rand) platform {
	for _, a := range []*addon{&p.Store, &p.Queue, &p.API} {
		if random.IntN(2) == 0 {
			a.Image = min(random.IntN(6), 1+random.IntN(3))
		}
		if random.IntN(2) == 0 {
			a.Secret = random.IntN(3)
		}
	}
	return p
}

// encrypted returns a file as SOPS encrypts it with the world's key.
func (w *world) encrypted(t *testing.T, text string, flags ...string) []byte {
	if w.recipient == "" {
		key := filepath.Join(w.dir, "key.txt")
		must(t, exec.Command(sandboxtest.Tool(t, "age-keygen"), "-o", key).Run())
		recipient, err := exec.Command(sandboxtest.Tool(t, "age-keygen"), "-y", key).Output()
		must(t, err)
		w.recipient, w.ciphertexts = strings.TrimSpace(string(recipient)), map[string][]byte{}
		w.env = []string{"SOPS_AGE_KEY_FILE=" + key}
	}
	if w.ciphertexts[text] == nil {
		plain := filepath.Join(w.dir, "plain.yaml")
		must(t, os.WriteFile(plain, []byte(text), 0o600))
		args := append(append([]string{"encrypt", "--age", w.recipient}, flags...), plain)
		ciphertext, err := exec.Command(sandboxtest.Tool(t, "sops"), args...).Output()
		must(t, err)
		w.ciphertexts[text] = ciphertext
	}
	return w.ciphertexts[text]
}

func (w *world) specOf(t *testing.T, p platform) spec {
	var entries []string
	add := func(a addon, entry string) {
		if a.Image > 0 {
			entries = append(entries, entry)
		}
	}
	add(p.Store, fmt.Sprintf("{name: store, chart: {path: store}, valuesFiles: [store.yaml], "+
		"values: {image: %d, broken: %t}, timeout: %s}", p.Store.Image, p.Broken,
		map[bool]string{false: "90s", true: "3s"}[p.Broken]))
	add(p.Queue, "{name: queue, kustomize: queue}")
	add(p.API, "{name: api, path: api, restartOnChange: true}")
	files := fstest.MapFS{
		"store.yaml": {Data: w.encrypted(t, fmt.Sprintf("token: decrypted-%d\n", p.Store.Secret))},
		"api/secret.yaml": {Data: w.encrypted(t, fmt.Sprintf(
			"apiVersion: v1\nkind: Secret\nmetadata: {name: api}\nstringData: {token: decrypted-%d, key%d: "+
				"decrypted}\n",
			p.API.Secret, p.API.Secret/2), "--encrypted-regex", "^stringData$")},
	}
	for name, text := range map[string]string{
		"cluster.yaml": "{apiVersion: clusterctl.dev/v1, kind: Cluster, metadata: {name: prod.example.com}, " +
			"spec: {kubernetes: {}, history: {limit: 100}, manifests: [" + strings.Join(entries, ", ") + "]}}",
		"store/Chart.yaml":         "{apiVersion: v2, name: store, version: 1.0.0}",
		"store/templates/all.yaml": storeTemplate,
		"queue/kustomization.yaml": fmt.Sprintf(
			"resources: [pods.yaml]\nsecretGenerator: [{name: queue, literals: [token=decrypted-%d]}]", p.Queue.Secret),
		"queue/pods.yaml": fmt.Sprintf(secretReader, "queue", p.Queue.Image),
		"api/pods.yaml":   fmt.Sprintf(secretReader, "api", p.API.Image),
	} {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return spec{Files: &files}
}

const secretReader = `apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec: {containers: [{name: main, image: "%[1]s:v%[2]d", envFrom: [{secretRef: {name: %[1]s}}]}]}
`

// From image 2 on, the chart generates a second password.
const storeTemplate = `
{{- $data := dict "token" .Values.token "password" (print "generated-" (randAlphaNum 16)) }}
{{- if gt .Values.image 1.0 }}{{ $_ := set $data "second" (print "generated-" (randAlpha 20)) }}{{ end }}
apiVersion: v1
kind: Secret
metadata: {name: store}
stringData: {{ toJson $data }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: store
  annotations: { {{- if .Values.broken }}sandbox.clusterctl.dev/hold: "true"{{ end -}} }
spec:
  selector: {matchLabels: {app: store}}
  template:
    metadata:
      labels: {app: store}
      annotations: {checksum/secret: {{ toJson $data | sha256sum | quote }}, roll: {{ randAlphaNum 5 | quote }}}
    spec:
      containers: [{name: main, image: "store:v{{ .Values.image }}", args: [serve, "--token={{ .Values.token }}"]}]
`
