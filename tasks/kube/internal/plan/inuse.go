package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// keepConfigInUse keeps each ConfigMap and Secret that a pod of a staying workload will still use after the run, since
// that pod could not start again. Pods that a rollout replaces do not count: deletions wait for the rollout.
func keepConfigInUse(ctx context.Context, o *owners, staying, pruned []*Change) {
	workloads, configs := map[upup.Key]*Change{}, map[string]map[upup.Key]*Change{}
	for _, c := range staying {
		if c.Task.Hook == nil && kubeapi.PodOf(c.outcome()) != nil {
			workloads[c.Address], configs[c.Namespace] = c, map[upup.Key]*Change{}
		}
	}
	for _, c := range pruned {
		isConfig := c.Kind() == kubeapi.ConfigMapKind() || c.Kind() == kubeapi.SecretKind()
		if isConfig && c.removes() && configs[c.Namespace] != nil {
			configs[c.Namespace][c.Address] = c
		}
	}
	maps.DeleteFunc(configs, func(_ string, inNamespace map[upup.Key]*Change) bool { return len(inNamespace) == 0 })
	namespaces := slices.Collect(maps.Keys(configs))
	o.Each(len(namespaces), func(i int) {
		users, err := o.usersOf(ctx, namespaces[i], configs[namespaces[i]], workloads)
		for address, c := range configs[namespaces[i]] {
			if pods := slices.Compact(slices.Sorted(slices.Values(users[address]))); len(pods) > 0 {
				c.Step.Guards = append(c.Step.Guards, upup.Guard{Keep: true, Reason: fmt.Sprintf(
					"it is still used by %s, and a later run deletes it once no pod uses it", Abridge(pods))})
			} else if others := c.neededOutside(workloads); len(others) > 0 {
				c.Step.Guards = append(c.Step.Guards, upup.Guard{Keep: true, Reason: fmt.Sprintf(
					"the next pods of %s need it, and this run leaves that out", Abridge(others))})
			} else if kubeapi.IsDenied(err) {
				c.keepIfMaybeUsed(workloads)
			} else if err != nil {
				c.failCheck("whether pods still use it", err)
			}
		}
	})
}

// neededOutside returns the workloads outside the scope whose template needs a config, such as a CronJob between runs.
func (c *Change) neededOutside(workloads map[upup.Key]*Change) (users []string) {
	config := kubeapi.ConfigRef{Kind: c.Kind(), Name: c.Name}
	for address, w := range workloads {
		if w.Task.Outside && w.Exists && w.Namespace == c.Namespace && w.Kind() != kubeapi.JobKind() &&
			slices.ContainsFunc(w.refsTo(config), func(ref kubeapi.ConfigRef) bool { return !ref.Optional }) {
			users = append(users, string(address))
		}
	}
	slices.Sort(users)
	return users
}

// keepIfMaybeUsed asks for consent to delete a config if, going by the workloads alone, a pod may still use it.
func (c *Change) keepIfMaybeUsed(workloads map[upup.Key]*Change) {
	var users []string
	for address, w := range workloads {
		if w.Namespace == c.Namespace && w.mayGoOnUsing(kubeapi.ConfigRef{Kind: c.Kind(), Name: c.Name}) {
			users = append(users, string(address))
		}
	}
	if slices.Sort(users); len(users) > 0 {
		c.Step.Guards = append(c.Step.Guards, upup.Guard{
			Keep: true, Consent: upup.AllowDestructive,
			Reason: "pods of " + Abridge(users) + " may still use it, and your credentials are not allowed to " +
				"list pods or read their owners",
		})
	}
}

