package kube

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// rewrite is a way to write an object where an apply cannot: an apply leaves whatever other managers or defaults have
// put there. The object is sent whole instead, which a dry run previews exactly, and then applied to own its fields.
type rewrite struct {
	// from names the former appliers and restorers whose fields become ours. What the manifest lacks of them goes.
	from []string
	// overruled names editors whose fields go as well, which needs consent.
	overruled []string
	// dropUnowned is as in merge. keepAll drops nothing at all.
	dropUnowned, keepAll bool
}

// takeover returns the rewrite that makes a live object's fields ours, or nil if they are already.
func (p *planner) takeover(it *item) *rewrite {
	managers := managersOf(it.live)
	restored := !p.owner.entry(it.live).holdsMarks()
	var r rewrite
	needed := restored
	for _, m := range managers {
		switch {
		case m.isUpdateOf(p.owner):
			needed = true
		case !m.main() || m.isApplyOf(p.owner):
		case m.name() == "before-first-apply", it.step.Adopts && m.applied(it.want), restored && m.holdsMarks():
			r.from, needed = append(r.from, m.name()), true
		}
	}
	if !needed && !it.step.Adopts {
		return nil
	}
	r.keepAll = !it.step.Adopts && it.sameManifest()
	r.dropUnowned = len(managers) == 0 && !r.keepAll
	return &r
}

// applied reports whether a manager installed the object, as opposed to a controller that fills in a part of it.
func (m manager) applied(want *unstructured.Unstructured) bool {
	switch m.name() {
	case "kube-controller-manager", "kube-apiserver", "kube-scheduler", "kubelet":
		return false
	}
	return m.isInstaller() || m.fields().overlaps(want.Object)
}

func (m manager) isInstaller() bool {
	return slices.Contains([]string{"kubectl-client-side-apply", "kubectl-create", "kubectl-replace", "kubeadm", "kops", "helm"}, m.name()) ||
		m["operation"] == "Apply" && m.name() == "kubectl"
}

// variants lists the ways to try, for when a default clashes with the manifest or what would go cannot.
func (r rewrite) variants() []rewrite {
	fresh, cautious := r, r
	fresh.dropUnowned, fresh.keepAll = true, false
	cautious.dropUnowned, cautious.keepAll = false, true
	return []rewrite{r, fresh, cautious}
}

// editorsAround returns the managers that hold something next to the fields that the server found invalid.
func (p *planner) editorsAround(live *unstructured.Unstructured, rejection error) []string {
	var names []string
	for _, cause := range causesOf(rejection) {
		field, _, inList := strings.Cut(cause.Field, "[")
		path := strings.Split(field, ".")
		if !inList && len(path) > 2 {
			path = path[:len(path)-1]
		}
		for _, m := range managersOf(live) {
			if m.main() && m.name() != p.owner.manager() && m.fields().at(path...) != nil {
				names = append(names, m.name())
			}
		}
	}
	return names
}

func (r rewrite) takes(o owner, m manager) bool {
	return m.main() && (m.name() == o.manager() || slices.Contains(r.from, m.name()) || slices.Contains(r.overruled, m.name()))
}

// split sorts the live fields into those that are or become ours, and the rest.
func (r rewrite) split(o owner, live *unstructured.Unstructured) (mine, others fieldSet, keptEntries []any) {
	for _, m := range managersOf(live) {
		if r.takes(o, m) {
			mine = union(mine, m.fields())
		} else {
			others, keptEntries = union(others, m.fields()), append(keptEntries, map[string]any(m))
		}
	}
	return mine, others, keptEntries
}

// body returns the whole object as the rewrite leaves it.
func (r rewrite) body(o owner, it *item, live *unstructured.Unstructured) *unstructured.Unstructured {
	mine, others, entries := r.split(o, live)
	if r.keepAll {
		mine, others = nil, union(mine, others)
	}
	body := merge{mine, others, r.dropUnowned, it.sameManifest()}.object(it.want, live)
	if status := live.Object["status"]; status != nil {
		body.Object["status"] = status
	}
	// An empty list would be ignored, so a stub of ours stands in for the entries that go.
	mapAt(body.Object, "metadata")["managedFields"] = append(entries, map[string]any{
		"manager": o.manager(), "operation": "Apply", "apiVersion": it.want.GetAPIVersion(), "fieldsType": "FieldsV1",
		"fieldsV1": map[string]any{"f:metadata": map[string]any{"f:labels": map[string]any{"f:" + ownerLabel: map[string]any{}}}},
	})
	return body
}

var errStale = errors.New("it was changed after the plan was made: run again")

// executeRewrite carries a rewrite out. Until its last request the object has an Update entry of ours, by which a
// later run knows to finish the job.
func (t *Target) executeRewrite(ctx context.Context, it *item) (reply, error) {
	live, err := t.writer.get(ctx, it.resource, it.namespace, it.name)
	if err != nil {
		return reply{}, err
	}
	ourUpdate := func(m manager) bool { return m.isUpdateOf(t.owner) }
	resumed := it.attempts > 1 && ownerOf(live) == t.owner && annotation(live, digestAnnotation) == it.digest
	if live.GetUID() != it.live.GetUID() || !resumed && !reflect.DeepEqual(t.managed(it, live), t.managed(it, it.live)) {
		return reply{}, errStale
	}
	if _, err := t.writer.put(ctx, it.resource, it.rewrite.body(t.owner, it, live)); err != nil {
		return reply{}, err
	}
	answer, err := t.writer.apply(ctx, it.resource, with(it.want, "metadata", "uid", string(live.GetUID())), true)
	if live, err = objectOf(answer, err); err != nil {
		return reply{}, err
	}
	// The object's controller is busy with it now, so this is tried again at once rather than from the start.
	for attempt := 1; ; attempt++ {
		var entries []any
		for _, m := range slices.DeleteFunc(managersOf(live), ourUpdate) {
			entries = append(entries, map[string]any(m))
		}
		if err = t.writer.setManagers(ctx, it.resource, live, entries); !apierrors.IsConflict(err) || attempt == 5 {
			return answer, err
		}
		if live, err = t.writer.get(ctx, it.resource, it.namespace, it.name); err != nil {
			return reply{}, err
		}
	}
}
