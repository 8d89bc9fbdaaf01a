package model_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/clusterctl/clusterctl/model"
	"github.com/clusterctl/clusterctl/model/sources"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/decrypt"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// project is a folder with a cluster.yaml, whose header is added, and the git repositories and URLs that it may use.
type project struct {
	files   files
	remotes map[sources.Remote][]byte
	notes   *[]string // if set, it is built as a validation does
}

func (p project) load() (*v1.Cluster, fs.FS, error) {
	disk := fstest.MapFS{}
	for name, text := range p.files {
		disk["repo/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	cluster, err := v1.Loader{Dir: "/repo", Files: disk}.Load("cluster.yaml", []byte(p.files["cluster.yaml"]+
		"\napiVersion: clusterctl.dev/v1\nkind: Cluster\nmetadata: {name: prod.example.com}\n"))
	return cluster, disk, err
}

func (p project) build(t *testing.T) (manifests []*kube.Manifest, err error) {
	t.Helper()
	cluster, disk, err := p.load()
	if err != nil {
		return nil, err
	}
	from := sources.Sources{Files: disk, Dir: "repo", Decrypt: new(decrypt.Program).Decrypt}
	from.Fetch = func(_ context.Context, remote sources.Remote) ([]byte, error) {
		if p.remotes[remote] == nil {
			return nil, fmt.Errorf("no remote %v", remote)
		}
		return p.remotes[remote], nil
	}
	if p.notes != nil {
		from.Unchecked = func(note string) { *p.notes = append(*p.notes, note) }
	}
	graph, err := model.BuildFrom(t.Context(), cluster, from)
	if err != nil {
		return nil, err
	}
	for _, task := range graph.Tasks() {
		manifests = append(manifests, task.(*kube.Manifest))
	}
	return manifests, nil
}

// want checks that the objects or the error, as text, hold each of the parts.
func (p project) want(t *testing.T, parts ...string) string {
	t.Helper()
	got := outcome(p.build(t))
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%s\n got %s\nwant %s", p.files["cluster.yaml"], got, part)
		}
	}
	return got
}

func specOf(top string, entries ...string) string {
	return top + "\nspec: {kubernetes: {}, manifests: [" + strings.Join(entries, ", ") + "]}"
}

func thing(name, value string) string {
	return "apiVersion: example.com/v1\nkind: Thing\nmetadata:\n  name: " + name + "\nspec:\n  v: " + value + "\n"
}

func TestReferences(t *testing.T) {
	const top = `
varsFrom: [{file: settings.yaml}, {terraformOutputs: outputs.json}, {file: flux.yaml}]
vars: {db: {host: h, port: 5, url: "${vars.db.host}:${vars.db.port}", a.b: dotted}, db.port: 6, list: [x, z], blank: "",
  late: own, both: outer}`
	tree := files{
		"settings.yaml": "\uFEFFlate: file\r\nearly: ${vars.late}\r\n",
		"outputs.json":  `{"ips": {"sensitive": false, "type": "string", "value": "${vars.kept}"}}`,
		"flux.yaml":     oneLiner("v1", "ConfigMap", "name: a", `data: {N: "3", Q: '"3"', LINES: "a\nb", DOMAIN: a.b}`),
	}
	for _, c := range [][3]string{
		{"true", "${vars.db.url} ${vars.db.a.b} ${vars.list.1} ${vars.early} ${vars.ips}",
			"h:6 dotted z own ${vars.kept}"},
		{"true", "${vars.no:-a b} ${vars.blank:-b} ${vars.db.no:-c} ${vars.db.host:-d} ${vars.no:-}.", "a b b c h ."},
		{"true", "${vars.app} ${vars.both}", "shop outer-shop"},
		{"true", "${vars.db.user}", `has no "user" in it`},
		{"true", "${vars.no:-${vars.late}}", "a reference is"},
		{"flux", "${app} $app $${app} ${NO:=d} ${DOMAIN/./-} ${LINES}", "shop $app ${app} d a-b ab"},
		{"flux", "${NO}", `a.yaml:6: there is no variable "NO"`},
		{"flux", "${list}", "is a list or a mapping"},
		{"flux", "${a.b}", "this is not a reference that Flux can read"},
		{"flux", "${NO}\nmetadata: {name: a, labels: {kustomize.toolkit.fluxcd.io/substitute: disabled}}", "v:${NO}"},
	} {
		object := thing("a", c[1])
		if strings.Contains(c[1], "metadata") {
			object = strings.Replace(object, "metadata:\n  name: a\n", "", 1)
		}
		project{files: with(tree, "a.yaml", object, "cluster.yaml", specOf(top,
			`{name: a, path: a.yaml, vars: {app: shop, both: "${vars.both}-${vars.app}"}, substitute: `+c[0]+"}"),
		)}.want(t, c[2])
	}
	manifests, err := project{files: with(tree, "a.yaml", thing("a", `["${N}", "${Q}", "${NO:=true}", "* ${N}"]`),
		"cluster.yaml", specOf(top, "{name: a, path: a.yaml, substitute: flux}"))}.build(t)
	if want := []any{int64(3), "3", true, "* 3"}; err != nil ||
		!reflect.DeepEqual(nested.Value(manifests[0].Object.Object, "spec", "v"), want) {
		t.Errorf("got %s, want the types of %#v", outcome(manifests, err), want)
	}
	project{files: with(shop("", prints(".Values.x")), "cluster.yaml", specOf("vars: {A: a, cash: $$}",
		`{name: a, chart: {path: shop}, substitute: flux, values: {x: ["${A}", "${vars.cash}"]}}`),
	)}.want(t, "v:[a $$]")
	project{files: files{"a.yaml": thing("a", "${vars.app}"), "cluster.yaml": specOf("vars: {common: {app: shared}}",
		`{name: "${vars.app:-a}", path: a.yaml, substitute: true, vars: "${vars.common}"}`)}}.want(t, "v:shared")
	project{files: files{"cluster.yaml": specOf(`vars: {a: {b: "${vars.a}"}}`)}}.want(t, "cycle")
}

