package reader

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/upup/nested"
)

// ReadRendered returns the objects in one file of a chart, which may have none. It takes what Helm takes: anything
// may follow --- on its line, a document's first line may be indented, and the last of two equal keys wins.
func (r *Reader) ReadRendered(name, text string, known *Rendered) ([]Object, error) {
	if err := r.count(Path{Shown: "its output", Source: name}, int64(len(text))); err != nil {
		return nil, err
	}
	var parts, unknown []*part
	var documents []document
	trimmed := strings.TrimLeftFunc(text, unicode.IsSpace)
	line := strings.Count(text[:len(text)-len(trimmed)], "\n") - 1
	for between := range strings.SplitSeq("\n"+trimmed, "\n---") {
		if content := strings.TrimLeftFunc(between, unicode.IsSpace); content != "" {
			p := &part{partKey: partKey{name, content}}
			if parts = append(parts, p); !known.recall(p) {
				offset := line + strings.Count(between[:len(between)-len(content)], "\n")
				unknown, documents = append(unknown, p), append(documents, document{
					file: name, offset: offset, text: []byte(content + "\n"), rendered: true,
				})
			}
		}
		line += strings.Count(between, "\n") + 1
	}
	if r.objects.Add(int64(len(parts))) > maxObjects {
		return nil, fmt.Errorf("%s: %w", name, errTooManyObjects)
	}
	for i, result := range r.decodeAll(documents) {
		if unknown[i].objects = result.objects; len(result.errs) > 0 {
			return nil, errors.Join(result.errs...)
		}
	}
	if r.mappings.Load() > maxMappings {
		return nil, fmt.Errorf("%s: %w", name, errTooManyMappings)
	}
	known.keep(unknown)
	var objects []Object
	for _, p := range parts {
		objects = append(objects, p.objects...)
	}
	for i := range objects {
		objects[i].Source = name // a line of the output is none of the template's
	}
	return objects, nil
}

// part is a document of a chart's file.
type part struct {
	partKey
	objects []Object
}

type partKey struct{ file, text string }

// Rendered has the documents that the renders of one chart have given, which are mostly the same each time. Their
// objects are shared, and must not be changed. The zero value is ready for concurrent use, and a nil one keeps nothing.
type Rendered struct{ parts sync.Map }

func (r *Rendered) recall(p *part) bool {
	if r == nil {
		return false
	}
	objects, found := r.parts.Load(p.partKey)
	p.objects, _ = objects.([]Object)
	return found
}

func (r *Rendered) keep(parts []*part) {
	for i := 0; r != nil && i < len(parts); i++ {
		// The copy lets go of the rest of the file.
		r.parts.Store(partKey{parts[i].file, strings.Clone(parts[i].text)}, parts[i].objects)
	}
}

// nameHook gives a name to a chart's hook that leaves that to the server, so that a later run can find it.
func nameHook(object *unstructured.Unstructured) {
	if object.GetName() == "" && nested.String(object.Object, "metadata", "annotations", "helm.sh/hook") != "" {
		object.SetName(strings.TrimRight(object.GetGenerateName(), "-."))
		object.SetGenerateName("")
	}
}
