package release

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube"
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

func runsOn(hook *kube.Hook, occasion string) bool {
	return slices.ContainsFunc(hook.Events, func(event string) bool { return strings.HasSuffix(event, occasion) })
}

// outlastsInstall reports whether a hook's object is there once the addon is installed.
func outlastsInstall(hook *kube.Hook) bool {
	return runsOn(hook, "install") && !slices.Contains(hook.DeletePolicies, "hook-succeeded")
}

// onlyForUpgrades takes an object that was rendered as for an upgrade. It reports whether that is a hook for upgrades
// which the earlier objects lack, and leaves it only those events.
func onlyForUpgrades(m *kube.Manifest, earlier []*kube.Manifest) bool {
	if m.Hook == nil || slices.ContainsFunc(earlier, func(other *kube.Manifest) bool {
		return other.Hook != nil && runsOn(other.Hook, "upgrade") && addressOf(other) == addressOf(m)
	}) {
		return false
	}
	m.Hook.Events = slices.DeleteFunc(m.Hook.Events, func(event string) bool {
		return !strings.HasSuffix(event, "upgrade")
	})
	return true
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
		case run == nil && (runsOn(hook, "install") || runsOn(hook, "upgrade") || unknown == `"crd-install"`):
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
