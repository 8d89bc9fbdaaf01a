package ssa

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/redact"
)

func TestOnlyPeopleGiveUpWhatTheManifestStates(t *testing.T) {
	for manager, person := range map[string]bool{
		"kubectl": true, "kubectl-edit": true, "kubectl-client-side-apply": true, "kubectl.exe": true, "k9s": true,
		"Mozilla": true, "kube-controller-manager": false, "argocd-controller": false, "helm": false,
		"clusterctl/other": false,
	} {
		const spec = "a: 1, b: 2"
		entries, changed := NewPair(owner, manifest(t, "a: 1"), live(t, "a: 1", spec, "us a", manager+" a b")).
			Settle(nil)
		if want := "us a; " + manager + " b"; changed != person || person && holdings(entries) != want {
			t.Errorf("%s: got %v, %s", manager, changed, holdings(entries))
		}
	}
}

func TestAnEditGivesUpTheDefaultsThatItWasCreditedWith(t *testing.T) {
	edited := live(t, "", "env: [{name: A, a: 1}, {name: B, b: 2}], replicas: 1, c: 3", "us env.name=A",
		"k9s env.name=A.a env.name=B env.name=B.b replicas c")
	pair := NewPair(owner, manifest(t, "env: [{name: A}]"), edited)
	const want = `us env[name="A"] env[name="A"].name; k9s replicas env[name="B"] env[name="B"].b env[name="B"].name`
	if entries, _ := pair.Settle(pair.MaybeDefaults()); holdings(entries) != want {
		t.Errorf("got %s", holdings(entries))
	}
}

func TestTakeover(t *testing.T) {
	for name, test := range map[string]struct {
		applied  string
		managers []string
		adopt    bool
		// from is whose fields become ours, and body the spec that is sent. Neither is set where an apply will do.
		from, body string
	}{
		"ours":                    {"a: 1", []string{"us a", "operator b"}, false, "", ""},
		"restored":                {"a: 1, b: 2", []string{"velero+ a b"}, false, "[velero]", `{"a":5,"default":3}`},
		"restored, same manifest": {"a: 5", []string{"velero+ a b"}, false, "[velero]", `{"a":5,"b":2,"default":3}`},
		"wiped":                   {"a: 1", nil, false, "[]", `{"a":5}`},
		"from an installer":       {"", []string{"helm b", "script a"}, true, "[helm script]", `{"a":5,"default":3}`},
		"beside a controller":     {"", []string{"helm a", "operator b"}, true, "[helm]", `{"a":5,"b":2,"default":3}`},
		"from the control plane": {"", []string{"kube-controller-manager a b"}, true, "[]",
			`{"a":5,"b":2,"default":3}`},
	} {
		pair := NewPair(owner, manifest(t, "a: 5"), live(t, test.applied, "a: 1, b: 2, default: 3", test.managers...))
		var from, body string
		if r := pair.Takeover(test.adopt); r != nil {
			from, body = fmt.Sprint(r.From), compact(pair.Body(*r).Object["spec"])
		}
		if from != test.from || body != test.body {
			t.Errorf("%s: got %s %s, want %s %s", name, from, body, test.from, test.body)
		}
	}
}

func TestTheCountIsHandedOver(t *testing.T) {
	scaled := live(t, "a: 1, replicas: 3", "a: 1, replicas: 3", "us a replicas")
	pair := NewPair(owner, manifest(t, "a: 1"), scaled)
	if entries, _ := pair.HandOver(); holdings(entries) != "us a" || Replicas(pair.Applied()) != int64(3) {
		t.Errorf("got %s and %v", holdings(entries), pair.Applied())
	}
	if _, changed := NewPair(owner, manifest(t, "replicas: 4"), scaled).HandOver(); changed {
		t.Error("a stated count is handed over")
	}
}

