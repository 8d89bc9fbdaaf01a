package plan

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Task is one object that should exist. The fields are those of package kube's Manifest.
type Task struct {
	Meta  upup.Meta
	Addon string
	// Object is normalized, and the planner's to change.
	Object           *unstructured.Unstructured
	Abridged         *Abridged
	DefaultNamespace string
	Locate           func(nested.Pointer) string

	RestartOn, Requires       []upup.Key
	Fixed                     []FixedField
	Sensitive                 []nested.Pointer
	Redacted, StoredSensitive []nested.Path
	Warnings                  []string
	Interchangeable           bool
	Protect                   bool
	IfMissing                 bool
	DependsOn                 []string

	Generated []GeneratedField
	Unknown   []nested.Pointer
	State     *record.State
	Kept      *record.Kept
	Release   *Release
	Hook      *Hook

	// Guards stand in the way of any write of the object.
	Guards []upup.Guard

	// Outside is set by the planner, together with the lifecycle Ignore, if the task is outside the scope.
	Outside bool
	watched bool // Some workload restarts for it.
}

// Release is the chart that an addon's objects come from.
type Release struct {
	Name, Namespace, Chart, Version string
	// Operation is the install or upgrade that this run begins, if any. Renewed has the values that it has chosen anew.
	Operation record.Operation
	Renewed   record.Renewed
	// Excluded has the chart's objects that the entry leaves out.
	Excluded []upup.Key
	// Record is to be stored before the first write. It is secret, and nil if the tasks come from a revision.
	Record *record.Release
}

// GeneratedField is a field that depends on a value which its chart keeps.
type GeneratedField struct {
	Path nested.Path
	// Replace is set if the live content is meant to change. Objection says why the field must not be written.
	Replace   bool
	Objection string
	// IsNew is set if the state says that the field held no generated value, so that none is lost if it changes.
	IsNew bool
	// Hint has the flags that regenerate the field's values.
	Hint string
}

type FixedField struct {
	Path   []string
	Reason string
}

// Group returns the heading that an addon's objects are shown under.
func Group(addon string) string { return "addon " + addon }

// Desired is a task's object, as it is sent and where.
type Desired struct {
	Task *Task
	// Address is the object's own, which a task's key need not be.
	Address         upup.Key
	Namespace, Name string
	// Resource has no plural while the kind is not served.
	Resource kubeapi.Resource

	// Want bears our marks. It is nil for an object that is to be deleted.
	Want *unstructured.Unstructured
	// FirstReplicas is the count to start with, where an autoscaler takes over after creation.
	FirstReplicas any

	// rescoped is set if the address differs from the one that was guessed offline.
	rescoped bool
	err      error
	refusal  string
	// unserved is the refusal for a kind that another addon may yet install.
	unserved string
	known    *redact.Known
}

func locate(task *Task, object *unstructured.Unstructured, in kubeapi.Resource) Desired {
	return Desired{Task: task, Address: kubeapi.AddressOf(object), Namespace: object.GetNamespace(),
		Name: object.GetName(), Resource: in}
}

func (d Desired) Kind() schema.GroupKind { return d.Resource.GroupKind() }

func (d Desired) Served() bool { return d.Resource.Plural != "" }

// ServedBy puts our marks on the object, in the scope that the server gives its kind.
func (d Desired) ServedBy(in kubeapi.Resource, owner marks.Owner) Desired {
	want := d.Want
	switch {
	case in.Plural == "":
	case !in.Namespaced:
		want.SetNamespace("")
	case d.Namespace == "":
		want.SetNamespace(cmp.Or(d.Task.DefaultNamespace, "default"))
	}
	digest := marks.Digest(want)
	if digest == "" {
		paths, content := append(nested.Paths(want.Object, d.Task.Sensitive), d.Task.StoredSensitive...), want.Object
		if redact.Store(want, paths); len(paths) > 0 || d.Kind() == kubeapi.SecretKind() {
			content = nested.Clone(content)
			redact.Values(content, paths, func(string, any) any { return redact.Hidden })
		}
		text, _ := json.Marshal(content) // It holds JSON values only.
		digest = marks.Sum(text)
	}
	if owner.Mark(want, d.Task.Addon, digest); d.Task.Protect {
		marks.Protect(want)
	}
	address := kubeapi.AddressOf(want)
	d.Resource, d.Namespace, d.Address, d.rescoped = in, want.GetNamespace(), address, address != d.Address
	return d
}

// remarked renews the marks of an object that has been changed since it got them.
func (d Desired) remarked(owner marks.Owner) Desired {
	marks.Strip(d.Want.Object)
	again := d.ServedBy(d.Resource, owner)
	again.rescoped = d.rescoped
	return again
}

