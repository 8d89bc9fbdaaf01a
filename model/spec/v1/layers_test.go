package v1

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

// loadFiles loads c.yaml among files, given as names and contents in turn. c.yaml gets the preamble.
func loadFiles(t *testing.T, vars map[string]string, files ...string) (*Cluster, error) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	for i := 2; i < len(files) && err == nil; i += 2 {
		path := filepath.Join(dir, files[i])
		if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
			err = os.WriteFile(path, []byte(files[i+1]), 0o600)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return Loader{Dir: dir, Files: os.DirFS("/"), Vars: vars}.Load(files[0], []byte(preamble+files[1]))
}

func mergedSpec(t *testing.T, cluster *Cluster) any {
	t.Helper()
	text, err := cluster.Merged(true)
	var merged struct{ Spec any }
	if err == nil {
		err = yaml.Unmarshal(text, &merged)
	}
	if err != nil {
		t.Fatal(err)
	}
	return merged.Spec
}

func TestMergeRules(t *testing.T) {
	const k, zone = "kubernetes: , ", "dns: {zone: example.com, records: "
	for name, test := range map[string]struct{ base, over, want string }{
		"mappings merge, and other lists are replaced": {
			k + "addons: {dashboard: {labels: {a: x, b: x}, extraArgs: [--a]}}",
			"addons: {dashboard: {labels: {b: z}, extraArgs: [--b]}}",
			k + "addons: {dashboard: {labels: {a: x, b: z}, extraArgs: [--b]}}",
		},
		"patches add up": {
			k + "addons: {dashboard: {patches: [{kind: A, patch: {a: 1}}]}}",
			"addons: {dashboard: {patches: [{kind: A, patch: {b: 1}}]}}",
			k + "addons: {dashboard: {patches: [{kind: A, patch: {a: 1}}, {kind: A, patch: {b: 1}}]}}",
		},
		"records merge by name and type, however spelt": {
			zone + "[{name: A.example.com., type: txt, ttl: 60, values: [a]}, {name: a.example.com, type: A, " +
				"values: [192.0.2.1]}]}",
			"dns: {records: [{name: a.example.com, type: TXT, values: [b]}]}",
			zone + "[{name: a.example.com, type: TXT, ttl: 60, values: [b]}, {name: a.example.com, type: A, values: " +
				"[192.0.2.1]}]}",
		},
		"named entries are dropped at any depth": {
			k + "etcdClusters: [{name: main, members: [{name: a, address: 10.0.0.1}, {name: b, address: 10.0.0.2}]}]",
			"etcdClusters: [{name: main, members: [{name: a, enabled: No}]}]",
			k + "etcdClusters: [{name: main, members: [{name: b, address: 10.0.0.2}]}]",
		},
		"an entry is turned on again": {
			k + "manifests: [{name: a, path: /a, enabled: false}]", "manifests: [{name: a, enabled: true}]",
			k + "manifests: [{name: a, path: /a, enabled: true}]",
		},
		"paths start from their layer": {
			k + "manifests: [{name: a, path: a}, {name: b, kustomize: ../b}, {name: c, chart: {path: c}, " +
				"valuesFiles: [v]}]", "manifests: [{name: d, path: d}]",
			k + "manifests: [{name: a, path: sub/a}, {name: b, kustomize: b}, {name: c, chart: {path: sub/c}, " +
				"valuesFiles: [sub/v]}, {name: d, path: d}]",
		},
		"a source replaces another": {
			k + "manifests: [{name: a, chart: {path: a}, values: {a: 1}, namespace: x}]",
			"manifests: [{name: a, path: b}]", k + "manifests: [{name: a, namespace: x, path: b}]",
		},
		"null deletes no section or entry": {
			k + "api: {addresses: [192.0.2.1]}, dns: {zone: example.com}, manifests: [{name: a, path: /a}]",
			"api: , manifests: ",
			k + "api: {addresses: [192.0.2.1]}, dns: {zone: example.com}, manifests: [{name: a, path: /a}]",
		},
		"null removes a label and resets a value": {
			k + "addons: {dashboard: {image: a, labels: {a: x, b: x}}}",
			"addons: {dashboard: {image: , labels: {a: }}}", k + "addons: {dashboard: {image: , labels: {b: x}}}",
		},
		"values merge as Helm's do": {
			k + "manifests: [{name: a, chart: {path: /a}, values: {a: {b: 1, c: 1}, d: {e: 1}, patches: [1], f: " +
				"[{name: a}]}}]",
			"manifests: [{name: a, values: {a: {c: 2}, d: null, patches: [2], f: [{name: b, enabled: false}]}}]",
			k + "manifests: [{name: a, chart: {path: /a}, values: {a: {b: 1, c: 2}, d: null, patches: [2], f: " +
				"[{name: b, enabled: false}]}}]",
		},
		"a merge changes one use of an alias": {
			k + "addons: {dashboard: &a {labels: {a: x}}, metricsServer: *a}", "addons: {dashboard: {labels: {a: z}}}",
			k + "addons: {dashboard: {labels: {a: z}}, metricsServer: {labels: {a: x}}}",
		},
	} {
		cluster, err := loadFiles(t, nil, "c.yaml", "extends: [sub/base.yaml]\nspec: {"+test.over+"}", "sub/base.yaml",
			"spec: {"+test.base+"}")
		var want any
		if err == nil {
			err = yaml.Unmarshal([]byte("{"+test.want+"}"), &want)
		}
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(want, mergedSpec(t, cluster)); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestVariablesKeepTheirType(t *testing.T) {
	const vars = `vars: {i: 3, f: 0.5, s: "3", l: [a], o: yes, nested: "<${vars.i}>", none: }`
	for _, test := range []struct {
		written, name, given string
		want                 any
	}{
		{written: `"${vars.i}"`, want: int64(3)},
		{written: `"${vars.s}"`, want: "3"},
		{written: `"${vars.l}"`, want: []any{"a"}},
		{written: `"${vars.o}"`, want: true},
		{written: `!!str "${vars.i}"`, want: "3"},
		{written: `"${vars.i}${vars.i}"`, want: "33"},
		{written: `"${vars.nested}"`, want: "<3>"},
		{written: `{"k${vars.i}": 1}`, want: map[string]any{"k3": int64(1)}},
		{written: `"$${vars.i} ${HOME} $${HOME} ${var.i} {{ .x }} $"`,
			want: "${vars.i} ${HOME} $${HOME} ${var.i} {{ .x }} $"},
		{`"${vars.nested}"`, "i", "4", "<4>"},
		{`"${vars.i}"`, "i", "4", int64(4)},
		{`"${vars.s}"`, "s", "4", "4"},
		{`"${vars.f}"`, "f", "1.5", 1.5},
		{`"${vars.o}"`, "o", "false", false},
		{`"${vars.l}"`, "l", "[b, 2]", []any{"b", int64(2)}},
		{`"${vars.none}"`, "none", "true", true},
		{`"${vars.new}"`, "new", "1.30", "1.30"},
		{`"${vars.new}"`, "new", "007", "007"},
		{`"${vars.new}"`, "new", "no", "no"},
		{`"${vars.new}"`, "new", "", ""},
		{`"${vars.new}"`, "new", "a: \"b'\n- ${vars.i} #", "a: \"b'\n- ${vars.i} #"},
	} {
		var given map[string]string
		if test.name != "" {
			given = map[string]string{test.name: test.given}
		}
		cluster, err := loadFiles(t, given, "c.yaml",
			vars+"\nspec: {kubernetes: , manifests: [{name: a, chart: {path: a}, values: {x: "+test.written+"}}]}")
		if err != nil {
			t.Fatalf("%+v: %v", test, err)
		}
		printed, _ := cluster.Merged(true)
		again, err := Load("merged.yaml", printed)
		if err != nil {
			t.Fatalf("%s\n%v", printed, err)
		}
		for _, loaded := range []*Cluster{cluster, again} {
			if diff := cmp.Diff(test.want, loaded.Spec.Manifests[0].Values["x"]); diff != "" {
				t.Errorf("%+v:\n%s", test, diff)
			}
		}
	}
}

func TestASpecWithoutLayersOrVariablesIsLeftAsItIs(t *testing.T) {
	got := mustLoadBody(t, `{dns: {zone: example.com, records: [{name: example.com, type: TXT, values: ["${vars.a} `+
		`$${vars.b}"]}]}}`).Spec.DNS.Records[0].Values[0]
	if got != "${vars.a} $${vars.b}" {
		t.Errorf("got %q", got)
	}
}

func TestAVariableIsUsedOnlyIfItsValueLasts(t *testing.T) {
	cluster, err := loadFiles(t, nil, "c.yaml", "extends: [b.yaml]\nspec: {kubernetes: {version: 1.34}}", "b.yaml", `
vars: {replaced: 1.31, inner: local, outer: "a.${vars.inner}", debug: false, idle: 1}
spec: {kubernetes: {version: "${vars.replaced}", clusterDomain: "${vars.outer}"}, manifests: [{name: a, path: a, enabled: "${vars.debug}"}]}`)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{"replaced": false, "inner": true, "outer": true,
		"debug": true, "idle": false} {
		if cluster.UsesVar(name) != want {
			t.Errorf("%s: want used %t", name, want)
		}
	}
}

func TestAMistakeNamesItsLayer(t *testing.T) {
	const extends = "extends: [b.yaml]\n"
	var laughs strings.Builder
	for i := range 40 {
		fmt.Fprintf(&laughs, "\n  l%d: [\"${vars.l%d}\", \"${vars.l%[2]d}\"]", i+1, i)
	}
	doubled := strings.NewReplacer(`["`, `"`, `", "`, "", `"]`, `"`).Replace(laughs.String())
	for _, test := range []struct{ spec, base, want string }{
		{extends, "\nspec: {dns: {zoen: example.com}}", `b.yaml:2: spec.dns.zoen: unknown field`},
		{extends + "spec: {ownerID: a}", "spec:\n  api:\n  api:\n  dns: {zone: example.com}",
			`b.yaml:3: spec.api: duplicate key, already set on line 2`},
		{extends + "spec: {manifests: [{name: a, path: a}]}", "spec: {kubernetes: , manifests: {name: b}}",
			`b.yaml:1: spec.manifests: must be a list`},
		{extends + "spec: {manifests: [{name: a}, {name: a, path: b}]}",
			"spec: {kubernetes: , manifests: [{name: a, path: a}]}",
			`c.yaml:5: spec.manifests[1].name: "a" is already`},
		{extends + "spec: {manifests: [{name: b, enabled: false}]}",
			"spec: {kubernetes: , manifests: [{name: a, path: a}]}",
			`c.yaml:5: spec.manifests: this turns off an entry that no earlier layer has`},
		{
			extends + "spec: {dns: {records: [{name: a.example.com, type: CNAME, values: [b.example]}]}}",
			"spec: {dns: {zone: example.com, records: [{name: a.example.com, type: TXT, values: [a]}]}}",
			"the TXT record of line 1 of b.yaml",
		},
		{extends, "spec: {kubernetes: {context: prod}}", `b.yaml:1: spec.kubernetes.context: is not inherited`},
		{extends + "spec: {ownerID: }", "spec: {ownerID: prod}", `b.yaml:1: spec.ownerID: is not inherited`},
		{extends, "extends: [c.yaml]", `b.yaml:1: extends[0]: the layers form a cycle: c.yaml -> b.yaml -> c.yaml`},
		{"extends: [no.yaml]", "", `c.yaml:4: extends[0]: no.yaml does not exist`},
		{"extends: [.]", "", `c.yaml:4: extends[0]: . cannot be read`},
		{"extends: b.yaml", "", `c.yaml:4: extends: must be a list`},
		{`extends: ["${vars.a}.yaml"]`, "", `c.yaml:4: extends[0]: cannot use a variable`},
		{extends, "# lost", `b.yaml: the file is empty`},
		{extends, "kind: Fleet", `b.yaml: a fleet cannot be a layer`},
		{extends, "spec: {stages: []}", `b.yaml: a fleet cannot be a layer`},
		{extends, "spec: {}\n---\nspec: {}", `b.yaml:3: the file has a second YAML document`},
		{extends, "spec: {ownerID: ${vars.a}}",
			`b.yaml:1: not valid YAML (did not find expected ',' or '}'): inside [...] or {...}, put quotes`},
		{extends + "vars: {env: a}", `spec: {api: {addresses: ["${vars.evn}"]}}`,
			`b.yaml:1: spec.api.addresses[0]: there is no variable "evn": add it to vars, use one of env`},
		{extends + "vars: {v: old}", `spec: {kubernetes: {version: "${vars.v}"}}`,
			`like "1.34" (vars.v is set in c.yaml:5)`},
		{`spec: {ownerID: "${vars.a:=b}"}` + "\nvars: {a: 1}", "",
			`c.yaml:4: spec.ownerID: a reference is ${vars.NAME}`},
		{`spec: {ownerID: "a${vars.a}"}` + "\nvars: {a: [1]}", "",
			`c.yaml:4: spec.ownerID: the variable a is a list or a mapping`},
		{extends + `spec: {ownerID: "${vars.a}"}`, "vars: {a: }",
			`c.yaml:5: spec.ownerID: the variable a, set in b.yaml:1, has no value`},
		{`vars: {a: "${vars.b}", b: "${vars.a}"}`, "", `c.yaml:4: vars.b: the variables form a cycle: a -> b -> a`},
		{`vars: {a/b: 1}`, "", `c.yaml:4: vars: "a/b" cannot name a variable`},
		{"vars:\n  l0: lol" + laughs.String(), "", `the variables expand past the limit`},
		{"vars:\n  l0: lol" + doubled, "", `the variables expand past the limit`},
	} {
		_, err := loadFiles(t, nil, "c.yaml", test.spec, "b.yaml", test.base)
		if err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%.200s\n%s\ngot  %v\nwant %s", test.spec, test.base, err, test.want)
		}
	}
}

func TestEachLayerCountsOnce(t *testing.T) {
	// Each extends the next two, so there are a Fibonacci number of ways to the last.
	ladder := func(layers int) []string {
		files := []string{"c.yaml", "extends: [0.yaml]"}
		for i := range layers {
			files = append(files, fmt.Sprint(i, ".yaml"),
				fmt.Sprintf("extends: [%d.yaml, ./%d.yaml]", i+1, min(i+2, layers)))
		}
		return append(files, fmt.Sprint(layers, ".yaml"),
			"spec: {kubernetes: , addons: {dashboard: {patches: [{kind: A, patch: {a: 1}}]}}}")
	}
	if cluster, err := loadFiles(t, nil, ladder(90)...); err != nil || len(cluster.Spec.Addons.Dashboard.Patches) != 1 {
		t.Errorf("got %+v, %v", cluster, err)
	}
	if _, err := loadFiles(t, nil, ladder(1010)...); err == nil ||
		!strings.Contains(err.Error(), "at most 1000 layers") {
		t.Errorf("got %v", err)
	}
}

func TestAMistakeInAFleetNamesItsLine(t *testing.T) {
	for stages, want := range map[string]string{
		`[]`:                          "spec.stages: is required",
		`[{name: a, clusters: []}]`:   "spec.stages[0].clusters: is required",
		`[{name: a, clusters: [{}]}]`: "spec.stages[0].clusters[0].file: is required",
		`[{name: a, parallels: 2, clusters: [{file: a}]}]`: `spec.stages[0].parallels: unknown ` +
			`field: did you mean "parallel"?`,
		`[{name: a, parallel: 0, clusters: [{file: a}]}]`: "spec.stages[0].parallel: 0 is too small",
		`[{name: a, vars: {}, clusters: [{file: a}]}]`: "spec.stages[0].vars: unknown " +
			"field: it belongs under spec.stages.clusters",
		`[{name: a, clusters: [{file: a}]}, {name: a, clusters: [{file: b}]}]`: `spec.stages[1].name: "a" is ` +
			`already the name of the stage on line 4`,
	} {
		_, err := LoadFleet("f.yaml",
			[]byte("apiVersion: clusterctl.dev/v1\nkind: Fleet\nmetadata: {name: all}\nspec: {stages: "+stages+"}"))
		if err == nil || !strings.HasPrefix(err.Error(), "f.yaml:4: "+want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s\ngot  %v\nwant %s", stages, err, want)
		}
	}
}

func FuzzVariablesAndFleets(f *testing.F) {
	f.Add(preamble + `vars: {a: [1], b: "$${vars.a}${vars.c}", c: no}` + "\n" + `spec: {kubernetes: , manifests: ` +
		`[{name: a, chart: {path: a}, values: {a: "${vars.a}", "${vars.c}": "${vars.b}"}}]}`)
	f.Add("apiVersion: clusterctl.dev/v1\nkind: Fleet\nmetadata: {name: a}\nspec: {stages: [{name: a, clusters: [&a " +
		"{file: a, vars: {a: 1}}, {<<: *a}]}]}")
	f.Fuzz(func(t *testing.T, text string) {
		if fleet, err := LoadFleet("f.yaml", []byte(text)); err == nil &&
			!strings.HasPrefix(fleet.Spec.Stages[0].Clusters[0].Source(), "f.yaml:") {
			t.Error("a member does not know its place")
		}
		cluster, err := Load("c.yaml", []byte(text))
		if err != nil {
			return
		}
		printed, err := cluster.Merged(true)
		if err != nil {
			t.Fatal(err)
		}
		if again, err := Load("merged.yaml", printed); err != nil || !reflect.DeepEqual(again.Spec, cluster.Spec) {
			t.Errorf("this means something else (%v):\n%s", err, printed)
		}
	})
}

func TestSchemaCoversLayersAndFleets(t *testing.T) {
	const fleet = "apiVersion: clusterctl.dev/v1\nkind: Fleet\nmetadata: {name: all}\nspec: "
	check := checkSchema(t)
	for file, isValid := range map[string]bool{
		`spec: {manifests: [{name: a, enabled: false}, {name: b, values: {a: 1}}]}`:                          true,
		preamble + "extends: [a.yaml]\n" + `spec: {dns: {records: [{ttl: "${vars.a}", type: "${vars.b}"}]}}`: true,
		`spec: {dns: {records: [{ttl: soon}]}}`:                                                              false,
		`spec: {manifest: []}`:                                                                               false,
		fleet + `{stages: [{name: a, parallel: 2, clusters: [{file: a.yaml, vars: {a: 1}}]}]}`:               true,
		fleet + `{stages: [{name: a, clusters: [{vars: {a: 1}}]}]}`:                                          false,
		fleet + `{dns: {}}`: false,
	} {
		if err := check(file); (err == nil) != isValid {
			t.Errorf("%s: want valid %t, got %v", file, isValid, err)
		}
	}
}
