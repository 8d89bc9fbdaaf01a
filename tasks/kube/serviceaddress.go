package kube

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/upup"
)

// ServiceAddress reads where a Service can be reached from outside. It writes nothing, and the Service need not be
// ours. Its output is the load balancer's IP addresses and host names or, failing those, the external IPs.
type ServiceAddress struct {
	Namespace, Name string
	// After holds the Service's key, if it is ours.
	After  []upup.Key
	Source string
}

// Meta implements [upup.Task].
func (s *ServiceAddress) Meta() upup.Meta {
	return upup.Meta{
		Key: upup.Key("ServiceAddress/" + s.Namespace + "/" + s.Name), Group: "service addresses",
		Source: s.Source, After: s.After,
	}
}

// Desired implements [Task].
func (s *ServiceAddress) Desired() *unstructured.Unstructured { return nil }

func (s *ServiceAddress) addon() string { return "" }
