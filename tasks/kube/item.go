package kube

import (
	"cmp"
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/upup"
)

// item is all that the target knows about one object, from the plan to its readiness.
type item struct {
	task             Task
	address          upup.Key // the object's own, which an EtcdEndpoint's key is not
	kind             schema.GroupVersionKind
	namespace, name  string
	defaultNamespace string   // set while it is not known whether the kind is namespaced
	resource         resource // has no plural while the kind is not served

	want          *unstructured.Unstructured // with our marks; nil if the object is to be deleted
	digest        string
	firstReplicas any // the manifest's count, where an autoscaler takes over after creation

	// Found by Plan.
	step       *upup.Step
	live       *unstructured.Unstructured // not kept for a settled object
	ignored    bool                       // by its lifecycle
	seen       bool                       // an object of ours exists
	settled    bool                       // and it certainly needs no change
	hasStatus  bool
	provider   *item   // the CRD or APIService that this plan changes, and that serves the kind
	policy     *policy // one that rejects the object now, and that this plan changes
	force      bool
	rewrite    *rewrite
	newlyHomed bool // its namespace is made by this plan

	// Set by Apply and Ready.
	attempts  int
	written   bool
	writtenAt time.Time
	answer    reply
	result    *unstructured.Unstructured // the answer, decoded
	// unready starts as what an earlier run left unready, and ends as what this one does.
	unready bool
}

func newItem(task Task, desired *unstructured.Unstructured) *item {
	it := &item{task: task, want: desired}
	it.locate(desired)
	if manifest, ok := task.(*Manifest); ok {
		it.defaultNamespace = manifest.DefaultNamespace
	}
	// The server fills this old name in from the new one, and then keeps both unless we own both.
	if pod := podSpecOf(desired.Object); pod["serviceAccountName"] != nil && pod["serviceAccount"] == nil {
		pod["serviceAccount"] = pod["serviceAccountName"]
	}
	return it
}

func (it *item) locate(object *unstructured.Unstructured) {
	it.kind, it.namespace, it.name = object.GroupVersionKind(), object.GetNamespace(), object.GetName()
	it.address = Address(it.kind.GroupKind(), it.namespace, it.name)
}

// serveFrom records where the item's kind is served, and corrects a scope that was guessed offline.
func (it *item) serveFrom(r resource) {
	switch {
	case !r.namespaced:
		it.want.SetNamespace("")
	case it.namespace == "":
		it.want.SetNamespace(cmp.Or(it.defaultNamespace, "default"))
	}
	it.resource, it.defaultNamespace = r, ""
	it.locate(it.want)
}

func (it *item) served() bool { return it.resource.plural != "" }

// seal puts our marks on the wanted object.
func (it *item) seal(o owner) {
	if it.digest == "" {
		content, _ := json.Marshal(withoutSecretValues(it.want).Object) // it holds JSON values only
		it.digest = shortDigest(content)
	}
	o.mark(it.want, it.address, it.task.addon(), it.digest)
}

// sameManifest reports whether the live object was last applied from the manifest that we have now.
func (it *item) sameManifest() bool { return annotation(it.live, digestAnnotation) == it.digest }

// creation returns the object to send when it must not exist yet. No stored object has this resourceVersion, so the
// server creates it or reports a conflict, but never merges into what someone else has just made.
func (it *item) creation() *unstructured.Unstructured {
	object := it.want
	if it.firstReplicas != nil {
		object = with(object, "spec", "replicas", it.firstReplicas)
	}
	if it.newlyHomed && it.kind.Kind == "ServiceAccount" && it.name == "default" {
		return object // the cluster makes this one in each namespace, and may be first
	}
	return with(object, "metadata", "resourceVersion", "1")
}

func (it *item) selfDeleting() bool {
	return it.want != nil && it.kind.GroupKind() == kindJob() && valueAt(it.want.Object, "spec", "ttlSecondsAfterFinished") != nil
}

// finishedDigest returns the digest to remember for a Job that deletes itself, or "".
func (it *item) finishedDigest(stored *inventory) string {
	switch {
	case !it.selfDeleting() || it.unready:
		return ""
	case it.written || it.settled:
		return it.digest
	}
	return stored.FinishedJobs[it.address]
}

func podSpecOf(content map[string]any) map[string]any {
	kind := schema.FromAPIVersionAndKind(stringAt(content, "apiVersion"), stringAt(content, "kind")).GroupKind()
	switch {
	case isWorkload(kind):
		return mapAt(content, "spec", "template", "spec")
	case kind.String() == "CronJob.batch":
		return mapAt(content, "spec", "jobTemplate", "spec", "template", "spec")
	}
	return nil
}

func isEnding(live *unstructured.Unstructured) bool {
	return valueAt(live.Object, "metadata", "deletionTimestamp") != nil
}
