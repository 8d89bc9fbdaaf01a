package redact_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup/nested"
)

func TestHoles(t *testing.T) {
	const pod = "{kind: Pod, spec: {containers: [{name: web, args: [a, b], env: [{name: A, value: a}, {name: B, " +
		"value: b}]}]}}"
	for _, c := range []struct{ object, pointers, want string }{
		{pod, "", ""},
		{pod, "/spec/containers/0/env/1/value", "/spec/containers/web/env/B/value"},
		{pod, "/spec/containers/0/args/1", "/spec/containers/web/args"},
		{pod, "/spec/containers/0/env/1/name /spec/containers/0/env/0/value", "/spec/containers/web/env"},
		{"{apiVersion: v1, kind: Secret, metadata: {name: a}}", "", ""},
		{
			"{apiVersion: v1, kind: Secret, metadata: {annotations: {copy: is hunter2, note: plain}}, data: {a: " +
				"aHVudGVyMg==, a.b: Yg==}}", "",
			"/data/a.b /data/a /metadata/annotations/copy",
		},
	} {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte(c.object), &object.Object); err != nil {
			t.Fatal(err)
		}
		var pointers []nested.Pointer
		for pointer := range strings.FieldsSeq(c.pointers) {
			pointers = append(pointers, nested.Pointer(pointer))
		}
		if got := fmt.Sprint(redact.Holes(object, nested.Paths(object.Object, pointers))); got != "["+c.want+"]" {
			t.Errorf("%s with %q has the holes %q, want %q", c.object, c.pointers, got, c.want)
		}
	}
}
