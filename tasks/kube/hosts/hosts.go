// Package hosts reads the host names and the addresses of Ingresses, HTTPRoutes and Gateways. It reads them as
// external-dns does, with its annotations, so that a cluster that moves over keeps its records.
package hosts

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

const gatewayGroup = "gateway.networking.k8s.io"

// IngressKind, RouteKind and GatewayKind are the kinds that this package reads.
func IngressKind() schema.GroupKind {
	return schema.GroupKind{Group: "networking.k8s.io", Kind: "Ingress"}
}
func RouteKind() schema.GroupKind   { return schema.GroupKind{Group: gatewayGroup, Kind: "HTTPRoute"} }
func GatewayKind() schema.GroupKind { return schema.GroupKind{Group: gatewayGroup, Kind: "Gateway"} }

// Publishes reports whether kinds, as dns.hostsFrom lists them, includes a kind.
func Publishes(kinds []string, kind schema.GroupKind) bool {
	return (kind == IngressKind() || kind == RouteKind()) && slices.Contains(kinds, kind.Kind)
}

// annotation reads one of external-dns's, under its present prefix or its earlier one.
func annotation(object *unstructured.Unstructured, name string) string {
	all := nested.Map(object.Object, "metadata", "annotations")
	return strings.TrimSpace(cmp.Or(nested.String(all, "external-dns.kubernetes.io/"+name),
		nested.String(all, "external-dns.alpha.kubernetes.io/"+name)))
}

func list(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }

func stringsAt(content map[string]any, path ...string) []string {
	texts, _, _ := unstructured.NestedStringSlice(content, path...)
	return texts
}

// Names returns the host names that an Ingress or a route asks for, as it spells them. gateway returns a Gateway if
// that is at hand, or nil.
func Names(object *unstructured.Unstructured, gateway func(upup.Key) *unstructured.Unstructured) []string {
	if controller := annotation(object, "controller"); controller != "" && controller != "dns-controller" {
		return nil
	}
	annotated := list(annotation(object, "hostname"))
	if kubeapi.KindOf(object) == RouteKind() {
		return routeNames(object, append(stringsAt(object.Object, "spec", "hostnames"), annotated...), gateway)
	}
	var names []string
	source := strings.ToLower(annotation(object, "ingress-hostname-source"))
	if source != "annotation-only" {
		for _, rule := range nested.Maps(object.Object, "spec", "rules") {
			names = append(names, nested.String(rule, "host"))
		}
		for _, tls := range nested.Maps(object.Object, "spec", "tls") {
			names = append(names, stringsAt(tls, "hosts")...)
		}
	}
	if source != "defined-hosts-only" {
		names = append(names, annotated...)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// TTL returns the seconds that an object's annotation asks for, and false if that is no number and no duration.
// Without the annotation it returns 0.
func TTL(object *unstructured.Unstructured) (int64, bool) {
	text := cmp.Or(annotation(object, "ttl"), "0")
	if duration, err := time.ParseDuration(text); err == nil {
		return int64(duration.Seconds()), true
	}
	seconds, err := strconv.ParseInt(text, 10, 64)
	return seconds, err == nil
}

// Targets returns the addresses that an annotation puts in the place of an Ingress's or a Gateway's own.
func Targets(object *unstructured.Unstructured) []string { return list(annotation(object, "target")) }

// Addresses returns those in the status of an Ingress or a Gateway.
func Addresses(object *unstructured.Unstructured) (addresses []string) {
	for _, entry := range nested.Maps(object.Object, "status", "loadBalancer", "ingress") {
		addresses = append(addresses, nested.String(entry, "ip"), nested.String(entry, "hostname"))
	}
	for _, entry := range nested.Maps(object.Object, "status", "addresses") {
		if kind := nested.String(entry, "type"); kind == "" || kind == "IPAddress" || kind == "Hostname" {
			addresses = append(addresses, nested.String(entry, "value"))
		}
	}
	return slices.DeleteFunc(addresses, func(address string) bool { return address == "" })
}