func TestAnApplicationIsAFolder(t *testing.T) {
	tree := with(shop("", prints("list .Values.a .Values.b .Values.list .Release.Namespace")),
		"apps/shop/addon.yaml", `spec: {manifests: [{name: shop, vars: {app: one}, namespace: "${vars.app}",
  chart: {path: ../../shop}, valuesFiles: [values.yaml], values: {list: [$inherit, 1]}, substitute: true,
  extra: [{path: backup.yaml}], patches: [{kind: Thing, patch: {spec: {patched: true}}}]}]}`,
		"apps/shop/values.yaml", "{a: app, b: app}", "prod.yaml", "b: prod",
		"apps/shop/backup.yaml", thing("backup", "${vars.app}"),
		"apps/deep/er/addon.yaml", "spec: {manifests: [{name: deep, path: a.yaml}]}",
		"apps/deep/er/a.yaml", thing("deep", "1"), "apps/.hidden/addon.yaml", "{{",
		"alerts/kustomization.yaml", "resources: [a.yaml]", "alerts/a.yaml", thing("alert", "1"))
	const over = `{name: shop, vars: {app: two}, valuesFiles: [$inherit, prod.yaml], values: {list: [0, $inherit]},
  extra: [$inherit, {kustomize: alerts}]}`
	got := project{files: with(tree, "cluster.yaml", specOf(`extends: ["apps/*/addon.yaml"]`, over))}.want(t,
		"v:[app prod [0 1] two]", "name:backup] spec:map[patched:true v:two]", "name:alert] spec:map[patched:true")
	if strings.Contains(got, "deep") || strings.Count("\n"+got, "\nshop ") != 3 {
		t.Errorf("got %s", got)
	}
	project{files: with(tree, "cluster.yaml", specOf(`extends: ["apps/**/addon.yaml"]`))}.want(t, "deep", "v:one")
	project{files: with(tree, "cluster.yaml", specOf(`extends: ["app/*.yaml"]`))}.want(t, "app/*.yaml matches no file")
}

