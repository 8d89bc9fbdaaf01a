package model_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/clusterctl/clusterctl/tasks/kube"
)

func TestNullsOfAChartRemoveDefaultsOfItsSubcharts(t *testing.T) {
	const listed = "dependencies: [{name: db, version: 1.0.0}]"
	for _, c := range []struct{ metadata, defaults, given, want string }{
		{listed, "db: {limits: {cpu: null}}", "{}", "map[memory:2] map[a:1]"},
		{"", "db: {limits: {cpu: null}}", "{}", "map[memory:2] map[a:1]"},
		{listed, "db: {limits: {cpu: null}}", "{db: {other: 1}}", "map[memory:2] map[a:1]"},
		{listed, "db: {limits: {cpu: null}}", "{db: {limits: {cpu: 3}}}", "map[cpu:3 memory:2] map[a:1]"},
		{listed, "db: {limits: null}", "{}", "<nil> map[a:1]"},
		{listed, "db: {limits: null}", "{db: {limits: {disk: 3}}}", "map[cpu:1 disk:3 memory:2] map[a:1]"},
		{listed, "db: {disk: {size: {a: null}}}", "{}", "map[cpu:1 memory:2] map[]"},
		{"dependencies: [{name: db, version: 1.0.0}, {name: db, version: 1.0.0, alias: other}]",
			"other: {limits: {cpu: null}}", "{}", "map[cpu:1 memory:2] map[a:1]"},
	} {
		manifests, err := buildEncrypted(t, "chart: {path: shop}, values: "+c.given, shop(c.metadata, files{
			"values.yaml":           c.defaults,
			"charts/db/Chart.yaml":  "{apiVersion: v2, name: db, version: 1.0.0}",
			"charts/db/values.yaml": "limits: {cpu: 1, memory: 2}",
			"charts/db/templates/a.yaml": template("ConfigMap", "{{ .Chart.Name }}",
				"list .Values.limits .Values.disk.size"),
			"charts/db/charts/disk/Chart.yaml":  "{apiVersion: v2, name: disk, version: 1.0.0}",
			"charts/db/charts/disk/values.yaml": "size: {a: 1}",
		}), nil)
		if got := printed(manifests)["db"]; err != nil || got != "["+c.want+"]" {
			t.Errorf("%s under %s: got %s, %v, want %s", c.defaults, c.given, got, err, c.want)
		}
	}
}

func TestAnUnknownSchemaRefusesNothing(t *testing.T) {
	for rule, passes := range map[string]bool{
		`"oneOf": [{"type": "string"}, OUTSIDE]`:                   true,
		`"oneOf": [{"type": "string"}, {"$ref": "#/$defs/other"}]`: true,
		`"not": OUTSIDE`:                                             true,
		`"if": OUTSIDE, "then": false`:                               true,
		`"allOf": [OUTSIDE, {"type": "number"}]`:                     false,
		`"oneOf": [{"type": "string"}, {"minLength": 1}]`:            false,
		`"oneOf": [{"type": "number"}, {"allOf": [OUTSIDE, false]}]`: false,
	} {
		schema := strings.ReplaceAll(`{"$defs": {"other": OUTSIDE}, "properties": {"x": {`+rule+`}}}`,
			"OUTSIDE", `{"$ref": "other.json#/a"}`)
		_, err := buildEncrypted(t, "chart: {path: shop}, values: {x: text}",
			shop("", with(prints(".Values.x"), "values.schema.json", schema)), nil)
		if (err == nil) != passes {
			t.Errorf("%s: got %v", rule, err)
		}
	}
}

func TestEmptyFiles(t *testing.T) {
	for _, text := range []string{"", "\uFEFF\r\n", "# nothing\n---\n", "{}"} {
		tree := shop("", with(prints("1"), "../a.yaml", text, "../a.sops.yaml", text,
			"../kustomization.yaml", "secretGenerator: [{name: a, files: [a.sops.yaml]}]"))
		manifests, err := buildEncrypted(t, "chart: {path: shop}, valuesFiles: [a.yaml]", tree, nil)
		if warned := strings.Contains(warningsOf(manifests), "a.yaml is empty"); err != nil ||
			warned == (text == "{}") {
			t.Errorf("%q: got %q, %v", text, warningsOf(manifests), err)
		}
		for _, entry := range []string{"chart: {path: shop}, valuesFiles: [a.sops.yaml]", "kustomize: ."} {
			_, err := buildEncrypted(t, entry, tree, nil)
			if strings.Contains(fmt.Sprint(err), "a.sops.yaml is empty") == (text == "{}") {
				t.Errorf("%s with %q: got %v", entry, text, err)
			}
		}
	}
}

