package encrypted

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestSensitive(t *testing.T) {
	parse := func(text string) (objects []*unstructured.Unstructured) {
		for line := range strings.Lines(text) {
			object := &unstructured.Unstructured{}
			if err := yaml.Unmarshal([]byte(line), &object.Object); err != nil {
				t.Fatal(err)
			}
			objects = append(objects, object)
		}
		return objects
	}
	object := func(name, spec string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: A, metadata: {name: %s}, spec: %s}\n", name, spec)
	}
	for name, c := range map[string]struct{ objects, maskedCopies, want string }{
		"values": {object("a", "{a: 1, b~/: x, c: [x, z], d: null}"),
			object("a", "{a: 1, b~/: w, c: [x, w]}"), "[[/spec/b~0~1 /spec/c/1]]"},
		"another type": {object("a", "{a: 1, b: x, c: {d: 1}}"), object("a", "{a: [1], b: {}, c: 1}"),
			"[[/spec/a /spec/b /spec/c]]"},
		"a field that comes": {object("a", "{a: 1, b: 2}"), object("a", "{a: 1}"), "[[/spec/b]]"},
		"a secret key": {object("a", "{users: {hunter2: 1}}"), object("a", "{users: {other: 1}}"),
			"[[/spec/users]]"},
		"a key that the copy lacks": {object("a", "{data: {hunter2: 1, b: 1}}"), object("a", "{data: {b: 1}}"),
			"[[/spec/data]]"},
		"such a key in a custom resource": {
			"{apiVersion: example.com/v1, kind: A, spec: {users: {hunter2: 1}}}",
			"{apiVersion: example.com/v1, kind: A, spec: {users: {}}}", "[[/spec/users]]",
		},
		"a longer list": {object("a", "{a: [x, z]}"), object("a", "{a: [x]}"), "[[/spec/a]]"},
		"a hashed name": {object("a-1", "{a: x}") + object("b", "{ref: a-1}"),
			object("a-2", "{a: z}") + object("b", "{ref: a-2}"), "[[/spec/a] []]"},
		"an object that comes": {object("a", "{a: 1}") + object("b", "{a: 1}"), object("b", "{a: 1}"), "[[/spec] []]"},
		"no masked copies":     {object("a, labels: {a: b}", "{a: 1}"), "", "[[/metadata/labels /spec]]"},
	} {
		if got := fmt.Sprint(Sensitive(parse(c.objects), parse(c.maskedCopies))); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