func TestSensitiveVariables(t *testing.T) {
	encrypt := newKey(t)
	const top = "vars: {url: 'db://${vars.db.password}'}\n" +
		"varsFrom: [{file: a.sops.yaml}, {terraformOutputs: outputs.json}, {file: secret.yaml}]"
	tree := with(shop("", prints(".Values.x | b64enc")),
		"a.sops.yaml", encrypt("a.yaml", "db: {password: hunter2, flag: true, user_unencrypted: me}"),
		"outputs.json", `{"token": {"sensitive": true, "value": {"id": "hunter3"}}}`,
		"secret.yaml", encrypt("a.yaml", oneLiner("v1", "Secret", "name: a", "data: {PIN: aHVudGVyNA==}"), onlyData),
		"a.yaml", thing("a", `["${vars.url}", "${vars.db.user_unencrypted}", "${vars.db.flag}", "${vars.token.id}"]`),
		"flux.yaml", thing("a", "${PIN^^}"), "named.yaml", thing("${vars.PIN}", "1"), "values.yaml", "x: ${vars.PIN}",
		"named/Chart.yaml", "{apiVersion: v2, name: named, version: 1.0.0}",
		"named/templates/a.yaml", template("ConfigMap", "{{ .Values.x }}", "1"),
		"dollar/kustomization.yaml", "resources: [a.yaml]",
		"dollar/a.yaml", encrypt("a.yaml", oneLiner("v1", "Secret", "name: a", "stringData: {k: 'a${hunter5}'}"),
			onlyData),
		"k/kustomization.yaml", "configMapGenerator: [{name: a, literals: ['k=${vars.PIN}', 'l=1']}]")
	for entry, want := range map[string]string{
		"path: a.yaml": "[db://hunter2 me true hunter3]]] [/spec/v/0 " +
			"/spec/v/2 /spec/v/3]",
		"path: flux.yaml, substitute: flux":               "v:HUNTER4]] [/spec/v]",
		"kustomize: k":                                    "]] [/data/k]",
		"chart: {path: shop}, valuesFiles: [values.yaml]": "[/data/v]",
		`chart: {path: shop}, vars: {own: "${vars.PIN}"}, values: {x: "${vars.own}"}`:             "[/data/v]",
		`path: flux.yaml, substitute: false, patches: [{kind: Thing, patch: {w: "${vars.url}"}}]`: "hunter2] [/w]",
		`path: a.yaml, patches: [{kind: Thing, jsonPatch: [{op: remove, path: "/${vars.PIN}"}]}]`: "does not apply",
		`chart: {path: named}, values: {x: "a-${vars.PIN}"}`: "named/templates/a.yaml puts a sensitive variable " +
			"into the name",
		`chart: {path: named}, values: {x: hunter4-db, z: "${vars.PIN}"}`: "name:hunter4-db",
		"path: dollar/a.yaml, substitute: flux":                           "a decrypted value holds a reference",
		"kustomize: dollar, substitute: flux":                             "a decrypted value holds a reference",
		"path: named.yaml": "named.yaml:1: the name, namespace or kind " +
			"of this object",
		`path: "${vars.url}"`: "spec.manifests[0].path: cannot take a " +
			"sensitive variable",
		`path: a.yaml, namespace: "${vars.PIN}"`:                      "cannot take a sensitive variable",
		`path: a, git: {url: "https://a/b", ref: "${vars.token.id}"}`: "git.ref: cannot take a sensitive variable",
	} {
		if !strings.Contains(entry, "substitute") {
			entry += ", substitute: true"
		}
		p := project{files: with(tree, "cluster.yaml", specOf(top, "{name: a, "+entry+"}"))}
		if got := p.want(t, want); !strings.HasPrefix(got, "a map[") && strings.Contains(got, "hunter") {
			t.Errorf("%s: the error shows a value: %s", entry, got)
		}
	}
	project{files: with(tree, "cluster.yaml",
		top+"\nspec: {kubernetes: {}, addons: {metricsServer: {extraArgs: ['--token=${vars.PIN}']}}}"),
	}.want(t, "--token=hunter4", "[/spec/template/spec/containers/0/args/")

	t.Setenv("SOPS_AGE_KEY", "")
	p := project{files: with(tree, "cluster.yaml", specOf(top, "{name: a, path: a.yaml, substitute: true}"))}
	p.want(t, "a.sops.yaml cannot be decrypted")
	p.notes = new([]string)
	if p.want(t, "[/spec/v/0 /spec/v/2 /spec/v/3]"); len(*p.notes) != 2 {
		t.Errorf("got the notes %q", *p.notes)
	}
	cluster, _, err := p.load()
	if err != nil {
		t.Fatal(err)
	}
	if text, _ := cluster.Merged(false); bytes.Contains(text, []byte("hunter")) ||
		!bytes.Contains(text, []byte("url: (sensitive)")) {
		t.Errorf("the merged spec is\n%s", text)
	}
}

func TestValuesFromTheSpec(t *testing.T) {
	for _, c := range [][3]string{
		{"{configMap: s}", `{values.yaml: "x: {a: 1}"}`,
			`v:{"a":1}] kind:ConfigMap metadata:map[name:a namespace:default]] []`},
		{"{secret: s}", `{values.yaml: "x: {a: 1}"}`, "[/data/v]"},
		{"{secret: s}", `{values.yaml: "hunter2"}`, "the key values.yaml of Secret s is not a YAML mapping"},
		{`{secret: s, key: k, targetPath: 'x.a\.b'}`, `{k: 'a,b={c}\'}`, `v:{"a.b":"a,b={c}\\"}`},
		{"{secret: s, key: k, targetPath: x}", `{k: "false"}`, "v:false]"},
		{"{secret: s, key: k, targetPath: x}", `{k: "'12'"}`, `v:"12"]`},
		{"{secret: s, key: k, targetPath: x}", `{k: "007"}`, `v:"007"]`},
		{"{secret: s, configMap: s}", "{}", "exactly one of configMap and secret"},
	} {
		project{files: with(shop("", prints("toJson .Values.x")),
			"s.yaml", oneLiner("v1", "Secret", "name: s", "stringData: "+c[1])+
				oneLiner("v1", "ConfigMap", "name: s", "data: "+c[1]),
			"cluster.yaml", specOf("", "{name: a, chart: {path: shop}, valuesFrom: ["+c[0]+"]}",
				"{name: s, path: s.yaml}"),
		)}.want(t, c[2])
	}
}
