package planfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// ErrStale is wrapped by the error of [Saved.Stale].
var ErrStale = errors.New("no longer matches")

// Stale returns an error that lists how something differs from what was approved, or nil if it does not.
func (s *Saved) Stale(what string, differences []string) error {
	const listed = 50
	if len(differences) == 0 {
		return nil
	}
	return fmt.Errorf("%s %w %s, so nothing was changed:\n  %s\nPlan again, and review the new plan",
		s.Name, ErrStale, what, strings.Join(printable.First(differences, listed), "\n  "))
}

// CompareSpec names each way in which the spec and its manifests are not those that were approved, as far as
// the plan speaks for them.
func (s *Saved) CompareSpec(wanted Wanted) ([]string, error) {
	if wanted.Owner != s.Owner {
		return []string{
			fmt.Sprintf("the plan is for the cluster %s, and the spec describes %s", s.Owner, wanted.Owner),
		}, nil
	}
	now, err := wanted.digests()
	if err != nil {
		return nil, err
	}
	var found []string
	reach := s.reachIn(wanted.Tasks)
	for _, task := range wanted.Tasks {
		meta := task.Meta()
		if !reach.covers(meta.Key, meta.Addon) {
			continue
		}
		where := ""
		if meta.Source != "" {
			where = " (" + meta.Source + ")"
		}
		if then, known := s.Tasks[meta.Key]; !known {
			found = append(found, fmt.Sprintf("%s was added to the spec%s", meta.Key, where))
		} else if then != now[meta.Key] {
			found = append(found, fmt.Sprintf("%s was changed in the spec%s", meta.Key, where))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s.Tasks)) {
		if now[key] == "" && reach.covers(key, "") {
			found = append(found, fmt.Sprintf("%s was removed from the spec", key))
		}
	}
	return found, nil
}

// Exists reports whether a target holds the object that before describes, whoever owns it. A plan cannot tell: it is
// as silent about an object that has stopped being ours as about one that is gone.
type Exists func(target string, before upup.Document) (bool, error)

// ComparePlan names each way in which a new plan, evaluated in full, is not what is left of the approved one.
func (s *Saved) ComparePlan(plan *upup.Plan, exists Exists) ([]string, error) {
	if found := s.compareTargets(plan); found != nil {
		return found, nil
	}
	steps, completed := map[upup.Key]*upup.Step{}, map[upup.Key]bool{}
	for _, step := range plan.Steps() {
		steps[step.Address], completed[step.Completes] = step, true
	}
	var found []string
	// open holds the approved changes that others may complete.
	open := map[upup.Key]*Change{}
	for _, change := range s.Changes {
		var problem string
		step := steps[change.Address]
		if step != nil {
			change.hideAsIn(step)
		}
		switch {
		case step != nil && step.Action != upup.NoOp:
			problem = change.compare(step)
		case change.Hook != "": // it has run
		case step != nil:
			problem = change.compareSettled(step)
		case len(change.Unknown) > 0 && completed[change.Address]:
			open[change.Address] = &change
		case change.Action != upup.Delete:
			problem = fmt.Sprintf("its %s is no longer planned", noun(change.Action))
		default:
			if there, err := exists(change.Target, change.Before); err != nil {
				return nil, fmt.Errorf("checking that %s is gone: %w", change.Address, err)
			} else if there {
				problem = "it was to be deleted, but this cluster no longer owns it"
			}
		}
		if problem != "" {
			found = append(found, fmt.Sprintf("%s: %s", change.Address, problem))
		}
		delete(steps, change.Address)
		if change.Action == upup.Delete {
			open[change.Address] = &change
		}
	}
	for _, step := range plan.Changes() {
		if whole := open[step.Completes]; steps[step.Address] != nil && (whole == nil || step.Adopts && !whole.Adopts) {
			found = append(found, strings.TrimSuffix(fmt.Sprintf("%s: its %s was not approved: %s", step.Address,
				noun(step.Action), step.Why), ": "))
		}
	}
	return found, nil
}

