package controller

import (
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/lease"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
)

// An event only asks for a pass. Nothing of it is kept, so there is no cache to grow or to go stale.

const inventoryName = "clusterctl-inventory"

// watch calls wake for each change. urgent is set for a deletion, and wherever one may have been missed.
func (l *loop) watch(ctx context.Context, q kubeapi.Query, wake func(urgent bool)) {
	const firstRetry, lastRetry = 500 * time.Millisecond, 30 * time.Second
	q.MetadataOnly = true
	for retry := firstRetry; ctx.Err() == nil; retry = min(2*retry, lastRetry) {
		var version string
		var err error
		if q.Plural == "" {
			var served kubeapi.Resource
			if served, err = kubeapi.NewDiscovery(l.reader).AnyVersion(ctx, q.GroupVersionKind); err == nil {
				q.Resource = served
			}
		}
		if err == nil {
			version, err = l.reader.ResourceVersion(ctx, q)
		}
		if began := time.Now(); err == nil {
			wake(true)
			l.reader.Watch(ctx, q, version, func(_ *unstructured.Unstructured, deleted bool) { wake(deleted) })
			if time.Since(began) > lastRetry {
				retry = firstRetry
			}
		} else if !kubeapi.IsAnswer(err) && q.Plural != "" || kubeapi.IsTransient(err) {
			retry = firstRetry // a server that is down is soon back
		}
		kubeapi.Sleep(ctx, retry)
	}
}

func named(in kubeapi.Resource, namespace, name string) kubeapi.Query {
	return kubeapi.Query{Resource: in, Namespace: namespace, Fields: "metadata.name=" + name}
}

// watchRuns follows what people's runs and commands leave behind.
func (l *loop) watchRuns(ctx context.Context, watching *sync.WaitGroup) {
	for _, q := range []kubeapi.Query{
		history.Query(), named(kubeapi.ConfigMaps(), metav1.NamespaceSystem, inventoryName),
	} {
		watching.Go(func() { l.watch(ctx, q, func(bool) { l.passNow(false) }) })
	}
	watching.Go(func() { // the end of a pause is for the record sets too
		l.watch(ctx, named(kubeapi.ConfigMaps(), metav1.NamespaceSystem, lease.Controller), func(bool) {
			l.passNow(true)
		})
	})
}

// watchTasks follows our objects of each kind, and what record sets take their values from.
func (l *loop) watchTasks(ctx context.Context, watching *sync.WaitGroup, h *desiredRevision) {
	kinds, followed := map[schema.GroupKind]schema.GroupVersionKind{}, map[kubeapi.Query]bool{}
	for _, task := range h.tasks {
		for _, query := range kube.QueriesOf(task) {
			if query.Resource == kubeapi.Nodes() {
				watching.Go(func() { l.followNodes(ctx, h, task.(kube.Task), query) })
			} else if !followed[query] {
				followed[query] = true
				watching.Go(func() { l.watch(ctx, query, func(bool) { l.passNow(true) }) })
			}
		}
		if object := kube.ObjectOf(task); object != nil && kube.IsKept(task) {
			kinds[kubeapi.KindOf(object)] = object.GroupVersionKind()
		}
	}
	for _, kind := range kinds {
		watching.Go(func() {
			l.watch(ctx, kubeapi.Query{Resource: kubeapi.Resource{GroupVersionKind: kind}, Labels: marks.OwnerLabel},
				func(urgent bool) {
					if urgent {
						l.passNow(false)
					} else {
						l.passSoon()
					}
				})
		})
	}
}

// followNodes asks for a pass when the nodes' addresses change, and not at each heartbeat. An address is dropped a
// while after the last event of its node, so it keeps looking for as long as that can take.
func (l *loop) followNodes(ctx context.Context, h *desiredRevision, task kube.Task, nodes kubeapi.Query) {
	const interval, afterEvent = time.Second, 40 * time.Second
	target, err := kube.NewTarget(l.connection, kube.Options{OwnerID: h.revision.Cluster.Owner})
	if err != nil {
		return // the same connection has served to read the revision
	}
	defer func() { _ = target.Close(ctx) }() // it holds no lock
	events := make(chan struct{}, 1)
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() {
		l.watch(ctx, nodes, func(bool) { notify(events) })
	})
	var last []string
	for until := (time.Time{}); ; kubeapi.Sleep(ctx, interval) {
		var again <-chan time.Time
		if time.Now().Before(until) {
			again = time.After(interval)
		}
		select {
		case <-ctx.Done():
			return
		case <-events:
			until = time.Now().Add(afterEvent)
		case <-again:
		}
		if addresses, err := target.Ready(ctx, upup.Change[kube.Task]{Task: task}); err == nil &&
			!slices.Equal(addresses, last) {
			last = addresses
			l.passNow(true)
		}
	}
}
