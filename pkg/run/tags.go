package run

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/upup"
)

// ChosenAddons returns the addons that the options choose and skip in a spec, by name or by tag. none is set if they
// choose by tag, and that leaves no addon.
func (o Options) ChosenAddons(spec *v1.ClusterSpec) (only, skip []string, none bool) {
	skip = slices.Concat(o.SkipAddons, spec.Tagged(o.SkipTags...))
	only = slices.Concat(o.Addons, slices.DeleteFunc(spec.Tagged(o.Tags...), func(name string) bool {
		return slices.Contains(skip, name)
	}))
	return only, skip, len(o.Tags) > 0 && len(only) == 0
}

// CheckTags refuses a tag that none of the specs has, and a choice of tags that leaves nothing to do.
func (o Options) CheckTags(specs ...*Spec) error {
	var known []string
	empty := true
	for _, spec := range specs {
		for _, manifest := range spec.Cluster.Spec.Manifests {
			known = append(known, manifest.Tags...)
		}
		_, _, none := o.ChosenAddons(&spec.Cluster.Spec)
		empty = empty && none
	}
	for _, tag := range slices.Concat(o.Tags, o.SkipTags) {
		if len(known) == 0 {
			return fmt.Errorf("no entry of spec.manifests has the tag %q, or any other: add it to their tags", tag)
		} else if !slices.Contains(known, tag) {
			return fmt.Errorf("no entry of spec.manifests has the tag %q: use one of %s", tag,
				strings.Join(slices.Compact(slices.Sorted(slices.Values(known))), ", "))
		}
	}
	if empty {
		return errors.New("every addon that the tags choose is also skipped: choose more, or skip fewer")
	}
	return nil
}

// resolveTags turns the tags into names, which is what a saved plan and a revision keep.
func (r *run) resolveTags() error {
	if r.Approved != nil || len(r.opts.Tags)+len(r.opts.SkipTags) == 0 {
		return nil
	}
	if err := r.opts.CheckTags(r.spec); err != nil && !r.spec.input.WithOthers { // A fleet checks all members at once.
		return err
	}
	r.opts.Addons, r.opts.SkipAddons, _ = r.opts.ChosenAddons(&r.spec.Cluster.Spec)
	return nil
}

// sparedAddons warns of each addon that has left the spec, and stays because the run skips a tag.
func sparedAddons(plan *upup.Plan) (warnings []string) {
	for _, step := range plan.Steps() {
		if plan.Scope.Spares(step.Addon) && !slices.Contains(plan.Scope.Skip, step.Addon) {
			warnings = append(warnings, fmt.Sprintf("addon %s is no longer in the spec, but stays, since it may have "+
				"had a skipped tag: to delete it, run with --addon %[1]s or without --skip-tag", step.Addon))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(warnings)))
}
