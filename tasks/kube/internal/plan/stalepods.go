package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// warnOfStalePods says where a ConfigMap or Secret changes under pods that read it only when they start, and that
// nothing will restart.
func warnOfStalePods(changes []*Change) {
	configs := map[upup.Key]*Change{}
	for _, c := range changes {
		isConfig := c.Kind() == kubeapi.ConfigMapKind() || c.Kind() == kubeapi.SecretKind()
		if isConfig && c.Writes() && c.Live != nil && c.Task.Hook == nil {
			configs[c.Address] = c
		}
	}
	for _, workload := range changes {
		if len(configs) == 0 || !workload.keepsItsPods() {
			continue
		}
		warned, pod := map[*Change]bool{}, kubeapi.PodSpec(workload.outcome().Object)
		for _, ref := range kubeapi.ConfigRefs(pod) {
			config := configs[kubeapi.Address(ref.Kind, workload.Namespace, ref.Name)]
			if config != nil && !warned[config] && readsOnce(pod, ref) && config.changesKeys(ref.Keys) {
				warned[config], config.Step.Warnings = true, append(config.Step.Warnings, fmt.Sprintf(
					"the pods of %s read it only when they start, and nothing restarts them: %s", workload.Address,
					workload.howToRestart(config)))
			}
		}
	}
}

// keepsItsPods reports whether this is a workload with running pods that neither the plan nor Reloader restarts.
func (c *Change) keepsItsPods() bool {
	if !c.Exists || c.Task.Hook != nil || c.Kind().Group != "apps" || c.Writes() && c.Step.Restarts > 0 {
		return false
	}
	object := c.outcome()
	return ssa.Replicas(object) != int64(0) &&
		!slices.ContainsFunc(slices.Collect(maps.Keys(object.GetAnnotations())), func(key string) bool {
			return strings.Contains(key, "reloader.stakater.com/")
		})
}

func (c *Change) howToRestart(config *Change) string {
	switch {
	case !slices.Contains(c.Task.RestartOn, config.Task.Meta.Key):
		return fmt.Sprintf("set restartOnChange on the addon %s, or restart them yourself", c.Task.Addon)
	case c.Ignored():
		return fmt.Sprintf("restartOnChange restarts them in the next run that includes the addon %s", c.Task.Addon)
	}
	return "the workload's update strategy keeps restartOnChange from restarting them, so delete the pods yourself"
}

// readsOnce reports whether a reference is to variables, or to a volume of which a container mounts a subPath. The
// kubelet keeps all other files up to date.
func readsOnce(pod map[string]any, ref kubeapi.ConfigRef) bool {
	if !ref.Read || !strings.HasPrefix(string(ref.Field), "/volumes/") {
		return ref.Read
	}
	mounts := slices.Concat(nested.All(pod, "/containers/*/volumeMounts/*"),
		nested.All(pod, "/initContainers/*/volumeMounts/*"))
	return slices.ContainsFunc(mounts, func(item any) bool {
		mount := nested.AsMap(item)
		volume := nested.Item(nested.List(pod, "volumes"), "name", nested.String(mount, "name"))
		return cmp.Or(nested.String(mount, "subPath"), nested.String(mount, "subPathExpr")) != "" &&
			slices.ContainsFunc(kubeapi.ConfigRefs(map[string]any{"volumes": []any{volume}}),
				func(r kubeapi.ConfigRef) bool {
					return r.Kind == ref.Kind && r.Name == ref.Name
				})
	})
}

// changesKeys reports whether a ConfigMap or Secret gets another value for one of the keys or, without any, for some.
func (c *Change) changesKeys(keys []string) bool {
	data := func(object *unstructured.Unstructured) map[string]any {
		all := map[string]any{}
		maps.Copy(all, nested.Map(object.Object, "data"))
		maps.Copy(all, nested.Map(object.Object, "binaryData"))
		maps.DeleteFunc(all, func(key string, _ any) bool { return len(keys) > 0 && !slices.Contains(keys, key) })
		return all
	}
	return !maps.EqualFunc(data(c.Live), data(c.outcome()), func(a, b any) bool {
		return fmt.Sprint(a) == fmt.Sprint(b)
	})
}
