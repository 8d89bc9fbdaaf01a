package standin

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	admission = schema.GroupVersion{Group: "admissionregistration.k8s.io", Version: "v1"}

	validatingWebhooks = admission.WithResource("validatingwebhookconfigurations")
	mutatingWebhooks   = admission.WithResource("mutatingwebhookconfigurations")
	apiServices        = schema.GroupVersionResource{
		Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices",
	}
	endpointSlices = schema.GroupVersionResource{
		Group: "discovery.k8s.io", Version: "v1", Resource: "endpointslices",
	}
	endpoints = core.WithResource("endpoints")
	services  = core.WithResource("services")
)

// podAddress is from a range for documentation. It is never dialled: all calls go through the proxy.
const podAddress = "192.0.2.1"

// backAPIService makes an aggregated API available, with no resources, once a workload is behind its Service.
func (c *Cluster) backAPIService(ctx context.Context, api *unstructured.Unstructured) error {
	reference, found, _ := unstructured.NestedMap(api.Object, "spec", "service")
	if !found {
		return nil
	}
	service, err := c.servedService(ctx, reference)
	if err != nil {
		return err
	}
	c.pods.answerAt(text(service.Object, "spec", "clusterIP"))
	if insecure, _, _ := unstructured.NestedBool(api.Object, "spec", "insecureSkipTLSVerify"); !insecure &&
		text(api.Object, "spec", "caBundle") == "" {
		if err := c.patch(ctx, apiServices, api, fields{"spec": fields{"caBundle": c.pods.caBundle()}}); err != nil {
			return err
		}
	}
	var ports []any
	for _, port := range items(service.Object, "spec", "ports") {
		ports = append(ports, fields{"name": text(port, "name"), "port": port["port"]})
	}
	// Up to 1.33 the aggregator looks at Endpoints, and later at EndpointSlices.
	namespace, name := service.GetNamespace(), service.GetName()
	if err := c.ensure(ctx, endpoints, "Endpoints", namespace, name, fields{
		"subsets": []any{fields{"addresses": []any{fields{"ip": podAddress}}, "ports": ports}},
	}); err != nil {
		return err
	}
	return c.ensure(ctx, endpointSlices, "EndpointSlice", namespace, name+"-sandbox", fields{
		"metadata":    fields{"labels": fields{"kubernetes.io/service-name": name}},
		"addressType": "IPv4",
		"endpoints":   []any{fields{"addresses": []any{podAddress}, "conditions": fields{"ready": true}}},
		"ports":       ports,
	})
}

// backWebhooks makes a webhook admit everything once a workload is behind its Service. Like the addon's own pod, it
// fills in an empty caBundle; a webhook that brings its own cannot be stood in for.
func (c *Cluster) backWebhooks(resource schema.GroupVersionResource) reconciler {
	return func(ctx context.Context, configuration *unstructured.Unstructured) error {
		webhooks, filled := items(configuration.Object, "webhooks"), false
		for _, webhook := range webhooks {
			reference, found, _ := unstructured.NestedMap(webhook, "clientConfig", "service")
			if !found || text(webhook, "clientConfig", "caBundle") != "" {
				continue
			}
			service, err := c.servedService(ctx, reference)
			if err != nil {
				return err
			}
			c.pods.answerAt(hostOf(service))
			if err := unstructured.SetNestedField(webhook, c.pods.caBundle(), "clientConfig", "caBundle"); err != nil {
				return err
			}
			filled = true
		}
		if !filled {
			return nil
		}
		return c.patch(ctx, resource, configuration, fields{"webhooks": webhooks})
	}
}

// servedService returns the Service that is referred to, if it selects the pods of a workload that is not held.
func (c *Cluster) servedService(ctx context.Context, reference fields) (*unstructured.Unstructured, error) {
	namespace, name := text(reference, "namespace"), text(reference, "name")
	service, err := c.client.Resource(services).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	selector, _, _ := unstructured.NestedStringMap(service.Object, "spec", "selector")
	for _, resource := range []schema.GroupVersionResource{deployments, statefulSets, daemonSets} {
		workloads, err := c.client.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, workload := range workloads.Items {
			podLabels, _, _ := unstructured.NestedStringMap(workload.Object, "spec", "template", "metadata", "labels")
			if len(selector) > 0 && !held(&workload) &&
				labels.SelectorFromSet(selector).Matches(labels.Set(podLabels)) {
				return service, nil
			}
		}
	}
	return nil, fmt.Errorf("no workload is behind Service %s/%s", namespace, name)
}

func hostOf(service *unstructured.Unstructured) string {
	return service.GetName() + "." + service.GetNamespace() + ".svc"
}