// Creation returns the object to send when it must not exist yet. No stored object has this resourceVersion, so the
// server creates it or reports a conflict, but never merges into what someone else has just made.
func (d Desired) Creation(inNewNamespace bool) *unstructured.Unstructured {
	object := d.Want
	if d.FirstReplicas != nil {
		object = ssa.With(object, "spec", "replicas", d.FirstReplicas)
	}
	if d.getsNameLabel() {
		object = object.DeepCopy()
		nested.EnsureMap(object.Object, "metadata", "labels")["name"] = d.Name
	}
	if inNewNamespace && d.Resource.Kind == "ServiceAccount" && d.Name == "default" {
		return object // The cluster makes this one in each namespace, and may be first.
	}
	return ssa.With(object, "metadata", "resourceVersion", "1")
}

// getsNameLabel reports whether this is the namespace of a createNamespace, which Helm labels with its name. Like Helm,
// we do that only on creation, so the label is no part of the manifest.
func (d Desired) getsNameLabel() bool { return d.Task.IfMissing && d.Kind() == kubeapi.NamespaceKind() }

// meet notes the sensitive values of the live object, and carries over from it what no manifest decides.
func (d Desired) meet(live *unstructured.Unstructured, owner marks.Owner) {
	d.known.Add(live)
	marks.KeepFormat(d.Want, live)
	if d.getsNameLabel() && ssa.NewPair(owner, d.Want, live).Owns("metadata", "labels", "name") {
		nested.EnsureMap(d.Want.Object, "metadata", "labels")["name"] = live.GetLabels()["name"]
	}
}

// Identity returns an object with nothing but the name.
func (d Desired) Identity() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(d.Resource.GroupVersionKind)
	object.SetNamespace(d.Namespace)
	object.SetName(d.Name)
	return object
}

// SelfDeleting reports a Job that goes once it has finished.
func (d Desired) SelfDeleting() bool {
	return d.Want != nil && d.Task.Hook == nil && d.Kind() == kubeapi.JobKind() &&
		nested.Value(d.Want.Object, "spec", "ttlSecondsAfterFinished") != nil
}

// Ignored reports a task that is outside the scope, or that its lifecycle has left alone.
func (d Desired) Ignored() bool { return d.Task.Meta.Lifecycle == upup.Ignore }

// isContainer reports the kinds that other objects are in, or are of.
func (d Desired) isContainer() bool {
	return d.Kind() == kubeapi.NamespaceKind() || d.Kind() == kubeapi.CRDKind() || d.Kind() == kubeapi.APIServiceKind()
}

// Redactor knows what is sensitive in the object.
func (o Observed) Redactor() *redact.Redactor { return redact.New(o.Want, o.Live) }

// Redact returns an error about the object that is safe to show.
func (o Observed) Redact(err error) error {
	r := o.Redactor()
	if r.Sensitive() && kubeapi.IsMalformed(err) {
		return errors.New("it has an unknown field or a value of the wrong type (the server's message would show " +
			"its sensitive values)")
	}
	return r.Error(o.known.Error(err))
}

// LiveOf reads the live objects of the tasks that need them, whoever owns them. The others', and those that do not
// exist, are nil. purpose follows a task's key in an error.
func (c Cluster) LiveOf(
	ctx context.Context, tasks []*Task, purpose string, needed func(i int) bool,
) ([]*unstructured.Unstructured, error) {
	lives, errs := make([]*unstructured.Unstructured, len(tasks)), make([]error, len(tasks))
	c.Each(len(tasks), func(i int) {
		if !needed(i) {
			return
		}
		task := tasks[i]
		in, err := c.Discovery.AnyVersion(ctx, task.Object.GroupVersionKind())
		if err == nil {
			lives[i], err = c.Reader.Get(ctx, in, cmp.Or(task.Object.GetNamespace(), task.DefaultNamespace, "default"),
				task.Object.GetName())
		}
		if kubeapi.IgnoreAbsent(err) != nil {
			errs[i] = fmt.Errorf("reading %s%s: %w", task.Meta.Key, purpose, kubeapi.Explain(err))
		}
	})
	return lives, cmp.Or(errs...)
}

// Find reads the object at an address, in whichever version its kind is served. It is nil if there is none.
func (c Cluster) Find(ctx context.Context, address upup.Key) (*unstructured.Unstructured, error) {
	in, err := c.Discovery.AnyVersion(ctx, schema.ParseGroupKind(address.Type()).WithVersion("v1"))
	if err != nil {
		return nil, kubeapi.IgnoreAbsent(err)
	}
	var namespace string
	_, name, _ := strings.Cut(string(address), "/")
	if in.Namespaced {
		namespace, name, _ = strings.Cut(name, "/")
	}
	return c.Reader.Find(ctx, in, namespace, name)
}
