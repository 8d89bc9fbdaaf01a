package controller

import (
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/model/internal/addons/addon"
	"github.com/clusterctl/clusterctl/model/internal/kinds"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// needs is what the tasks call for, anywhere in the cluster.
type needs struct {
	read, written, created map[schema.GroupKind]bool
	// plurals holds what the spec's CRDs call their kinds.
	plurals map[schema.GroupKind]string
	// bound holds the names of the roles that the spec's bindings refer to.
	bound map[string]bool
}

func rbacKind(name string) schema.GroupKind {
	return schema.GroupKind{Group: rbacv1.GroupName, Kind: name}
}

// ownKinds lists the kinds of the addon's own objects, which it watches and never writes.
func ownKinds(namespace string) []schema.GroupKind {
	own := []schema.GroupKind{
		{Kind: "ServiceAccount"}, {Group: "apps", Kind: "Deployment"}, {Group: "policy", Kind: "PodDisruptionBudget"},
		rbacKind("ClusterRole"), rbacKind("ClusterRoleBinding"), rbacKind("Role"), rbacKind("RoleBinding"),
	}
	if namespace != metav1.NamespaceSystem {
		own = append(own, kubeapi.NamespaceKind())
	}
	return own
}

func (n needs) add(task upup.Task) {
	for _, query := range kube.QueriesOf(task) {
		n.read[query.GroupKind()] = true
	}
	object := kube.ObjectOf(task)
	if object == nil {
		return
	}
	kind, content := kubeapi.KindOf(object), object.Object
	n.read[kind] = true
	if own, ok := task.(tasks.Task); ok && kube.IsKept(task) && len(own.Secrets()) > 0 {
		n.read[kubeapi.SecretKind()] = true // Revisions keep sensitive values in Secrets outside kube-system.
	}
	if defined, isCRD := kinds.DefinedBy(object); isCRD {
		n.plurals[defined] = nested.String(content, "spec", "names", "plural")
	}
	if !kube.IsKept(task) {
		return
	}
	// Those would come back empty, or run again.
	if n.written[kind] = true; !kubeapi.HoldsData(kind) && kind != kubeapi.JobKind() {
		n.created[kind] = true
	}
	if kind == rbacKind("RoleBinding") || kind == rbacKind("ClusterRoleBinding") {
		n.bound[nested.String(content, "roleRef", "name")] = true
	}
}

func clusterRules(all []upup.Task, namespace string) []rbacv1.PolicyRule {
	n := needs{
		read: map[schema.GroupKind]bool{}, written: map[schema.GroupKind]bool{}, created: map[schema.GroupKind]bool{},
		plurals: map[schema.GroupKind]string{}, bound: map[string]bool{},
	}
	for _, kind := range ownKinds(namespace) {
		n.read[kind] = true
	}
	for _, task := range all {
		n.add(task)
	}
	rules := slices.Concat(n.rules(n.read, "get", "list", "watch"), n.rules(n.written, "patch", "update"),
		n.rules(n.created, "create"), []rbacv1.PolicyRule{
			// Its UID tells the cluster from others.
			addon.Rule("", "namespaces", []string{metav1.NamespaceSystem}, "get"),
			addon.Rule("", "events", nil, "create", "patch"),
			addon.Watch("", "pods"), // They say why a workload is not ready.
		})
	// Without these, the API server lets nobody hand out a right that they do not have.
	for _, kind := range []schema.GroupKind{rbacKind("ClusterRole"), rbacKind("Role")} {
		if n.written[kind] {
			rules = append(rules, addon.Rule(kind.Group, kinds.Plurals(kind)[0], nil, "escalate"))
		}
		if len(n.bound) > 0 {
			rules = append(rules, addon.Rule(kind.Group, kinds.Plurals(kind)[0],
				slices.Sorted(maps.Keys(n.bound)), "bind"))
		}
	}
	if n.read[kubeapi.ClaimKind()] { // Its class says whether an unbound claim is ready.
		rules = append(rules, addon.Watch("storage.k8s.io", "storageclasses"))
	}
	isCustom := func(kind schema.GroupKind) bool { return !kinds.IsBuiltIn(kind) }
	if slices.ContainsFunc(slices.Collect(maps.Keys(n.read)), isCustom) {
		// A schema says which nulls are stored.
		rules = append(rules, addon.Rule(kubeapi.CRDs().Group, kubeapi.CRDs().Plural, nil, "get"))
	}
	return rules
}

// rules allows the verbs on some kinds, with a rule for each group.
func (n needs) rules(on map[schema.GroupKind]bool, verbs ...string) (rules []rbacv1.PolicyRule) {
	resources := map[string][]string{}
	for kind := range on {
		plurals := kinds.Plurals(kind)
		if plural := n.plurals[kind]; plural != "" {
			plurals = []string{plural}
		}
		resources[kind.Group] = append(resources[kind.Group], plurals...)
	}
	for _, group := range slices.Sorted(maps.Keys(resources)) {
		slices.Sort(resources[group])
		rules = append(rules, rbacv1.PolicyRule{
			APIGroups: []string{group}, Resources: slices.Compact(resources[group]), Verbs: verbs,
		})
	}
	return rules
}

// systemRules reach what clusterctl itself keeps in kube-system. RBAC can limit a creation to names only if it is an
// apply.
func systemRules() []rbacv1.PolicyRule {
	leases := kubeapi.Leases()
	return []rbacv1.PolicyRule{
		addon.Read("", "secrets"),
		addon.Rule("", "configmaps", []string{"clusterctl-controller", "clusterctl-inventory"}, "get", "list", "watch",
			"create", "patch", "update"),
		addon.Rule(leases.Group, leases.Plural, nil, "create"),
		addon.Rule(leases.Group, leases.Plural, []string{"clusterctl", "clusterctl-controller"}, "get", "list", "watch",
			"update", "delete"),
	}
}
