package model_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/clusterctl/clusterctl/model"
	"github.com/clusterctl/clusterctl/model/sources"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/upup/nested"
)

func specWithEntry(t *testing.T, entry string) *v1.Cluster {
	cluster, err := v1.Load("cluster.yaml",
		[]byte("apiVersion: clusterctl.dev/v1\nkind: Cluster\nmetadata: {name: prod.example.com}\n"+
			"spec: {kubernetes: {}, manifests: [{name: app, "+entry+"}]}"))
	if err != nil {
		t.Error(err)
	}
	return cluster
}

func TestKustomizationsFetchNothing(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("%s was requested", r.URL)
	}))
	defer server.Close()
	t.Setenv("PATH", "") // no git
	host := strings.TrimPrefix(server.URL, "http://")
	builtIn := func(kind, settings string) string {
		return fmt.Sprintf("{apiVersion: builtin, kind: %s, metadata: {name: a}, %s}", kind, settings)
	}
	check := func(base, plugin, want string) {
		t.Helper()
		expand := strings.NewReplacer("URL", "'"+server.URL+"/a'", "HOST", host).Replace
		_, err := buildWithFiles("manifests: [{name: a, kustomize: app}]", map[string]string{
			"app/kustomization.yaml": "resources: [../base]", "base/kustomization.yaml": expand(base),
			"base/plugin.yaml": expand(plugin), "plugins/kustomization.yaml": "resources: [plugin.yaml]",
			"plugins/plugin.yaml":        expand(plugin),
			"patched/kustomization.yaml": "resources: [../plugins]\npatches: [{target: {name: a}, patch: '[]'}]",
		})
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "cluster.yaml:6: addon a: kustomization app: ") ||
			!strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s %s: got %v", base, plugin, err)
		}
	}
	for _, text := range []string{
		"resources: [URL]", "Resources: [URL]", "bases: [URL]", "components: [URL]", "crds: [URL]",
		"configurations: [URL]", "openapi: {path: URL}", "generators: [URL]", "transformers: [URL]",
		"validators: [URL]", "replacements: [{path: URL}]", "patches: [{path: URL}]", "patchesStrategicMerge: [URL]",
		"patchesJson6902: [{target: {name: a}, path: URL}]",
		"configMapGenerator: [{name: a, files: ['k=http://HOST/a']}]", "secretGenerator: [{name: a, envs: [URL]}]",
		"secretGenerator: [{name: a, env: URL}]", "resources: ['HTTP://me:hunter2@HOST/a?token=hunter2']",
		"resources: ['ssh://HOST/a/b']", "resources: ['git@HOST:a/b']", "resources: ['git::http://HOST/a/b']",
		"resources: ['file:///a/b']",
		"resources: [github.com/a/b]",
		`transformers: ["` + builtIn("PatchTransformer", "path: URL") + `"]`,
	} {
		check(text, "", "base/kustomization.yaml names ")
	}
	for _, plugin := range []string{
		builtIn("PatchTransformer", "Path: URL"), builtIn("PatchStrategicMergeTransformer", "paths: [URL]"),
		builtIn("ValueAddTransformer", "targetFilePath: URL"),
		builtIn("ReplacementTransformer", "replacements: [{path: URL}]"), builtIn("SecretGenerator", "envs: [URL]"),
	} {
		check("transformers: [plugin.yaml]", plugin, "base/plugin.yaml names ")
		check("transformers: [../plugins]", plugin, "plugins/plugin.yaml names ")
	}
	check("transformers: [../patched]", "", "patched/kustomization.yaml changes the settings of plugins")
	check("helmCharts: [{name: a, repo: URL}]", "", "base/kustomization.yaml: helmCharts: a: nothing is downloaded")
}

func TestKustomizationMistakes(t *testing.T) {
	configMap := oneLiner("v1", "ConfigMap", "name: a", "")
	for _, c := range []struct{ kustomization, file, want string }{
		{"resources: [missing.yaml]", "", "base/missing.yaml: file does not exist"},
		{"resuorces: [a.yaml]", "",
			`addon a: kustomization app: base/kustomization.yaml: invalid Kustomization: json: unknown ` +
				`field "resuorces"`},
		{"resources: []", "", "addon a: app holds no object"},
		{"resources: [../outside.yaml]", "", "is not in or below"},
		{"resources: [a.yaml]\npatchesStrategicMerge: [../outside.yaml]", configMap, "is not in or below"},
		{"resources: [a.yaml]\npatchesStrategicMerge: [missing.yaml]", configMap, "base/missing.yaml does not exist"},
		{"resources: [a.yaml]\npatchesJson6902: [{patch: '[]'}]", configMap, "kustomize cannot handle it"},
		{"resources: [a.yaml]", configMap + "a: b: c", "base/a.yaml:3: invalid YAML"},
		{"resources: [a.yaml]", "a: &a [*a]", "base/a.yaml:1: an alias stands inside its own anchor"},
		{"patches: [{patch: 'a: &a [*a]'}]", "", "an alias stands inside its own anchor"},
		{"resources: [a.yaml]", oneLiner("v1", "Secret", "name: a", "stringData: {k: !abc }"),
			"base/a.yaml:1: YAML reads what starts with ! as a tag"},
		{"resources: [a.yaml]", oneLiner("batch/v1beta1", "CronJob", "name: a", ""),
			"base/a.yaml: batch/v1beta1 CronJob was removed"},
		{"generators: [a.yaml]", oneLiner("example.com/v1", "Program", "name: a", ""), "external plugins disabled"},
	} {
		_, err := buildWithFiles("manifests: [{name: a, kustomize: app}]", map[string]string{
			"app/kustomization.yaml": "resources: [../base]", "base/kustomization.yaml": c.kustomization,
			"base/a.yaml": c.file, "outside.yaml": configMap,
		})
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s:\n got %v\nwant %s", c.kustomization, err, c.want)
		}
	}
}

