package addon

import (
	"net/netip"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Account is a ServiceAccount, to which roles can be bound.
type Account struct {
	set  *Set
	name string
}

// Account adds a ServiceAccount that may do nothing yet.
func (s *Set) Account(name string) Account {
	s.Add("v1", &corev1.ServiceAccount{ObjectMeta: s.Meta(name)})
	return Account{s, name}
}

// Allow adds a role with these rules, and binds the account to it. With no namespace, it holds in all of them.
func (a Account) Allow(namespace, role string, rules ...rbacv1.PolicyRule) (added *Object) {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: role}
	if namespace == "" {
		added = a.set.Add(rbacv1.SchemeGroupVersion.String(), &rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules})
	} else {
		added = a.set.Add(rbacv1.SchemeGroupVersion.String(), &rbacv1.Role{ObjectMeta: meta, Rules: rules})
	}
	a.Bind(namespace, role, role)
	return added
}

// Bind adds a binding of the account to a Role in that namespace or, with no namespace, to a ClusterRole.
func (a Account) Bind(namespace, binding, role string) {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: binding}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: a.set.overrides.Namespace, Name: a.name}}
	ref := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role}
	if namespace == "" {
		a.set.Add(rbacv1.SchemeGroupVersion.String(), &rbacv1.ClusterRoleBinding{
			ObjectMeta: meta, Subjects: subjects, RoleRef: ref,
		})
		return
	}
	ref.Kind = "Role"
	a.set.Add(rbacv1.SchemeGroupVersion.String(), &rbacv1.RoleBinding{
		ObjectMeta: meta, Subjects: subjects, RoleRef: ref,
	})
}

// Rule allows some verbs on a resource: on the objects of these names or, with none, on all.
func Rule(group, resource string, names []string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource},
		ResourceNames: names, Verbs: verbs}
}

// Watch is the rule that an informer needs for these resources.
func Watch(group string, resources ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: []string{"list", "watch"}}
}

// Read is [Watch], and lets single objects be fetched too.
func Read(group string, resources ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: []string{"get", "list", "watch"}}
}

// ConfigMap adds a ConfigMap.
func (s *Set) ConfigMap(name string, data map[string]string) *Object {
	return s.Add("v1", &corev1.ConfigMap{ObjectMeta: s.Meta(name), Data: data})
}

// Service adds a Service in front of the set's pods.
func (s *Set) Service(name string, spec corev1.ServiceSpec) *Object {
	spec.Selector = Selector(s.app).MatchLabels
	return s.Add("v1", &corev1.Service{ObjectMeta: s.Meta(name), Spec: spec})
}

// ServicePort leads from a Service's port to a container's, under the same name.
func ServicePort(port int32, target corev1.ContainerPort) corev1.ServicePort {
	return corev1.ServicePort{Name: target.Name, Protocol: target.Protocol, Port: port,
		TargetPort: intstr.FromInt32(target.ContainerPort)}
}

// At offers a container's ports, under the same numbers, at an address. With none, the server picks one.
func At(address netip.Addr, ports ...corev1.ContainerPort) corev1.ServiceSpec {
	var spec corev1.ServiceSpec
	if address.IsValid() {
		spec.ClusterIP = address.String()
	}
	for _, port := range ports {
		spec.Ports = append(spec.Ports, ServicePort(port.ContainerPort, port))
	}
	return spec
}

// Deployment adds a Deployment. With no replicas, their number is left to someone else.
func (s *Set) Deployment(name string, replicas int32, strategy appsv1.DeploymentStrategy, pod corev1.PodSpec) *Object {
	spec := appsv1.DeploymentSpec{Selector: Selector(s.app), Strategy: strategy, Template: s.Template(pod)}
	if replicas > 0 {
		spec.Replicas = &replicas
	}
	return s.Add("apps/v1", &appsv1.Deployment{ObjectMeta: s.Meta(name), Spec: spec})
}

// Surge is a rollout that stops an old pod only when a new one is ready, so that a bad change takes nothing down.
func Surge() appsv1.DeploymentStrategy {
	return appsv1.DeploymentStrategy{
		Type: appsv1.RollingUpdateDeploymentStrategyType,
		RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(0)),
			MaxSurge: new(intstr.FromString("25%"))},
	}
}

// Budget adds a PodDisruptionBudget that lets the pods be evicted one at a time, so that even a single pod blocks no
// drain.
func (s *Set) Budget(name string) {
	s.Add("policy/v1", &policyv1.PodDisruptionBudget{ObjectMeta: s.Meta(name), Spec: policyv1.PodDisruptionBudgetSpec{
		Selector:                   Selector(s.app),
		MaxUnavailable:             new(intstr.FromInt32(1)),
		UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
	}})
}
