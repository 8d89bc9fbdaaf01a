package charts

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
)

// TestCacheChangesNoPlan changes one input, or one thing in the cluster, at a time. The plan must then be that of
// --refresh, with the same warnings and exit status. After an update it must render and compare nothing.
func TestCacheChangesNoPlan(t *testing.T) {
	c, sops := startCluster(t), sandboxtest.Tool(t, "sops")
	key := filepath.Join(t.TempDir(), "key")
	recipient, err := exec.CommandContext(t.Context(), sandboxtest.Tool(t, "age-keygen"), "-o", key).CombinedOutput()
	must(t, err)
	// The cases share one order of all changes, so that each is made whatever the seed.
	const cases = 2
	var rest []string
	verbs := slices.Sorted(maps.Keys(cacheChanges))
	p := property{
		generate: func(r *rand.Rand) (words []string) {
			if len(rest) == 0 {
				rest = slices.Clone(verbs)
				r.Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
			}
			n := min(len(rest), len(verbs)/cases+1)
			for _, verb := range rest[:n] {
				if words = append(words, verb); r.IntN(8) > 0 {
					words = append(words, "update")
				}
			}
			rest = rest[n:]
			return words
		},
		play: func(tr *trial, words []string) {
			defer c.forget(tr.t)
			w := &cachedWorld{cluster: c, trial: tr, program: c.clusterctl, sops: sops, key: key,
				recipient: regexp.MustCompile(`age1\w+`).FindString(string(recipient)), counts: map[string]int{}}
			w.create("/api/v1/namespaces", `{metadata: {name: NS}}`)
			w.create("/api/v1/namespaces/NS/configmaps", `{metadata: {name: foreign}, data: {text: first}}`)
			w.create("/api/v1/namespaces/NS/configmaps", `{metadata: {name: values}, data: {values.yaml: "from: a"}}`)
			w.create("/api/v1/namespaces/NS/secrets", `{metadata: {name: foreign}, stringData: {token: hush-first}}`)
			w.encrypt("secret.yaml", "kustomize/secret.yaml")
			w.writeFiles()
			w.update()
			for _, word := range words {
				if word == "update" {
					w.update()
					continue
				}
				w.note("%s", word)
				w.counts[word]++
				if change := cacheChanges[word]; change != nil {
					change(w)
				}
				w.writeFiles()
				w.compare()
			}
		},
	}
	p.check(t, cases)
}

type cachedWorld struct {
	*cluster
	*trial
	program, sops, key, recipient string
	// counts says how often each change has been made. The files have these numbers in place of "<change>".
	counts map[string]int
}

const (
	webPath     = "/apis/apps/v1/namespaces/NS/deployments/web"
	plainPath   = "/api/v1/namespaces/NS/configmaps/plain"
	secretPath  = "/api/v1/namespaces/NS/secrets/db"
	crdsPath    = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	widgetsPath = crdsPath + "/widgets.NS.example.com"
	byHand      = "?fieldManager=kubectl-edit"
	asOurselves = "?fieldManager=clusterctl/NS.example.com"
)

