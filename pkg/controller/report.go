package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/pkg/controller/state"
	"github.com/clusterctl/clusterctl/pkg/health"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/lease"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// publish tells the metrics, the Lease and, of what is new, the log how things stand after a pass.
func (l *loop) publish(ctx context.Context, waiting string) {
	const mostReports = 20
	good := waiting == ""
	waiting = cmp.Or(waiting, l.desired.leaves())
	status := state.Status{LastPass: time.Now().UTC().Truncate(time.Second), Waiting: brief(waiting)}
	if l.desired != nil {
		status.Revision = l.desired.revision.Number
	}
	if waiting != l.waiting && waiting != "" {
		l.Log.Warn("Waiting", "reason", waiting)
	}
	findings, logged := slices.Concat(l.findings[run.DNS], l.findings[run.Kubernetes]), map[upup.Key]string{}
	var events []event
	for _, found := range findings {
		if len(status.Reports) < mostReports {
			status.Reports = append(status.Reports, health.Problem{
				Address: string(found.address), Reason: brief(found.reason),
			})
		}
		if logged[found.address] = found.reason; l.logged[found.address] == found.reason {
			continue
		}
		if l.Log.Warn("Left as it is", "address", found.address, "reason", found.reason); !found.retry.IsZero() {
			events = append(events, event{found.address, "Warning", "BackOff", found.reason})
		}
	}
	l.waiting, l.logged = waiting, logged
	l.status.Store(&status)
	l.metrics.setPass(l.desired, findings, good)
	l.emit(ctx, events)
}

// brief makes one line of a reason, short enough to go with each renewal of the Lease.
func brief(reason string) string {
	return fmt.Sprintf("%.500s", strings.ReplaceAll(reason, "\n", "; "))
}

// announce logs and counts each repair, and makes an Event of it.
func (l *loop) announce(ctx context.Context, repaired []*upup.Step) {
	var events []event
	for _, step := range repaired {
		var paths []string
		for _, field := range step.Fields {
			paths = append(paths, field.Path)
		}
		what := map[upup.Action]string{upup.Create: "created", upup.Delete: "deleted"}[step.Action]
		message := fmt.Sprintf("%s: %s, as revision %d has it", step.Address,
			cmp.Or(what, "updated "+strings.Join(paths, ", ")), l.desired.revision.Number)
		l.Log.Info("Repaired", "address", step.Address, "action", step.Action, "why", step.Why,
			"revision", l.desired.revision.Number)
		l.metrics.repairs.WithLabelValues(labelOf(step.Addon)).Inc()
		events = append(events, event{step.Address, "Normal", "Repaired", message})
	}
	l.emit(ctx, events)
}

type event struct {
	address               upup.Key
	kind, reason, message string
}

func (l *loop) emit(ctx context.Context, events []event) {
	const longestMessage = 1000
	discovery := kubeapi.NewDiscovery(l.reader)
	errs := make([]error, len(events))
	parallel.Each(events, func(i int, e event) {
		subject, now := l.subjectOf(ctx, discovery, e.address), time.Now().UTC().Format(time.RFC3339)
		_, errs[i] = l.writer.Create(ctx, kubeapi.Events(), &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "v1", "kind": "Event",
			"metadata": map[string]any{"generateName": lease.Controller + "-",
				"namespace": cmp.Or(subject.GetNamespace(), metav1.NamespaceDefault)},
			"involvedObject": map[string]any{
				"apiVersion": subject.GetAPIVersion(), "kind": subject.GetKind(), "namespace": subject.GetNamespace(),
				"name": subject.GetName(), "uid": string(subject.GetUID()),
			},
			"type": e.kind, "reason": e.reason, "message": fmt.Sprintf("%.*s", longestMessage, e.message),
			"count": 1, "firstTimestamp": now, "lastTimestamp": now, "source": map[string]any{
				"component": lease.Controller,
			},
		}})
	})
	if err := cmp.Or(errs...); err != nil && ctx.Err() == nil {
		l.metrics.errors.Inc()
		l.Log.Error("An Event could not be written", "error", kubeapi.Explain(err))
	}
}

// subjectOf returns the object that an Event is about, with the UID by which `kubectl describe` finds it. The leader's
// Lease stands in for a record set, and for what is not there.
func (l *loop) subjectOf(
	ctx context.Context, discovery *kubeapi.Discovery, address upup.Key,
) *unstructured.Unstructured {
	if object := kube.ObjectOf(l.desired.tasks[address]); object != nil {
		if in, err := discovery.AnyVersion(ctx, object.GroupVersionKind()); err == nil {
			if live, err := l.reader.Get(ctx, in, object.GetNamespace(), object.GetName()); err == nil {
				return live
			}
		}
	}
	if leader, err := l.reader.Get(ctx, kubeapi.Leases(), metav1.NamespaceSystem, lease.Controller); err == nil {
		return leader
	}
	leader := &unstructured.Unstructured{}
	leader.SetGroupVersionKind(kubeapi.Leases().GroupVersionKind)
	leader.SetNamespace(metav1.NamespaceSystem)
	leader.SetName(lease.Controller)
	return leader
}
