package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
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

func (s *ServiceAddress) service() upup.Key { return Address(kindService(), s.Namespace, s.Name) }

func externalAddresses(service *unstructured.Unstructured) []string {
	var addresses []string
	for _, ingress := range listAt(service.Object, "status", "loadBalancer", "ingress") {
		for _, key := range []string{"ip", "hostname"} {
			if address := stringAt(asMap(ingress), key); address != "" {
				addresses = append(addresses, address)
			}
		}
	}
	if len(addresses) == 0 {
		addresses, _, _ = unstructured.NestedStringSlice(service.Object, "spec", "externalIPs")
	}
	return addresses
}

// planAddresses gives each ServiceAddress its output, where the Service has one that this plan leaves alone.
func (p *planner) planAddresses(ctx context.Context, changes []upup.Change[Task]) {
	var group errgroup.Group
	group.SetLimit(p.opts.Parallelism)
	for i := range changes {
		if task, ok := changes[i].Task.(*ServiceAddress); ok {
			group.Go(func() error {
				changes[i].Output = p.planAddress(ctx, task, &changes[i].Step)
				return nil
			})
		}
	}
	_ = group.Wait() // errors are the steps' own
}

func (p *planner) planAddress(ctx context.Context, task *ServiceAddress, step *upup.Step) []string {
	live, err := p.reader.get(ctx, services(), task.Namespace, task.Name)
	if ignoreNotFound(err) != nil {
		step.Err = explain(err)
		return nil
	}
	future, ours := live, p.byAddress[task.service()]
	if ours != nil && ours.step.Action != upup.NoOp {
		future = ours.want
	}
	switch {
	case slices.ContainsFunc(p.orphans, func(it *item) bool { return it.address == task.service() }):
		refuse(step, "this plan deletes the Service: keep it in the spec, or remove the record that takes its address")
	case future == nil:
		step.Warnings = []string{"the Service does not exist, and the spec does not create it: an update will wait for it"}
	case stringAt(future.Object, "spec", "type") != "LoadBalancer" && len(listAt(future.Object, "spec", "externalIPs")) == 0:
		refuse(step, "the Service will never have an external address: make it a LoadBalancer, or give it externalIPs")
	case future == live || ours.step.Action == upup.Update && !slices.ContainsFunc(ours.step.Fields, movesAddress):
		return externalAddresses(live)
	}
	return nil
}

func movesAddress(field upup.Field) bool {
	return hasAnyPrefix(field.Path, "spec.type", "spec.externalIPs", "spec.loadBalancerIP", "spec.ipFamil")
}

func (t *Target) awaitAddress(ctx context.Context, task *ServiceAddress) ([]string, error) {
	w, err := t.watching(ctx, query{resource: services(), namespace: task.Namespace, fields: "metadata.name=" + task.Name})
	if isHiccup(err) {
		return nil, upup.Retry(err)
	}
	if err != nil {
		return nil, explain(err)
	}
	service := w.lookup(task.Namespace, task.Name).current
	if service == nil {
		return nil, upup.Retry(errors.New("the Service does not exist"))
	}
	addresses := externalAddresses(service)
	// After a change of loadBalancerIP the old address lingers until the load balancer has caught up.
	if asked := stringAt(service.Object, "spec", "loadBalancerIP"); len(addresses) > 0 && asked != "" && !slices.Contains(addresses, asked) {
		return nil, upup.Retry(fmt.Errorf("the Service does not have its loadBalancerIP %s yet", asked))
	}
	if len(addresses) == 0 {
		return nil, upup.Retry(errors.New("the Service has no external address yet"))
	}
	return addresses, nil
}
