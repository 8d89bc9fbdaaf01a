package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/clusterctl/clusterctl/upup"
)

var errStillThere = errors.New("the old object is still being deleted")

// Apply implements [upup.Target]. A batch is one change, or a bundle, whose members are written in turn.
func (t *Target) Apply(ctx context.Context, batch []upup.Change[Task]) []error {
	errs := make([]error, len(batch))
	for i := range batch {
		if i > 0 && errs[i-1] != nil {
			errs[i] = errs[i-1]
			continue
		}
		it := t.items[batch[i].Task.Meta().Key]
		it.attempts++
		if err := t.write(ctx, it, batch[i].Action); err != nil {
			errs[i] = it.classify(err, batch[i].Bundle != "")
			continue
		}
		it.written, it.writtenAt, it.unready = true, time.Now(), false
	}
	return errs
}

func (t *Target) write(ctx context.Context, it *item, action upup.Action) (err error) {
	if err := t.lease.check(); err != nil {
		return err
	}
	if action == upup.Delete {
		return t.writer.delete(ctx, it.resource, it.live)
	}
	if err := t.widen(ctx); err != nil {
		return err
	}
	switch {
	case action == upup.Create:
		it.answer, err = t.create(ctx, it)
	case action == upup.Replace:
		it.answer, err = t.replace(ctx, it)
	case it.rewrite != nil:
		it.answer, err = t.executeRewrite(ctx, it)
	default:
		it.answer, err = t.update(ctx, it)
	}
	return err
}

func (t *Target) create(ctx context.Context, it *item) (reply, error) {
	if !it.served() {
		t.discovery.versions.forget(it.kind.GroupVersion())
		found, err := t.discovery.exact(ctx, it.kind)
		if err != nil {
			return reply{}, err
		}
		it.serveFrom(found)
		it.seal(t.owner)
	}
	answer, err := t.writer.apply(ctx, it.resource, it.creation(), false)
	if !apierrors.IsConflict(err) {
		return answer, err
	}
	answer, lookupErr := t.writer.do(ctx, t.writer.request(http.MethodGet, it.resource, it.namespace, it.name))
	live, lookupErr := objectOf(answer, lookupErr)
	switch {
	case lookupErr != nil:
		return reply{}, err
	case isEnding(live):
		return reply{}, errStillThere
	case ownerOf(live) == t.owner && annotation(live, digestAnnotation) == it.digest:
		return answer, nil // an earlier attempt made it, and its answer was lost
	}
	return reply{}, errors.New("someone else created it after the plan was made: run again")
}

func (t *Target) update(ctx context.Context, it *item) (reply, error) {
	if handsOverReplicas(it.want, it.live, t.owner.entry(it.live).fields()) {
		if err := t.disownReplicas(ctx, it); err != nil {
			return reply{}, err
		}
	}
	// The UID keeps the write from landing on another object of the same name.
	object := with(it.want, "metadata", "uid", string(it.live.GetUID()))
	answer, err := t.writer.apply(ctx, it.resource, object, it.force)
	if isRetiredVersion(err) {
		if err = t.renewManagers(ctx, it); err == nil {
			answer, err = t.writer.apply(ctx, it.resource, object, it.force)
		}
	}
	if isGone(err) && it.provider == nil || mentions(err, "metadata.uid") {
		return reply{}, errStale
	}
	return answer, err
}

// renewManagers moves an object's managedFields to the manifest's version, without which nobody can apply to it.
func (t *Target) renewManagers(ctx context.Context, it *item) error {
	live, err := t.writer.get(ctx, it.resource, it.namespace, it.name)
	if err != nil {
		return err
	}
	for _, m := range managersOf(live) {
		m["apiVersion"] = it.want.GetAPIVersion()
	}
	return t.writer.setManagers(ctx, it.resource, live, listAt(live.Object, "metadata", "managedFields"))
}

func (t *Target) replace(ctx context.Context, it *item) (reply, error) {
	// Asked once more, since the changes before this one may have altered the answer.
	if _, err := t.reader.post(ctx, it.resource, withoutOwnPorts(it)); err != nil && !apierrors.IsAlreadyExists(err) {
		return reply{}, fmt.Errorf("its replacement cannot be created: %w", err)
	}
	if err := t.writer.delete(ctx, it.resource, it.live); err != nil {
		return reply{}, err
	}
	return t.create(ctx, it)
}

// classify tells the engine whether a failed write is worth another try.
func (it *item) classify(err error, bundled bool) error {
	const schemaLag = 6 // attempts; a changed CRD takes the server a moment to load
	passing := isHiccup(err) || isWebhookDown(err) || isNamespaceEnding(err) || errors.Is(err, errStillThere) ||
		apierrors.IsConflict(err) && !isFieldConflict(err) ||
		mentions(err, `serviceaccount "default" not found`, "status unknown for quota") ||
		it.policy != nil && it.attempts < policyAttempts && it.policy.rejects(it, err) ||
		bundled && mentions(err, "already allocated") ||
		it.provider != nil && (apierrors.IsNotFound(err) || errors.Is(err, errNotServed)) ||
		it.provider != nil && it.provider.seen && it.attempts < schemaLag && (isMalformed(err) || apierrors.IsInvalid(err))
	switch {
	case passing:
		seconds, _ := apierrors.SuggestsClientDelay(err)
		return upup.RetryAfter(time.Duration(seconds)*time.Second, it.scrubError(err))
	case isFieldConflict(err):
		return it.scrubError(fmt.Errorf("%w: %w", errStale, err))
	}
	return it.scrubError(explain(err))
}
