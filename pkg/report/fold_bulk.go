package report

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
)

// fewInBulk is up to how many steps of the kind that come in bulk keep a line each.
const fewInBulk = 40

// isBulk reports the steps that come by the hundred when an addon is removed or taken over, and that have nothing of
// their own to show: an object that is deleted and takes nothing along, one that is kept, or one that is adopted as it
// is.
func isBulk(step *upup.Step) bool {
	switch {
	case step.Target != "kubernetes" || step.Hook != "" || step.Access != "" || step.Drift || len(step.Warnings) > 0:
		return false
	case step.Kept != "":
		return true
	case step.Action == upup.Delete:
		return len(step.Fields)+len(step.Cascade) == 0
	}
	return step.Action == upup.Update && step.Adopts && len(step.Effects) == 0 &&
		!slices.ContainsFunc(step.Fields, func(f upup.Field) bool { return !dropsFormerOwner(f) })
}

// dropsFormerOwner reports the removal of a mark by which Helm knew the object as its own.
func dropsFormerOwner(f upup.Field) bool {
	return f.After.Kind == upup.Absent && (strings.HasPrefix(f.Path, `metadata.annotations["meta.helm.sh/`) ||
		f.Path == `metadata.labels["app.kubernetes.io/managed-by"]` && f.Before.Text == "Helm")
}

// holdsData includes the kinds that people keep data with, although their manifests bring them back.
func holdsData(step *upup.Step) bool {
	kind := schema.ParseGroupKind(kindOf(step))
	return kubeapi.HoldsData(kind) || kind == kubeapi.StatefulSetKind() || kind == kubeapi.SecretKind()
}

// needsAddress reports a step whose address a reader may have to copy into a flag.
func needsAddress(step *upup.Step) bool {
	return step.Kept != "" ||
		slices.ContainsFunc(step.Guards, func(g upup.Guard) bool { return g.Consent == upup.AllowDestructive })
}

// needsName reports a step that is never only counted. A custom resource may well be a database.
func needsName(step *upup.Step) bool {
	return holdsData(step) || needsAddress(step) || step.Refused() ||
		kubeapi.IsCustom(schema.ParseGroupKind(kindOf(step)))
}

// foldWithBulk is [foldGroups] for a plan with many steps in bulk. Those are named within their groups if that takes no
// more than two screens. Otherwise it returns their counts for the overview, by group, and a last section names those
// that need it.
func foldWithBulk(groups grouped[string], room int) (sections []section, counted map[string]string) {
	rest, bulk := grouped[string]{groups.keys, map[string][]*upup.Step{}}, map[string][]*upup.Step{}
	var all []*upup.Step
	for _, name := range groups.keys {
		bulk[name] = where(groups.steps[name], isBulk)
		rest.steps[name] = where(groups.steps[name], func(s *upup.Step) bool { return !isBulk(s) })
		all = append(all, bulk[name]...)
	}
	if len(all) <= fewInBulk {
		return foldGroups(groups, room), nil
	}
	sections = foldGroups(rest, room)
	named, lines := slices.Clone(sections), 0
	for i, name := range groups.keys {
		sections[i].counts = count(groups.steps[name])
		named[i] = sections[i].withBulk(bulk[name])
		if len(bulk[name]) > 0 {
			lines += section{}.withBulk(bulk[name]).height()
		}
	}
	if lines <= twoScreens {
		return named, nil
	}
	counted = map[string]string{}
	for name, steps := range bulk {
		for _, action := range []upup.Action{upup.Update, upup.Delete} {
			if steps := where(steps, func(s *upup.Step) bool { return s.Action == action }); len(steps) > 0 {
				verb := map[upup.Action]string{upup.Update: "adopts", upup.Delete: "deletes"}[action]
				counted[name] += fmt.Sprintf("; %s %s", verb, kindCounts(steps, len(steps)))
			}
		}
	}
	last := section{name: "Of these, the changes that may involve data or need a flag"}.withBulk(where(all, needsName))
	last.changes = append(last.changes, unverifiedEntries(where(all, func(s *upup.Step) bool {
		return !needsName(s)
	}), 1)...)
	return append(sections, last), counted
}

