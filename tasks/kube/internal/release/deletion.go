package release

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
)

// planDeletion adds to the plan what becomes of a removed addon's generated values. They outlive the addon, because a
// database that is put back over its old data needs its old password.
func (a *addon) planDeletion(ctx context.Context, p *plan.Plan) {
	if a.held == nil || !a.stored.HoldsValues() {
		return
	}
	address := kubeapi.AddressOf(a.held.Object)
	objects := slices.DeleteFunc(slices.Clone(p.Pruned), func(c *plan.Change) bool { return c.Task.Addon != a.name })
	granted := slices.ContainsFunc(p.Cluster.Grants, func(g upup.Grant) bool {
		return g.Consent == upup.AllowDestructive && (g.Address == "" || g.Address == address)
	})
	if !granted && (!slices.ContainsFunc(objects, (*plan.Change).Writes) || a.release == nil && len(a.pruned) == 0) {
		return // Later plans are silent about it, and status lists it.
	}
	a.deletion = plan.Deletion(p.Cluster.Owner, plan.Orphan(a.held.Object, a.held.Resource()))
	a.deletion.Exists, a.deletion.IsRecord = false, true
	step := &a.deletion.Step
	step.Stage, step.Why = plan.StageRecords, "no addon uses this record of generated passwords"
	step.Fields, step.Effects, step.Before = nil, nil, a.deletion.Identity().Object
	step.Guards = []upup.Guard{{
		Keep: true, Consent: upup.AllowDestructive,
		Reason: "it holds the addon's generated passwords, which are used again if you add the addon back",
	}}
	if user := a.userOfValues(ctx, p); user != "" {
		step.Guards = []upup.Guard{{Keep: true, Reason: "it holds the addon's generated passwords, and " + user}}
	}
	for _, c := range objects {
		if c.Want == nil {
			step.CascadesTo = append(step.CascadesTo, c.Address)
		}
	}
	p.Pruned = append(p.Pruned, a.deletion)
}

// userOfValues names what stays after the plan and may need the addon's generated values, or returns "".
func (a *addon) userOfValues(ctx context.Context, p *plan.Plan) string {
	if a.stored.Retained || len(p.Unsearched) > 0 {
		return "something that uses them may still exist: if nothing does, delete this record by hand"
	}
	for _, address := range a.stored.Disowned {
		if live, err := p.Cluster.Find(ctx, address); live != nil || err != nil {
			return fmt.Sprintf("%s, which was disowned, may use them", address)
		}
	}
	goes := func(address upup.Key) bool {
		return slices.ContainsFunc(p.Pruned, func(c *plan.Change) bool {
			stays := c.Task.Addon != a.name || slices.ContainsFunc(c.Step.Guards, func(g upup.Guard) bool {
				return g.Consent == ""
			})
			return !stays && (c.Address == address || slices.Contains(c.Step.Cascade, string(address)))
		})
	}
	for _, namespace := range a.namespaces() {
		var staying upup.Key
		query := kubeapi.Query{Resource: kubeapi.Claims(), Namespace: namespace, MetadataOnly: true}
		_, err := p.Cluster.Reader.List(ctx, query, func(claim *unstructured.Unstructured) {
			address := kubeapi.Address(kubeapi.ClaimKind(), namespace, claim.GetName())
			if !kubeapi.IsTerminating(claim) && (!goes(address) || marks.Kept(claim)) {
				staying = address
			}
		})
		switch {
		case err != nil:
			return fmt.Sprintf("the claims in the namespace %s could not be listed", namespace)
		case staying != "":
			return fmt.Sprintf("the data in %s may need them", staying)
		}
	}
	return ""
}

// namespaces returns the release's namespace, and those that its generated values were in.
func (a *addon) namespaces() []string {
	found := map[string]bool{a.stored.ID.Namespace: true}
	addresses := slices.Collect(maps.Keys(a.stored.Generated.Secrets))
	for _, v := range a.stored.Generated.Values {
		for _, f := range v.Fields {
			addresses = append(addresses, f.Address)
		}
	}
	for _, address := range addresses {
		if parts := strings.Split(string(address), "/"); len(parts) == 3 {
			found[parts[1]] = true
		}
	}
	delete(found, "")
	return slices.Sorted(maps.Keys(found))
}
