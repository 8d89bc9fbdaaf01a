package release

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// HookOf reads an object's hook annotations as Helm does, and returns nil if it is no hook. The events for tests and
// rollbacks are left out, since those never run. unknown is an event for which Helm would drop the object.
func HookOf(object *unstructured.Unstructured) (hook *kube.Hook, unknown string) {
	annotations := nested.Map(object.Object, "metadata", "annotations")
	list := func(key string) (items []string) {
		if text, found := annotations[key].(string); found {
			for item := range strings.SplitSeq(strings.ToLower(text), ",") {
				items = append(items, strings.TrimSpace(item))
			}
		}
		return items
	}
	events := list("helm.sh/hook")
	if events == nil {
		return nil, ""
	}
	hook = &kube.Hook{DeletePolicies: list("helm.sh/hook-delete-policy")}
	hook.Weight, _ = strconv.Atoi(nested.String(annotations, "helm.sh/hook-weight")) // 0 if it is no integer
	for _, event := range events {
		switch event {
		case "pre-install", "post-install", "pre-upgrade", "post-upgrade", "pre-delete", "post-delete":
			if !slices.Contains(hook.Events, event) {
				hook.Events = append(hook.Events, event)
			}
		case "pre-rollback", "post-rollback", "test", "test-success", "test-failure":
		default:
			unknown = strconv.Quote(event)
		}
	}
	return hook, unknown
}

// PatchedHook returns what a hook's annotations say once it has been patched.
func PatchedHook(before, after *kube.Manifest) (*kube.Hook, error) {
	was, _ := HookOf(before.Object)
	hook, _ := HookOf(after.Object)
	if hook == nil || !slices.Equal(hook.Events, was.Events) {
		return nil, errors.New("a patch cannot change a hook's events: exclude the hook, or set `hooks: false`")
	}
	hook.Events = before.Hook.Events
	return hook, nil
}

func runsOn(hook *kube.Hook, operation record.Operation) bool {
	return slices.ContainsFunc(hook.Events, func(event string) bool { return isFor(event, operation) })
}

func isFor(event string, operation record.Operation) bool {
	return strings.HasSuffix(event, string(operation))
}

// outlastsInstall reports whether a hook's object is there once the addon is installed.
func outlastsInstall(hook *kube.Hook) bool {
	return runsOn(hook, record.Install) && !slices.Contains(hook.DeletePolicies, "hook-succeeded")
}

// withEvents returns a copy of a hook that has the events which pick returns for its own, or nil if there are none.
func withEvents(m *kube.Manifest, pick func(event string) []string) *kube.Manifest {
	hook := *m.Hook
	hook.Events = nil
	for _, event := range m.Hook.Events {
		for _, picked := range pick(event) {
			if !slices.Contains(hook.Events, picked) {
				hook.Events = append(hook.Events, picked)
			}
		}
	}
	if m = new(*m); hook.Events == nil {
		return nil
	}
	m.Hook = &hook
	return m
}

var (
	separator = regexp.MustCompile(`(?m)^---`)
	testHook  = regexp.MustCompile(
		`(?m)(^\s+|[{,]\s*)["']?helm\.sh/hook["']?\s*:\s*["']?test(-success|-failure)?["']?\s*($|[}#])`)
)

// withoutTests blanks the documents that are test hooks. They never run, so they need not be valid.
func withoutTests(text string) string {
	if !strings.Contains(text, "helm.sh/hook") {
		return text
	}
	documents := separator.Split(text, -1)
	for i, document := range documents {
		var object struct {
			Metadata struct{ Annotations map[string]any }
		}
		// A ConfigMap may quote a hook, so the text alone decides only where it is no YAML.
		if testHook.MatchString(document) && (yaml.Unmarshal([]byte(document), &object) != nil ||
			strings.HasPrefix(fmt.Sprint(object.Metadata.Annotations["helm.sh/hook"]), "test")) {
			documents[i] = strings.Repeat("\n", strings.Count(document, "\n"))
		}
	}
	return strings.Join(documents, "---")
}

func unknownEvent(m *kube.Manifest, event string) string {
	return fmt.Sprintf("%s %s (%s) is left out, as Helm would: it is a hook for the unknown event %s",
		m.Object.GetKind(), m.Object.GetName(), m.Source, event)
}

// SortHooks deals with the hooks among objects that do not come from a chart. With run unset, those for an install or
// an upgrade stay ordinary objects, and the others are neither made nor removed.
func SortHooks(manifests []*kube.Manifest, run *bool) []*kube.Manifest {
	var warnings []string
	manifests = slices.DeleteFunc(manifests, func(m *kube.Manifest) bool {
		hook, unknown := HookOf(m.Object)
		switch {
		case hook == nil:
		case run == nil && (runsOn(hook, record.Install) || runsOn(hook, record.Upgrade) || unknown == `"crd-install"`):
		case run == nil:
			m.Lifecycle = upup.Ignore
			warnings = append(warnings,
				fmt.Sprintf("%s %s (%s) is a Helm hook for %q, so it is not created: set `hooks: true` in the entry "+
					"to run hooks as Helm does",
					m.Object.GetKind(), m.Object.GetName(), m.Source,
					nested.String(m.Object.Object, "metadata", "annotations", "helm.sh/hook")))
		case *run && unknown != "":
			warnings = append(warnings, unknownEvent(m, unknown))
			return true
		default:
			m.Hook = hook
			return !*run || len(hook.Events) == 0
		}
		return false
	})
	Warn(manifests, warnings)
	return manifests
}

// Warn puts warnings about a whole addon on the first of its objects that every plan shows them for.
func Warn(manifests []*kube.Manifest, warnings []string) {
	if len(manifests) > 0 {
		m := manifests[max(0, slices.IndexFunc(manifests, func(m *kube.Manifest) bool {
			return m.Hook == nil && m.Lifecycle != upup.Ignore
		}))]
		m.Warnings = append(m.Warnings, warnings...)
	}
}
