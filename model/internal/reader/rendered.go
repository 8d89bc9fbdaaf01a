package reader

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/upup/nested"
)

// ReadRendered returns the objects in one file of a chart, which may have none. It takes what Helm takes: anything
// may follow --- on its line, a document's first line may be indented, and the last of two equal keys wins.
func (r *Reader) ReadRendered(name, text string) ([]Object, error) {
	if err := r.count(Path{Shown: "its output", Source: name}, int64(len(text))); err != nil {
		return nil, err
	}
	var documents []document
	trimmed := strings.TrimLeftFunc(text, unicode.IsSpace)
	line := strings.Count(text[:len(text)-len(trimmed)], "\n") - 1
	for part := range strings.SplitSeq("\n"+trimmed, "\n---") {
		if content := strings.TrimLeftFunc(part, unicode.IsSpace); content != "" {
			offset := line + strings.Count(part[:len(part)-len(content)], "\n")
			documents = append(documents, document{
				file: name, offset: offset, text: []byte(content + "\n"), rendered: true,
			})
		}
		line += strings.Count(part, "\n") + 1
	}
	if r.objects.Add(int64(len(documents))) > maxObjects {
		return nil, fmt.Errorf("%s: %w", name, errTooManyObjects)
	}
	var objects []Object
	for _, result := range r.decodeAll(documents) {
		if len(result.errs) > 0 {
			return nil, errors.Join(result.errs...)
		}
		objects = append(objects, result.objects...)
	}
	if r.mappings.Load() > maxMappings {
		return nil, fmt.Errorf("%s: %w", name, errTooManyMappings)
	}
	for i := range objects {
		objects[i].Source = name // a line of the output is none of the template's
	}
	return objects, nil
}

// nameHook gives a name to a chart's hook that leaves that to the server, so that a later run can find it.
func nameHook(object *unstructured.Unstructured) {
	if object.GetName() == "" && nested.String(object.Object, "metadata", "annotations", "helm.sh/hook") != "" {
		object.SetName(strings.TrimRight(object.GetGenerateName(), "-."))
		object.SetGenerateName("")
	}
}
