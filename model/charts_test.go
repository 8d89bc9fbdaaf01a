package model_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

type files = map[string]string

// shop returns a chart in the folder shop. metadata is more of its Chart.yaml.
func shop(metadata string, content files) files {
	tree := files{"shop/Chart.yaml": "apiVersion: v2\nname: shop\nversion: 1.0.0\n" + metadata}
	for name, text := range content {
		tree[strings.TrimPrefix("shop/"+name, "shop/../")] = text
	}
	return tree
}

// template returns that of an object with one entry in its data.
func template(kind, name, value string) string {
	section := map[string]string{"ConfigMap": "data", "Secret": "stringData"}[kind]
	return fmt.Sprintf("apiVersion: v1\nkind: %s\nmetadata:\n  name: %s\n%s:\n  v: {{ %s | toString | quote }}\n---\n",
		kind, name, section, value)
}

func prints(value string) files { return files{"templates/a.yaml": template("ConfigMap", "a", value)} }

func with(content files, more ...string) files {
	content = maps.Clone(content)
	for i := 0; i < len(more); i += 2 {
		content[more[i]] = more[i+1]
	}
	return content
}

// printed returns what each ConfigMap from [template] holds.
func printed(manifests []*kube.Manifest) map[string]string {
	values := map[string]string{}
	for _, m := range manifests {
		if m.Object.GetKind() == "ConfigMap" {
			values[m.Object.GetName()] = nested.String(m.Object.Object, "data", "v")
		}
	}
	return values
}

func warningsOf(manifests []*kube.Manifest) (text string) {
	for _, m := range manifests {
		text += strings.Join(m.Warnings, "\n")
	}
	return text
}

func TestWhatTemplatesSee(t *testing.T) {
	t.Setenv("TZ", "Asia/Tokyo")
	for _, c := range []struct{ value, entry, want string }{
		{"list .Release.Name .Release.Namespace .Release.Service .Release.Revision", "", "[app default Helm 1]"},
		{"list .Release.Name .Release.Namespace", "releaseName: other, namespace: apps", "[other apps]"},
		{"list .Release.IsInstall .Release.IsUpgrade", "", "[true false]"},
		{"list .Template.Name .Template.BasePath .Chart.Version", "", "[shop/templates/a.yaml shop/templates 1.0.0]"},
		{".Values.x", "values: {x: [no, 0755, 1.10, 1000000, '1.10']}", "[false 493 1.1 1e+06 1.10]"},
		{".Values.map", "", "map[a:1 b:2]"},
		{".Values.map", "valuesFiles: [one.yaml, two.yaml], values: {map: {d: inline}}", "map[b:one c:two d:inline]"},
		{".Values.list", "values: {list: [3]}", "[3]"},
		{`tpl .Values.text .`, "", "app and a define"},
		{`.Files.Get "notes/a.txt"`, "", "text"},
		{`(.Files.Glob "notes/*").AsConfig`, "", "a.txt: text"},
		{`keys (dict "c" 1 "a" 2 "b" 3 "e" 4 "d" 5)`, "", "[a b c d e]"},
		{`values (dict "c" 1 "a" 2 "b" 3 "e" 4 "d" 5)`, "", "[2 3 1 5 4]"},
		{`getHostByName "localhost"`, "", ""},
		{`date "15:04 MST" 0`, "", "00:00 UTC"},
		{`list (lookup "v1" "Secret" "default" "a") (lookup "v1" "Node" "" "")`, "", "[map[] map[]]"},
		{`list (.Capabilities.APIVersions.Has "apps/v1/Deployment") (.Capabilities.APIVersions.Has "policy/v1beta1")`,
			"", "[true false]"},
		{`list (.Capabilities.APIVersions.Has "example.com/v1") (.Capabilities.APIVersions.Has "example.com/v1/Thing")`,
			"", "[true true]"},
		{`semverCompare ">=4.0.0-0" .Capabilities.HelmVersion.Version`, "", "true"},
	} {
		manifests, err := buildEncrypted(t, "chart: {path: shop}, "+c.entry, shop("", with(prints(c.value),
			"values.yaml", "map: {a: 1, b: 2}\nlist: [1, 2]\ntext: '{{ .Release.Name }} and {{ include \"named\" . }}'",
			"templates/_named.tpl", `{{ define "named" }}a define{{ end }}`, "notes/a.txt", "text", "crds/things.yaml",
			servedCRD,
			"../one.yaml", "\uFEFFmap: {a: null, b: one, c: one}\r\n", "../two.yaml", "---\nmap: {c: two, d: two}\n")),
			nil)
		if got := printed(manifests)["a"]; err != nil || got != c.want {
			t.Errorf("%s with {%s}: got %q and %v, want %q", c.value, c.entry, got, err, c.want)
		}
	}
}

