package plan

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
)

// hashedName matches a name that ends in a hash of kustomize's, or in a part of a digest as charts use them.
var hashedName = regexp.MustCompile(`^(.+[-.])([2456789bcdfghkmt]{10}|[0-9a-f]{5,64})$`)

// lineage is what an object with a hashed name shares with its successor.
type lineage struct {
	stem       upup.Key
	hashLength int
}

func lineageOf(d Desired) (l lineage, hash string) {
	match := hashedName.FindStringSubmatch(d.Name)
	if match == nil || kubeapi.HoldsData(d.Kind()) {
		return lineage{}, ""
	}
	return lineage{kubeapi.Address(d.Kind(), d.Namespace, match[1]), len(match[2])}, match[2]
}

// excuseSuperseded leaves the deletions that are no sign of a wrong spec out of the engine's count for a mass deletion.
// Those are of an addon that is swapped for another implementation, and of an object that has a successor by hash.
func excuseSuperseded(wanted []Observed, pruned []*Change) {
	swapping, successors, predecessors := map[string]bool{}, map[lineage]int{}, map[lineage]int{}
	for _, o := range wanted {
		swapping[o.Task.Addon] = swapping[o.Task.Addon] || o.Task.Interchangeable
		l, _ := lineageOf(o.Desired)
		successors[l]++
	}
	for _, c := range pruned {
		l, _ := lineageOf(c.Desired)
		predecessors[l]++
	}
	for _, c := range pruned {
		l, hash := lineageOf(c.Desired)
		// Several objects whose names end in digits are numbered, and one of them does not replace the others.
		superseded := hash != "" && successors[l] == 1 &&
			(predecessors[l] == 1 || strings.Trim(hash, "0123456789") != "")
		c.Step.Owned = !superseded && !swapping[c.Task.Addon]
	}
}

// guardEmptied objects to the deletions of each addon that is still in the spec and now renders no object. One wrong
// value can do that to a chart.
func guardEmptied(c Cluster, wanted []Observed, pruned []*Change) {
	if c.Teardown || c.FromRevision {
		return
	}
	renders := map[string]bool{}
	for _, o := range wanted {
		renders[o.Task.Addon] = renders[o.Task.Addon] || o.Task.Hook == nil && !o.Task.IfMissing
	}
	for _, change := range pruned {
		addon := change.Task.Addon
		if !renders[addon] && !marks.IsHook(change.Live) && slices.Contains(c.Declared, addon) {
			change.Step.Guards = append(change.Step.Guards, upup.Guard{
				Consent: upup.AllowDestructive, Narrower: upup.AllowMassDeletion,
				Reason: fmt.Sprintf("addon %s no longer renders any object, so the plan deletes all of its objects",
					addon),
			})
		}
	}
}
