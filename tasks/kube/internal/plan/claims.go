package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// guardClaims names the claims that the cluster will delete because of a change, and asks for consent. The garbage
// collector deletes a claim whose owners are all gone, and a StatefulSet's retention policy may delete its pods'.
func guardClaims(ctx context.Context, o *owners, changes []*Change) {
	causes := slices.DeleteFunc(slices.Clone(changes), func(c *Change) bool { return !c.removes() && !c.scalesAway() })
	if len(causes) == 0 {
		return
	}
	gc := collector{owners: o, byUID: map[types.UID]*Change{}, byKind: map[schema.GroupKind]*Change{}}
	namespaces, sets := map[string]bool{}, map[string][]*Change{}
	for _, c := range causes {
		if namespaces[c.Namespace] = true; c.Kind() == kubeapi.StatefulSetKind() {
			sets[c.Namespace] = append(sets[c.Namespace], c)
		}
		if c.removes() {
			gc.byUID[c.Live.GetUID()], gc.byKind[containerOf(c.Live).kind] = c, c
		}
	}
	claims, failures := o.claimsIn(ctx, namespaces)
	collected, errs := make([][]*Change, len(claims)), make([]error, len(claims))
	o.Each(len(claims), func(i int) { collected[i], errs[i] = gc.causesOf(ctx, claims[i], deepestOwner) })

	lost := map[*Change][]*unstructured.Unstructured{}
	for i, claim := range claims {
		for _, namespace := range []string{claim.GetNamespace(), ""} { // An owner may also be cluster-scoped.
			failures[namespace] = cmp.Or(failures[namespace], errs[i])
		}
		for _, set := range sets[claim.GetNamespace()] {
			if set.dropsByPolicy(claim.GetName()) {
				collected[i] = append(collected[i], set)
			}
		}
		for _, c := range collected[i] {
			lost[c] = append(lost[c], claim)
		}
	}
	for _, c := range causes {
		failure := failures[c.Namespace]
		inDoubt := failure != nil && mayOwnClaims(c.Live)
		if inDoubt && !kubeapi.IsDenied(failure) {
			c.failCheck("which claims are deleted with it", failure)
		} else {
			c.guardLoss(lost[c], inDoubt, o.Teardown)
		}
	}
}

// claimsIn returns the claims in some namespaces, and the error for each that could not be listed. The empty name
// stands for all namespaces.
func (c Cluster) claimsIn(
	ctx context.Context, namespaces map[string]bool,
) (claims []*unstructured.Unstructured, failures map[string]error) {
	var adding sync.Mutex
	answers, failures := map[string]error{}, map[string]error{}
	query := kubeapi.Query{Resource: kubeapi.Claims(), MetadataOnly: true}
	_ = c.inNamespaces(query, slices.Sorted(maps.Keys(namespaces)), func(q kubeapi.Query) error {
		var found []*unstructured.Unstructured
		_, err := c.Reader.List(ctx, q, func(claim *unstructured.Unstructured) {
			if !kubeapi.IsTerminating(claim) && (namespaces[""] || namespaces[claim.GetNamespace()]) {
				found = append(found, claim)
			}
		})
		adding.Lock()
		defer adding.Unlock()
		claims, answers[q.Namespace] = append(claims, found...), kubeapi.IgnoreAbsent(err)
		return err
	})
	for namespace := range namespaces {
		err, asked := answers[namespace]
		if !asked {
			err = answers[""]
		}
		failures[namespace] = err
	}
	return claims, failures
}

// mayOwnClaims reports whether an object is of a kind that controllers make the owner of claims: one that extends the
// API, or runs pods. A hook is meant to be deleted again and again.
func mayOwnClaims(live *unstructured.Unstructured) bool {
	kind := kubeapi.KindOf(live)
	return kubeapi.IsCustom(kind) && kind != kubeapi.APIServiceKind() ||
		kubeapi.PodOf(live) != nil && !marks.IsHook(live)
}

