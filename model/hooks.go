package model

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// sequenceHooks turns each hook into one task for each of its events, and puts those around their addon's objects in
// Helm's order. Which of them run, only the target can tell.
func sequenceHooks(manifests []*kube.Manifest) []*kube.Manifest {
	hooks, objects := map[string][]*kube.Manifest{}, map[string][]*kube.Manifest{}
	for _, m := range manifests {
		if m.Hook != nil {
			hooks[m.Addon] = append(hooks[m.Addon], m)
		}
	}
	if len(hooks) == 0 {
		return manifests
	}
	manifests = slices.DeleteFunc(manifests, func(m *kube.Manifest) bool { return m.Hook != nil })
	for _, m := range manifests {
		if m.Lifecycle != upup.Ignore {
			objects[m.Addon] = append(objects[m.Addon], m)
		}
	}
	for _, addon := range slices.Sorted(maps.Keys(hooks)) {
		manifests = append(manifests, surround(objects[addon], hooks[addon])...)
	}
	return manifests
}

// surround returns the tasks of one addon's hooks, and makes its objects wait for them.
func surround(objects, hooks []*kube.Manifest) (tasks []*kube.Manifest) {
	// Namespaces come before all hooks. So does an object that is a hook as well, which is then just an object.
	var first, crds, rest []*kube.Manifest
	for _, m := range objects {
		key, kind, before := m.Meta().Key, kubeapi.KindOf(m.Object), len(hooks)
		hooks = slices.DeleteFunc(hooks, func(hook *kube.Manifest) bool {
			return kubeapi.AddressOf(hook.Object) == key
		})
		switch {
		case kind == kubeapi.NamespaceKind() || len(hooks) < before, kind == kubeapi.CRDKind() && definesAny(m, hooks):
			first = append(first, m)
		case kind == kubeapi.CRDKind():
			crds = append(crds, m)
		default:
			rest = append(rest, m)
		}
	}
	slices.SortStableFunc(hooks, func(a, b *kube.Manifest) int {
		return cmp.Or(cmp.Compare(a.Hook.Weight, b.Hook.Weight), cmp.Compare(a.Object.GetName(), b.Object.GetName()),
			cmp.Compare(kindRank(a), kindRank(b)))
	})
	add := func(event string, awaited, waiters []*kube.Manifest) {
		// With wait: false, a post- hook waits only for what other objects cannot be written without.
		var written, ready []*kube.Manifest
		for _, m := range awaited {
			if kind := kubeapi.KindOf(m.Object); m.NoWait && kind != kubeapi.NamespaceKind() &&
				kind != kubeapi.CRDKind() {
				written = append(written, m)
			} else {
				ready = append(ready, m)
			}
		}
		chain := chainOf(hooks, event, keysOf(ready))
		if tasks = append(tasks, chain...); len(chain) == 0 {
			return
		}
		chain[0].After = slices.Concat(chain[0].After, keysOf(written))
		for _, m := range waiters {
			m.Needs = append(slices.Clip(m.Needs), chain[len(chain)-1].Meta().Key)
		}
		if strings.HasPrefix(event, "post-") && len(awaited) > 0 {
			registerLast(rest)
		}
	}
	add("pre-install", slices.Concat(first, crds), rest)
	if len(crds) == 0 { // An upgrade hook may need what an install hook has left, and that may have to be made again.
		first = append(first, lastOf(tasks, "pre-install")...)
	}
	add("pre-upgrade", first, slices.Concat(crds, rest))
	add("post-install", slices.Concat(objects, lastOf(tasks, "pre-install")), nil)
	add("post-upgrade", slices.Concat(objects, lastOf(tasks, "pre-upgrade")), nil)
	add("pre-delete", nil, nil)
	add("post-delete", nil, nil)
	return tasks
}

// chainOf returns the tasks of one event. Each needs the one before it.
func chainOf(hooks []*kube.Manifest, event string, needs []upup.Key) (chain []*kube.Manifest) {
	for _, hook := range hooks {
		if slices.Contains(hook.Hook.Events, event) {
			task := *hook
			task.Hook = &kube.Hook{Events: []string{event}, Weight: hook.Hook.Weight,
				DeletePolicies: hook.Hook.DeletePolicies}
			task.Needs, task.RestartOn, task.NoWait = slices.Concat(hook.Needs, needs), nil, false
			hook.Warnings = nil // once is enough
			chain, needs = append(chain, &task), []upup.Key{task.Meta().Key}
		}
	}
	return chain
}

func lastOf(tasks []*kube.Manifest, event string) []*kube.Manifest {
	for _, task := range slices.Backward(tasks) {
		if task.Hook.Events[0] == event {
			return []*kube.Manifest{task}
		}
	}
	return nil
}

// registerLast puts a webhook that has no CA after its addon's other objects. It cannot admit them, since the hook
// that gives it one waits for them.
func registerLast(objects []*kube.Manifest) {
	lacksCA := func(m *kube.Manifest) bool {
		return kubeapi.IsWebhookConfiguration(kubeapi.KindOf(m.Object)) &&
			slices.ContainsFunc(nested.List(m.Object.Object, "webhooks"), func(webhook any) bool {
				return nested.String(nested.AsMap(webhook), "clientConfig", "caBundle") == ""
			})
	}
	others := keysOf(slices.DeleteFunc(slices.Clone(objects), lacksCA))
	for _, m := range objects {
		if lacksCA(m) {
			m.After = slices.Concat(m.After, others)
		}
	}
}

func definesAny(crd *kube.Manifest, objects []*kube.Manifest) bool {
	kind := kubeapi.KindDefinedBy(crd.Object.Object)
	return slices.ContainsFunc(objects, func(m *kube.Manifest) bool { return kubeapi.KindOf(m.Object) == kind })
}

// kindRank orders hooks of one weight and name: what a pod may need, as Helm lists it, comes before what runs.
func kindRank(m *kube.Manifest) int {
	order := []string{
		"PriorityClass", "Namespace", "NetworkPolicy", "ResourceQuota", "LimitRange", "PodDisruptionBudget",
		"ServiceAccount", "Secret", "ConfigMap", "StorageClass", "PersistentVolume", "PersistentVolumeClaim",
		"CustomResourceDefinition", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "Service", "DaemonSet",
		"Pod", "ReplicaSet", "Deployment", "StatefulSet", "Job", "CronJob",
	}
	if rank := slices.Index(order, m.Object.GetKind()); rank >= 0 {
		return rank
	}
	return len(order)
}

func keysOf(manifests []*kube.Manifest) []upup.Key {
	keys := make([]upup.Key, len(manifests))
	for i, m := range manifests {
		keys[i] = m.Meta().Key
	}
	return keys
}