// withBulk adds the names of the steps, many to a line, and says once what holds for many of them.
func (s section) withBulk(steps []*upup.Step) section {
	var same grouped[string]
	for _, step := range steps {
		key := fmt.Sprintf("%#v", []any{step.Action, step.Why, detailsOf(step)})
		if step.Kept != "" { // Each may need other flags, which name it.
			key = fmt.Sprintf("%#v", []any{step.Kept, step.Effects, step.KeptFor == nil})
		}
		same.add(key, step)
	}
	var deleted, others []entry
	for _, key := range same.keys {
		steps := same.steps[key]
		e := packed(steps)
		e[0].aside = steps[0].Why
		if slices.ContainsFunc(steps, func(s *upup.Step) bool { return len(s.Fields) > 0 && s.Adopts }) {
			e = append(e, line{
				depth: 1, tone: cyan, text: "effect: only Helm's ownership labels and annotations are removed",
			})
		}
		e = append(e, sharedDetails(steps)...)
		if steps[0].Action == upup.Delete {
			deleted = append(deleted, e)
		} else {
			others = append(others, e)
		}
	}
	// A line without details of its own would seem to share those of the entry after it.
	slices.SortStableFunc(deleted, func(a, b entry) int { return b[len(b)-1].depth - a[len(a)-1].depth })
	s.destructive = slices.Concat(s.destructive, deleted)
	s.changes = slices.Concat(s.changes, others, unverifiedEntries(steps, 1))
	return s
}

func detailsOf(step *upup.Step) entry { return stepEntry(withFields(step, nil), brief, false)[1:] }

// sharedDetails returns the details of steps that differ at most in the flags that would delete them. Many such flags
// become one.
func sharedDetails(steps []*upup.Step) (details entry) {
	said, all := map[line]bool{}, *steps[0]
	all.KeptFor = nil
	for _, step := range steps {
		all.KeptFor = append(all.KeptFor, step.KeptFor...)
		for _, l := range detailsOf(step) {
			if !said[l] {
				said[l], details = true, append(details, l)
			}
		}
	}
	if len(details) < len(detailsOf(steps[0]))+many {
		return details
	}
	all.KeptFor = slices.Compact(slices.Sorted(slices.Values(all.KeptFor)))
	details = detailsOf(&all)
	hint := &details[len(details)-1]
	hint.text = strings.Replace(hint.text, "to delete it", "to delete them all", 1)
	return details
}

// packed names steps of one action by kind, in as few lines as they fit in.
func packed(steps []*upup.Step) (e entry) {
	kinds := groupBy(steps, kindOf)
	for _, kind := range slices.Sorted(slices.Values(kinds.keys)) {
		steps := kinds.steps[kind]
		head := line{mark: markOf(steps[0].Action)}
		text, end, omitted := "", "", ""
		if steps[0].Adopts {
			end = " (adopt)"
		}
		if len(steps) > 1 && !holdsData(steps[0]) && !needsAddress(steps[0]) {
			text, omitted = fmt.Sprintf("%d %s%s: ", len(steps), kind, end), kind+"/"
			if namespace := commonNamespace(steps); namespace != "" {
				text, omitted = fmt.Sprintf("%d %s in %s%s: ", len(steps), kind, namespace, end), kind+"/"+namespace+"/"
			}
			end = ""
		}
		for i, step := range steps {
			name := strings.TrimPrefix(string(step.Address), omitted)
			if i > 0 && len(text)+len(name) > screenWidth {
				head.text = strings.TrimSuffix(text, " ")
				e, text = append(e, head), ""
			}
			text += name + ", "
		}
		head.text = strings.TrimSuffix(text, ", ") + end
		e = append(e, head)
	}
	return e
}

// commonNamespace returns the namespace that all the steps' objects are in, or "".
func commonNamespace(steps []*upup.Step) string {
	namespaces := groupBy(steps, func(s *upup.Step) string {
		if parts := strings.Split(string(s.Address), "/"); len(parts) == 3 {
			return parts[1]
		}
		return ""
	})
	if len(namespaces.keys) > 1 {
		return ""
	}
	return namespaces.keys[0]
}