// cacheChanges has nil for a change that is only in the files.
var cacheChanges = map[string]func(*cachedWorld){
	"template": nil, "value": nil, "valuesFile": nil, "unknownValue": nil, "variable": nil, "patch": nil, "layer": nil,
	"extra": nil, "crd": nil, "templatedCRD": nil, "hook": nil, "otherAddon": nil, "base": nil, "kustomization": nil,
	"resource": nil, "largeFile": nil, "besideLargeFile": nil,

	"encrypted":     func(w *cachedWorld) { w.encrypt("secret.yaml") },
	"encryptedBase": func(w *cachedWorld) { w.encrypt("kustomize/secret.yaml") },
	"version":       (*cachedWorld).rebuild,
	"lookedUp":      patching("/api/v1/namespaces/NS/configmaps/foreign", `{"data": {"text": "t<lookedUp>"}}`),
	"lookedUpSecret": patching("/api/v1/namespaces/NS/secrets/foreign",
		`{"stringData": {"token": "hush-<lookedUpSecret>"}}`),
	"valuesFrom": patching("/api/v1/namespaces/NS/configmaps/values", `{"data": {"values.yaml": "from: b"}}`),
	"served":     func(w *cachedWorld) { w.create(crdsPath, crdOf("Gadget", "{type: object}")) },
	"unaskedAPI": (*cachedWorld).addUnaskedAPI,
	"unready":    (*cachedWorld).leaveUnready,

	"damagedCache": func(w *cachedWorld) {
		for _, secret := range w.list(w.t, cachePath) {
			w.request(w.t, http.MethodPatch, pathIn("clusterctl-system", "secrets/"+secret.GetName()),
				`{"stringData": {"part": "not what was stored here, although it is long enough"}}`)
		}
	},
	"lostCache":  func(w *cachedWorld) { w.request(w.t, http.MethodDelete, cachePath, "") },
	"lostRecord": deleting("/api/v1/namespaces/kube-system/secrets/clusterctl-release-app"),

	"changedField": patching(webPath+byHand, `{"spec": {"replicas": 7}}`),
	"removedField": patching(webPath+byHand, `{"spec": {"minReadySeconds": null}}`),
	"addedField":   patching(plainPath+byHand, `{"data": {"added": "by hand"}}`),
	"addedLabel":   patching(webPath+byHand, `{"metadata": {"labels": {"added": "yes"}}}`),
	"ownName":      patching(webPath+asOurselves, `{"spec": {"minReadySeconds": 9}}`),
	"ownNameData":  patching(plainPath+asOurselves, `{"data": {"text": "other"}}`),
	"ownNameCRD": patching(widgetsPath+asOurselves, `{"spec": {"versions": [{"name": "v1", "served": true,
		"storage": true, "schema": {"openAPIV3Schema": {"type": "object",
		"x-kubernetes-preserve-unknown-fields": true}}}]}}`),
	"password":      patching(secretPath+byHand, `{"stringData": {"password": "hush-by-hand-password"}}`),
	"deleted":       deleting(webPath),
	"deletedSecret": deleting(secretPath),
	"recreated": func(w *cachedWorld) {
		if old := w.request(w.t, http.MethodGet, w.fill(plainPath), ""); old != nil {
			deleting(plainPath)(w)
			old.Object["data"] = map[string]any{"text": "other"}
			old.SetResourceVersion("")
			body, err := old.MarshalJSON()
			must(w.t, err)
			w.create("/api/v1/namespaces/NS/configmaps", string(body))
		}
	},
}

const cachePath = "/api/v1/namespaces/clusterctl-system/secrets?labelSelector=clusterctl.dev/history=cache"

func patching(path, body string) func(*cachedWorld) {
	return func(w *cachedWorld) { w.request(w.t, http.MethodPatch, w.fill(path), w.fill(body)) }
}

func deleting(path string) func(*cachedWorld) {
	return func(w *cachedWorld) { w.request(w.t, http.MethodDelete, w.fill(path), "") }
}

func (w *cachedWorld) create(path, body string) {
	w.request(w.t, http.MethodPost, w.fill(path), w.fill(body))
}

func (w *cachedWorld) fill(text string) string {
	return regexp.MustCompile(`<\w+>`).ReplaceAllStringFunc(strings.ReplaceAll(text, "NS", w.name),
		func(word string) string {
			return fmt.Sprint(w.counts[strings.Trim(word, "<>")])
		})
}

func crdOf(kind, schema string) string {
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %ss.NS.example.com}
spec:
  group: NS.example.com
  scope: Namespaced
  names: {kind: %s, plural: %[1]ss}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: %[3]s}}]
`, strings.ToLower(kind), kind, schema)
}

var cachedFiles = map[string]string{
	"cluster.yaml": `apiVersion: clusterctl.dev/v1
kind: Cluster
metadata: {name: NS.example.com}
extends: [layer.yaml]
vars: {variable: v<variable>}
spec:
  kubernetes: {}
  manifests:
    - name: app
      namespace: NS
      chart: {path: app}
      valuesFiles: [values.yaml, secret.yaml]
      valuesFrom: [{configMap: values}]
      values: {value: v<value>, variable: "${vars.variable}", misspelt<unknownValue>: true}
      extra: [{path: extra.yaml}]
    - name: reader
      namespace: NS
      chart: {path: reader}
      patches: [{kind: ConfigMap, patch: {data: {patched: v<patch>}}}]
    - {name: other, namespace: NS, path: other.yaml}
    - {name: large, namespace: NS, path: large, substitute: true}
    - {name: built, namespace: NS, kustomize: kustomize}
`,
	"layer.yaml": `apiVersion: clusterctl.dev/v1