const servedCRD = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: " +
	"things.example.com}, " +
	"spec: {group: example.com, scope: Cluster, names: {kind: Thing, plural: things}, versions: [{name: v1, " +
	"served: true}]}}"

// A chart's own templates add the API, so only a second render can see it.
func TestEveryWayToAskForAnAPISeesANewOne(t *testing.T) {
	const api = `"example.com/v1/Thing"`
	for _, c := range []struct{ value, entry, file string }{
		{value: ".Capabilities.APIVersions.Has " + api},
		{value: api + " | $.Capabilities.APIVersions.Has"},
		{value: "(deepCopy .).Capabilities.APIVersions.Has " + api},
		{value: "(merge (dict) (deepCopy .) .).Capabilities.APIVersions.Has " + api},
		{value: "has " + api + " .Capabilities.APIVersions"},
		{value: `join "," .Capabilities.APIVersions | contains ` + api},
		{value: "toYaml .Capabilities | contains " + api},
		{value: "toYamlPretty . | contains " + api},
		{value: "toToml . | contains " + api},
		{value: ".Capabilities.Copy.APIVersions.Has " + api},
		{value: "tpl (printf `{{ has %q .Capabilities.%s }}` " + api + " `APIVersions`) ."},
		{value: "toJson . | fromJson | dig `Capabilities` `APIVersions` list | has " + api},
		{value: ".Capabilities | toString | contains " + api},
		{value: "tpl .Values.text .", entry: "values: {text: '{{ has " + api + " .Capabilities.APIVersions }}'}"},
		{value: "tpl (.Files.Get `text`) .", file: "{{ has " + api + " .Capabilities.APIVersions }}"},
	} {
		manifests, err := buildEncrypted(t, "chart: {path: shop}, "+c.entry,
			shop("", with(prints(c.value), "templates/crd.yaml", servedCRD, "text", c.file)), nil)
		if got := printed(manifests)["a"]; err != nil || got != "true" {
			t.Errorf("%s with {%s}: got %q and %v", c.value, c.entry, got, err)
		}
	}
}

func TestSubcharts(t *testing.T) {
	tree := shop(`dependencies:
  - {name: db, version: "*", condition: "db.enabled,global.db", tags: [storage],
      import-values: [{child: shared, parent: imported}]}
  - {name: db, version: "*", alias: cache, condition: cache.enabled}`, with(prints(`.Values.imported | default "none"`),
		"values.yaml", "cache: {enabled: false, size: small}",
		"charts/db/Chart.yaml", "{apiVersion: v2, name: db, version: 1.0.0}", "charts/db/values.yaml",
		"{size: large, shared: {port: 5432}}",
		"charts/db/templates/a.yaml",
		template("ConfigMap", "{{ .Chart.Name }}", `print .Values.size (.Values.global.zone | default "")`)))
	const imported = "map[port:5432]"
	for values, want := range map[string]map[string]string{
		"":                                   {"a": imported, "db": "large"},
		"db: {enabled: false}":               {"a": "none"},
		"global: {db: false}":                {"a": "none"},
		"tags: {storage: false}":             {"a": "none"},
		"tags: {storage: no}, db.enabled: 1": {"a": "none"},
		"tags: {storage: false}, db: {enabled: true, size: mine}": {"a": imported, "db": "mine"},
		"cache: {enabled: true}, global: {zone: -a}":              {"a": imported, "db": "large-a", "cache": "small-a"},
	} {
		manifests, err := buildEncrypted(t, "chart: {path: shop}, values: {"+values+"}", tree, nil)
		if diff := cmp.Diff(want, printed(manifests)); err != nil || diff != "" {
			t.Errorf("{%s}: %v\n%s", values, err, diff)
		}
	}
}

