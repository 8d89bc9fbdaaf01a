package ssa

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/clusterctl/clusterctl/tasks/kube/redact"
)

func TestDifferences(t *testing.T) {
	for _, test := range []struct{ before, after, want string }{
		{`{a: 1, b: {c: 2}}`, `{b: {c: 2}, a: 1}`, ``},
		{`{a: {b: 1}}`, `{a: {b: 2, c.d: x}}`, `a.b: 1 > 2; a["c.d"]:  > x`},
		{`{a: {b: 1, c: 2}}`, `{}`, `a.b: 1 > ; a.c: 2 > `},
		{`{l: [{name: a, v: 1}, {name: b}]}`, `{l: [{name: a, v: 2}, {name: c}]}`,
			`l[a].v: 1 > 2; l[b]: {"name":"b"} > ; l[c]:  > {"name":"c"}`},
		{`{l: [{name: a}, {name: b}]}`, `{l: [{name: b}, {name: a}]}`, `l[order]: ["a","b"] > ["b","a"]`},
		{`{l: [{v: 1}, {v: 2}]}`, `{l: [{v: 1}, {v: 3}]}`, `l[1].v: 2 > 3`},
		{`{l: [{name: a, v: 1}, {name: a}]}`, `{l: [{name: a, v: 2}, {name: a}]}`, `l[0].v: 1 > 2`},
		{`{l: [a]}`, `{l: [a, b]}`, `l: ["a"] > ["a","b"]`},
		{`{l: []}`, `{l: [1]}`, `l: [] > [1]`},
		{`{a: [1]}`, `{a: {b: 1}}`, `a: [1] > {"b":1}`},
	} {
		var got []string
		for _, f := range Fields(parse(t, test.before), parse(t, test.after)) {
			got = append(got, fmt.Sprintf("%s: %s > %s", f.Path, f.Before.Text, f.After.Text))
		}
		if strings.Join(got, "; ") != test.want {
			t.Errorf("%s to %s: got %q, want %q", test.before, test.after, got, test.want)
		}
	}
}

func TestNormalize(t *testing.T) {
	const webhooks = `apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, webhooks: `
	const role = `apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, aggregationRule: {}`
	for _, test := range [][2]string{
		{`apiVersion: v1, kind: Pod, spec: {a: null}, status: {}, metadata: {name: x, uid: u, annotations: ` +
			`{clusterctl.dev/addon: a}}`,
			`apiVersion: v1, kind: Pod, spec: {}, metadata: {name: x}`},
		{`apiVersion: v1, kind: Secret, stringData: {a: x}, data: {a: b2xk, b: eQ==}`,
			`apiVersion: v1, kind: Secret, data: {a: eA==, b: eQ==}`},
		{role + `, rules: []`, role},
		{webhooks + `[{clientConfig: {caBundle: Cg==}}, {clientConfig: {caBundle: eA==}}]`,
			webhooks + `[{clientConfig: {}}, {clientConfig: {caBundle: eA==}}]`},
		{`apiVersion: example.com/v1, kind: Widget, spec: {a: null}`,
			`apiVersion: example.com/v1, kind: Widget, spec: {a: null}`},
	} {
		given := &unstructured.Unstructured{Object: parse(t, "{"+test[0]+"}")}
		before := compact(given.Object)
		if got, want := compact(Normalize(given).Object), compact(parse(t, "{"+test[1]+"}")); got != want ||
			compact(given.Object) != before {
			t.Errorf("got %s, want %s, from %s", got, want, compact(given.Object))
		}
	}
}

