package charts

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// fields has the values of some objects, under keys such as "Secret/auth /data/password".
type fields map[string]string

// notFromTheChart matches what the API server adds, and the marks by which each tool knows its objects.
var notFromTheChart = regexp.MustCompile(`^/status$` +
	`|^/metadata/(uid|resourceVersion|generation|creationTimestamp|managedFields)$` +
	`|/(batch.kubernetes.io/)?(controller-uid|job-name)$` +
	`|^/metadata/(labels|annotations)/(clusterctl.dev/|meta.helm.sh/)`)

func (f fields) add(prefix string, object *unstructured.Unstructured) {
	var walk func(path string, value any)
	walk = func(path string, value any) {
		if notFromTheChart.MatchString(path) {
			return
		}
		switch value := value.(type) {
		case map[string]any:
			for key, child := range value {
				walk(path+"/"+key, child)
			}
		case []any:
			for i, child := range value {
				walk(fmt.Sprint(path, "/", i), child)
			}
		default:
			text := fmt.Sprint(value)
			if object.GetKind() == "Secret" && strings.HasPrefix(path, "/data/") {
				decoded, _ := base64.StdEncoding.DecodeString(text) // The server has checked it.
				text = string(decoded)
			}
			// Helm adds this label as one of its marks.
			if path != "/metadata/labels/app.kubernetes.io/managed-by" || text != "Helm" {
				f[prefix+" "+path] = text
			}
		}
	}
	walk("", object.Object)
}

// differences lists the first few, or returns "" if there is none.
func differences(a, b fields, nameA, nameB string) string {
	const shown = 12
	both := maps.Clone(a)
	maps.Copy(both, b)
	show := func(f fields, key string) string {
		if value, ok := f[key]; ok {
			return fmt.Sprintf("%.200q", value)
		}
		return "nothing"
	}
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(both)) {
		valueA, inA := a[key]
		if valueB, inB := b[key]; valueA != valueB || inA != inB {
			lines = append(lines, fmt.Sprintf("%s: %s %s, %s %s", key, nameA, show(a, key), nameB, show(b, key)))
		}
	}
	if len(lines) > shown {
		lines = append(lines[:shown], fmt.Sprint("and ", len(lines)-shown, " more"))
	}
	return strings.Join(lines, "\n")
}

// A side is one cluster in a comparison, and the paths of all objects that a tool has written there for one release.
type side struct {
	*cluster
	paths map[string]bool
}

func newSide(tr *trial, c *cluster) *side {
	c.forget(tr.t)
	return &side{c, map[string]bool{}}
}

var ownStorage = regexp.MustCompile(`/namespaces/(clusterctl-system|kube-system/\w+/clusterctl)|/sh\.helm\.release\.`)

func hookEvents(object *unstructured.Unstructured) string {
	return object.GetAnnotations()["helm.sh/hook"]
}

// addressOf leaves out the random part of a name.
func addressOf(object *unstructured.Unstructured) string {
	return object.GetKind() + "/" + generated.ReplaceAllString(object.GetName(), "$1")
}

// An outcome is what a step did on one side.
type outcome struct {
	// objects are the release's live objects, apart from what hooks have left.
	objects fields
	// hooks are the objects of the hooks that ran, as they were created, and order has their addresses.
	hooks fields
	order []string
	// left names those of them that still exist.
	left []string
}

func (s *side) outcome(tr *trial, runs ...*run) outcome {
	o := outcome{objects: fields{}, hooks: fields{}}
	for _, r := range runs {
		for _, w := range r.writes {
			switch {
			case ownStorage.MatchString(w.path):
			case hookEvents(w.object) == "":
				s.paths[w.path] = true
			case w.created:
				address := addressOf(w.object)
				o.order = append(o.order, address)
				o.hooks.add("hook "+address, w.object)
				if s.request(tr.t, http.MethodGet, w.path, "") != nil {
					o.left = append(o.left, address)
				}
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(s.paths)) {
		if object := s.request(tr.t, http.MethodGet, path, ""); object != nil {
			address := addressOf(object)
			// Two objects whose names differ only in their random part must not hide each other.
			for o.objects[address+" /kind"] != "" {
				address += " again"
			}
			o.objects.add(address, object)
		}
	}
	return o
}

// all returns the whole outcome as fields.
func (o outcome) all() fields {
	all := fields{"the hooks that ran": strings.Join(o.order, " "), "the hooks left": strings.Join(o.left, " ")}
	maps.Copy(all, o.objects)
	maps.Copy(all, o.hooks)
	return all
}

// checkHookOrder fails if a pre- hook was created after one of the addon's objects was written, or a post- hook before.
func checkHookOrder(tr *trial, r *run) {
	var object, postHook string
	for _, w := range r.writes {
		events, address := hookEvents(w.object), addressOf(w.object)
		switch {
		case ownStorage.MatchString(w.path) || w.object.GetNamespace() == "":
		case events == "" && postHook != "":
			tr.fail("A hook ran out of its turn.", "%s was written after %s", address, postHook)
		case events == "":
			object = address
		case w.created && !strings.Contains(events, "pre-"):
			postHook = address
		case w.created && !strings.Contains(events, "post-") && object != "":
			tr.fail("A hook ran out of its turn.", "%s was written before %s", object, address)
		}
	}
}