func TestChartMistakes(t *testing.T) {
	const schema = `{"properties": {"password": {"pattern": "^[0-9]+$"}, "mode": {"enum": ["a"]}, "mail": ` +
		`{"maxLength": 2}}, "required": ["size"]}`
	plain := prints("1")
	for _, c := range []struct {
		entry string
		tree  files
		want  string
	}{
		{"", files{}, "it does not exist"},
		{"", files{"shop/values.yaml": ""}, "it has no Chart.yaml"},
		{"", files{"shop": "<html>"}, "it cannot be unpacked as a chart archive"},
		{"", shop("type: library", plain), "it is a library chart"},
		{"", shop("dependencies: [{name: db, version: 1.0.0}]", plain),
			"its dependency db: it is not in the charts folder"},
		{"", shop("kubeVersion: <1.20.0", plain), "it needs Kubernetes <1.20.0, not v1.3"},
		{"", shop("", prints(".Values.a.b")), "shop/templates/a.yaml:6: executing"},
		{"", shop("", prints(`required "set a host" .Values.host`)), "shop/templates/a.yaml:6: set a host"},
		{"", shop("", prints(`env "HOME"`)), `shop/templates/a.yaml:6: function "env" not defined`},
		{"", shop("", prints(`expandenv "$HOME"`)), `shop/templates/a.yaml:6: function "expandenv" not defined`},
		{"", shop("", with(plain, "templates/NOTES.txt", "\n{{ fail `too old` }}")),
			"shop/templates/NOTES.txt:2: too old"},
		{"", shop("", files{
			"templates/a.yaml": `{{ define "loop" }}{{ include "loop" . }}{{ end }}{{ include "loop" . }}`,
		}), "shop/templates/a.yaml:1: "},
		{"", shop("", files{"templates/a.yaml": "a: b\n  c: hunter2"}),
			"shop/templates/a.yaml, line 2 of its output: invalid YAML"},
		{"", shop("", files{"templates/a.yaml": oneLiner("policy/v1beta1", "PodDisruptionBudget", "name: a", "")}),
			"shop/templates/a.yaml, line 1 of its output: policy/v1beta1 PodDisruptionBudget was removed"},
		{"values: {db: hunter2}",
			shop("", with(plain, "charts/db/Chart.yaml", "{apiVersion: v2, name: db, version: 1.0.0}")),
			"db: the values of a subchart are not a mapping"},
		{"values: {password: hunter2, mode: hunter2, mail: hunter2}",
			shop("", with(plain, "values.schema.json", schema)),
			"the values do not fit shop/values.schema.json:\n  at the top: missing property 'size'\n  mail: breaks " +
				"the rule \"maxLength\"\n  mode: value must be 'a'\n  password: must match \"^[0-9]+$\""},
		{"", shop("", with(plain, "charts/db/Chart.yaml", "{apiVersion: v2, name: db, version: 1.0.0}",
			"charts/db/values.schema.json", schema)),
			"the values do not fit shop/charts/db/values.schema.json:\n  db: missing property 'size'"},
	} {
		_, err := buildEncrypted(t, "chart: {path: shop}, "+c.entry, c.tree, nil)
		if want := "cluster.yaml:4: addon app: chart shop: " + c.want; !strings.HasPrefix(fmt.Sprint(err), want) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got  %v\nwant %s", err, want)
		}
	}
	for text, want := range map[string]string{"a: b\n  c: hunter2": "is not valid YAML near line 2",
		"- hunter2": "is not a YAML mapping of values"} {
		_, err := buildEncrypted(t, "chart: {path: shop}, valuesFiles: [v.yaml]",
			shop("", with(plain, "../v.yaml", text)), nil)
		if !strings.HasPrefix(fmt.Sprint(err), "cluster.yaml:4: v.yaml "+want) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got  %v\nwant %s", err, want)
		}
	}
}

func TestSchemasFetchNothing(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("%s was requested", r.URL)
	}))
	defer server.Close()
	schema := `{"$schema": "http://json-schema.org/schema#", "$defs": {"n": {"type": "integer"}},
		"properties": {"a": {"$ref": "` + server.URL +
		`/a.json#/b"}, "b": {"$ref": "file:///b.json"}, "c": {"$ref": "#/$defs/n"}}}`
	tree := shop("", with(prints("1"), "values.schema.json", schema))
	manifests, err := buildEncrypted(t, "chart: {path: shop}, values: {a: 1, b: 2, c: 3}", tree, nil)
	if err != nil || !strings.Contains(warningsOf(manifests), "refers to other files, which are not fetched") {
		t.Errorf("got %v, and the warnings %q", err, warningsOf(manifests))
	}
	if _, err := buildEncrypted(t, "chart: {path: shop}, values: {c: text}", tree,
		nil); !strings.Contains(fmt.Sprint(err), "c: got string, want integer") {
		t.Errorf("a reference within the schema: got %v", err)
	}
}

