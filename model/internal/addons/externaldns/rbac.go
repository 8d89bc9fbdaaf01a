package externaldns

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/clusterctl/clusterctl/model/internal/addons/addon"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
)

// allowSources lets the account read what its sources read, and nothing else.
func allowSources(account addon.Account, spec *v1.ExternalDNS) {
	var watched, everywhere []rbacv1.PolicyRule
	for _, source := range spec.Sources {
		inNamespace, inCluster := rulesOf(source)
		watched, everywhere = append(watched, inNamespace...), append(everywhere, inCluster...)
	}
	if spec.WatchNamespace == "" {
		watched, everywhere = nil, append(everywhere, watched...)
	}
	if len(everywhere) > 0 {
		account.Allow("", app, distinct(everywhere)...)
	}
	if len(watched) > 0 {
		account.Allow(spec.WatchNamespace, app, distinct(watched)...)
	}
}

// rulesOf returns what a source reads in the watched namespaces, and what it reads in the whole cluster regardless.
func rulesOf(source string) (inNamespace, inCluster []rbacv1.PolicyRule) {
	type rules = []rbacv1.PolicyRule
	const gatewayAPI, istio, own = "gateway.networking.k8s.io", "networking.istio.io", "externaldns.k8s.io"
	nodes, pods, services := addon.Watch("", "nodes"), addon.Read("", "pods"), addon.Read("", "services")
	ingresses := addon.Read("networking.k8s.io", "ingresses")

	switch source {
	case "service":
		return rules{services, pods, addon.Read("discovery.k8s.io", "endpointslices")}, rules{nodes}
	case "ingress":
		return rules{ingresses}, nil
	case "node":
		return nil, rules{nodes}
	case "pod":
		return rules{pods}, rules{nodes}
	case "crd":
		status := addon.Rule(own, "dnsendpoints/status", nil, "update")
		return rules{addon.Read(own, "dnsendpoints"), status}, nil
	case "istio-gateway":
		return rules{services, ingresses, addon.Read(istio, "gateways")}, nil
	case "istio-virtualservice":
		return rules{services, ingresses, addon.Read(istio, "gateways"), addon.Read(istio, "virtualservices")}, nil
	default: // The spec allows no others but the routes, such as gateway-httproute.
		routes := strings.TrimPrefix(source, "gateway-") + "s"
		return rules{addon.Read(gatewayAPI, routes)},
			rules{addon.Read(gatewayAPI, "gateways"), addon.Read("", "namespaces")}
	}
}

func distinct(rules []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	compare := func(a, b rbacv1.PolicyRule) int { return strings.Compare(a.String(), b.String()) }
	slices.SortFunc(rules, compare)
	return slices.CompactFunc(rules, func(a, b rbacv1.PolicyRule) bool { return compare(a, b) == 0 })
}