func TestManagedFieldsAreReadAsTheLibraryReadsThem(t *testing.T) {
	const text = `{"f:a":{},"f:b":{".":{}},"f:c":{".":{},"f:d":{}},"f:e":{"k:{\"port\":80,\"protocol\":\"TCP\"}":{".":{},"f:port":{}},"v:\"x\"":{},"i:1":{}},"z:later":{}}`
	want := &fieldpath.Set{}
	if err := want.FromJSON(strings.NewReader(text)); err != nil {
		t.Fatal(err)
	}
	if got := (entry{"fieldsV1": parse(t, text)}).parse().set; !got.Equals(want) {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestUnchanged(t *testing.T) {
	const two, items = "env: [{name: A}, {name: B}]", "us env.name=A env.name=B"
	for name, test := range map[string]struct {
		want, live string
		managers   []string
		unchanged  bool
	}{
		"as applied":               {"a: 1", "a: 1", []string{"us a"}, true},
		"a default":                {"a: 1", "a: 1, b: 2", []string{"us a"}, true},
		"a default in an atom":     {"a: {b: 1}", "a: {b: 1, c: 2}", []string{"us a"}, true},
		"a respelt quantity":       {"limits: {cpu: 0.5}", "limits: {cpu: 500m}", []string{"us limits.cpu"}, true},
		"a dropped empty value":    {`a: ""`, "", []string{"us a"}, true},
		"someone's addition":       {"a: 1", "a: 1, b: 2", []string{"us a", "kubectl-edit b"}, true},
		"shared with a controller": {"a: 1", "a: 1", []string{"us a", "operator a"}, true},
		"items":                    {two, two, []string{items}, true},
		"reordered items":          {two, "env: [{name: B}, {name: A}]", []string{items}, false},
		"another value":            {"a: 1", "a: 2", []string{"us a"}, false},
		"not quite a quantity":     {"a: 0.5", "a: 500m", []string{"us a"}, false},
		"taken from us":            {"a: 1, b: 2", "a: 1, b: 2", []string{"us a", "operator b"}, false},
		"more under our name":      {"a: 1", "a: 1, b: 2", []string{"us a b"}, false},
		"shared with a person":     {"a: 1", "a: 1", []string{"us a", "k9s a"}, false},
		"restored":                 {"a: 1", "a: 1", []string{"velero+ a"}, false},
		"an unfinished rewrite":    {"a: 1", "a: 1", []string{"us a", owner.Manager() + " a"}, false},
	} {
		if got := Unchanged(owner, manifest(t, test.want),
			live(t, test.want, test.live, test.managers...)); got != test.unchanged {
			t.Errorf("%s: got %v", name, got)
		}
	}
	if Unchanged(owner, manifest(t, "a: 1"), live(t, "a: 2", "a: 1", "us a")) {
		t.Error("another manifest counts as unchanged")
	}
}

func TestAGuessAndWhoIsInItsWay(t *testing.T) {
	for name, test := range map[string]struct {
		applied, live, want string
		managers            []string
		verdict             string
	}{
		"our change": {"a: 1, b: 2", "a: 1, b: 2, default: 3", "a: 5", []string{"us a b"},
			"spec.a>5 spec.b> [] map[]"},
		"their addition":   {"a: 1", "a: 1, b: 2", "a: 1", []string{"us a", "kubectl-edit b"}, "[] map[]"},
		"their edit":       {"a: 1", "a: 2", "a: 1", []string{"us", "operator a"}, "spec.a>1 [operator] map[]"},
		"a webhook's edit": {"a: 1", "a: 2", "a: 1", []string{"us a"}, "[] map[]"},
		"a hotfix":         {"a: 1", "a: 2", "a: 2", []string{"us", "kubectl-edit a"}, "[] map[kubectl-edit:[spec.a]]"},
		"a shared hotfix":  {"a: 2", "a: 2", "a: 3", []string{"us a", "kubectl-edit a"}, "spec.a>3 [] map[]"},
		"the count stays":  {"replicas: 3", "replicas: 3", "", []string{"us replicas"}, "[] map[]"},
		"an item beside theirs": {
			"ports: [{id: a}]", "ports: [{id: a}, {id: b}]", "ports: []",
			[]string{"us ports.id=a", "injector ports.id=b"},
			`spec.ports>[{"id":"b"}] [] map[]`,
		},
		"a list that they hold as one": {"l: [a]", "l: [b]", "l: [b, c]", []string{"us", "operator l"},
			`spec.l>["b","c"] [operator] map[]`},
		"a dropped item goes whole": {
			"env: [{name: A}]", "env: [{name: A, v: 1}, {name: B}]", "",
			[]string{"us env.name=A", "injector env.name=A.v env.name=B"},
			"spec.env[A]> [injector] map[]",
		},
	} {
		pair := NewPair(owner, manifest(t, test.want), live(t, test.applied, test.live, test.managers...))
		verdict, got := pair.Compare(pair.Guess(nil), false, redact.New(nil, nil)), ""
		for _, field := range verdict.Fields {
			got += field.Path + ">" + field.After.Text + " "
		}
		if got += fmt.Sprint(verdict.Overruled, " ", verdict.TakenOver); got != test.verdict {
			t.Errorf("%s: got %s, want %s", name, got, test.verdict)
		}
	}
}

func TestANullStaysOnlyWhereTheSchemaStoresIt(t *testing.T) {
	const kept, dropped = `{"a":[{"b":null}]}`, `{"a":[{}]}`
	for schema, want := range map[string]string{
		`{}`: dropped,
		`{x-kubernetes-preserve-unknown-fields: true}`:                         kept,
		`{properties: {a: {items: {properties: {b: {type: string}}}}}}`:        dropped,
		`{properties: {a: {items: {properties: {b: {nullable: true}}}}}}`:      kept,
		`{properties: {a: {items: {additionalProperties: {nullable: true}}}}}`: kept,
	} {
		content := parse(t, "{a: [{b: null}]}")
		if SettleNulls(content, func() map[string]any { return parse(t, schema) }); compact(content) != want {
			t.Errorf("%s: got %s, want %s", schema, compact(content), want)
		}
	}
}
