package ssa

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup/nested"
)

const owner = marks.Owner("test")

func parse(t *testing.T, text string) map[string]any {
	t.Helper()
	var content map[string]any
	if err := yaml.Unmarshal([]byte(text), &content); err != nil {
		t.Fatal(err)
	}
	return content
}

func compact(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// manifest returns a marked object with the given spec. Its digest is that text.
func manifest(t *testing.T, spec string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{
		Object: parse(t, "{apiVersion: apps/v1, kind: Thing, metadata: {name: x}, spec: {"+spec+"}}"),
	}
	owner.Mark(object, "app", spec)
	return object
}

// live returns an object that was last applied from one spec, and has another now. Each of the managers is a name and
// the paths that it holds below spec, as in "kubectl-edit a env.name=A env.name=A.value". "us" is our apply, and holds
// the marks as well, like a name that ends in "+".
func live(t *testing.T, applied, spec string, managers ...string) *unstructured.Unstructured {
	t.Helper()
	object, marked := manifest(t, spec), manifest(t, applied)
	object.SetAnnotations(marked.GetAnnotations())
	object.SetUID("uid")
	var entries []any
	for _, line := range managers {
		words, set := strings.Fields(line), map[string]any{}
		name, holdsMarks := strings.CutSuffix(words[0], "+")
		e := map[string]any{"manager": name, "operation": "Update", "apiVersion": "apps/v1", "fieldsV1": set}
		if name == "us" {
			e["manager"], e["operation"], holdsMarks = owner.Manager(), "Apply", true
		}
		if holdsMarks {
			nested.EnsureMap(set, "f:metadata", "f:labels", "f:"+marks.OwnerLabel)
			for key := range marked.GetAnnotations() {
				nested.EnsureMap(set, "f:metadata", "f:annotations", "f:"+key)
			}
		}
		for _, path := range words[1:] {
			node := nested.EnsureMap(set, "f:spec")
			for part := range strings.SplitSeq(path, ".") {
				if key, value, isItem := strings.Cut(part, "="); isItem {
					node = nested.EnsureMap(node, fmt.Sprintf("k:{%q:%q}", key, value))
				} else {
					node = nested.EnsureMap(node, "f:"+part)
				}
			}
			if strings.Contains(path[strings.LastIndex(path, ".")+1:], "=") {
				node["."], node["f:name"] = map[string]any{}, map[string]any{}
			}
		}
		entries = append(entries, e)
	}
	nested.Map(object.Object, "metadata")["managedFields"] = entries
	return object
}

// holdings lists what each of the entries holds below spec.
func holdings(entries []any) string {
	var lines []string
	for _, e := range entries {
		var decoded entry
		_ = json.Unmarshal([]byte(compact(e)), &decoded)
		line := strings.Replace(decoded.name(), owner.Manager(), "us", 1)
		for path := range OutsideMetadata(decoded.parse().set).All() {
			line += " " + strings.TrimPrefix(path.String(), ".spec.")
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "; ")
}
