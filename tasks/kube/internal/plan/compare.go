package plan

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
)

// comparison is what can be said about an object without asking the server.
type comparison struct {
	Observed
	// action is Update for every object that may differ. Whether it does, only a preview shows.
	action upup.Action
	// why is set for a creation.
	why string

	owned, adopts bool
	pair          ssa.Pair
	// takeover is set if the object's fields are not ours yet.
	takeover *ssa.Rewrite
	// additions are what people have added. The takeover removes them, if that is granted.
	additions []ssa.Addition
}

// compare decides what kind of write an object needs, and whether it is ours to make.
func compare(o Observed, s *snapshot) comparison {
	c := comparison{Observed: o, owned: o.Exists}
	switch {
	case o.Task.Hook != nil: // See VerifyHooks.
	case o.refusal != "":
		c.action = upup.Create
	case o.unserved != "" && !s.awaitsOperator(o.Desired):
		c.action, c.refusal = upup.Create, o.unserved
	case o.Ignored() || o.err != nil:
	case o.Unchanged:
		if o.Live != nil && ssa.TouchedByHand(o.Live) {
			c.pair = ssa.NewPair(s.owner, c.Want, o.Live)
			c.findAdditions(s.grants)
		}
	case o.Live == nil:
		c.action, c.why = creation(o, s)
	case kubeapi.IsTerminating(o.Live):
		c.action, c.why = upup.Create, "someone is deleting the live object"
	case o.Task.IfMissing && marks.OwnerOf(o.Live) != s.owner:
	default:
		c.action, c.owned, c.refusal = upup.Update, marks.OwnerOf(o.Live) == s.owner, objection(o, s.owner)
		c.adopts = !c.owned && c.refusal == ""
		c.pair = ssa.NewPair(s.owner, c.Want, o.Live)
		c.takeover = c.pair.Takeover(c.adopts)
		c.findAdditions(s.grants)
	}
	return c
}

func (c *comparison) findAdditions(grants []upup.Grant) {
	if !c.pair.EditedByHand() {
		return
	}
	c.additions = c.pair.Additions(c.Want, c.takeover)
	if len(c.additions) > 0 && slices.ContainsFunc(grants, func(g upup.Grant) bool {
		return g.Consent == upup.RemoveAdditions &&
			(g.Address == "" || g.Address == c.Address || g.Address == c.Task.Meta.Key)
	}) {
		c.action, c.takeover = upup.Update, ssa.Removing(c.takeover, c.additions)
	}
}

func (c comparison) removesAdditions() bool { return c.takeover != nil && c.takeover.Additions != nil }

func creation(o Observed, s *snapshot) (action upup.Action, why string) {
	switch {
	case o.SelfDeleting() && s.inventory.FinishedJobs[o.Address] == marks.Digest(o.Want) && !s.awaitsOthers(o.Desired):
		return upup.NoOp, "" // A Job that has done its work runs again only if what it worked on is made anew.
	case !s.inventory.Existed.Has(o.Address):
		return upup.Create, "new in the spec"
	case o.SelfDeleting():
		return upup.Create, "clusterctl has not seen this version of the Job finish"
	}
	return upup.Create, deletedByHand
}

// objection says why a live object must not be written at all, or returns "".
func objection(o Observed, owner marks.Owner) string {
	switch holder, parent := marks.OwnerOf(o.Live), metav1.GetControllerOfNoCopy(o.Live); {
	case marks.CheckFormat(o.Live) != nil:
		return marks.CheckFormat(o.Live).Error()
	case holder == owner:
	case holder != "":
		return fmt.Sprintf(
			"it belongs to the cluster %q: remove it from one of the two specs or, if that cluster is gone, "+
				"remove its %s* annotations and adopt it", holder, marks.Prefix)
	case parent != nil:
		return fmt.Sprintf("it is controlled by %s %s: remove it from the spec, or rename it", parent.Kind, parent.Name)
	}
	return ""
}
