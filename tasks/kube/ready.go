package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/clusterctl/clusterctl/upup"
)

// Ready implements [upup.Target]. It answers from one watch a kind, which it starts when an object is first not ready.
func (t *Target) Ready(ctx context.Context, change upup.Change[Task]) ([]string, error) {
	if address, ok := change.Task.(*ServiceAddress); ok {
		return t.awaitAddress(ctx, address)
	}
	it := t.items[change.Task.Meta().Key]
	if change.Action == upup.Delete {
		return nil, t.gone(ctx, it)
	}
	err := t.ready(ctx, it)
	it.unready = err != nil && (it.written || it.unready)
	return nil, err
}

func (t *Target) ready(ctx context.Context, it *item) error {
	if it.answer.body != nil {
		var err error
		if it.result, err = it.answer.object(); err != nil {
			return err
		}
		it.answer = reply{}
		it.result.SetManagedFields(nil)
		if assess(it.result) == nil {
			it.result = nil
			return nil
		}
	}
	if it.written && it.result == nil || !it.written && !it.hasStatus {
		return nil
	}
	object, err := t.latest(ctx, it)
	if object == nil {
		return err
	}
	return t.explainWait(ctx, object)
}

func (t *Target) sight(ctx context.Context, it *item) (sighting, error) {
	q := query{resource: it.resource, labels: t.owner.selector()}
	if it.isSecret() {
		q.namespace = it.namespace
	}
	w, err := t.watching(ctx, q)
	if isDenied(err) && it.namespace != "" {
		q.namespace = it.namespace
		w, err = t.watching(ctx, q)
	}
	switch {
	case isHiccup(err):
		return sighting{}, upup.Retry(err)
	case err != nil:
		return sighting{}, explain(err)
	}
	return w.lookup(it.namespace, it.name), nil
}

// latest returns the object as it is now, and never as it was before our write. It is nil for a Job that has finished
// and deleted itself.
func (t *Target) latest(ctx context.Context, it *item) (*unstructured.Unstructured, error) {
	seen, err := t.sight(ctx, it)
	if err != nil {
		return nil, err
	}
	fresh := func(object *unstructured.Unstructured) bool {
		return object != nil && (!it.written || object.GetUID() == it.result.GetUID() && object.GetGeneration() >= it.result.GetGeneration())
	}
	switch {
	case fresh(seen.current):
		return seen.current, nil
	case it.written && !fresh(seen.departed) && seen.listedAt.Before(it.writtenAt):
		return it.result, nil // the watch has not caught up
	case !it.selfDeleting():
		return nil, errors.New("someone deleted it in the meantime: run again")
	case fresh(seen.departed) && condition(seen.departed.Object, "Failed")["status"] == "True":
		return seen.departed, nil
	}
	return nil, nil
}

// resumeWait goes on waiting for an object that an earlier run gave up on, or a plain rerun would report success.
// A Job that deletes itself is always seen to its end, since nobody could tell later how it ended.
func (p *planner) resumeWait(it *item, live *unstructured.Unstructured) {
	if !it.selfDeleting() && (len(p.leftUnready) == 0 || !p.leftUnready[string(traceOf(it.address))]) {
		return
	}
	it.unready = assess(live) != nil
	it.step.Await = it.unready
}

// failure is a state that no waiting will mend.
type failure struct{ error }

// assess says why an object is not ready, or returns nil.
func assess(object *unstructured.Unstructured) error {
	// kstatus takes a Job for ready once it has started, but what follows a Job needs its work done.
	if object.GroupVersionKind().GroupKind() == kindJob() {
		if failed := condition(object.Object, "Failed"); failed["status"] == "True" {
			return failure{fmt.Errorf("the Job failed: %s", cmp.Or(stringAt(failed, "message"), stringAt(failed, "reason")))}
		}
		if condition(object.Object, "Complete")["status"] == "True" || valueAt(object.Object, "spec", "suspend") == true {
			return nil
		}
		return errors.New("the Job has not finished")
	}
	result, err := status.Compute(object)
	switch {
	case err != nil || result.Status == status.CurrentStatus:
		return nil // a status that kstatus cannot read is no reason to wait
	case result.Status == status.FailedStatus && object.GetKind() != "Pod":
		return failure{errors.New(result.Message)}
	}
	return errors.New(result.Message)
}

// explainWait returns nil for a ready object, and otherwise adds its pods' own reason to its status.
func (t *Target) explainWait(ctx context.Context, object *unstructured.Unstructured) error {
	err := assess(object)
	if err == nil {
		return nil
	}
	_, failed := errors.AsType[failure](err)
	if reason := t.podTrouble(ctx, object); reason != "" {
		err = fmt.Errorf("%w; %s", err, reason)
	}
	if failed {
		return err
	}
	return upup.Retry(err)
}

// gone reports whether a deletion is through. Namespaces and volumes can take hours, and the cluster sees to them.
func (t *Target) gone(ctx context.Context, it *item) error {
	if holdsData(it.kind.GroupKind()) {
		return nil
	}
	seen, err := t.sight(ctx, it)
	if err != nil || seen.current == nil || seen.current.GetUID() != it.live.GetUID() {
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	}
	if finalizers := seen.current.GetFinalizers(); len(finalizers) > 0 {
		return upup.Retry(fmt.Errorf("it is held by the finalizers %s", strings.Join(finalizers, ", ")))
	}
	return upup.Retry(errors.New("it is being deleted"))
}

func condition(content map[string]any, kind string) map[string]any {
	for _, entry := range listAt(content, "status", "conditions") {
		if asMap(entry)["type"] == kind {
			return asMap(entry)
		}
	}
	return nil
}
