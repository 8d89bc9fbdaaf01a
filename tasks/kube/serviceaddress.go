package kube

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/internal/kubeapi"
	"github.com/clusterctl/clusterctl/internal/nested"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/readiness"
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

// planAddresses gives each ServiceAddress its output, where the Service has one that this plan leaves alone.
func planAddresses(ctx context.Context, cluster plan.Cluster, p *plan.Plan, changes []upup.Change[Task]) {
	services := map[upup.Key]*plan.Change{}
	for _, change := range slices.Concat(p.Wanted, p.Pruned) {
		if change.Kind() == kubeapi.ServiceKind() {
			services[change.Address] = change
		}
	}
	var group errgroup.Group
	group.SetLimit(cluster.Parallelism)
	for i := range changes {
		if task, ok := changes[i].Task.(*ServiceAddress); ok {
			group.Go(func() error {
				live, err := cluster.Reader.Get(ctx, kubeapi.Services(), task.Namespace, task.Name)
				if err != nil && !apierrors.IsNotFound(err) {
					changes[i].Err = kubeapi.Explain(err)
				} else {
					changes[i].Output, changes[i].Step = planAddress(live, services[Address(kubeapi.ServiceKind(), task.Namespace, task.Name)])
				}
				return nil
			})
		}
	}
	_ = group.Wait() // errors are the steps' own
}

// planAddress takes the live Service and our change of it. Either may be nil.
func planAddress(live *unstructured.Unstructured, ours *plan.Change) (output []string, step upup.Step) {
	future := live
	if ours != nil && ours.Step.Action != upup.NoOp {
		future = ours.Want
	}
	switch {
	case ours != nil && ours.Task.Outside && (live == nil || len(readiness.ExternalAddresses(live)) == 0):
		step.Ignored = true
	case ours != nil && ours.Want == nil:
		step.Guards = []upup.Guard{{Reason: "this plan deletes the Service: keep it in the spec, or remove the record that takes its address"}}
	case future == nil:
		step.Warnings = []string{"the Service does not exist, and the spec does not create it: an update will wait for it"}
	case nested.String(future.Object, "spec", "type") != "LoadBalancer" && len(nested.List(future.Object, "spec", "externalIPs")) == 0:
		step.Guards = []upup.Guard{{Reason: "the Service will never have an external address: make it a LoadBalancer, or give it externalIPs"}}
	case future == live || live != nil && ours.Step.Action == upup.Update && !slices.ContainsFunc(ours.Step.Fields, movesAddress):
		output = readiness.ExternalAddresses(live)
	}
	return output, step
}

func movesAddress(field upup.Field) bool {
	return slices.ContainsFunc([]string{"spec.type", "spec.externalIPs", "spec.loadBalancerIP", "spec.ipFamil"},
		func(prefix string) bool { return strings.HasPrefix(field.Path, prefix) })
}
