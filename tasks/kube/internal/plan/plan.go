// Package plan works out what must change in a cluster. It only reads, and makes dry runs.
//
// Planning is a pipeline. Each stage takes the value of the one before it, and returns that with its own findings:
//
//	Task ─resolve─▶ Desired ─observe─▶ Observed ─compare─▶ comparison ─verify─▶ verification ─guard─▶ Change
//
// resolve finds where a kind is served, and observe lists each kind once. compare and guard are pure functions, and
// verify asks the server. Objects of ours that no task wants go from observe to prune.
package plan

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/readiness"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// Cluster is what a plan reads, and for whom.
type Cluster struct {
	// Remembering is Reader, or in a preview one that may have the answer already.
	Reader, Remembering *kubeapi.Client
	Discovery           *kubeapi.Discovery
	Tracker             *readiness.Tracker
	Records             func(context.Context) record.Listing
	// Known learns the sensitive values of all objects that the plan sees.
	Known       *redact.Known
	Owner       marks.Owner
	Parallelism int
	// Simulated is set if the server is in memory. Whoever runs that checks the schemas, of the objects that matter.
	Simulated bool
	// Locked is set if the same credentials will make the changes.
	Locked bool
	// Teardown is set if all of ours is to go. Prior lists what the spec had, to be looked for without an inventory.
	Teardown bool
	Prior    []*unstructured.Unstructured
	// Scope names addons. Of Grants, only those to remove additions matter here.
	Scope  upup.Scope
	Grants []upup.Grant
	// Distant names addons outside the scope that have no tasks, and whose objects are of no interest.
	Distant []string
	// Absent, if set, reports an object that does not exist.
	Absent func(upup.Key) bool
	// Stamps spare a plan the objects that are still as they were. While new ones are made, stamping has the kinds
	// to look at.
	Stamps   Stamps
	stamping map[schema.GroupKind]bool
	// Declared names the addons of the spec, whether or not they have tasks.
	Declared []string
	// The rest is as in package kube's Options.
	FromRevision, Rollback, IgnoresSecrets bool
	Regenerate                             []string
}

// Plan is what becomes of each object.
type Plan struct {
	Cluster Cluster
	// Wanted has a change for each task, in their order. Pruned has one for each object of ours that none wants.
	Wanted, Pruned []*Change
	// Outside stands in for Pruned outside the scope.
	Outside  []*Change
	Warnings []string
	// Unsearched holds the kinds that could not be listed. Incomplete names those of them that no task speaks for.
	Unsearched map[schema.GroupKind]bool
	Incomplete error
	// SawAll is set if every object of ours is among the changes.
	SawAll bool

	verifier *verifier
}

// Change is one object's step, and what it takes to carry that out.
type Change struct {
	Observed
	Step upup.Step

	Force   bool
	Rewrite *ssa.Rewrite
	// Defaults are the server's values that a person's tool gives up together with its hotfix.
	Defaults *fieldpath.Set
	Pending
	// StuckPods are the pods of a StatefulSet that are deleted once it is written.
	StuckPods []*unstructured.Unstructured

	// InPlace has a hook's object updated, and not deleted first. IsRecord marks the deletion of an addon's record.
	InPlace, IsRecord bool

	newData bool // It is set if a ConfigMap or Secret gets other data.
	// result is the object as an update or a replacement will leave it.
	result *unstructured.Unstructured
}

// RevisionLabel names, on a StatefulSet's pod, the revision of the template that it was made from.
const RevisionLabel = "controller-revision-hash"

// Writes reports whether the engine will let the change be made, as far as a target can tell.
func (c *Change) Writes() bool {
	switch c.Task.Meta.Lifecycle {
	case "", upup.Sync, upup.WarnIfInsufficientAccess:
		return c.Step.Action != upup.NoOp && !c.Kept()
	case upup.CreateOnly:
		return c.Step.Action == upup.Create
	default:
		return false
	}
}

// Kept reports that a guard has the object left as it is.
func (c *Change) Kept() bool {
	return slices.ContainsFunc(c.Step.Guards, func(g upup.Guard) bool { return g.Keep })
}

