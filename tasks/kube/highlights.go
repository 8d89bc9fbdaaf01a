package kube

import (
	"fmt"
	"maps"
	"slices"

	"github.com/clusterctl/clusterctl/upup"
)

// A creation is abridged to keep a plan of many objects readable.
const (
	mostHighlights   = 10 // of one map or list
	longestHighlight = 2000
)

// highlighter collects the fields of a new object that a reviewer looks for.
type highlighter struct {
	*item
	fields []upup.Field
}

func highlights(it *item, content map[string]any) []upup.Field {
	h := highlighter{item: it}
	spec := mapAt(content, "spec")
	switch pod, kind := podSpecOf(content), it.kind.GroupKind(); {
	case pod != nil:
		h.pick(spec, []any{"spec"}, "replicas", "schedule")
		h.pod(pod)
	case kind.String() == "Pod":
		h.pod(spec)
	case kind == kindService():
		h.pick(spec, []any{"spec"}, "type", "clusterIP", "externalIPs", "externalName")
	case kind == kindSecret() || kind.String() == "ConfigMap":
		h.entries(mapAt(content, "data"), "data")
	case kind == kindCRD(): // its name says all that its schema would
	default:
		for _, key := range slices.Sorted(maps.Keys(content)) {
			switch list, isList := content[key].([]any); {
			case key == "apiVersion" || key == "kind" || key == "metadata":
			case key == "spec":
				h.entries(spec, key)
			case isList:
				h.items(list, key)
			default:
				h.add(content[key], key)
			}
		}
	}
	return h.fields
}

// pod shows what runs, and whatever lets it reach beyond itself.
func (h *highlighter) pod(pod map[string]any) {
	h.pick(pod, nil, "serviceAccountName", "hostNetwork", "hostPID", "hostIPC")
	for _, list := range []string{"initContainers", "containers"} {
		for _, entry := range listAt(pod, list) {
			container := asMap(entry)
			at := []any{list, listItem{label: stringAt(container, "name")}}
			h.pick(container, at, "image", "command")
			h.pick(mapAt(container, "securityContext"), at, "privileged")
			h.add(valueAt(container, "securityContext", "capabilities", "add"), append(at, "capabilities")...)
		}
	}
	for _, volume := range listAt(pod, "volumes") {
		h.add(valueAt(asMap(volume), "hostPath", "path"), "volumes", listItem{label: stringAt(asMap(volume), "name")}, "hostPath")
	}
}

// pick shows the named fields, unless they are off.
func (h *highlighter) pick(from map[string]any, at []any, keys ...string) {
	for _, key := range keys {
		if from[key] != false {
			h.add(from[key], append(at, key)...)
		}
	}
}

func (h *highlighter) entries(from map[string]any, name string) {
	for _, key := range slices.Sorted(maps.Keys(from))[:min(len(from), mostHighlights)] {
		h.add(from[key], name, key)
	}
	h.rest(len(from), name)
}

func (h *highlighter) items(from []any, name string) {
	for i, value := range from[:min(len(from), mostHighlights)] {
		h.add(value, name, listItem{label: fmt.Sprint(i)})
	}
	h.rest(len(from), name)
}

func (h *highlighter) rest(total int, name string) {
	if total > mostHighlights {
		h.fields = append(h.fields, upup.Field{Path: name, After: valueOf(fmt.Sprintf("(%d more)", total-mostHighlights))})
	}
}

func (h *highlighter) add(value any, path ...any) {
	if value == nil {
		return
	}
	field := h.redactField(difference{path: path, after: value})
	if size := len(field.After.Text); size > longestHighlight {
		field.After = valueOf(fmt.Sprintf("(%d bytes)", size))
	}
	h.fields = append(h.fields, field)
}
