package marks

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func marked() *unstructured.Unstructured {
	object := &unstructured.Unstructured{
		Object: map[string]any{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": map[string]any{
			"name": "web",
		}},
	}
	Owner("prod").Mark(object, "app", "digest")
	return object
}

func TestMarks(t *testing.T) {
	annotate := func(key, value string) func(*unstructured.Unstructured) {
		return func(o *unstructured.Unstructured) {
			_ = unstructured.SetNestedField(o.Object, value, "metadata", "annotations", key)
		}
	}
	for name, test := range map[string]struct {
		change       func(*unstructured.Unstructured)
		owner        Owner
		same, tooNew bool
	}{
		"someone's annotation": {annotate("theirs", "x"), "prod", true, false},
		"no label":             {func(o *unstructured.Unstructured) { o.SetLabels(nil) }, "prod", false, false},
		"a child's copy":       {func(o *unstructured.Unstructured) { o.SetKind("ReplicaSet") }, "", true, false},
		"another manifest":     {annotate(digestAnnotation, "x"), "prod", false, false},
		"another owner":        {annotate(OwnerAnnotation, "test"), "test", false, false},
		"a later format":       {annotate(formatAnnotation, "99"), "prod", false, true},
		"stripped":             {func(o *unstructured.Unstructured) { Strip(o.Object) }, "", false, false},
	} {
		object := marked()
		test.change(object)
		if OwnerOf(object) != test.owner || Same(object, marked()) != test.same ||
			(CheckFormat(object) != nil) != test.tooNew {
			t.Errorf("%s: owner %q, same %v, %v", name, OwnerOf(object), Same(object, marked()), CheckFormat(object))
		}
	}
}

func TestAnyOwnerFitsALabelAndAManager(t *testing.T) {
	long := Owner(strings.Repeat("a", 253))
	if len(long.Hash()) > 63 || len(long.Manager()) > 128 || long.Manager() == (long+"b").Manager() {
		t.Errorf("got %s and %s", long.Hash(), long.Manager())
	}
}
