package review

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// grant is one thing that an object allows, such as "writes" and "secrets".
type grant struct {
	verb, object string
	// dangerous marks what amounts to control of a node or of the cluster. It is never left out of a list.
	dangerous bool
	// group is a resource's API group. It tells grants apart, and is too long to be shown.
	group string
}

func danger(verb, object string) grant { return grant{verb: verb, object: object, dangerous: true} }

// Access says what cluster-wide or privileged access an object gives that it did not before, or nothing.
func Access(before, after map[string]any) string {
	gained := grantsOf(after)
	if len(gained) == 0 {
		return ""
	}
	had := map[grant]bool{}
	for _, g := range grantsOf(before) {
		had[g] = true
	}
	var verbs []string
	dangerous, others := map[string][]string{}, map[string][]string{}
	for _, g := range gained {
		if had[g] {
			continue
		}
		if had[g] = true; dangerous[g.verb] == nil && others[g.verb] == nil {
			verbs = append(verbs, g.verb)
		}
		into := others
		if g.dangerous {
			into = dangerous
		}
		if !slices.Contains(into[g.verb], g.object) { // Several API groups may have it.
			into[g.verb] = append(into[g.verb], g.object)
		}
	}
	for i, verb := range verbs {
		objects, listed := slices.Concat(dangerous[verb], others[verb]), max(len(dangerous[verb]), 3)
		if len(objects) == listed+1 {
			listed++ // One name takes no more room than its count.
		}
		verbs[i] = verb + " " + printable.List(objects, listed)
	}
	return strings.Join(verbs, "; ")
}

func grantsOf(object map[string]any) (grants []grant) {
	kind, labels := kubeapi.KindOf(&unstructured.Unstructured{Object: object}), nested.Map(object, "metadata", "labels")
	switch strings.TrimSuffix(kind.String(), ".rbac.authorization.k8s.io") {
	case "ClusterRole":
		for _, label := range slices.Sorted(maps.Keys(labels)) {
			if role, found := strings.CutPrefix(label, "rbac.authorization.k8s.io/aggregate-to-"); found &&
				labels[label] == "true" {
				grants = append(grants, danger("extends the role", role))
			}
		}
		if object["aggregationRule"] != nil {
			grants = append(grants, danger("takes the rules of", "other roles"))
		}
		return append(grants, ruleGrants(object)...)
	case "Role": // Secrets and exec within one namespace are everyday needs
		return slices.DeleteFunc(ruleGrants(object), func(g grant) bool {
			return g.object != "everything" && !escalates(g.verb)
		})
	case "ClusterRoleBinding", "RoleBinding":
		return bindingGrants(object, kind.Kind == "ClusterRoleBinding")
	case "MutatingWebhookConfiguration.admissionregistration.k8s.io":
		return webhookGrants(object, "can change")
	case "ValidatingWebhookConfiguration.admissionregistration.k8s.io":
		return webhookGrants(object, "can reject")
	case "APIService.apiregistration.k8s.io":
		return []grant{danger("serves the API", nested.String(object, "metadata", "name"))}
	case "Namespace":
		if labels["pod-security.kubernetes.io/enforce"] == "privileged" {
			return []grant{danger("admits", "privileged pods")}
		}
	case "Pod":
		return podGrants(nested.Map(object, "spec"))
	}
	return podGrants(kubeapi.PodSpec(object))
}

func escalates(verb string) bool {
	return slices.Contains([]string{"may bind", "may escalate", "may impersonate"}, verb)
}

func ruleGrants(role map[string]any) (grants []grant) {
	for _, rule := range nested.Maps(role, "rules") {
		var verbs []string
		for _, verb := range texts(rule["verbs"]) {
			verbs = append(verbs, cmp.Or(map[string]string{
				"*": "may do anything to", "get": "reads", "list": "reads", "watch": "reads",
				"create": "writes", "update": "writes", "patch": "writes", "delete": "deletes",
				"deletecollection": "deletes",
			}[verb], "may "+verb))
		}
		names := strings.Join(texts(rule["resourceNames"]), "|")
		for _, verb := range slices.Compact(slices.Sorted(slices.Values(verbs))) {
			for _, g := range grantsOn(rule, verb) {
				if names != "" {
					g.object += " named " + names
				}
				grants = append(grants, g)
			}
		}
	}
	return grants
}

// leadsFurther reports whether a grant on a resource is a way to more access.
func (g grant) leadsFurther() bool {
	return escalates(g.verb) || slices.Contains([]string{"everything", "*", "secrets", "nodes/proxy", "pods/exec",
		"pods/attach", "serviceaccounts/token"}, g.object) ||
		g.verb != "reads" && (g.object == "pods" || g.group == "rbac.authorization.k8s.io" ||
			g.group == "admissionregistration.k8s.io")
}

// grantsOn returns a grant for each resource of an RBAC or admission rule.
func grantsOn(rule map[string]any, verb string) (grants []grant) {
	for _, group := range texts(rule["apiGroups"]) {
		for _, resource := range texts(rule["resources"]) {
			g := grant{verb: verb, object: resource, group: group}
			if all := resource == "*" || resource == "*/*"; all && group == "*" {
				g.object = "everything"
			} else if all && group != "" {
				g.object = "*." + group
			}
			g.dangerous = g.leadsFurther()
			grants = append(grants, g)
		}
	}
	for _, url := range texts(rule["nonResourceURLs"]) {
		grants = append(grants, grant{verb: verb, object: url})
	}
	return grants
}

func bindingGrants(binding map[string]any, clusterWide bool) (grants []grant) {
	role := nested.String(binding, "roleRef", "name")
	powerful := nested.String(binding, "roleRef", "kind") == "ClusterRole" &&
		slices.Contains([]string{"cluster-admin", "admin", "edit"}, role)
	for _, subject := range nested.Maps(binding, "subjects") {
		name := strings.TrimPrefix(nested.String(subject, "namespace")+"/"+nested.String(subject, "name"), "/")
		everyone := slices.Contains([]string{"system:anonymous", "system:unauthenticated", "system:authenticated",
			"system:serviceaccounts"}, name)
		if clusterWide || powerful || everyone {
			grants = append(grants, danger("gives the role "+role+" to", nested.String(subject, "kind")+" "+name))
		}
	}
	return grants
}

func webhookGrants(configuration map[string]any, verb string) (grants []grant) {
	for _, webhook := range nested.Maps(configuration, "webhooks") {
		for _, rule := range nested.Maps(webhook, "rules") {
			grants = append(grants, grantsOn(rule, verb)...)
		}
	}
	return grants
}

func podGrants(pod map[string]any) (grants []grant) {
	for _, key := range []string{"hostNetwork", "hostPID", "hostIPC"} {
		if pod[key] == true {
			grants = append(grants, danger("uses", key))
		}
	}
	for _, container := range slices.Concat(nested.Maps(pod, "initContainers"), nested.Maps(pod, "containers")) {
		security := nested.Map(container, "securityContext")
		if security["privileged"] == true {
			grants = append(grants, danger("runs privileged:", nested.String(container, "name")))
		}
		for _, capability := range texts(nested.Value(security, "capabilities", "add")) {
			if capability != "NET_BIND_SERVICE" { // Even the restricted Pod Security Standard allows that.
				grants = append(grants, danger("adds the capability", capability))
			}
		}
	}
	for _, volume := range nested.Maps(pod, "volumes") {
		if path := nested.String(volume, "hostPath", "path"); path != "" {
			grants = append(grants, danger("mounts the node's", path))
		}
	}
	return grants
}
