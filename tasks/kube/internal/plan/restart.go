package plan

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// A workload rolls because its pod template bears a checksum: a digest of the versions of what its pods read.
//
// A plain ConfigMap's version is its data. That of a Secret, or of a ConfigMap with sensitive fields, is a revision
// in its marks, which moves in the same write as its data and says nothing about them. So no guess can be tested
// against the checksum, and a run that dies between the two writes leaves a checksum that the next one finds stale.

// configuration is a ConfigMap or a Secret as it will be after the plan.
type configuration struct {
	address upup.Key
	// It is nil if someone has deleted it, and this plan does not bring it back.
	object  *unstructured.Unstructured
	changes bool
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
	return kubeapi.KindOf(object) == kubeapi.SecretKind() ||
		object.GetKind() == "ConfigMap" && marks.Annotation(object, redact.PathsAnnotation) != ""
}

// watchedUnread reports whether the object is used by a workload that has a checksum, and whose addon may be one that
// could not be read.
func (v *verifier) watchedUnread(d Desired) bool {
	for _, live := range v.staying {
		if !v.hasUnread() || live.GetNamespace() != d.Namespace || configChecksumOf(live) == "" {
			continue
		}
		for _, ref := range kubeapi.ConfigRefs(kubeapi.PodSpec(live.Object)) {
			if ref.Kind == d.Kind() && ref.Name == d.Name {
				return true
			}
		}
	}
	return false
}

func configChecksumOf(workload *unstructured.Unstructured) string {
	return nested.String(workload.Object, "spec", "template", "metadata", "annotations", redact.SecretsAnnotation)
}

// revise moves an object's revision if the change gives it other data.
func (v *verifier) revise(g guarded) {
	isData := func(path string) bool {
		return strings.HasPrefix(path, "data") || strings.HasPrefix(path, "binaryData")
	}
	g.newData = g.Step.Action == upup.Create || slices.ContainsFunc(g.Step.Fields, func(f upup.Field) bool {
		return isData(f.Path)
	})
	for _, paths := range g.verdict.TakenOver { // A hotfix has restarted nothing.
		g.newData = g.newData || slices.ContainsFunc(paths, isData)
	}
	switch {
	case !g.newData || !isRevised(g.Want) || !g.Task.watched && !v.watchedUnread(g.Desired):
	case g.Step.Action != upup.Create:
		marks.SetRevision(g.Want, marks.Sum([]byte(marks.Revision(g.Live))))
		marks.SetRevision(g.pair.Want, marks.Revision(g.Want))
	case v.inventory.Existed.Has(g.Address): // Its last revision went with it.
		marks.SetRevision(g.Want, rand.Text())
	}
}

func (v *verifier) configurationOf(workload *Task) (all []configuration) {
	for _, key := range workload.RestartOn {
		i, wanted := v.byKey[key]
		switch {
		case wanted && v.decided[i] != nil:
			change := v.decided[i]
			next := configuration{key, change.Want, change.newData && change.Writes()}
			if !change.Unchanged && !change.Writes() && (change.Step.Action != upup.NoOp || change.Ignored()) {
				next.object = v.applied(change.Live)
			}
			if next.object != nil || v.inventory.Existed.Has(key) {
				all = append(all, next)
			}
		case v.staying[key] != nil:
			all = append(all, configuration{address: key, object: v.applied(v.staying[key])})
		case v.hasUnread() && v.inventory.Existed.Has(key):
			all = append(all, configuration{address: key})
		}
	}
	return all
}

// applied returns a live object, which may be nil, with only the data that we have put there.
func (v *verifier) applied(live *unstructured.Unstructured) *unstructured.Unstructured {
	if live == nil {
		return nil
	}
	content := ssa.NewPair(v.owner, &unstructured.Unstructured{}, live).Managed()
	content["apiVersion"], content["kind"] = live.GetAPIVersion(), live.GetKind()
	content["metadata"] = live.Object["metadata"]
	return &unstructured.Unstructured{Object: content}
}

// withConfigChecksum returns a workload with its checksum, and the effects that say what moves it.
func (v *verifier) withConfigChecksum(o Observed) (_ Observed, effects []string) {
	all := v.configurationOf(o.Task)
	if len(all) == 0 || o.Ignored() {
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
		default: // The server drops an empty map.
			versions = append(versions, c.address,
				fmt.Sprintf("%q %q", nested.Map(c.object.Object, "data"), nested.Map(c.object.Object, "binaryData")))
		}
	}
	text, _ := json.Marshal(versions) // It holds only strings.
	checksum := marks.Sum(text)
	if o.Live != nil {
		// New pods would not start without what is missing.
		waits := len(effects) == 0 && slices.ContainsFunc(all, func(c configuration) bool { return c.object == nil })
		if live := configChecksumOf(o.Live); live != "" && (waits || live == v.firstReleaseChecksum(o, all)) {
			checksum = live
		}
	}
	nested.EnsureMap(o.Want.Object, "spec", "template", "metadata", "annotations")[redact.SecretsAnnotation] = checksum
	if o.Desired = o.remarked(v.owner); o.Live != nil {
		marks.KeepFormat(o.Want, o.Live)
	}
	o.Unchanged = o.Live != nil && unchanged(v.owner, o.Want, o.Live)
	return o, effects
}

// firstReleaseChecksum returns the checksum of the first release, which is a digest of the Secrets' values. It is never
// written anew, but one that still fits stays, so that an upgrade restarts nothing.
func (v *verifier) firstReleaseChecksum(workload Observed, all []configuration) string {
	checksum := hmac.New(sha256.New, []byte(string(v.owner)+" "+string(workload.Address)))
	for _, c := range all {
		if c.object != nil {
			_ = json.NewEncoder(checksum).Encode(c.object.Object["data"]) // It holds JSON values only.
		}
	}
	return hex.EncodeToString(checksum.Sum(nil)[:8])
}