// usersOf returns, for each of a namespace's configs, the workloads' pods that go on using it.
func (o *owners) usersOf(
	ctx context.Context, namespace string, configs, workloads map[upup.Key]*Change,
) (users map[upup.Key][]string, err error) {
	var pods []*unstructured.Unstructured
	query := kubeapi.Query{
		Resource: kubeapi.Pods(), Namespace: namespace, Fields: "status.phase!=Succeeded,status.phase!=Failed",
	}
	_, err = o.Reader.List(ctx, query, func(pod *unstructured.Unstructured) { pods = append(pods, pod) })
	if err != nil {
		return nil, err
	}
	users = map[upup.Key][]string{}
	for _, pod := range pods {
		for _, ref := range kubeapi.ConfigRefs(nested.Map(pod.Object, "spec")) {
			address := kubeapi.Address(ref.Kind, namespace, ref.Name)
			if configs[address] == nil {
				continue
			}
			workload, err := o.workloadOf(ctx, pod, workloads)
			if err != nil {
				return users, err
			}
			if workload != nil && workload.goesOnUsing(pod.GetName(), ref) {
				users[address] = append(users[address], string(kubeapi.AddressOf(pod)))
			}
		}
	}
	return users, nil
}

// workloadOf returns the one of the workloads that is the pod or controls it, perhaps through a ReplicaSet or a Job.
func (o *owners) workloadOf(
	ctx context.Context, object *unstructured.Unstructured, workloads map[upup.Key]*Change,
) (workload *Change, err error) {
	workload = workloads[kubeapi.AddressOf(object)]
	for depth := 0; workload == nil && object != nil && depth < deepestOwner; depth++ {
		ref := metav1.GetControllerOfNoCopy(object)
		if ref == nil {
			break
		}
		if workload = workloads[kubeapi.Address(kindOfOwner(*ref), object.GetNamespace(), ref.Name)]; workload == nil {
			object, err = o.find(ctx, object.GetNamespace(), *ref)
		}
	}
	return workload, err
}

// outcome returns the object as it will be after the run.
func (c *Change) outcome() *unstructured.Unstructured {
	if c.Writes() {
		return cmp.Or(c.result, c.Want)
	}
	return cmp.Or(c.Live, c.Want)
}

// refsTo returns the references to a config in a workload's template, as that will be after the run.
func (c *Change) refsTo(config kubeapi.ConfigRef) []kubeapi.ConfigRef {
	return slices.DeleteFunc(kubeapi.ConfigRefs(nested.Map(kubeapi.PodOf(c.outcome()), "spec")),
		func(ref kubeapi.ConfigRef) bool { return ref.Kind != config.Kind || ref.Name != config.Name })
}

// mayGoOnUsing is goesOnUsing for pods that cannot be seen, and so may come from any earlier template.
func (c *Change) mayGoOnUsing(config kubeapi.ConfigRef) bool {
	neverChanges := c.Kind() == kubeapi.JobKind() || c.Kind().String() == "Pod"
	lastToRoll := fmt.Sprintf("%s-%d", c.Name, ordinalsOf(c.outcome()).start)
	return c.goesOnUsing(lastToRoll, config) && (!neverChanges || len(c.refsTo(config)) > 0)
}

// goesOnUsing reports whether one of a workload's pods, or its successor, still needs a config after the run.
func (c *Change) goesOnUsing(pod string, used kubeapi.ConfigRef) bool {
	if stated := c.refsTo(used); len(stated) > 0 { // Removing an optional one from the spec is a way to turn it off.
		return slices.ContainsFunc(stated, func(ref kubeapi.ConfigRef) bool { return !ref.Optional })
	}
	if c.Writes() && c.Step.Action != upup.Update {
		return false
	}
	spec := nested.Map(c.outcome().Object, "spec")
	switch c.Kind().String() {
	case "Deployment.apps":
		return spec["paused"] == true
	case "DaemonSet.apps", "StatefulSet.apps":
		partition, _ := nested.Value(spec, "updateStrategy", "rollingUpdate", "partition").(int64)
		n, numbered := ordinalIn(pod, c.Name)
		return nested.String(spec, "updateStrategy", "type") == "OnDelete" ||
			partition > 0 && numbered && n < ordinalsOf(c.outcome()).start+partition
	}
	return true // No other kind replaces its running pods.
}
