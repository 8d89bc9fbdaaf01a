package readiness

import (
	"cmp"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/upup/nested"
)

// service does not wait for a load balancer, which many clusters lack, unless that reports an error.
func service(object *unstructured.Unstructured) error {
	for _, ingress := range nested.Maps(object.Object, "status", "loadBalancer", "ingress") {
		for _, port := range nested.Maps(ingress, "ports") {
			if problem := nested.String(port, "error"); problem != "" {
				return fmt.Errorf("the load balancer cannot serve port %v: %s", port["port"], problem)
			}
		}
	}
	return mustNotHold(object, "LoadBalancerPortsError")
}

// ExternalAddresses returns a load balancer's IP addresses and host names or, failing those, the external IPs.
func ExternalAddresses(service *unstructured.Unstructured) []string {
	var addresses []string
	for _, ingress := range nested.Maps(service.Object, "status", "loadBalancer", "ingress") {
		for _, key := range []string{"ip", "hostname"} {
			if address := nested.String(ingress, key); address != "" {
				addresses = append(addresses, address)
			}
		}
	}
	if len(addresses) == 0 {
		addresses, _, _ = unstructured.NestedStringSlice(service.Object, "spec", "externalIPs")
	}
	return addresses
}

func volume(object *unstructured.Unstructured) error {
	if nested.String(object.Object, "status", "phase") == "Failed" {
		return errors.New(sentence("the volume has failed", nested.String(object.Object, "status", "message")))
	}
	return nil
}

// autoscaler overlooks ScalingDisabled, which says that the workload was scaled to zero on purpose.
func autoscaler(object *unstructured.Unstructured) error {
	for _, kind := range []string{"AbleToScale", "ScalingActive"} {
		if c := conditionOf(object, kind); c.isFalse() && c.reason != "ScalingDisabled" {
			return c.asError()
		}
	}
	return nil
}

// disruptionBudget overlooks a budget that allows no disruption: it is doing its job.
func disruptionBudget(object *unstructured.Unstructured) error {
	if c := conditionOf(object, "DisruptionAllowed"); c.reason == "SyncFailed" {
		return c.asError()
	}
	return nil
}

func apiService(object *unstructured.Unstructured) error {
	switch c := conditionOf(object, "Available"); {
	case c.kind == "":
		return errors.New("the API server has not tried it yet")
	case !c.isTrue():
		return c.asError()
	}
	return nil
}

// signingRequest does not wait for approval, which may take a person.
func signingRequest(object *unstructured.Unstructured) error {
	if err := cmp.Or(mustNotHold(object, "Denied"), mustNotHold(object, "Failed")); err != nil {
		return failure{err}
	}
	return nil
}

func flowSchema(object *unstructured.Unstructured) error { return mustNotHold(object, "Dangling") }