func TestCiphertextIsNeverAppliedUnasked(t *testing.T) {
	encrypt := newKey(t)
	file := encrypt("a.yaml", "password: hunter2\n")
	value := strings.Fields(file)[1]
	secret := oneLiner("v1", "Secret", "name: a", "data: {a.yaml: "+base64.StdEncoding.EncodeToString([]byte(file))+"}")
	manual := "Values look like ENC[AES256_GCM,data:...]: for example\n\n```\n" + file + "```\n"
	const binary, object = "// note\n{\"b\":   1, \"a\": \"<hunter2>\"}", `{"data": "hunter2"}`
	generator := func(name, text string) files {
		return files{"kustomization.yaml": "configMapGenerator: [{name: a, files: [" + name + "]}]", name: text}
	}
	for _, c := range []struct {
		entry string
		tree  files
		want  string
	}{
		{"chart: {path: shop}", shop("", with(prints("1"), "values.yaml", file)), "its values.yaml is encrypted"},
		{"chart: {path: shop}", shop("", with(prints("1"), "charts/db/values.yaml", file)),
			"db/values.yaml is encrypted"},
		{"chart: {path: shop}, values: {x: '" + value + "'}", shop("", prints(`print "u:" .Values.x`)),
			"still encrypted"},
		{"chart: {path: shop}, values: {x: '" + value + "'}",
			shop("", files{"templates/a.yaml": template("Secret", "a", ".Values.x")}), "still encrypted"},
		{"chart: {path: shop}, valuesFiles: [shop/secrets.yaml]",
			shop("", with(prints(".Values.password"), "secrets.yaml", file, "README.md", manual)), "v:hunter2"},
		{"kustomize: .", generator("README.md", manual), "Values look like"},
		{"kustomize: .", generator("NOTES", "Grep for ENC[AES256_GCM, to see: what: is encrypted"), "Grep for"},
		{"kustomize: .", generator("a.json", encrypt("a.bin", binary)), "a.json:" + binary + "]"},
		{"kustomize: .", generator("a.json", encrypt("a.json", object)), `"data": "hunter2"`},
		{"path: a.yaml", files{"a.yaml": secret}, "add `encryptedValues: decrypt`"},
		{"path: a.yaml, encryptedValues: keep", files{"a.yaml": secret},
			base64.StdEncoding.EncodeToString([]byte(file))},
		{"path: a.yaml, encryptedValues: decrypt", files{"a.yaml": secret},
			base64.StdEncoding.EncodeToString([]byte("password: hunter2\n"))},
		{"chart: {path: shop}, encryptedValues: decrypt",
			shop("", files{"templates/a.yaml": template("Secret", "a", `.Files.Get "a"`),
				"a": encrypt("a", "\xffraw")}),
			base64.StdEncoding.EncodeToString([]byte("\xffraw"))},
	} {
		manifests, err := buildEncrypted(t, c.entry, c.tree, nil)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(manifests[0].Object.Object)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s:\n got %s\nwant %s", c.entry, got, c.want)
		}
	}
}

// outcome is the error or the objects, as text.
func outcome(manifests []*kube.Manifest, err error) (text string) {
	if err != nil {
		return err.Error()
	}
	for _, m := range manifests {
		text += fmt.Sprintln(m.Addon, m.Object.Object, m.Sensitive, m.Warnings)
	}
	return text
}

func TestReferencesAreNotLeftAsTextUnasked(t *testing.T) {
	tree := shop("", with(prints(".Values.x"),
		"../a.yaml", oneLiner("v1", "ConfigMap", "name: a", `data: {k: "${vars.host}"}`),
		"../other.yaml", oneLiner("v1", "ConfigMap", "name: a", `data: {k: "${vars.other} $${vars.host}"}`),
		"../values.yaml", "\nx: ${vars.host}",
		"../kustomization.yaml", "secretGenerator: [{name: a, literals: ['k=${vars.host}']}]"))
	for entry, want := range map[string]string{
		"path: a.yaml": "a.yaml:1: ${vars.host} would be applied as text: add " +
			"`substitute: true`",
		"path: a.yaml, substitute: No":                    "k:${vars.host}",
		"path: a.yaml, substitute: True":                  "k:10",
		"path: other.yaml":                                "k:${vars.other} $${vars.host}",
		"kustomize: .":                                    "would be applied as text",
		"kustomize: ., substitute: true":                  "k:MTA=",
		"chart: {path: shop}, valuesFiles: [values.yaml]": "values.yaml:2: ${vars.host} would be",
	} {
		if got := outcome(project{
			files: with(tree, "cluster.yaml", specOf("vars: {host: 10}", "{name: a, "+entry+"}")),
		}.build(t)); !strings.Contains(got,
			want) {
			t.Errorf("%s:\n got %s\nwant %s", entry, got, want)
		}
	}
}

func TestOneOwnerForACRDThatSeveralChartsShip(t *testing.T) {
	tree := files{}
	for _, name := range []string{"one", "two"} {
		tree[name+"/Chart.yaml"] = "{apiVersion: v2, name: " + name + ", version: 1.0.0}"
		tree[name+"/templates/a.yaml"] = template("ConfigMap", name, "1")
		tree[name+"/crds/a.yaml"] = oneLiner("apiextensions.k8s.io/v1", "CustomResourceDefinition",
			"name: as.example.com, labels: {from: "+name+"}", "spec: {group: example.com, names: {kind: A}}")
	}
	const exclude = ", exclude: [{kind: CustomResourceDefinition}]"
	for _, c := range []struct {
		first, second, third, owner string
		warns                       bool
	}{
		{"", "", "", "one", true}, {exclude, "", "", "two", false}, {"", exclude, "", "one", false},
		{"", "", "{name: own, path: two/crds}", "own", true},
	} {
		manifests, err := project{files: with(tree, "cluster.yaml",
			specOf("", fmt.Sprintf("{name: one, chart: {path: one}%s}, "+
				"{name: two, chart: {path: two}%s}, %s", c.first, c.second, c.third)))}.build(t)
		i := slices.IndexFunc(manifests, func(m *kube.Manifest) bool { return m.Object.GetName() == "as.example.com" })
		if i < 0 || manifests[i].Addon != c.owner || strings.Contains(warningsOf(manifests), "different") != c.warns {
			t.Errorf("%+v: got %s", c, outcome(manifests, err))
		}
	}
}