kind: Cluster
spec: {manifests: [{name: app, values: {layer: v<layer>}}]}
`,
	"values.yaml": "file: v<valuesFile>",
	"extra.yaml":  "{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}, data: {text: v<extra>}}",
	"other.yaml":  "{apiVersion: v1, kind: ConfigMap, metadata: {name: other}, data: {text: v<otherAddon>}}",
	"large/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: beside}, data: {text: " +
		`"${vars.variable} <besideLargeFile>"}}`,
	"large/b.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: large}, data: {text: v<largeFile>" +
		strings.Repeat("x", 64<<10) + "}}\n---\n" +
		"{apiVersion: v1, kind: List, items: [{apiVersion: NS.example.com/v1, kind: Widget, size: 9007199254740993,\n" +
		" metadata: {name: listed, annotations: {a: b}}}]}",
	"app/Chart.yaml":  "{apiVersion: v2, name: app, version: 1.0.0}",
	"app/values.yaml": `{tag: "1", value: "", variable: "", layer: "", file: "", from: "", token: ""}`,
	"app/crds/widget.yaml": crdOf("Widget",
		"{type: object, properties: {size: {type: integer, description: v<crd>}, note: {type: string, "+
			"nullable: true}}}"),
	"app/templates/crd.yaml": crdOf("Gizmo", "{type: object, description: v<templatedCRD>}"),
	"app/templates/widget.yaml": "{apiVersion: NS.example.com/v1, kind: Widget, metadata: {name: w}, size: " +
		"<resource>, note: null}",
	"app/templates/plain.yaml": `apiVersion: v1
kind: ConfigMap
metadata: {name: plain}
data:
  text: v<template> {{ .Values.value }} {{ .Values.variable }} {{ .Values.layer }} {{ .Values.file }} {{ .Values.from }}
  served: "{{ .Capabilities.APIVersions.Has "NS.example.com/v1/Gadget" }}"
  foreign: "{{ dig "data" "text" "" (lookup "v1" "ConfigMap" "NS" "foreign") }}"
`,
	"app/templates/secret.yaml": `apiVersion: v1
kind: Secret
metadata: {name: db}
data:
  password: {{ dig "data" "password" (randAlphaNum 16 | b64enc) (lookup "v1" "Secret" "NS" "db") }}
  token: {{ b64enc .Values.token }}
  certificate: {{ (genSelfSignedCert "db" nil nil 10).Cert | b64enc }}
`,
	"app/templates/web.yaml": deployment("web", "", `revision: "{{ .Release.Revision }}"`, "") +
		"  replicas: 2\n  minReadySeconds: 3\n",
	"app/templates/hook.yaml": `{{ if .Release.IsUpgrade }}
apiVersion: v1
kind: ConfigMap
metadata: {name: hook, annotations: {helm.sh/hook: pre-upgrade}}
data: {text: v<hook>}
{{ end }}`,
	"reader/Chart.yaml": "{apiVersion: v2, name: reader, version: 1.0.0}",
	"reader/templates/reader.yaml": `apiVersion: v1
kind: ConfigMap
metadata: {name: reader}
data:
  other: "{{ dig "data" "text" "" (lookup "v1" "ConfigMap" "NS" "other") }}"
  foreign: "{{ dig "data" "token" "" (lookup "v1" "Secret" "NS" "foreign") | b64dec }}"
  token: "{{ dig "data" "token" "" (lookup "v1" "Secret" "NS" "db") | b64dec }}"
  schema: "{{ lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "gizmos.NS.example.com"
    | dig "spec" "versions" "" | toJson | regexFind "description.{6}" | b64enc }}"
