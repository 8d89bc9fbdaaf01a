package importer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	jsonpatch "github.com/evanphx/json-patch/v5"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// bodyOf returns what a kustomize patch says: a list of operations, or a part of an object. It is nil for anything
// else.
func bodyOf(edit map[string]any) (body any) {
	text, isText := edit["patch"].(string)
	if !isText {
		return edit["patch"]
	}
	if data, err := yaml.YAMLToJSON([]byte(text)); err != nil || kubejson.Unmarshal(data, &body) != nil {
		return nil
	}
	return body
}

func operationsOf(body any) (operations []freeform) {
	list, _ := body.([]any)
	for _, operation := range list {
		operations = append(operations, nested.AsMap(operation))
	}
	return operations
}

// applyJSONPatch changes the wanted objects that a kustomize patch picks, and returns the same as patches of an entry.
// It passes over other kinds of patch, since kustomize and Kubernetes merge lists in different orders.
func applyJSONPatch(objects []object, edit map[string]any, wanted func(object) bool, others bool) (patches []patch) {
	operations := operationsOf(bodyOf(edit))
	data, _ := json.Marshal(operations) // They came from JSON, as the objects did.
	decoded, err := jsonpatch.DecodePatch(data)
	if err != nil || operations == nil {
		return nil
	}
	patched := map[string]bool{}
	for i, o := range objects {
		if !wanted(o) || !o.matches(nested.Map(edit, "target")) {
			continue
		}
		var content map[string]any
		before, _ := json.Marshal(o.Content)
		if after, err := decoded.Apply(before); err == nil && kubejson.Unmarshal(after, &content) == nil {
			objects[i].Content, patched[o.id()] = content, true
		}
	}
	named := others || nested.String(edit, "target", "name") != ""
	for _, target := range selectors(objects, func(o object) bool { return patched[o.id()] }, named) {
		patches = append(patches, patch{Target: target, JSONPatch: operations})
	}
	return patches
}

// postRenderer turns what another tool does to a chart's output into an entry's patches. A patch of ours names a kind
// and must match, so the chart is rendered to see what each one picks.
type postRenderer struct {
	entry   *manifest
	objects func() ([]object, error)
}

func (m *migration) postRenderer(e *manifest) postRenderer {
	return postRenderer{e, sync.OnceValues(func() ([]object, error) { return m.render(e) })}
}

// pick returns the selectors for a target, and whether they are known.
func (p postRenderer) pick(target map[string]any) ([]selector, bool) {
	s := selector{nested.String(target, "kind"), nested.String(target, "name"), nested.String(target, "namespace")}
	isPlain := s.Kind != "" && regexp.MustCompile(`^[\w.:-]*$`).MatchString(s.Kind+s.Name+s.Namespace) &&
		target["labelSelector"] == nil && target["annotationSelector"] == nil
	objects, err := p.objects()
	picked := selectors(objects, func(o object) bool { return o.matches(target) }, false)
	if isPlain && (err != nil ||
		len(picked) == 1 && (s.Name != "" || picked[0].Name == "")) {
		return []selector{s}, true
	}
	return picked, err == nil
}

func (p postRenderer) patch(at value, edit map[string]any) {
	e, body, target := p.entry, bodyOf(edit), nested.Map(edit, "target")
	fields := maps.Clone(nested.AsMap(body))
	metadata := maps.Clone(nested.Map(fields, "metadata"))
	if target == nil {
		target = map[string]any{"kind": fields["kind"], "name": metadata["name"]}
	}
	delete(metadata, "name")
	delete(metadata, "namespace")
	maps.DeleteFunc(fields, func(key string, _ any) bool {
		return key == "apiVersion" || key == "kind" || key == "metadata"
	})
	if len(metadata) > 0 {
		fields["metadata"] = metadata
	}
	targets, known := p.pick(target)
	if text, _ := edit["patch"].(string); !known || body == nil || strings.Contains(strings.TrimSpace(text), "\n---") {
		e.fix("write %s under patches, with the kind and name of each object that it changes", at.path)
		return
	}
	for _, s := range targets {
		if fields["$patch"] == "delete" {
			e.Exclude = append(e.Exclude, s)
		} else if operations := operationsOf(body); len(fields)+len(operations) > 0 {
			e.Patches = append(e.Patches, patch{Target: s, Patch: fields, JSONPatch: operations})
		}
	}
}

// images writes the result of kustomize's images for each container.
func (p postRenderer) images(at value, images []map[string]any) {
	objects, err := p.objects()
	if err != nil {
		p.entry.fix("set the images of %s in the values, or under patches", at.path)
	}
	reference := regexp.MustCompile(`^(.*?)(:[\w.-]+)?(@.*)?$`)
	for _, o := range objects {
		var operations []freeform
		var walk func(pointer string, content map[string]any)
		walk = func(pointer string, content map[string]any) {
			for _, key := range sortedKeys(content) {
				walk(pointer+"/"+key, nested.Map(content, key))
			}
			for _, list := range []string{"initContainers", "containers"} {
				for i, container := range nested.Maps(content, list) {
					parts := reference.FindStringSubmatch(nested.String(container, "image"))
					j := slices.IndexFunc(images, func(image map[string]any) bool {
						return parts != nil && image["name"] == parts[1]
					})
					if j >= 0 {
						operations = append(operations, freeform{"op": "replace", "value": newImage(images[j], parts),
							"path": fmt.Sprintf("%s/%s/%d/image", pointer, list, i)})
					}
				}
			}
		}
		if walk("", o.Content); operations != nil {
			p.entry.Patches = append(p.entry.Patches, patch{Target: selector{Kind: o.kind, Name: o.name},
				JSONPatch: operations})
		}
	}
}

// newImage takes a reference as its name, its tag and its digest, each after the whole.
func newImage(image map[string]any, parts []string) string {
	version := strings.TrimSuffix(":"+nested.String(image, "newTag"), ":") +
		strings.TrimSuffix("@"+nested.String(image, "digest"), "@")
	return cmp.Or(nested.String(image, "newName"), parts[1]) + cmp.Or(version, parts[2]+parts[3])
}

// skipCRDs excludes what is in the chart's crds folders.
func (m *migration) skipCRDs(p postRenderer, at value) {
	objects, err := p.objects()
	if err != nil {
		m.remark(at, "%s is set, and the chart could not be read: exclude the CRDs that are in its crds folder",
			at.field())
	}
	p.entry.Exclude = append(p.entry.Exclude, selectors(objects, func(o object) bool {
		return o.kind == kubeapi.CRDKind().Kind && strings.Contains(o.File, "/crds/") &&
			!strings.Contains(o.File, "/templates/")
	}, false)...)
}

// addMetadata gives labels and annotations to objects, but not to their pods.
func addMetadata(e *manifest, objects []object, wanted func(object) bool, metadata map[string]any, others bool) {
	objects = slices.DeleteFunc(slices.Clone(objects), func(o object) bool { return !wanted(o) })
	for _, s := range selectors(objects, func(object) bool { return len(metadata) > 0 }, others) {
		e.Patches = append(e.Patches, patch{Target: s, Patch: freeform{"metadata": metadata}})
	}
}
