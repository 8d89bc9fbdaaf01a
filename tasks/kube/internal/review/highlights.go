package review

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// A creation is abridged to keep a plan of many objects readable.
const (
	mostHighlights   = 10 // The limit is for each map or list.
	longestHighlight = 2000
)

// highlighter collects the fields of a new object that a reviewer looks for.
type highlighter struct {
	redactor *redact.Redactor
	fields   []upup.Field
}

// Highlights abridges a new object, which the redactor has masked.
func Highlights(content map[string]any, kind schema.GroupKind, r *redact.Redactor) []upup.Field {
	h, root := highlighter{redactor: r}, ssa.Path{}
	switch pod, spec := kubeapi.PodSpec(content), nested.Map(content, "spec"); {
	case pod != nil:
		h.pick(spec, root.Key("spec"), "replicas", "schedule")
		h.pod(pod)
	case kind.String() == "Pod":
		h.pod(spec)
	case kind == kubeapi.ServiceKind():
		h.pick(spec, root.Key("spec"), "type", "clusterIP", "externalIPs", "externalName")
	case kind == kubeapi.SecretKind() || kind.String() == "ConfigMap":
		h.entries(nested.Map(content, "data"), root.Key("data"))
	case kind == kubeapi.CRDKind(): // Its name says all that its schema would.
	default:
		for _, key := range slices.Sorted(maps.Keys(content)) {
			switch list, isList := content[key].([]any); {
			case key == "apiVersion" || key == "kind" || key == "metadata":
			case key == "spec":
				h.entries(spec, root.Key(key))
			case isList:
				for i, value := range list[:min(len(list), mostHighlights)] {
					h.add(value, root.Key(key).Item(strconv.Itoa(i), i))
				}
				h.rest(len(list), root.Key(key))
			default:
				h.add(content[key], root.Key(key))
			}
		}
	}
	return h.fields
}

// pod shows what runs, and whatever lets it reach beyond itself.
func (h *highlighter) pod(pod map[string]any) {
	h.pick(pod, nil, "serviceAccountName", "hostNetwork", "hostPID", "hostIPC")
	for _, list := range []string{"initContainers", "containers", "volumes"} {
		for i, item := range nested.Maps(pod, list) {
			at := ssa.Path{}.Key(list).Item(nested.String(item, "name"), i)
			h.pick(item, at, "image", "command")
			h.pick(nested.Map(item, "securityContext"), at, "privileged")
			h.add(nested.Value(item, "securityContext", "capabilities", "add"), at.Key("capabilities"))
			h.add(nested.Value(item, "hostPath", "path"), at.Key("hostPath"))
		}
	}
}

// pick shows the named fields, unless they are off.
func (h *highlighter) pick(from map[string]any, at ssa.Path, keys ...string) {
	for _, key := range keys {
		if from[key] != false {
			h.add(from[key], at.Key(key))
		}
	}
}

func (h *highlighter) entries(from map[string]any, at ssa.Path) {
	for _, key := range slices.Sorted(maps.Keys(from))[:min(len(from), mostHighlights)] {
		h.add(from[key], at.Key(key))
	}
	h.rest(len(from), at)
}

func (h *highlighter) rest(total int, at ssa.Path) {
	if total > mostHighlights {
		h.add(fmt.Sprintf("(%d more)", total-mostHighlights), at)
	}
}

func (h *highlighter) add(value any, at ssa.Path) {
	if value == nil {
		return
	}
	field := ssa.Difference{Path: at, After: value}.Field(h.redactor)
	if size := len(field.After.Text); size > longestHighlight {
		field.After = ssa.ValueOf(fmt.Sprintf("(%d bytes)", size))
	}
	h.fields = append(h.fields, field)
}
