package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube/hosts"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/readiness"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// hostReader is what the HostAddress tasks of one plan share.
type hostReader struct {
	cluster plan.Cluster
	// ours has the plan's changes, by task key and by address.
	ours     map[upup.Key]*plan.Change
	gateways parallel.Memo[upup.Key, *unstructured.Unstructured]
	kinds    parallel.Memo[schema.GroupVersionKind, kubeapi.Resource]
}

// planned returns an object as the plan found it, and as it will leave it.
func (r *hostReader) planned(ctx context.Context, key upup.Key) (sighting, error) {
	change := r.ours[key]
	switch isGateway := key.Type() == hosts.GatewayKind().String(); {
	case isGateway && (change == nil || change.Task.Outside || change.Want == nil && !change.Writes()):
		live, err := r.gateways.Get(key, func() (*unstructured.Unstructured, error) { return r.cluster.Find(ctx, key) })
		return sighting{want: live, live: live}, kubeapi.Explain(err)
	case change == nil || change.Want == nil:
		return sighting{leftOut: true}, nil
	case change.Step.Err != nil:
		return sighting{}, fmt.Errorf("%s was not evaluated", key)
	case change.Writes():
		return sighting{want: change.Want, live: change.Live, stale: movesAddress(change)}, nil
	}
	live, err := change.Live, error(nil)
	if live == nil && change.Exists { // A plan does not keep the objects that are unchanged.
		live, err = r.current(ctx, key)
	}
	return sighting{want: live, live: live, leftOut: !r.cluster.Manages(change.Task)}, err
}

func (r *hostReader) plan(ctx context.Context, h *HostAddress) (output []string, step upup.Step) {
	if !r.cluster.Scope.Covers(h.Addon) {
		return nil, upup.Step{Ignored: true, Uncounted: true}
	}
	step.Uncounted = true
	output, err := h.resolve(func(key upup.Key) (sighting, error) { return r.planned(ctx, key) })
	if _, unknown := errors.AsType[unknownAddress](err); errors.Is(err, errAllLeftOut) {
		step.Ignored = true
	} else if !unknown {
		step.Err = err
	}
	return output, step
}

// ready reads the status anew, from watches. While patient, it does not take an address that was to move.
func (r *hostReader) ready(ctx context.Context, h *HostAddress, patient bool) ([]string, error) {
	output, err := h.resolve(func(key upup.Key) (sighting, error) {
		seen, err := r.planned(ctx, key)
		if err != nil || seen.leftOut && key.Type() != hosts.GatewayKind().String() {
			return seen, err
		}
		live, err := r.current(ctx, key)
		if seen.want == seen.live {
			seen.want = live
		}
		seen.stale = seen.stale && patient && seen.live != nil && live != nil &&
			slices.Equal(hosts.Addresses(seen.live), hosts.Addresses(live)) && kubeapi.KindOf(live) != hosts.RouteKind()
		seen.live = live
		return seen, err
	})
	if _, unknown := errors.AsType[unknownAddress](err); unknown {
		return nil, upup.Retry(err)
	}
	return output, err
}

func (r *hostReader) current(ctx context.Context, key upup.Key) (*unstructured.Unstructured, error) {
	var object readiness.Object
	change := r.ours[key]
	if change != nil {
		object = readiness.Object{Resource: change.Resource, Namespace: change.Namespace, Name: change.Name}
	} else {
		_, place, _ := strings.Cut(string(key), "/")
		object.Namespace, object.Name, _ = strings.Cut(place, "/")
		object.GroupVersionKind = hosts.GatewayKind().WithVersion("v1")
	}
	if object.Plural == "" { // Its CRD may have come with this run.
		var err error
		if object.Resource, err = r.served(ctx, object.GroupVersionKind); err != nil {
			return nil, upup.Retry(fmt.Errorf("%s cannot be read: %w", key, kubeapi.Explain(err)))
		}
	}
	return r.cluster.Tracker.Current(ctx, object, change != nil && change.Want != nil &&
		(change.Exists || change.Writes()))
}

func (r *hostReader) served(ctx context.Context, kind schema.GroupVersionKind) (kubeapi.Resource, error) {
	found, err := r.kinds.Get(kind, func() (kubeapi.Resource, error) {
		return kubeapi.NewDiscovery(r.cluster.Reader).AnyVersion(ctx, kind)
	})
	if err != nil {
		r.kinds.Forget(kind)
	}
	return found, err
}

// movesAddress reports whether a change may give a Service, an Ingress or a Gateway another address, or a route
// another verdict.
func movesAddress(change *plan.Change) bool {
	if change.Step.Action != upup.Update || len(change.Step.Releases) > 0 || change.Kind() == hosts.RouteKind() {
		return true
	}
	return slices.ContainsFunc(change.Step.Fields, func(field upup.Field) bool {
		return slices.ContainsFunc([]string{
			"spec.type", "spec.externalIPs", "spec.loadBalancerIP", "spec.ipFamil", "spec.ingressClassName",
			`metadata.annotations["kubernetes.io/ingress.class"]`, "spec.gatewayClassName", "spec.addresses",
		}, func(prefix string) bool { return strings.HasPrefix(field.Path, prefix) })
	})
}

// patient reports whether a task has waited for less than [Options.Settle]. No status says whether an address that
// has not moved is still going to.
func (t *Target) patient(key upup.Key) bool {
	since, _ := t.waiting.Get(key, func() (time.Time, error) { return time.Now(), nil })
	return time.Since(since) < t.opts.Settle
}