// stuckFiles blocks when a file is opened.
type stuckFiles struct {
	fstest.MapFS
	stuck func()
}

func (s stuckFiles) Open(name string) (fs.File, error) {
	s.stuck()
	return s.MapFS.Open(name)
}

func TestKustomizationIsCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	files := stuckFiles{fstest.MapFS{"app/kustomization.yaml": {Data: []byte("resources: []")}}, func() {
		cancel()
		<-t.Context().Done()
	}}
	if _, err := model.BuildFrom(ctx, specWithEntry(t, "kustomize: app"), sources.Sources{
		Files: files,
	}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestEncryptedKustomization(t *testing.T) {
	encrypt := newKey(t)
	const kustomization = `
resources: [pod.yaml, whole.yaml]
patches: [{path: patch.yaml}]
configMapGenerator: [{name: settings, envs: [keys.env], literals: [PLAIN=a], files: [keys.json, keys.ini, key.bin]}]
replacements:
  - source: {kind: ConfigMap, fieldPath: data.PASSWORD}
    targets: [{select: {kind: Pod}, fieldPaths: [spec.containers.0.args.0], options: {delimiter: "=", index: 1}}]
`
	files := map[string]string{
		"app/kustomization.yaml": kustomization,
		"app/pod.yaml": oneLiner("v1", "Pod", "name: a",
			"spec: {containers: [{name: a, args: [--password=, -v], envFrom: [{configMapRef: {name: settings}}]}]}"),
		"app/patch.yaml": encrypt("a.yaml",
			"{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, env: [{name: A, value: "+
				"hunter2}]}]}}", onlyData),
		"app/whole.yaml": encrypt("a.yaml",
			"{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {k: hunter2}}"),
		"app/keys.env":  encrypt("a.env", "# a comment\nPASSWORD=hunter2\n"),
		"app/keys.json": encrypt("a.json", `{"data": "hunter2"}`),
		"app/keys.ini":  encrypt("a.ini", "[a]\nb = hunter2\n"),
		"app/key.bin":   encrypt("a.bin", "\xff\xfehunter2\r\n"),
	}
	manifests, err := buildEncrypted(t, "kustomize: app", files, nil)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(map[string]string{
		"ConfigMap": "/binaryData /data/PASSWORD /data/keys.ini /data/keys.json", "Secret": "/stringData/k",
		"Pod": "/spec/containers/0/args/0 /spec/containers/0/env/0/value",
	}, sensitivePaths(manifests)); diff != "" {
		t.Error(diff)
	}
	for _, manifest := range manifests {
		if content := manifest.Object.Object; manifest.Object.GetKind() == "ConfigMap" &&
			(nested.String(content, "binaryData", "key.bin") != "//5odW50ZXIyDQo=" ||
				nested.String(content, "data", "PASSWORD") != "hunter2" ||
				!strings.Contains(nested.String(content, "data", "keys.json"), `"data": "hunter2"`)) {
			t.Errorf("got %v", content)
		}
	}

	with := func(name, text string) map[string]string {
		changed := maps.Clone(files)
		changed["app/"+name] = text
		return changed
	}
	for want, changed := range map[string]map[string]string{
		"no matches for Id": with("pod.yaml", oneLiner("v1", "Pod", "name: other", "")),
		"fails only with its decrypted values": with("kustomization.yaml",
			kustomization+"secretGenerator: [{name: b, envs: [key.bin]}]"),
		"app/keys.env does not match its MAC": with("keys.env", "MORE_unencrypted=a\n"+files["app/keys.env"]),
		"has vars, which can print": with("kustomization.yaml", kustomization+
			"vars: [{name: A, objref: {apiVersion: v1, kind: Secret, name: a}, fieldref: {fieldPath: stringData}}]"),
	} {
		if _, err := buildEncrypted(t, "kustomize: app", changed, nil); !strings.Contains(fmt.Sprint(err), want) ||
			strings.Contains(fmt.Sprint(err), "hunter") {
			t.Errorf("got %v\nwant %s", err, want)
		}
	}

	t.Setenv("SOPS_AGE_KEY", "")
	if _, err := buildEncrypted(t, "kustomize: app", files, nil); !strings.Contains(fmt.Sprint(err),
		"app/whole.yaml cannot be decrypted") {
		t.Errorf("without the key: got %v", err)
	}
	var notes []string
	if _, err := buildEncrypted(t, "kustomize: app", files, &notes); err != nil ||
		!strings.Contains(notes[len(notes)-1], "the kustomization app was not checked") {
		t.Errorf("validating without the key: got %v and %q", err, notes)
	}
	known := with("whole.yaml", oneLiner("v1", "Secret", "name: a", ""))
	if manifests, err := buildEncrypted(t, "kustomize: app", known, &notes); err != nil || len(manifests) != 3 {
		t.Errorf("validating without the key, with names in the clear: got %d objects and %v", len(manifests), err)
	}
}