func TestUnknownValuesAreWarnedOf(t *testing.T) {
	tree := shop("", with(prints("list .Values.replicas .Values.image.tag .Values.hidden (toJson .Values.labels)"),
		"values.yaml", "replicas: 1\nimage: {tag: a}\nlabels: {team: a}\nfree: {}\n# optional: true",
		"charts/db/Chart.yaml", "{apiVersion: v2, name: db, version: 1.0.0}", "charts/db/values.yaml", "storage: 1"))
	for values, want := range map[string]string{
		"replicas: 2, hidden: 1, optional: 1, labels: {mine: a}, free: {any: 1}, global: {a: b}, db: {enabled: " +
			"true, storage: 2}": "",
		"replica: 2":           "replica: did you mean replicas?",
		"image: {version: b}":  "image.version",
		"db: {storrage: 2}":    "db.storrage: did you mean storage?",
		"ingress: {host: web}": "ingress",
	} {
		manifests, err := buildEncrypted(t, "chart: {path: shop}, values: {"+values+"}", tree, nil)
		if got := strings.TrimPrefix(warningsOf(manifests), "the chart shop does not know the value "); err != nil ||
			got != want {
			t.Errorf("{%s}: got %q and %v, want %q", values, got, err, want)
		}
	}
}

func TestHookAnnotations(t *testing.T) {
	hook := func(name, annotations string) string {
		return oneLiner("batch/v1", "Job", "name: "+name+", annotations: {helm.sh/hook: "+annotations+"}", "")
	}
	hooks := hook("a",
		"'Pre-Install, post-upgrade', helm.sh/hook-weight: '-5', helm.sh/hook-delete-policy: hook-succeeded") +
		hook("b", "pre-delete") + hook("c", "test") + oneLiner("v1", "ConfigMap", "name: plain", "")
	tree := shop("", files{"templates/a.yaml": hooks + hook("old", "crd-install"), "../plain.yaml": hooks,
		"templates/b.yaml": "{{ if .Release.IsUpgrade }}" + hook("d", "'pre-install,pre-upgrade'") + oneLiner("v1",
			"ConfigMap", "name: later", "") + "{{ end }}"})
	a, b := "{[pre-install] -5 [hook-succeeded]}{[post-upgrade] -5 [hook-succeeded]}", "{[pre-delete] 0 []}"
	for entry, want := range map[string]map[string]string{
		"chart: {path: shop}":               {"plain": "object", "a": a, "b": b},
		"chart: {path: shop}, hooks: false": {"plain": "object"},
		"path: plain.yaml":                  {"plain": "object", "a": "object", "b": "ignored", "c": "ignored"},
		"path: plain.yaml, hooks: true":     {"plain": "object", "a": a, "b": b},
		"path: plain.yaml, hooks: false":    {"plain": "object"},
	} {
		manifests, err := buildEncrypted(t, entry, tree, nil)
		got := map[string]string{}
		for _, m := range manifests {
			switch name := m.Object.GetName(); {
			case m.Hook != nil:
				got[name] += fmt.Sprint(*m.Hook)
			case m.Lifecycle == upup.Ignore:
				got[name] = "ignored"
			default:
				got[name] = "object"
			}
		}
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", entry, err, diff)
		}
	}
}

func TestCreateNamespace(t *testing.T) {
	graph, err := buildWithFiles(`manifests:
  - {name: later, path: a.yaml, namespace: one, createNamespace: true, dependsOn: [chart]}
  - {name: chart, chart: {path: shop}, namespace: one, createNamespace: true}
  - {name: overlay, kustomize: overlay, namespace: two, createNamespace: true}
  - {name: own, path: own.yaml, namespace: three, createNamespace: true}
  - {name: system, path: a.yaml, namespace: kube-system, createNamespace: true}
  - {name: unasked, path: a.yaml, namespace: four}`, shop("", with(prints("1"),
		"../a.yaml", oneLiner("v1", "Secret", "name: a", ""), "../own.yaml",
		oneLiner("v1", "Namespace", "name: three", ""),
		"../overlay/kustomization.yaml", "configMapGenerator: [{name: a}]")))
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	for _, task := range graph.Tasks() {
		if m := task.(*kube.Manifest); m.Object.GetKind() == "Namespace" {
			got[m.Object.GetName()] = fmt.Sprint(m.Addon, " ", m.IfMissing)
		}
	}
	if diff := cmp.Diff(map[string]string{"one": "chart true", "two": "overlay true", "three": "own false"},
		got); diff != "" {
		t.Error(diff)
	}
}
