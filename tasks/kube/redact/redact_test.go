package redact_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup/nested"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), &object.Object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestPaths(t *testing.T) {
	pod := parse(t, `{spec: {containers: [{name: a}, {name: b/c, args: [x, z], env: [{name: K, value: v}]}]}}`)
	for pointer, want := range map[nested.Pointer]nested.Path{
		"/spec/containers/1/env/0/value": "/spec/containers/b~1c/env/K/value",
		"/spec/containers/1/env/0/name":  "/spec/containers/b~1c/env/*/name",
		"/spec/containers/1/args/1":      "/spec/containers/b~1c/args/*",
		"/spec/containers/0":             "/spec/containers/*",
	} {
		if got := nested.Paths(pod.Object, []nested.Pointer{pointer}); !slices.Equal(got, []nested.Path{want}) {
			t.Errorf("%s: got %q, want %s", pointer, got, want)
		}
	}
}

func TestRedactor(t *testing.T) {
	for name, c := range map[string]struct{ want, live, shown string }{
		"secret": {
			`{apiVersion: v1, kind: Secret, metadata: {annotations: {copy: "is marker-1", note: plain}}, data: {a: ` +
				`bWFya2VyLTE=}}`,
			`{apiVersion: v1, kind: Secret, metadata: {annotations: {theirs: marker-0, note: plain}}, data: {a: ` +
				`bWFya2VyLTI=}}`, "plain",
		},
		"copies in the metadata of either state": {
			`{apiVersion: v1, kind: Secret, metadata: {labels: {a: marker-1, b: plain}}, data: {a: bWFya2VyLTE=}}`,
			`{apiVersion: v1, kind: Secret, metadata: {labels: {a: marker-2}, finalizers: [example.com/marker-2]}, ` +
				`data: {a: bWFya2VyLTI=}}`, "plain",
		},
		"a copy of the value before a hotfix": {
			`{apiVersion: v1, kind: Secret, metadata: {labels: {a: marker-1, b: plain}}, data: {a: bWFya2VyLTE=}}`,
			`{apiVersion: v1, kind: Secret, metadata: {labels: {a: marker-0}}, data: {a: bWFya2VyLTI=}}`, "plain",
		},
		"a copy of a sensitive field": {
			`{kind: Pod, metadata: {labels: {a: marker-1, b: plain}, annotations: {clusterctl.dev/sensitive: ` +
				`'["/key"]'}}, key: marker-1}`, `{kind: Pod}`, "plain",
		},
		"secret of the wrong shape": {`{apiVersion: v1, kind: Secret, stringData: [marker-1]}`,
			`{apiVersion: v1, kind: Secret}`, "Secret"},
		"paths that only the live object has": {
			`{kind: Pod}`,
			`{kind: Pod, metadata: {annotations: {clusterctl.dev/sensitive: '["/env/K/value"]'}}, env: [{name: J, ` +
				`value: plain}, {name: K, value: marker-2}]}`, "plain",
		},
		"damaged paths": {
			`{kind: ConfigMap}`, `{kind: ConfigMap, metadata: {annotations: {clusterctl.dev/sensitive: "["}}, data: ` +
				`{a: marker-2}}`, "ConfigMap",
		},
	} {
		want, live := parse(t, c.want), parse(t, c.live)
		r := redact.New(want, live)
		text, _ := json.Marshal([]any{r.Document(nested.Clone(want.Object)), r.Document(nested.Clone(live.Object)),
			r.Mask(nested.Clone(live.Object))})
		if got := string(text); strings.Contains(got, "marker") || strings.Contains(got, "bWFya2Vy") ||
			!strings.Contains(got, c.shown) {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestCopiesInMetadata(t *testing.T) {
	const password = "p<ss w/rd"
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	for text, hidden := range map[string]bool{
		password: true, encode(password): true, encode("u:" + password): true, encode("us:" + password + "!"): true,
		`"p\u003css w/rd"`: true, "db://u:p%3Css%20w%2Frd@host": true, "p%3Css+w%2Frd": true,
		fmt.Sprintf("%x", password): true, fmt.Sprintf("%x", sha256.Sum256([]byte(password))): true,
		`{"data":{"k":"former"}}`: true, "data:\n  k: former": true, "kube-prometheus-stack-88.5.3": false,
		"Renewed by the platform team.\n": false,
		"true":                            false,
	} {
		secret := parse(t, `{apiVersion: v1, kind: Secret, data: {k: `+encode(password)+`}}`)
		secret.SetLabels(map[string]string{"x": text})
		secret.SetAnnotations(map[string]string{"x": text})
		secret.SetFinalizers([]string{text})
		r := redact.New(secret, nil)
		planned, masked := r.Document(nested.Clone(secret.Object)), r.Mask(nested.Clone(secret.Object))
		redact.Object(secret, nil, func(string, any) any { return redact.Hidden })
		var shown []string
		for _, content := range []map[string]any{secret.Object, planned, masked} {
			for _, path := range [][]string{{"metadata", "labels", "x"}, {"metadata", "annotations", "x"},
				{"metadata", "finalizers"}} {
				shown = append(shown, strings.Trim(fmt.Sprint(nested.Value(content, path...)), "[]"))
			}
		}
		for _, got := range shown {
			if hidden && got != redact.Hidden || !hidden && got != text {
				t.Errorf("%q shows as %q", text, got)
			}
		}
	}
}

func TestError(t *testing.T) {
	secret := parse(t, `{apiVersion: v1, kind: Secret, data: {a: bWFya2VyLTE=, short: YQ==}}`)
	err := redact.New(secret, nil).Error(errors.Join(io.EOF, errors.New("a marker-1 or bWFya2VyLTE=")))
	if !errors.Is(err, io.EOF) || err.Error() != "EOF\na (sensitive) or (sensitive)" {
		t.Errorf("got %q", err)
	}
}
