package fleetreport

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/fleet"
	"github.com/clusterctl/clusterctl/pkg/report"
	"github.com/clusterctl/clusterctl/upup"
)

// item is one thing that plans say: a step, or a remark on a target or a plan.
type item struct {
	step     *upup.Step
	remark   func(*upup.Plan)
	clusters []int
	steps    []*upup.Step // each cluster's own
}

// items holds each distinct one once, in the order in which they first appear.
type items struct {
	all   []*item
	byKey map[[sha256.Size]byte]*item
}

func (s *items) add(cluster int, key any, it item) {
	text, _ := json.Marshal(key) // a step is plain data
	sum := sha256.Sum256(text)
	if s.byKey[sum] == nil {
		s.byKey[sum], s.all = &it, append(s.all, &it)
	}
	if found := s.byKey[sum]; len(found.clusters) == 0 || found.clusters[len(found.clusters)-1] != cluster {
		found.clusters, found.steps = append(found.clusters, cluster), append(found.steps, it.step)
	}
}

func (s *items) addPlan(cluster int, plan *upup.Plan) {
	onTarget := func(target upup.TargetPlan) {
		key := []any{target.Name, target.Warnings, target.Refusal, fmt.Sprint(target.Err)}
		s.add(cluster, key, item{remark: func(p *upup.Plan) { p.Targets = append(p.Targets, target) }})
	}
	for _, target := range plan.Targets {
		if target.Err != nil || target.Refusal != "" {
			onTarget(upup.TargetPlan{Name: target.Name, Err: target.Err, Refusal: target.Refusal})
		}
		for _, warning := range target.Warnings {
			onTarget(upup.TargetPlan{Name: target.Name, Warnings: []string{warning}})
		}
		for _, step := range target.Steps {
			if len(step.Additions) > 0 { // they are no part of the change
				s.add(cluster, step.Additions, item{step: &upup.Step{Address: step.Address, Additions: step.Additions}})
				step = new(*step)
				step.Additions = nil
			}
			if report.Mentions(step) {
				s.add(cluster, keyOf(step), item{step: step})
			}
		}
	}
	for _, warning := range plan.Warnings {
		s.add(cluster, []string{"warning", warning}, item{remark: func(p *upup.Plan) {
			p.Warnings = append(p.Warnings, warning)
		}})
	}
	for _, addon := range plan.Scope.Suspended {
		s.add(cluster, []string{"suspended", addon}, item{remark: func(p *upup.Plan) {
			p.Scope.Suspended = append(p.Scope.Suspended, addon)
		}})
	}
}

// keyOf is the same for steps that make the same change. The fields say what that is, except for a new object.
func keyOf(step *upup.Step) any {
	key := *step
	key.Before, key.Source, key.Err = nil, "", nil
	if step.Action != upup.Create {
		key.After = nil
	}
	if step.Action == upup.Update { // these tell how many pods a cluster has
		key.Effects, key.Restarts = nil, 0
	}
	return []any{key, fmt.Sprint(step.Err)}
}

// sumEffects gives an update the effects that it has in any cluster, and says where if that is not everywhere.
func (it *item) sumEffects(run *fleet.Run) {
	sum, where := *it.step, map[string][]string{}
	sum.Effects, sum.Restarts = nil, 0
	for i, step := range it.steps {
		sum.Restarts += step.Restarts
		for _, effect := range step.Effects {
			if where[effect] == nil {
				sum.Effects = append(sum.Effects, effect)
			}
			where[effect] = append(where[effect], run.Clusters[it.clusters[i]].Name)
		}
	}
	for i, effect := range sum.Effects {
		if names := where[effect]; len(names) < len(it.steps) {
			sum.Effects[i] += " (in " + strings.Join(names, ", ") + ")"
		}
	}
	it.step = &sum
}

// Parts gathers what the same clusters have in common. What most of them have comes first, and the odd ones last.
func Parts(run *fleet.Run) []report.Part {
	s := items{byKey: map[[sha256.Size]byte]*item{}}
	for i, c := range run.Clusters {
		s.addPlan(i, c.Plan)
	}
	s.contrastCreations()
	slices.SortStableFunc(s.all, func(a, b *item) int {
		return cmp.Or(len(b.clusters)-len(a.clusters), slices.Compare(a.clusters, b.clusters))
	})
	var parts []report.Part
	for i, it := range s.all {
		if it.step != nil && it.step.Action == upup.Update {
			it.sumEffects(run)
		}
		if i == 0 || !slices.Equal(it.clusters, s.all[i-1].clusters) {
			parts = append(parts, report.Part{
				Title: titleOf(run, it.clusters), Plan: &upup.Plan{Targets: make([]upup.TargetPlan, 1)},
			})
		}
		if plan := parts[len(parts)-1].Plan; it.step != nil {
			plan.Targets[0].Steps = append(plan.Targets[0].Steps, it.step)
		} else {
			it.remark(plan)
		}
	}
	return parts
}

// titleOf names the clusters, or those that are not among them if that is shorter.
func titleOf(run *fleet.Run, clusters []int) string {
	var in, out []string
	for i, c := range run.Clusters {
		if _, found := slices.BinarySearch(clusters, i); found {
			in = append(in, c.Name)
		} else {
			out = append(out, c.Name)
		}
	}
	const few = 3
	switch {
	case len(in) == 1 && len(out) > 0:
		return "Only in " + in[0]
	case len(in) > 1 && len(out) == 0:
		return fmt.Sprintf("In all %d clusters", len(in))
	case len(in) > few && len(out) < len(in):
		return fmt.Sprintf("In %d clusters, all but %s", len(in), strings.Join(out, ", "))
	}
	return "In " + strings.Join(in, ", ")
}

// contrastCreations adds, to the few fields that a creation shows, those in which it differs between clusters.
func (s *items) contrastCreations() {
	const listed = 10
	variants := map[upup.Key][]*item{}
	for _, it := range s.all {
		if it.step != nil && it.step.Action == upup.Create {
			variants[it.step.Address] = append(variants[it.step.Address], it)
		}
	}
	for _, all := range variants {
		if len(all) == 1 {
			continue
		}
		values, holders := make([]map[string]upup.Value, len(all)), map[upup.Field]int{}
		for i, it := range all {
			values[i] = map[string]upup.Value{}
			flatten("", map[string]any(it.step.After), values[i])
			for path, value := range values[i] {
				holders[upup.Field{Path: path, After: value}]++
			}
		}
		for i, it := range all {
			step := *it.step
			step.Fields = slices.Clone(step.Fields)
			for _, path := range slices.Sorted(maps.Keys(values[i])) {
				field := upup.Field{Path: path, After: values[i][path]}
				shown := slices.ContainsFunc(it.step.Fields, func(f upup.Field) bool { return f.Path == path })
				if holders[field] < len(all) && !shown && len(step.Fields) < len(it.step.Fields)+listed {
					step.Fields = append(step.Fields, field)
				}
			}
			it.step = &step
		}
	}
}

// flatten spells paths as a plan does, with a list's items by name where they have one.
func flatten(path string, value any, into map[string]upup.Value) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			flatten(strings.TrimPrefix(path+"."+key, "."), child, into)
		}
	case []any:
		for i, child := range value {
			fields, _ := child.(map[string]any)
			name, _ := fields["name"].(string)
			flatten(path+"["+cmp.Or(name, fmt.Sprint(i))+"]", child, into)
		}
	case string:
		into[path] = upup.Value{Kind: upup.String, Text: value}
	default:
		text, _ := json.Marshal(value) // a document holds JSON values only
		into[path] = upup.Value{Kind: upup.JSON, Text: string(text)}
	}
}