`,
	"kustomize/kustomization.yaml": "{resources: [../base, secret.yaml], commonAnnotations: {text: v<kustomization>}}",
	"base/kustomization.yaml":      "resources: [built.yaml]",
	"base/built.yaml":              "{apiVersion: v1, kind: ConfigMap, metadata: {name: built}, data: {text: v<base>}}",
}

func (w *cachedWorld) writeFiles() {
	for name, text := range cachedFiles {
		w.write(name, w.fill(text))
	}
}

func (w *cachedWorld) encrypt(names ...string) {
	for _, name := range names {
		w.write(name, w.fill(map[string]string{
			"secret.yaml": "token: hush-values-<encrypted>",
			"kustomize/secret.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: built}, " +
				"stringData: {token: hush-base-<encryptedBase>}}",
		}[name]))
		output, err := exec.CommandContext(w.t.Context(), w.sops, "--encrypt", "--in-place", "--age", w.recipient,
			"--encrypted-regex", "^token$", filepath.Join(w.dir, name)).CombinedOutput()
		if err != nil {
			w.t.Fatalf("%v: %s", err, output)
		}
	}
}

// rebuild goes on with a copy of the program that has another build ID and, if it names one, another commit.
func (w *cachedWorld) rebuild() {
	id, err := exec.CommandContext(w.t.Context(), "go", "tool", "buildid", w.clusterctl).Output()
	must(w.t, err)
	program, err := os.ReadFile(w.clusterctl)
	must(w.t, err)
	id, w.program = bytes.TrimSpace(id), filepath.Join(w.dir, "rebuilt")
	program = bytes.ReplaceAll(program, []byte("vcs.revision="), []byte("vcs.revisioN="))
	must(w.t, os.WriteFile(w.program, bytes.Replace(program, id, bytes.ToUpper(id), 1), 0o700))
	if r := w.clusterctlRun("update", "-v1"); !strings.Contains(r.stderr, `"Rendered" addon="built"`) {
		w.fail("Another version used the cache.", "%s", r.output())
	}
}

// addUnaskedAPI adds an API that no chart asks for, which is no reason to build anything.
func (w *cachedWorld) addUnaskedAPI() {
	w.update()
	w.create(crdsPath, crdOf("Unasked", "{type: object}"))
	if r := w.clusterctlRun("update", "-v1"); strings.Contains(r.stderr, `"Rendered"`) {
		w.fail("A new API had a chart rendered.", "%s", r.output())
	}
}

// leaveUnready has a run owe the readiness of a Deployment that it found ready, and then takes that away.
func (w *cachedWorld) leaveUnready() {
	deleting(webPath)(w)
	for range 2 {
		w.clusterctlRun("update", "--yes", "--wait=false", "--force-conflicts", "--allow-destructive")
		w.compare()
	}
	patching(webPath+"/status", `{"status": {"observedGeneration": null}}`)(w)
}

func (w *cachedWorld) clusterctlRun(args ...string) *run {
	r := w.run(w.trial, 0, "env",
		append([]string{"PATH=" + filepath.Dir(w.sops), "SOPS_AGE_KEY_FILE=" + w.key, w.program}, args...)...)
	if strings.Contains(r.output(), "hush") {
		w.fail("A sensitive value was shown.", "%s", r.output())
	}
	return r
}

func (w *cachedWorld) compare() {
	fast := w.clusterctlRun("update", "--detailed-exitcode", "-o", "json")
	full := w.clusterctlRun("update", "--detailed-exitcode", "-o", "json", "--refresh")
	if fast.status != full.status || fast.output() != full.output() {
		w.fail("The plan is not that of --refresh.", "%s\n\nWith --refresh:\n%s", fast.output(), full.output())
	}
	if len(fast.writes) > 0 {
		w.fail("A preview wrote something.", "%s", fast.writes[0].path)
	}
}

func (w *cachedWorld) update() {
	r := w.clusterctlRun("update", "--yes", "--force-conflicts", "--remove-additions", "--allow-destructive")
	if r.status != 0 {
		w.fail("The update failed.", "%s", r.output())
	}
	for _, written := range r.writes {
		part, _ := written.object.Object["data"].(map[string]any)
		content, _ := base64.StdEncoding.DecodeString(fmt.Sprint(part["part"]))
		if strings.Contains(written.path, "clusterctl-cache-") && bytes.Contains(content, []byte("hush")) {
			w.fail("The cache holds a sensitive value.", "%s", written.path)
		}
	}
	r = w.clusterctlRun("update", "--detailed-exitcode", "-v6")
	if r.status != 0 || !strings.Contains(r.stdout, "the generated certificate in") {
		w.fail("The plan after an update is not empty, or lacks a warning.", "%s", r.stdout)
	}
	if work := regexp.MustCompile(`.*("Rendered"|dryRun|widgets\.` + w.name + `).*`).FindString(r.stderr); work != "" {
		w.fail("The plan after an update did not use the cache.", "%s", work)
	}
	for _, url := range regexp.MustCompile(`url="[^"]*"`).FindAllString(r.stderr, -1) {
		if strings.Count(r.stderr, url) > 1 {
			w.fail("The plan after an update asked the same twice.", "%s", url)
		}
	}
}