// guardLoss adds to a change the claims that it loses, and the objection to that. inDoubt says that it may lose others,
// which the credentials cannot see.
func (c *Change) guardLoss(claims []*unstructured.Unstructured, inDoubt, teardown bool) {
	step := &c.Step
	// A teardown grants every guard that does not keep its object, but it is no consent to losing data.
	guard := upup.Guard{Consent: upup.AllowDestructive, Keep: teardown && (len(claims) > 0 || inDoubt)}
	switch {
	case c.scalesAway():
		guard.Reason = "its retention policy deletes the claims of the pods that it scales away"
	case takesItsClaims(c.Live):
		guard.Reason = "its retention policy deletes its pods' claims with it"
	case len(claims) > 0:
		guard.Reason = "the garbage collector deletes the claims that it owns"
	case inDoubt:
		guard.Reason = "it may own claims, which would be deleted with it, and your credentials are not allowed " +
			"to list PersistentVolumeClaims or read their owners"
	default:
		return
	}
	if inDoubt {
		step.Effects = append(step.Effects,
			"your credentials are not allowed to check which claims are deleted with it")
	}
	var addresses []string
	for _, claim := range claims {
		addresses = append(addresses, string(kubeapi.AddressOf(claim)))
	}
	if addresses = slices.Compact(slices.Sorted(slices.Values(addresses))); len(addresses) > 0 {
		guard.Reason += ": " + Abridge(addresses)
		step.Effects = append(step.Effects, "these claims and their data are deleted: "+Abridge(addresses))
		step.Cascade = append(step.Cascade, addresses...)
	}
	if i := slices.IndexFunc(claims, marks.Protected); i >= 0 {
		guard = upup.Guard{
			Keep:   step.Action == upup.Delete,
			Reason: fmt.Sprintf("the cluster would then delete %s, which is protected", kubeapi.AddressOf(claims[i])),
		}
	}
	if step.Guards = append(step.Guards, guard); guard.Keep && guard.Consent != "" && len(c.Live.GetFinalizers()) > 0 {
		step.RequiredReason = "it cannot be kept, because its finalizers need a controller that this run may " +
			"delete: add --allow-destructive, or disown it"
	}
}

// removes reports whether the change deletes the live object, given all consents.
func (c *Change) removes() bool {
	return (c.Step.Action == upup.Delete || c.Step.Action == upup.Replace) && c.Live != nil &&
		!slices.ContainsFunc(c.Step.Guards, func(g upup.Guard) bool { return g.Keep && g.Consent == "" })
}

// scalesAway reports whether the change takes pods from a StatefulSet that deletes their claims.
func (c *Change) scalesAway() bool {
	if c.Step.Action != upup.Update || c.result == nil || !deletesClaims(c.result, "whenScaled") {
		return false
	}
	before, after := ordinalsOf(c.Live), ordinalsOf(c.result)
	return before.start < before.end && (before.start < after.start || before.end > after.end)
}

// dropsByPolicy reports whether a change of a StatefulSet has its retention policy delete the named claim.
func (c *Change) dropsByPolicy(claim string) bool {
	return slices.ContainsFunc(nested.Maps(c.Live.Object, "spec", "volumeClaimTemplates"), func(t map[string]any) bool {
		n, isOurs := ordinalIn(claim, nested.String(t, "metadata", "name")+"-"+c.Name)
		if c.removes() {
			return isOurs && takesItsClaims(c.Live)
		}
		return isOurs && ordinalsOf(c.Live).has(n) && !ordinalsOf(c.result).has(n)
	})
}

func takesItsClaims(live *unstructured.Unstructured) bool { return deletesClaims(live, "whenDeleted") }

func deletesClaims(set *unstructured.Unstructured, when string) bool {
	return len(nested.List(set.Object, "spec", "volumeClaimTemplates")) > 0 &&
		nested.String(set.Object, "spec", "persistentVolumeClaimRetentionPolicy", when) == "Delete"
}

// ordinals are the numbers of a StatefulSet's pods, from start up to but not including end.
type ordinals struct{ start, end int64 }

func ordinalsOf(set *unstructured.Unstructured) ordinals {
	start, _ := nested.Value(set.Object, "spec", "ordinals", "start").(int64)
	replicas, stated := ssa.Replicas(set).(int64)
	if !stated {
		replicas = 1
	}
	return ordinals{start, start + replicas}
}

func (o ordinals) has(n int64) bool { return o.start <= n && n < o.end }

// ordinalIn returns the number of a pod or claim that is named PREFIX-NUMBER.
func ordinalIn(name, prefix string) (n int64, found bool) {
	digits, found := strings.CutPrefix(name, prefix+"-")
	n, err := strconv.ParseInt(digits, 10, 64)
	return n, found && err == nil
}

// collector predicts what the garbage collector does after a plan's deletions.
type collector struct {
	*owners
	byUID map[types.UID]*Change
	// byKind has the deletions of CRDs, which delete all objects of a kind.
	byKind map[schema.GroupKind]*Change
}

// causesOf returns the deletions after which an object has no owner left. It returns none if an owner stays.
func (gc collector) causesOf(ctx context.Context, object *unstructured.Unstructured, depth int) ([]*Change, error) {
	var causes []*Change
	for _, ref := range object.GetOwnerReferences() {
		if c := cmp.Or(gc.byUID[ref.UID], gc.byKind[kindOfOwner(ref)]); c != nil {
			causes = append(causes, c)
			continue
		}
		// A pod's ephemeral volume is scratch space, which every restart loses too.
		if depth == 0 || ref.Kind == "Pod" && strings.HasPrefix(object.GetName(), ref.Name+"-") {
			return nil, nil
		}
		owner, err := gc.find(ctx, object.GetNamespace(), ref)
		if err != nil {
			return nil, err
		}
		if owner == nil {
			continue
		}
		indirect, err := gc.causesOf(ctx, owner, depth-1)
		if len(indirect) == 0 {
			return nil, err
		}
		causes = append(causes, indirect...)
	}
	return causes, nil
}