func TestStillHolds(t *testing.T) {
	const applied = "a: 1, b: 2"
	planned := NewPair(owner, manifest(t, "a: 5, c: 3"), live(t, applied, applied, "us a b"))
	recreated := live(t, applied, applied, "us a b")
	recreated.SetUID("other")
	written := live(t, "a: 5, c: 3", "a: 5, c: 3", "us a c")
	for name, test := range map[string]struct {
		later          *unstructured.Unstructured
		retried, holds bool
	}{
		"untouched":                {planned.Live, false, true},
		"an addition":              {live(t, applied, applied+", z: 1", "us a b", "operator z"), false, true},
		"an edit of what we set":   {live(t, applied, "a: 7, b: 2", "us b", "operator a"), false, false},
		"an edit of what we drop":  {live(t, applied, "a: 1, b: 7", "us a", "operator b"), false, false},
		"an edit of what we add":   {live(t, applied, applied+", c: 7", "us a b", "operator c"), false, false},
		"a removal":                {live(t, applied, "b: 2", "us b"), false, false},
		"recreated":                {recreated, false, false},
		"written by another run":   {written, false, false},
		"written by a lost answer": {written, true, true},
	} {
		if got := planned.StillHolds(planned.With(test.later), nil, test.retried); got != test.holds {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestWhoseValuesAreWhose(t *testing.T) {
	object := live(t, "", "a: 1, b: 2, replicas: 3, c: 4, default: {d: 5}, env: [{name: A, v: 1, default: 6}]",
		"us a", "operator a b replicas", "kubelet c", "kubectl-set env.name=A env.name=A.v")
	pair, foreign := NewPair(owner, manifest(t, "a: 1"), object), ""
	for _, field := range pair.Foreign(redact.New(nil, nil)) {
		foreign += field.Path + " " + field.Manager + "; "
	}
	for _, test := range [][2]string{
		{foreign, "spec.b operator; spec.env[A] kubectl-set; "},
		{compact(pair.Managed()["spec"]), `{"a":1}`},
		{compact(Without(object, Unowned(object)).Object["spec"]),
			`{"a":1,"b":2,"c":4,"env":[{"name":"A","v":1}],"replicas":3}`},
	} {
		if test[0] != test[1] {
			t.Errorf("got %s, want %s", test[0], test[1])
		}
	}
}

func TestWhatWeHoldAndWhatDisowningLeaves(t *testing.T) {
	for _, test := range []struct {
		managers        []string
		extracted, left string
	}{
		{[]string{"us a b"}, `{"a":1,"b":2}`, "disowned"},
		{[]string{"us a", "operator b"}, `{"a":1}`, "disowned; operator b"},
		{[]string{"us a", "kubectl-edit a b"}, `{"a":1}`, "disowned; kubectl-edit a b"},
	} {
		object := live(t, "a: 1", "a: 1, b: 2, default: 3", test.managers...)
		entries, _ := Disowning(owner, object)["managedFields"].([]any)
		if got := compact(NewPair(owner, manifest(t, ""), object).Extract().Object["spec"]); got != test.extracted ||
			holdings(entries) != test.left {
			t.Errorf("%q: we hold %s, and leave %s", test.managers, got, holdings(entries))
		}
	}
}

func TestADroppedFieldStrandsWhereAPersonSharesIt(t *testing.T) {
	for other, want := range map[string]bool{"kubectl-edit b": true, "operator b": false, "kubectl-edit c": false} {
		pair := NewPair(owner, manifest(t, "a: 1"), live(t, "a: 1, b: 2", "a: 1, b: 2, c: 3", "us a b", other))
		if got := pair.Strands(live(t, "a: 1", "a: 1, b: 2, c: 3", "us a", other)); got != want {
			t.Errorf("%s: got %t", other, got)
		}
	}
}

func TestRepairsLoseAsFewEditsAsTheyCan(t *testing.T) {
	object := live(t, "a: 1", "a: 1, p: {q: {r: 1}, s: 2}, z: 3", "us a", "inner p.q.r", "outer p.s", "apart z")
	for field, want := range map[string]string{"spec.p.q.x": "[[] [] [inner] [inner outer]]",
		"spec.z": "[[] [] [apart]]", "spec.a": "[[] []]"} {
		var overruled [][]string
		for _, r := range NewPair(owner, manifest(t, "a: 2"), object).Repairs([]metav1.StatusCause{{Field: field}}) {
			overruled = append(overruled, r.Overruled)
		}
		if got := fmt.Sprint(overruled); got != want {
			t.Errorf("%s: got %s, want %s", field, got, want)
		}
	}
}
