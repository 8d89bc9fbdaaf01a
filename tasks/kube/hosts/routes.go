package hosts

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Parent is a route's reference to a Gateway.
type Parent struct {
	Gateway upup.Key
	section string
	port    int64
}

func parentOf(reference map[string]any, route *unstructured.Unstructured) (Parent, bool) {
	port, _ := reference["port"].(int64)
	namespace := cmp.Or(nested.String(reference, "namespace"), route.GetNamespace())
	parent := Parent{
		kubeapi.Address(GatewayKind(), namespace, nested.String(reference, "name")),
		nested.String(reference, "sectionName"), port,
	}
	return parent, cmp.Or(nested.String(reference, "kind"), "Gateway") == "Gateway" &&
		cmp.Or(nested.String(reference, "group"), gatewayGroup) == gatewayGroup
}

// Parents returns the Gateways that a route refers to. Other parents, such as the Services of a mesh, are left out.
func Parents(route *unstructured.Unstructured) (parents []Parent) {
	for _, reference := range nested.Maps(route.Object, "spec", "parentRefs") {
		if parent, isGateway := parentOf(reference, route); isGateway {
			parents = append(parents, parent)
		}
	}
	return parents
}

// Rejects reports whether the status of a live route says that the Gateway has not accepted it.
func (p Parent) Rejects(route *unstructured.Unstructured) bool {
	return slices.ContainsFunc(nested.Maps(route.Object, "status", "parents"), func(status map[string]any) bool {
		parent, isGateway := parentOf(nested.Map(status, "parentRef"), route)
		accepted := nested.Item(nested.List(status, "conditions"), "type", "Accepted")
		return isGateway && parent == p && accepted["status"] == "False"
	})
}

// listeners returns the host name of each listener that the reference selects, which is empty if it takes any.
func (p Parent) listeners(gateway *unstructured.Unstructured) (names []string) {
	if gateway == nil || nested.List(gateway.Object, "spec", "listeners") == nil {
		return []string{""}
	}
	for _, listener := range nested.Maps(gateway.Object, "spec", "listeners") {
		if (p.section == "" || listener["name"] == p.section) && (p.port == 0 || listener["port"] == p.port) &&
			(listener["protocol"] == "HTTP" || listener["protocol"] == "HTTPS") {
			names = append(names, nested.String(listener, "hostname"))
		}
	}
	return names
}

// Serves reports whether a listener that the reference selects takes requests for a name.
func (p Parent) Serves(gateway *unstructured.Unstructured, name string) bool {
	return slices.ContainsFunc(p.listeners(gateway), func(listener string) bool {
		return covers(listener, name) || covers(name, listener)
	})
}

// covers reports whether a pattern matches all that another does. An empty one matches everything, and a wildcard any
// number of labels.
func covers(pattern, name string) bool {
	suffix, wild := strings.CutPrefix(pattern, "*")
	return pattern == "" || pattern == name || wild && strings.HasSuffix(name, suffix)
}

// routeNames returns the more specific of each pair of a route's name and a listener's that overlap.
func routeNames(
	route *unstructured.Unstructured, own []string, gateway func(upup.Key) *unstructured.Unstructured,
) (names []string) {
	if len(own) == 0 {
		own = []string{""}
	}
	for _, parent := range Parents(route) {
		for _, listener := range parent.listeners(gateway(parent.Gateway)) {
			for _, name := range own {
				if name = strings.ToLower(strings.TrimSuffix(name, ".")); covers(listener, name) {
					names = append(names, name)
				} else if covers(name, listener) {
					names = append(names, listener)
				}
			}
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