// Pending holds the changes of the same plan that a write may have to wait for.
type Pending struct {
	NewNamespace bool
	// Provider is what becomes of the CRD or APIService that serves the kind.
	Provider upup.Action
	// Policy rejects the object as it is now.
	Policy *unstructured.Unstructured
}

// Make plans the objects that [Resolve] returned.
func Make(ctx context.Context, c Cluster, desired []Desired, stored inventory.Stored) *Plan {
	s := observe(ctx, c, desired, stored)
	v := newVerifier(ctx, c, s)
	p := &Plan{Cluster: c, Wanted: make([]*Change, len(desired)), Warnings: s.warnings, Unsearched: s.unsearched,
		Incomplete: s.incomplete, SawAll: len(s.unsearched)+len(c.Distant) == 0, verifier: v}
	// What becomes of namespaces and kinds decides whether their objects can be checked at all.
	// What becomes of ConfigMaps and Secrets decides whether the workloads that read them restart.
	readsNoConfig := func(d Desired) bool { return len(d.Task.RestartOn) == 0 }
	for _, turn := range []func(Desired) bool{Desired.isContainer, readsNoConfig, nil} {
		v.decided = slices.Clone(p.Wanted)
		c.Each(len(desired), func(i int) {
			if p.Wanted[i] == nil && (turn == nil || turn(s.objects[i].Desired)) {
				p.Wanted[i] = v.plan(ctx, s.objects[i])
			}
		})
	}
	v.decided = p.Wanted // The hooks are verified against all other changes.
	for _, o := range s.outside {
		change := leftAlone(o)
		change.Step.Uncounted = len(c.Scope.Only) > 0 // A preview may not see it.
		p.Outside = append(p.Outside, change)
	}
	checkOutside(ctx, c, s, p.Wanted)
	warnOfStalePods(slices.Concat(p.Wanted, p.Outside))
	p.Pruned = prune(ctx, c, s, v.allocations)
	owners := &owners{Cluster: c}
	keepConfigInUse(ctx, owners, slices.Concat(p.Wanted, p.Outside), p.Pruned)
	guardClaims(ctx, owners, slices.Concat(p.Wanted, p.Pruned))
	for _, change := range slices.Concat(p.Wanted, p.Pruned) {
		guardLoadBalancer(change)
	}
	checkRequired(ctx, c, p.Wanted)
	if c.Locked {
		checkAccess(ctx, c, slices.Concat(p.Wanted, p.Pruned))
	}
	return p
}

// plan takes one object through the last three stages.
func (v *verifier) plan(ctx context.Context, o Observed) *Change {
	if o.Task.Outside {
		return leftAlone(o)
	}
	o, causes := v.withConfigChecksum(o)
	found := v.verify(ctx, compare(o, v.snapshot))
	// The server may know of an object that a listing by label could not see, or of a later state than was listed,
	// which would look like our change.
	for attempt := 0; found.newer != nil && attempt < 5; attempt++ {
		o.Live = found.newer
		o.meet(o.Live, v.owner)
		found = v.verify(ctx, compare(o, v.snapshot))
	}
	g := guard(found, v.allocations)
	v.revise(g)
	change := describe(g)
	if change.Step.Action == upup.Update {
		change.Step.Effects = append(change.Step.Effects, causes...)
	}
	return change
}

// checkRequired warns of the objects that a task cannot run without, and that neither exist nor are in the spec.
func checkRequired(ctx context.Context, c Cluster, changes []*Change) {
	for _, change := range changes {
		if change.Task.Outside {
			continue
		}
		for _, address := range change.Task.Requires {
			if live, err := c.Find(ctx, address); live == nil && err == nil {
				change.Step.Warnings = append(change.Step.Warnings,
					fmt.Sprintf("it needs %s, which neither exists nor is in the spec: create it, or the pods "+
						"will not start", address))
			}
		}
	}
}

// Each calls do for every index below n, with as many at once as there may be requests in flight.
func (c Cluster) Each(n int, do func(int)) { parallel.For(n, c.Parallelism, do) }
