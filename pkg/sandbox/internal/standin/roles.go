package standin

import (
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
)

var clusterRoles = rbacv1.SchemeGroupVersion.WithResource("clusterroles")

// reconcileRole passes over the server's own roles, which [Cluster.Control] has dealt with, and over those that no
// selector can match.
func (c *Cluster) reconcileRole(ctx context.Context, role *unstructured.Unstructured) error {
	_, aggregates := role.Object["aggregationRule"]
	if role.GetLabels()["kubernetes.io/bootstrapping"] != "" || !aggregates && len(role.GetLabels()) == 0 {
		return nil
	}
	return c.aggregateRoles(ctx)
}

// aggregateRoles fills the rules of every ClusterRole that has an aggregationRule.
func (c *Cluster) aggregateRoles(ctx context.Context) error {
	var list rbacv1.ClusterRoleList
	if err := c.get(ctx, "/apis/rbac.authorization.k8s.io/v1/clusterroles", &list); err != nil {
		return err
	}
	for _, role := range list.Items {
		if role.AggregationRule == nil {
			continue
		}
		rules := rulesOf(role, list.Items, map[string]bool{})
		if equality.Semantic.DeepEqual(rules, role.Rules) {
			continue
		}
		seen := &unstructured.Unstructured{}
		seen.SetName(role.Name)
		seen.SetResourceVersion(role.ResourceVersion)
		if err := c.patch(ctx, clusterRoles, seen, fields{"rules": rules}); err != nil {
			return err
		}
	}
	return nil
}

// rulesOf follows aggregation all the way down: admin takes in edit, which takes in view.
func rulesOf(role rbacv1.ClusterRole, all []rbacv1.ClusterRole, visited map[string]bool) []rbacv1.PolicyRule {
	visited[role.Name] = true
	if role.AggregationRule == nil {
		return role.Rules
	}
	var rules []rbacv1.PolicyRule
	for _, other := range all {
		if !visited[other.Name] && slices.ContainsFunc(role.AggregationRule.ClusterRoleSelectors,
			func(s metav1.LabelSelector) bool {
				selector, err := metav1.LabelSelectorAsSelector(&s)
				return err == nil && selector.Matches(labels.Set(other.Labels))
			}) {
			rules = append(rules, rulesOf(other, all, visited)...)
		}
	}
	return rules
}
