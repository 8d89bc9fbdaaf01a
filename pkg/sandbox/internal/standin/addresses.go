package standin

import (
	"context"
	"net/netip"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// AddressAnnotation lists, with commas between them, the IP addresses or host names that a Service, an Ingress or a
// Gateway is given. An empty list takes its addresses away.
const AddressAnnotation = "sandbox.clusterctl.dev/address"

var (
	ingresses = schema.GroupVersionResource{Group: "networking.k8s.io", Version: "v1", Resource: "ingresses"}
	gateways  = schema.GroupVersionResource{Group: "gateway.networking.k8s.io", Version: "v1", Resource: "gateways"}
)

// addressesOf returns what ip or host makes of each address in the annotation, and whether the object has one.
func addressesOf(object *unstructured.Unstructured, ip, host func(string) fields) (list []fields, found bool) {
	annotation, found := object.GetAnnotations()[AddressAnnotation]
	for address := range strings.FieldsSeq(strings.ReplaceAll(annotation, ",", " ")) {
		if _, err := netip.ParseAddr(address); err == nil {
			list = append(list, ip(address))
		} else {
			list = append(list, host(address))
		}
	}
	return list, found && object.GetDeletionTimestamp() == nil
}

// balance plays the load balancer of a Service, or the controller of an Ingress.
func (c *Cluster) balance(resource schema.GroupVersionResource) reconciler {
	return func(ctx context.Context, object *unstructured.Unstructured) error {
		want, found := addressesOf(object,
			func(address string) fields { return fields{"ip": address} },
			func(address string) fields { return fields{"hostname": address} })
		have := items(object.Object, "status", "loadBalancer", "ingress")
		for _, item := range have {
			delete(item, "ipMode") // The API server adds it.
		}
		if !found || reflect.DeepEqual(have, want) ||
			resource == services && text(object.Object, "spec", "type") != "LoadBalancer" {
			return nil
		}
		return c.patch(ctx, resource, object, fields{
			"status": fields{"loadBalancer": fields{"ingress": want}},
		}, "status")
	}
}

// programGateway plays the controller of a Gateway.
func (c *Cluster) programGateway(ctx context.Context, gateway *unstructured.Unstructured) error {
	want, found := addressesOf(gateway,
		func(address string) fields { return fields{"type": "IPAddress", "value": address} },
		func(address string) fields { return fields{"type": "Hostname", "value": address} })
	conditions := items(gateway.Object, "status", "conditions")
	if !found || reflect.DeepEqual(items(gateway.Object, "status", "addresses"), want) && len(conditions) > 0 &&
		number(conditions[0], 0, "observedGeneration") == gateway.GetGeneration() {
		return nil
	}
	conditions = []fields{condition("Accepted", "Accepted"), condition("Programmed", "Programmed")}
	for _, item := range conditions {
		item["observedGeneration"] = gateway.GetGeneration()
	}
	return c.patch(ctx, gateways, gateway, fields{
		"status": fields{"addresses": want, "conditions": conditions},
	}, "status")
}
