package ssa

import (
	"strings"
	"testing"
)

func TestAdditions(t *testing.T) {
	for _, c := range []struct {
		name, want, live string
		managers         []string
		additions, left  string
	}{
		{"a field", "a: 1", "a: 1, b: false", []string{"us a", "kubectl-edit b"}, "spec.b", `{"a":1}`},
		{"a controller's", "a: 1", "a: 1, b: 2", []string{"us a", "operator b"}, "", ""},
		{"one that a controller holds too", "a: 1", "a: 1, b: 2", []string{"us a", "kubectl b", "operator b"}, "", ""},
		{"a hotfix", "a: 1", "a: 2", []string{"us", "kubectl-edit a"}, "", ""},
		{"a count", "a: 1", "a: 1, replicas: 2", []string{"us a", "k9s replicas"}, "", ""},
		{"an empty map", "a: 1", "a: 1, b: {}", []string{"us a", "k9s b"}, "", ""},
		{"the only item", "a: 1", "a: 1, m: {env: [{name: X, value: x}]}",
			[]string{"us a", "kubectl-set m.env.name=X m.env.name=X.value"}, "spec.m.env[X]", `{"a":1}`},
		{
			"a part of our item", "env: [{name: A}]", "env: [{name: A, value: x}, {name: B}]",
			[]string{"us env.name=A", "kubectl-set env.name=A.value", "injector env.name=B"}, "spec.env[A].value",
			`{"env":[{"name":"A"},{"name":"B"}]}`,
		},
		{
			"an item that a controller has filled in", "a: 1", "a: 1, env: [{name: X, value: x}]",
			[]string{"us a", "kubectl-set env.name=X", "operator env.name=X.value"}, "spec.env[X]", `{"a":1}`,
		},
	} {
		want := manifest(t, c.want)
		pair := NewPair(owner, want, live(t, c.want, c.live, c.managers...))
		additions := pair.Additions(want, nil)
		var paths []string
		for _, a := range additions {
			paths = append(paths, a.Path.String())
		}
		if got := strings.Join(paths, " "); got != c.additions {
			t.Errorf("%s: got the additions %q, want %q", c.name, got, c.additions)
		}
		if got := compact(pair.Body(*Removing(nil, additions)).Object["spec"]); c.left != "" && got != c.left {
			t.Errorf("%s: their removal leaves %s, want %s", c.name, got, c.left)
		}
	}
}
