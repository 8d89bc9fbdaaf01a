package kube

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/readiness"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// ServiceAddress reads where a Service can be reached from outside. It writes nothing, and the Service need not be
// ours. Its output is the load balancer's IP addresses and host names or, failing those, the external IPs.
type ServiceAddress struct {
	unstored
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

func (s *ServiceAddress) queries() []kubeapi.Query {
	return []kubeapi.Query{{Resource: kubeapi.Services(), Namespace: s.Namespace, Fields: "metadata.name=" + s.Name}}
}

// plan returns the output if the Service has one that the plan leaves alone. ours is our change of the Service, or nil.
func (s *ServiceAddress) plan(
	ctx context.Context, reader *kubeapi.Client, ours *plan.Change,
) (output []string, step upup.Step) {
	live, err := reader.Find(ctx, kubeapi.Services(), s.Namespace, s.Name)
	if err != nil {
		return nil, upup.Step{Err: kubeapi.Explain(err)}
	}
	future := live
	if ours != nil && ours.Step.Action != upup.NoOp {
		future = ours.Want
	}
	switch {
	case ours != nil && ours.Task.Outside && (live == nil || len(readiness.ExternalAddresses(live)) == 0):
		step.Ignored = true
	case ours != nil && ours.Want == nil:
		step.Guards = []upup.Guard{
			{Reason: "this plan deletes the Service: keep it in the spec, or remove the record that takes its address"},
		}
	case future == nil:
		step.Warnings = []string{
			"the Service does not exist, and the spec does not create it: an update will wait for it",
		}
	case nested.String(future.Object, "spec", "type") != "LoadBalancer" &&
		len(nested.List(future.Object, "spec", "externalIPs")) == 0:
		step.Guards = []upup.Guard{
			{Reason: "the Service will never have an external address: make it a LoadBalancer, or give it externalIPs"},
		}
	case future == live || live != nil && !movesAddress(ours):
		output = readiness.ExternalAddresses(live)
	}
	return output, step
}