func (s *Saved) compareTargets(plan *upup.Plan) []string {
	var found []string
	unseen := maps.Clone(s.Targets)
	for _, target := range plan.Targets {
		if then, known := s.Targets[target.Name]; !known {
			found = append(found, fmt.Sprintf("the %s target was off when the plan was made", target.Name))
		} else if then != target.Identity {
			found = append(found, fmt.Sprintf("the plan was made for another %s target: %s then, %s now", target.Name,
				then, target.Identity))
		}
		delete(unseen, target.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(unseen)) {
		found = append(found, fmt.Sprintf("the %s target was on when the plan was made", name))
	}
	return found
}

// compare says how a pending step differs from the approved change, or returns "".
func (c *Change) compare(step *upup.Step) string {
	// A run that was killed between the halves of a replacement leaves a creation.
	halfReplaced := c.Action == upup.Replace && step.Action == upup.Create
	switch {
	case halfReplaced:
	case step.Action != c.Action:
		return fmt.Sprintf("its %s was approved, but the plan now needs its %s", noun(c.Action), noun(step.Action))
	case step.Hook != c.Hook:
		return fmt.Sprintf("it would run as a %s hook, which was not approved", step.Hook)
	case step.Adopts && !c.Adopts:
		return "this cluster no longer owns it, and its adoption was not approved"
	default:
		if fields := differingFields(c.Before, step.Before, nil); fields != "" {
			return "the live object changed: " + fields
		}
		if paths := unapproved(sensitiveFields(step), c.Sensitive); len(paths) > 0 {
			return "a change of " + firstFew(paths) + " was not approved"
		}
	}
	if lost := unapproved(step.Cascade, c.Cascade); len(lost) > 0 {
		return fmt.Sprintf("its %s would also destroy what the plan did not show: %s",
			noun(step.Action), firstFew(lost))
	}
	for _, key := range step.Unknown {
		if !slices.Contains(c.Unknown, key) {
			return key + " was known when the plan was made, and no longer is"
		}
	}
	if fields := differingFields(c.After, step.After, c.Unknown); fields != "" {
		return "what would be written changed: " + fields
	}
	return ""
}

// compareSettled is for an approved change that the new plan does not make. That is right only if it is in place.
func (c *Change) compareSettled(step *upup.Step) string {
	switch {
	case c.Action == upup.Delete && step.Before == nil && step.InputFrom != "":
		return "" // it is gone, and its task asks for nothing
	case c.Action == upup.Delete:
		return "it was to be deleted, but now it would stay"
	case !step.Owned && step.Before != nil: // with neither, it is a Job that ran and deleted itself
		return fmt.Sprintf("its %s was approved, but it now exists without being owned by this cluster", noun(c.Action))
	case step.Ignored && c.Action != upup.Create:
		return fmt.Sprintf("its %s was approved, but now it would be left as it is", noun(c.Action))
	case step.After == nil || step.Ignored || step.InputFrom == "":
		return "" // it is ours and satisfies the same task
	}
	if fields := differingFields(c.After, step.After, c.Unknown); fields != "" {
		return "its values differ from the approved ones: " + fields // they come from another task, not from the spec
	}
	return ""
}

func noun(action upup.Action) string {
	return map[upup.Action]string{upup.Create: "creation", upup.Update: "update", upup.Replace: "replacement",
		upup.Delete: "deletion"}[action]
}

// differingFields names the first few places where two documents differ, bar some top-level keys.
func differingFields(then, now upup.Document, except []string) string {
	then, now = maps.Clone(then), maps.Clone(now)
	for _, key := range except {
		delete(then, key)
		delete(now, key)
	}
	return firstFew(differences("", map[string]any(then), map[string]any(now)))
}

func unapproved(now, approved []string) []string {
	approved = slices.Sorted(slices.Values(approved))
	return slices.DeleteFunc(slices.Clone(now), func(name string) bool {
		_, found := slices.BinarySearch(approved, name)
		return found
	})
}

func firstFew(found []string) string { return strings.Join(printable.First(found, 3), "; ") }

func differences(path string, then, now any) []string {
	var found []string
	thenMap, wasMap := then.(map[string]any)
	nowMap, isMap := now.(map[string]any)
	thenList, _ := then.([]any)
	nowList, _ := now.([]any)
	switch {
	case wasMap && isMap:
		keys := slices.AppendSeq(slices.Collect(maps.Keys(thenMap)), maps.Keys(nowMap))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			found = append(found, differences(path+"."+key, thenMap[key], nowMap[key])...)
		}
	case len(thenList) > 0 && len(thenList) == len(nowList):
		for i := range thenList {
			found = append(found, differences(fmt.Sprintf("%s[%d]", path, i), thenList[i], nowList[i])...)
		}
	case spell(then) != spell(now):
		found = []string{
			fmt.Sprintf("%s was %.100s, is %.100s", strings.TrimPrefix(path, "."), spell(then), spell(now)),
		}
	}
	return found
}

// spell makes values comparable whether they were read from the file or come from a target.
func spell(value any) string {
	if value == nil {
		return "absent"
	}
	text, _ := json.Marshal(value) // a document holds JSON values only
	return string(text)
}
