package plan

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/internal/kubeapi"
	"github.com/clusterctl/clusterctl/internal/nested"
	"github.com/clusterctl/clusterctl/internal/redact"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/marks"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/upup"
)

// A workload rolls because its pod template bears a stamp: a digest of the versions of what its pods read.
//
// A plain ConfigMap's version is its data. That of a Secret, or of a ConfigMap with sensitive fields, is a revision
// in its marks, which moves in the same write as its data and says nothing about them. So no guess can be tested
// against the stamp, and a run that dies between the two writes leaves a stamp that the next one finds stale.

// configuration is a ConfigMap or a Secret as it will be after the plan.
type configuration struct {
	address upup.Key
	object  *unstructured.Unstructured // nil if someone has deleted it, and this plan does not bring it back
	changes bool
}

// restarts finds each workload's configuration, once all other objects are planned.
type restarts struct {
	*snapshot
	decided []*Change
	unread  bool
	staying map[upup.Key]*unstructured.Unstructured // what no task wants, and what is not pruned
}

// watch notes which tasks' objects the spec's pods restart for.
func watch(tasks []*Task) {
	read := map[upup.Key]bool{}
	for _, task := range tasks {
		for _, key := range task.RestartOn {
			read[key] = true
		}
	}
	for _, task := range tasks {
		task.watched = read[task.Meta.Key]
	}
}

// isRevised reports an object whose version is a revision, and not its data.
func isRevised(object *unstructured.Unstructured) bool {
	return kubeapi.KindOf(object) == kubeapi.SecretKind() || object.GetKind() == "ConfigMap" && marks.Annotation(object, redact.PathsAnnotation) != ""
}

// watchedUnread reports whether a stamped workload that may be in an addon that could not be read names the object.
func (r restarts) watchedUnread(d Desired) bool {
	for _, live := range r.staying {
		if r.unread && live.GetNamespace() == d.Namespace && stampOf(live) != "" {
			if pod, _ := json.Marshal(kubeapi.PodSpec(live.Object)); bytes.Contains(pod, []byte(`"`+d.Name+`"`)) { // it was decoded from JSON
				return true
			}
		}
	}
	return false
}

func stampOf(workload *unstructured.Unstructured) string {
	return nested.String(workload.Object, "spec", "template", "metadata", "annotations", redact.SecretsAnnotation)
}

// revise moves an object's revision if the change gives it other data.
func (r restarts) revise(g guarded) {
	isData := func(path string) bool {
		return strings.HasPrefix(path, "data") || strings.HasPrefix(path, "binaryData")
	}
	g.newData = g.Step.Action == upup.Create || slices.ContainsFunc(g.Step.Fields, func(f upup.Field) bool { return isData(f.Path) })
	for _, paths := range g.verdict.TakenOver { // a hotfix has restarted nothing
		g.newData = g.newData || slices.ContainsFunc(paths, isData)
	}
	switch {
	case !g.newData || !isRevised(g.Want) || !g.Task.watched && !r.watchedUnread(g.Desired):
	case g.Step.Action != upup.Create:
		marks.SetRevision(g.Want, marks.Sum([]byte(marks.Revision(g.Live))))
		marks.SetRevision(g.pair.Want, marks.Revision(g.Want))
	case r.inventory.Existed.Has(g.Address): // its last revision went with it
		marks.SetRevision(g.Want, rand.Text())
	}
}

func newRestarts(c Cluster, s *snapshot, decided []*Change) restarts {
	r := restarts{s, decided, len(c.Scope.Unread) > 0, map[upup.Key]*unstructured.Unstructured{}}
	for _, o := range slices.Concat(s.outside, s.orphans) {
		if o.Task.Outside || r.unread {
			r.staying[o.Address] = o.Live
		}
	}
	return r
}

func (r restarts) configurationOf(workload *Task) (all []configuration) {
	for _, key := range workload.RestartOn {
		i, wanted := r.byKey[key]
		switch {
		case wanted && r.decided[i] != nil:
			change := r.decided[i]
			next := configuration{key, change.Want, change.newData && change.takesEffect()}
			if !change.Unchanged && !change.takesEffect() && (change.Step.Action != upup.NoOp || change.ignored()) {
				next.object = r.applied(change.Live)
			}
			if next.object != nil || r.inventory.Existed.Has(key) {
				all = append(all, next)
			}
		case r.staying[key] != nil:
			all = append(all, configuration{address: key, object: r.applied(r.staying[key])})
		case r.unread && r.inventory.Existed.Has(key):
			all = append(all, configuration{address: key})
		}
	}
	return all
}

// applied returns a live object, which may be nil, with only the data that we have put there.
func (r restarts) applied(live *unstructured.Unstructured) *unstructured.Unstructured {
	if live == nil {
		return nil
	}
	content := ssa.NewPair(r.owner, &unstructured.Unstructured{}, live).Managed()
	content["apiVersion"], content["kind"], content["metadata"] = live.GetAPIVersion(), live.GetKind(), live.Object["metadata"]
	return &unstructured.Unstructured{Object: content}
}

// takesEffect reports whether the engine will let the change be made.
func (c *Change) takesEffect() bool {
	lifecycle := c.Task.Meta.Lifecycle
	return c.Step.Action != upup.NoOp && (lifecycle == "" || lifecycle == upup.Sync || lifecycle == upup.WarnIfInsufficientAccess ||
		lifecycle == upup.CreateOnly && c.Step.Action == upup.Create)
}

// stamp returns a workload with its stamp, and the effects that say what moves it.
func (r restarts) stamp(o Observed) (_ Observed, effects []string) {
	all := r.configurationOf(o.Task)
	if len(all) == 0 || o.ignored() {
		return o, nil
	}
	var versions []any
	for _, c := range all {
		if c.changes {
			effects = append(effects, fmt.Sprintf("its pods read %s, which changes", c.address))
		}
		switch {
		case c.object == nil:
		case isRevised(c.object):
			versions = append(versions, c.address, marks.Revision(c.object))
		default: // the server drops an empty map
			versions = append(versions, c.address, fmt.Sprintf("%q %q", nested.Map(c.object.Object, "data"), nested.Map(c.object.Object, "binaryData")))
		}
	}
	text, _ := json.Marshal(versions) // strings only
	stamp := marks.Sum(text)
	if o.Live != nil {
		// New pods would not start without what is missing.
		waits := len(effects) == 0 && slices.ContainsFunc(all, func(c configuration) bool { return c.object == nil })
		if live := stampOf(o.Live); live != "" && (waits || live == r.firstStamp(o, all)) {
			stamp = live
		}
	}
	nested.EnsureMap(o.Want.Object, "spec", "template", "metadata", "annotations")[redact.SecretsAnnotation] = stamp
	o.Desired = o.remarked(r.owner)
	o.Unchanged = o.Live != nil && unchanged(r.owner, o.Want, o.Live)
	return o, effects
}

// firstStamp returns the stamp of the first release, which is a digest of the Secrets' values. It is never written
// anew, but one that still fits stays, so that an upgrade restarts nothing.
func (r restarts) firstStamp(workload Observed, all []configuration) string {
	stamp := hmac.New(sha256.New, []byte(string(r.owner)+" "+string(workload.Address)))
	for _, c := range all {
		if c.object != nil {
			_ = json.NewEncoder(stamp).Encode(c.object.Object["data"]) // it holds JSON values only
		}
	}
	return hex.EncodeToString(stamp.Sum(nil)[:8])
}
