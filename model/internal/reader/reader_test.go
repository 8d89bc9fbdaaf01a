package reader

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

const (
	configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n"
	secret    = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n"
	widget    = "apiVersion: example.com/v1\nkind: Widget\nmetadata:\n  name: a\n"
	asJSON    = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}`
)

func readFiles(path string, files map[string]string) ([]Object, error) {
	tree := fstest.MapFS{}
	for name, text := range files {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return (&Reader{Files: tree, Minor: 30}).Read(Path{Name: path, Shown: path, Source: "cluster.yaml:7"})
}

func read(text string) ([]Object, error) {
	return readFiles("f.yaml", map[string]string{"f.yaml": text})
}

func places(objects []Object) string {
	var found []string
	for _, object := range objects {
		found = append(found, object.GetKind()+"@"+object.Source)
	}
	return strings.Join(found, " ")
}

func TestDocuments(t *testing.T) {
	two, both := configMap+"---\n"+secret, "ConfigMap@f.yaml:1 Secret@f.yaml:6"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(two)
	for name, c := range map[string]struct{ text, want string }{
		"two":              {two, both},
		"CRLF":             {strings.ReplaceAll(two, "\n", "\r\n"), both},
		"CR":               {strings.ReplaceAll(two, "\n", "\r"), both},
		"UTF-16":           {utf16, both},
		"joined with BOMs": {"\uFEFF" + configMap + "---\n\uFEFF" + secret, both},
		"empty documents": {"---\n# note\n---\n\n" + configMap + "--- # next\nnull\n---\n{}\n---",
			"ConfigMap@f.yaml:5"},
		"directives, ends": {"%YAML 1.2\n---\n" + configMap + "...\n%YAML 1.1\n---\n" + secret + "...\n",
			"ConfigMap@f.yaml:3 Secret@f.yaml:10"},
		"content after ---": {secret + "--- " + asJSON, "Secret@f.yaml:1 ConfigMap@f.yaml:5"},
		"dashes in text":    {configMap + "data:\n  k: |\n    ---\n    ...\n", "ConfigMap@f.yaml:1"},
		"JSON stream": {
			asJSON + "\n\n" + asJSON + asJSON, "ConfigMap@f.yaml:1 ConfigMap@f.yaml:3 ConfigMap@f.yaml:3",
		},
		"flow style": {"{apiVersion: v1, kind: Secret, metadata: {name: a}}", "Secret@f.yaml:1"},
		"nested lists": {
			"kind: List\napiVersion: v1\nitems:\n- " + asJSON + "\n- kind: List\n  items:\n  - " + asJSON,
			"ConfigMap@f.yaml:4 ConfigMap@f.yaml:7",
		},
		"JSON list": {"{\"kind\": \"List\",\n\t\"items\": [\n" + asJSON + ",\n" + asJSON + "]}",
			"ConfigMap@f.yaml:3 ConfigMap@f.yaml:4"},
		"typed list":        {"kind: SecretList\napiVersion: v1\nitems:\n- metadata: {name: a}", "Secret@f.yaml:4"},
		"empty list":        {"kind: List\napiVersion: v1\nitems:\n---\n" + secret, "Secret@f.yaml:5"},
		"kind ends in List": {strings.Replace(widget, "Widget", "AccessList", 1), "AccessList@f.yaml:1"},
		"template as data":  {configMap + "data: {k: '{{ .Values.x }}'}", "ConfigMap@f.yaml:1"},
		"not yet removed": {"apiVersion: flowcontrol.apiserver.k8s.io/v1beta3\nkind: FlowSchema\nmetadata: {name: a}",
			"FlowSchema@f.yaml:1"},
		"Flux's kind": {"apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: a}",
			"Kustomization@f.yaml:1"},
	} {
		if objects, err := read(c.text); err != nil || places(objects) != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, places(objects), err, c.want)
		}
	}
}

var values = []string{
	"[y, N, yes, No, on, OFF, True, false, tRue, 'yes', \"no\", !!str on, !!bool yes]",
	"[0644, 0o644, 0x1F, 0b11, 1_000, 089, +1, -0, 1.0, 1.5, 1e3, .5, 1., 1e400, 12:30, 9223372036854775807, " +
		"18446744073709551615]",
	"[~, null, NULL, '', 2024-01-02, 2024-01-02T03:04:05Z, !!binary aGk=, !!float 1, !!value =, =, 1.2.3, 100m]",
	"{1: a, 1.5: b, on: c, 0x10: d, 'no': e}",
	"{base: &b {x: 1, z: 2}, one: {<<: *b, x: 3}, late: {x: 3, <<: *b}, many: {<<: [{x: 4}, *b]}, text: {'<<': 1}}",
	"{same: 1, same: 1}",
	"|+\n  kept\n\n",
	">-\n  folded\n  text\n",
}

// kubectlValue takes kubectl's way from YAML to an object.
func kubectlValue(text string) (map[string]any, error) {
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		return nil, err
	}
	var content map[string]any
	return content, kjson.Unmarshal(data, &content)
}

func TestValuesMeanWhatTheyDoToKubectl(t *testing.T) {
	for _, value := range values {
		text := widget + "spec: " + value
		want, err := kubectlValue(text)
		if err != nil {
			t.Fatal(err)
		}
		objects, err := read(text)
		if err != nil {
			t.Fatalf("%s: %v", value, err)
		}
		if diff := cmp.Diff(want, objects[0].Object); diff != "" {
			t.Errorf("%s (-kubectl +ours)\n%s", value, diff)
		}
	}
}

func TestValuesAsTheServerStoresThem(t *testing.T) {
	for text, want := range map[string]map[string]any{
		secret + "data:\n  wrapped: |\n    aGVs\n    bG8=\n  blank:\n": {
			"wrapped": "aGVsbG8=", "blank": "",
		},
		strings.TrimSuffix(asJSON, "}") + `, "data": {"k": "\ud83d\ude00\/", "on": "yes"}}`: {"k": "😀/", "on": "yes"},
	} {
		objects, err := read(text)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, objects[0].Object["data"]); diff != "" {
			t.Error(diff)
		}
	}
}

// Every case holds a marker where a secret might stand, or could: no error may repeat it.
func TestErrors(t *testing.T) {
	for text, want := range map[string]string{
		"":                         "cluster.yaml:7: f.yaml holds no object",
		"hunter2":                  "f.yaml:1: this is text, not a Kubernetes object",
		"[" + asJSON + "]":         "f.yaml:1: this is a list",
		"password: hunter2":        "f.yaml:1: kind is missing",
		"kind: Secret":             "f.yaml:1: apiVersion is missing",
		"kind: A\napiVersion: a/":  "f.yaml:2: apiVersion is not a version",
		"kind: A\napiVersion: v1":  "f.yaml:1: A has no name",
		"kind: A/\napiVersion: v1": "f.yaml:1: kind must be one word",

		"kind: Job\napiVersion: batch/v1\nmetadata:\n  generateName: a-": "f.yaml:4: Job has only a generateName",
		"kind: Secret\napiVersion: v1\nmetadata:\n  name: 007":           "f.yaml:4: metadata.name is not text",
		"kind: Secret\napiVersion: v1\nmetadata:\n  name: ../a":          "f.yaml:4: metadata.name cannot",
		"kind: Ingress\napiVersion: extensions/v1beta1": "f.yaml:2: extensions/v1beta1 " +
			"Ingress was removed in Kubernetes 1.22: use networking.k8s.io/v1",
		"kind: CronJob\napiVersion: batch/v1beta1": "" +
			"removed in Kubernetes 1.25: use batch/v1",
		"kind: Kustomization\napiVersion: kustomize.config.k8s.io/v1beta1":       "write `kustomize: FOLDER`",
		"kind: Cluster\napiVersion: clusterctl.dev/v1":                           "f.yaml:1: this is a clusterctl spec",
		"kind: List\nitems:\n- " + asJSON + "\n- {kind: Secret, apiVersion: v1}": "f.yaml:4: Secret has no name",

		secret +
			"  namespace: Tools": "f.yaml:5: metadata.namespace must be",
		secret + "  labels:\n    a: b\n    version: 1.0": `f.yaml:7: metadata.labels ` +
			`of Secret "a": the value of key "version" is not text`,
		secret +
			"  annotations: {example.com/scrape: true}": `key "example.com/scrape" is not text`,
		configMap + "data: {port: 80}": `f.yaml:5: data of ` +
			`ConfigMap "a": the value of key "port" is not text`,
		secret +
			"stringData: hunter2": `f.yaml:5: stringData of Secret "a" must be a map`,
		secret + "stringdata: {k: hunter2}":                                             `unknown field "stringdata"`,
		"{apiVersion: v1, kind: Secret, metadata: {name: s, stringData: {k: hunter2}}}": `unknown field "stringData"`,
		"{apiVersion: v1, kind: secret, metadata: {name: s}, data: {k: hunter2}}":       "this looks like a Secret",
		secret + "stringData: [hunter2]":                                                "must be a map",
		secret + "stringData: {k: {hunter2: hunter2}}":                                  `key "k" is not text`,
		secret + "stringData: {password:hunter2}":                                       "put a space after the colon",
		secret + "data: {k: hunter2}": `key "k" is not base64: ` +
			`encode it, or move it to stringData`,
		secret +
			"stringData:\n  k: *hunter2": "f.yaml:6: an alias has no anchor",
		secret +
			"stringData:\n  k: !!int hunter2": "f.yaml:6: the value does not fit its tag",
		secret +
			"stringData:\n  k: !hunter2": "f.yaml:6: YAML reads what starts with ! as a tag",
		secret +
			"stringData:\n  k: !!hunter2 two": "f.yaml:6: YAML reads what starts with ! as a tag",
		secret +
			"stringData:\n  !hunter2 k: v": "f.yaml:6: YAML reads what starts with ! as a tag",
		widget +
			"spec: !hunter2 {a: [b]}": "f.yaml:5: YAML reads what starts with ! as a tag",
		secret + "stringData:\n  k: &hunter2": "f.yaml:6: YAML reads what " +
			"starts with & as an anchor",
		widget + "spec:\n  a: &none\n  b: *none": "",
		secret + "stringData:\n  k: {{hunter2}}": "f.yaml:6: a key must be text",
		secret + "stringData:\n  k: hunter2\xe9": "f.yaml:6: this is not UTF-8",
		secret + "stringData:\n  k: hunter2\n  k: hunter22": `f.yaml:7: duplicate key ` +
			`"k", which line 6 gives another value`,
		secret + "---\n" + secret +
			"stringData:\n\tk: hunter2": "f.yaml:11: invalid YAML: indent with spaces",
		secret + "```":                             "f.yaml:5: invalid YAML: remove the Markdown code fence",
		secret + "type:\u00a0Opaque\ndata: {}":     "f.yaml:5: invalid YAML: replace the no-break space",
		secret + "stringData: {k: hunter2":         "f.yaml:5: invalid YAML",
		secret + secret:                            "",
		secret + configMap:                         `f.yaml:6: duplicate key "kind"`,
		secret + "stringData:\n  k: !!binary aMk=": "f.yaml:6: this !!binary value is not UTF-8",
		widget + "spec: {!!binary aMk=: v}":        "f.yaml:5: a key must be text",
		widget + "spec: .nan":                      "f.yaml:5: JSON has no such number",
		widget + "spec: {<<: hunter2}":             "f.yaml:5: << merges maps only",
		widget + "spec: &a [*a]":                   "f.yaml:5: an alias stands inside its own anchor",
		widget + "spec: {{ .Values.spec }}": "f.yaml:5: this document is not valid YAML and looks like " +
			"a Helm template",
		"{{- if .Values.on }}\n" + widget +
			"{{- end }}": "f.yaml:1: this document is not valid YAML and looks like a Helm template",
		strings.Repeat("a: b\n---\n", 50): "f.yaml:39: kind is missing: every document must be a " +
			"Kubernetes object, with apiVersion, kind and metadata.name\nf.yaml: stopped after 20 errors",
	} {
		_, err := read(text)
		if got := fmt.Sprint(err); (err == nil) != (want == "") || !strings.Contains(got, want) ||
			strings.Contains(got, "hunter") {
			t.Errorf("%q:\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestFolders(t *testing.T) {
	files := map[string]string{
		"app/b.YML": secret, "app/a.json": asJSON, "app/crds/c.yaml": widget, "app/empty.yaml": "",
		"app/README.md": "text", "app/.git/x.yaml": "[", "app/.a.yaml": "[",
		"chart/Chart.yaml": "", "base/kustomization.yaml": "resources: []", "notes/README.md": "",
		"bad.json": "{\n\"a\": \"hunter2\" \"b\"}",
	}
	for path, want := range map[string]string{
		"app":                     "ConfigMap@app/a.json:1 Secret@app/b.YML:1 Widget@app/crds/c.yaml:1",
		"chart":                   "cluster.yaml:7: chart is a Helm chart",
		"base":                    "cluster.yaml:7: base has a kustomization.yaml",
		"base/kustomization.yaml": "base/kustomization.yaml:1: this is a kustomization",
		"notes":                   "cluster.yaml:7: notes holds no object",
		"missing":                 "cluster.yaml:7: missing does not exist",
		"bad.json":                "bad.json:2: invalid JSON",
	} {
		objects, err := readFiles(path, files)
		got := places(objects)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s:\n got %s\nwant %s", path, got, want)
		}
	}
}

func TestLinks(t *testing.T) {
	link := func(target string) *fstest.MapFile {
		return &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(target)}
	}
	files := fstest.MapFS{
		"common/a.yaml": {Data: []byte(secret)}, "app/common": link("../common"), "app/stale": link("gone"),
		"broken/a.yaml": link("gone"), "loop/self": link("../loop"), "loop/a.yaml": {Data: []byte(secret)},
		"maze/18/a.yaml": {Data: []byte(secret)},
	}
	for i := range 18 * 3 { // 3^18 ways to one file
		files[fmt.Sprintf("maze/%d/%c", i/3, 'a'+i%3)] = link(fmt.Sprint("../", i/3+1))
	}
	r := Reader{Files: files}
	for path, want := range map[string]string{
		"app": "Secret@app/common/a.yaml:1", "broken": "broken/a.yaml does not exist",
		"loop": "Secret@loop/a.yaml:1<nil>",
		"maze": "Secret@maze/0/" + strings.Repeat("a/", 18) + "a.yaml:1<nil>",
	} {
		objects, err := r.Read(Path{Name: path, Shown: path})
		if got := fmt.Sprint(places(objects), err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}

func TestLimits(t *testing.T) {
	bomb := bytes.NewBufferString(widget + "a0: &a0 {k: v}\n")
	for i := 1; i < 40; i++ {
		fmt.Fprintf(bomb, "a%d: &a%[1]d {x: *a%d, z: *a%[2]d}\n", i, i-1)
	}
	for name, c := range map[string]struct{ text, want string }{
		"aliases": {bomb.String(), "aliases expand to more than 32 MiB"},
		"aliased text": {widget + "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 100) + "]",
			"aliases expand"},
		"flow depth":  {widget + "a: " + strings.Repeat("[", 1<<20), "nested more than 200"},
		"block depth": {widget + "a:\n" + strings.Repeat("- ", 300) + "x", "nested more than 200"},
		"JSON depth":  {strings.Repeat(`{"a":`, 1<<19), "nested more than 200"},
		"values":      {widget + "a: [" + strings.Repeat("0,", maxValues) + "]", "lines, commas, colons and brackets"},
		"brackets": {widget + "a: [" + strings.Repeat("[[[[[[[[[]]]]]]]]],", maxValues/10) + "]",
			"lines, commas, colons and brackets"},
		"items": {"kind: List\nitems:" + strings.Repeat("\n- "+asJSON, maxObjects+1),
			"more than 100000 objects"},
		"JSON items": {`{"kind": "List", "items": [` + strings.Repeat(asJSON+",", maxObjects) + asJSON + "]}",
			"more than 100000 objects"},
		"objects": {strings.Repeat("a: b\n---\n", maxObjects+1), "more than 100000 objects"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := read(c.text)
		runtime.ReadMemStats(&after)
		if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; !strings.Contains(fmt.Sprint(err), c.want) ||
			allocated > 100 {
			t.Errorf("%s: got %v after allocating %d MiB, want %s", name, err, allocated, c.want)
		}
	}
	r := Reader{Files: fstest.MapFS{"f": {Data: make([]byte, maxBytes+1)}}}
	if _, err := r.Read(Path{Name: "f"}); !strings.Contains(fmt.Sprint(err), "past 64 MiB") {
		t.Errorf("size: got %v", err)
	}
}

func TestMappingsAreLimitedByTheirText(t *testing.T) {
	for item, want := range map[string]string{"{},": "mappings beyond one for every 16 bytes",
		"{},             ": "<nil>"} {
		document := widget + "a: [" + strings.Repeat(item, maxMappings/2) + "]\n---\n"
		if _, err := read(strings.Repeat(document, 3)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %s", item, err, want)
		}
	}
}

func TestFieldsThatTheServerDropsAreWarnedOf(t *testing.T) {
	for text, want := range map[string]string{
		widget +
			"  lables: {a: b}": `f.yaml:5: metadata has an unknown field "lables"`,
		widget +
			"  ownerReferences:\n  - {name: a, controler: true}": `f.yaml:6: an owner reference has an unknown ` +
			`field "controler"`,
		widget +
			"spec:\n  items:\n  - {apiVersion: v1, kind: Pod, metadata: {anotations: {}}}": `f.yaml:7: metadata has ` +
			`an unknown field "anotations"`,
		widget + "  <<: {labels: {a: b}}\nspec: {kind: trigger, metadata: {queue: jobs}}": "",
		// The server refuses it.
		configMap + "  lables: {a: b}": "",
	} {
		objects, err := read(text)
		if err != nil {
			t.Fatal(err)
		}
		if got, _, _ := strings.Cut(strings.Join(objects[0].Warnings, "\n"), ", which"); got != want {
			t.Errorf("%q:\n got %s\nwant %s", text, got, want)
		}
	}
}

// FuzzRead checks that whatever is accepted is plain JSON, and reads the same when it is written as JSON.
func FuzzRead(f *testing.F) {
	for _, value := range values {
		f.Add(widget + "spec: " + value)
	}
	f.Add(secret + "data: {k: aGk=}\n---\n" + asJSON + asJSON +
		"\n...\nkind: SecretList\napiVersion: v1\nitems: [{metadata: {name: b}}]")
	f.Fuzz(func(t *testing.T, text string) {
		objects, err := read(text)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "f.yaml:") && !strings.HasPrefix(err.Error(), "cluster.yaml:7: ") {
				t.Fatalf("the error names no place: %v", err)
			}
			return
		}
		for _, object := range objects {
			first, err := json.Marshal(object.DeepCopy().Object)
			if err != nil {
				t.Fatal(err)
			}
			again, err := read(string(first))
			if err != nil || len(again) != 1 {
				t.Fatalf("%s is read as %d objects: %v", first, len(again), err)
			}
			if second, _ := json.Marshal(again[0].Object); !bytes.Equal(first, second) {
				t.Fatalf("%s became %s", first, second)
			}
		}
	})
}
