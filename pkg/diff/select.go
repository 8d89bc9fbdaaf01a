package diff

import (
	"bytes"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/model"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// Rendering charts is nearly all the work, so a chart whose inputs are the same on both sides is left out. It is taken
// back in if it may have a bearing on what has changed, or the other way round.

// choose decides which entries are left out at first.
func (c *comparison) choose(before, after []*model.Input) {
	former := map[string]*model.Input{}
	for _, in := range before {
		former[in.Entry.Name] = in
	}
	var changed []*model.Input
	for _, in := range after {
		name := in.Entry.Name
		was := former[name]
		same := was != nil && was.Digest == in.Digest && slices.Equal(c.base.pins(was), c.working.pins(in))
		switch {
		case same && in.Unfetched && was.Unfetched:
			c.leftOut[name] = true
		case in.Err != nil:
			c.fail(name, in.Err)
		case was != nil && was.Err != nil:
			c.fail(name, c.base.explain(was.Err))
		case !same:
			changed = append(changed, in)
			continue // Its former version counts as changed too.
		case in.Outline != nil:
			c.leftOut[name], c.idle = true, append(c.idle, in)
		}
		delete(former, name)
	}
	for name, was := range former {
		if changed = append(changed, was); was.Err != nil {
			c.fail(name, c.base.explain(was.Err))
		}
	}
	for _, in := range changed {
		c.changed[in.Entry.Name] = true
	}
	c.takeIn(func(idle *model.Input) bool {
		return slices.ContainsFunc(changed, func(in *model.Input) bool { return reads(idle, in) })
	})
}

// supply takes in what the entries that are compared read, and then what that reads.
func (c *comparison) supply(all []*model.Input) {
	for more := true; more; {
		more = c.takeIn(func(idle *model.Input) bool {
			return slices.ContainsFunc(all, func(in *model.Input) bool {
				return !c.leftOut[in.Entry.Name] && (in.Outline != nil || c.changed[in.Entry.Name]) && reads(in, idle)
			})
		})
	}
	c.findAPIs(all)
}

// reads reports whether one entry may look up another's objects, take values from them, or restart its pods for them.
func reads(in, other *model.Input) bool {
	beside := slices.ContainsFunc(other.Namespaces, func(name string) bool {
		return slices.Contains(in.Namespaces, name)
	})
	if beside && (in.Entry.RestartOnChange || len(in.Entry.ValuesFrom) > 0) {
		return true
	}
	if in.Outline == nil {
		return false
	}
	names := func(text []byte) bool {
		return slices.ContainsFunc(other.Namespaces, func(name string) bool {
			return bytes.Contains(text, []byte(`"`+name+`"`))
		})
	}
	if beside || names(in.Values) {
		return in.Outline().Lookups != nil
	}
	// A published chart has no namespace of the user's in its text, so it need not be unpacked to look for one.
	return in.Entry.Chart.Path != "" && !strings.HasSuffix(in.Entry.Chart.Path, ".tgz") && names(in.Outline().Lookups)
}

// takeIn has the unchanged charts rendered for which something holds, and reports whether there were any.
func (c *comparison) takeIn(holds func(*model.Input) bool) bool {
	needed := make([]bool, len(c.idle))
	parallel.Each(c.idle, func(i int, in *model.Input) { needed[i] = holds(in) })
	for i, in := range c.idle {
		if needed[i] {
			delete(c.leftOut, in.Entry.Name)
		}
	}
	c.idle = slices.DeleteFunc(c.idle, func(in *model.Input) bool { return !c.leftOut[in.Entry.Name] })
	return slices.Contains(needed, true)
}

// findAPIs notes the APIs that the rendered charts ask for, and that a chart which is left out has the CRDs of.
func (c *comparison) findAPIs(all []*model.Input) {
	var asked []string
	for _, in := range all {
		if in.Outline != nil && !c.leftOut[in.Entry.Name] {
			outline := in.Outline()
			asked = append(asked, slices.DeleteFunc(slices.Clone(outline.Asks), func(api string) bool {
				return slices.Contains(outline.Defines, groupOf(api))
			})...)
		}
	}
	if c.served = nil; len(asked) == 0 {
		return
	}
	parallel.Each(c.idle, func(_ int, in *model.Input) { in.Outline() })
	c.served = slices.DeleteFunc(asked, func(api string) bool {
		return !slices.ContainsFunc(c.idle, func(in *model.Input) bool {
			return slices.Contains(in.Outline().Defines, groupOf(api))
		})
	})
}

func groupOf(apiVersion string) string {
	group, _, _ := strings.Cut(apiVersion, "/")
	return group
}

// widen takes in the charts that a plan's changes turn out to concern, and reports whether there were any.
func (c *comparison) widen(plan *upup.Plan, graph *upup.Graph) bool {
	defined := map[string]bool{}
	for _, task := range graph.Tasks() {
		defined[groupDefinedBy(task.Meta().Key)] = true
	}
	// These are the API groups whose CRDs come or go, and those of custom resources whose CRDs are not at hand.
	coming, lacking, everything := map[string]bool{}, map[string]bool{}, false
	for _, step := range plan.Target(kubernetes).Steps {
		kind := schema.ParseGroupKind(step.Address.Type())
		comesOrGoes := step.Hook == "" && (step.Action == upup.Create || step.Action == upup.Delete || step.Kept != "")
		if group := groupDefinedBy(step.Address); comesOrGoes && group != "" {
			coming[group] = true
		}
		if step.Action != upup.NoOp && kubeapi.IsCustomResource(kind) && !defined[kind.Group] {
			lacking[kind.Group] = true
		}
		// The controller's rights follow the kinds of all addons.
		everything = everything || comesOrGoes && c.after.Cluster.Spec.Addons.Controller != nil
	}
	return (everything || len(coming)+len(lacking) > 0) && c.takeIn(func(in *model.Input) bool {
		return everything ||
			slices.ContainsFunc(in.Outline().Defines, func(g string) bool { return coming[g] || lacking[g] }) ||
			slices.ContainsFunc(in.Outline().Asks, func(api string) bool { return coming[groupOf(api)] })
	})
}

// groupDefinedBy returns the API group of the CRD at an address, or "" for any other object.
func groupDefinedBy(address upup.Key) string {
	name, isCRD := strings.CutPrefix(string(address), kubeapi.CRDKind().String()+"/")
	if _, group, _ := strings.Cut(name, "."); isCRD {
		return group
	}
	return ""
}
