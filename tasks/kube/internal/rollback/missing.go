package rollback

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

const (
	keepSecrets = "To roll back the rest and keep the live values, add --lifecycle-overrides Secret=Ignore"
	applySpec   = "Apply the spec of that revision instead"
)

// keepLiveSecrets leaves the Secrets of a revision of format 1 as they are. It returns the addons that keep their live
// sensitive values where the revision's cannot be had, which are those and the ones whose Secrets the user ignores.
func (n *Notes) keepLiveSecrets(tasks []*plan.Task) map[string]bool {
	keepLive := map[string]bool{}
	for _, task := range tasks {
		missing := n.missing[task.Addon]
		if !n.cluster.Rollback || !n.cluster.Scope.Covers(task.Addon) {
			continue
		}
		keepLive[task.Addon] = missing.Format1 || n.cluster.IgnoresSecrets
		if !isSecret(task) || !missing.Format1 || task.Meta.Lifecycle == upup.Ignore {
			continue
		}
		if n.leave(task); len(n.changesOf(task)) > 0 {
			n.Unrestored = append(n.Unrestored, fmt.Sprintf("%s has changed since, and stays as it is: %s. %s",
				addressOf(task), missing.Reason, applySpec))
		}
	}
	return keepLive
}

// fill gives the values that a task lacks those of its live object, which may be nil. That is right if they have not
// changed since, or if the live ones are to be kept.
func (n *Notes) fill(task *plan.Task, live *unstructured.Unstructured, keepLive bool) {
	missing, address := n.missing[task.Addon], task.Meta.Key
	changed := n.changesOf(task)
	if live != nil {
		address = kubeapi.AddressOf(live)
	}
	cannot := func(problem, remedy string) {
		why := fmt.Sprintf("%s, and the revision's sensitive values are not available: %s", problem, missing.Reason)
		if n.leave(task, why); n.cluster.Rollback {
			n.object(task.Addon, fmt.Sprintf("%s: %s. %s", address, why, remedy))
		}
	}
	switch gone := live == nil || kubeapi.IsTerminating(live); {
	case gone && isSecret(task):
		cannot("it is gone", keepSecrets)
		return
	case gone:
		cannot("it is gone", applySpec)
		return
	case !keepLive && len(changed) > 0:
		cannot("it has changed since", keepSecrets)
		return
	case !keepLive && missing.Unknown:
		cannot("a run that the history does not show may have changed it", keepSecrets)
		return
	}
	for _, hole := range task.Redacted {
		// Several items of a list can have the same name, and then only their order tells them apart.
		values := nested.All(live.Object, hole)
		if len(values) != len(nested.All(task.Object.Object, hole)) {
			cannot(fmt.Sprintf("it no longer has the value at %s", hole), applySpec)
			return
		}
		nested.Fill(task.Object.Object, hole, values)
	}
	if len(changed) > 0 { // A list that is kept whole may have gained sensitive fields.
		for _, path := range redact.Stored(live) {
			if len(nested.All(task.Object.Object, path)) > 0 && !slices.Contains(task.StoredSensitive, path) {
				task.StoredSensitive = append(slices.Clone(task.StoredSensitive), path)
			}
		}
		slices.Sort(task.StoredSensitive)
	}
	if slices.ContainsFunc(changed, func(path string) bool {
		return namesChecksum(path) && !strings.Contains(path, redact.SecretsAnnotation)
	}) {
		task.Warnings = append(task.Warnings,
			"it keeps its live checksum, since the values behind it are not rolled back")
	}
	if changed = slices.DeleteFunc(slices.Clone(changed), namesChecksum); len(changed) > 0 {
		n.Unrestored = append(n.Unrestored, fmt.Sprintf(
			"%s keeps its live sensitive values, which have changed since: %s. %s", address, missing.Reason, applySpec))
	}
	n.adjust(task)
}

// changesOf returns the paths of the sensitive fields that later runs have changed in a task's object.
func (n *Notes) changesOf(task *plan.Task) []string {
	changed := n.missing[task.Addon].Changed
	return slices.Concat(changed[addressOf(task)], changed[task.Meta.Key]) // Its kind may have no namespaces.
}

func isSecret(task *plan.Task) bool { return kubeapi.KindOf(task.Object) == kubeapi.SecretKind() }

// addressOf returns the address of a task's object, provided that its kind has namespaces.
func addressOf(task *plan.Task) upup.Key {
	namespace := cmp.Or(task.Object.GetNamespace(), task.DefaultNamespace, "default")
	return kubeapi.Address(kubeapi.KindOf(task.Object), namespace, task.Object.GetName())
}
