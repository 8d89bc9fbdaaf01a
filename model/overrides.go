package model

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/clusterctl/clusterctl/model/internal/helm/chart"
	"github.com/clusterctl/clusterctl/model/internal/helm/release"
	"github.com/clusterctl/clusterctl/model/internal/order"
	"github.com/clusterctl/clusterctl/model/internal/patch"
	"github.com/clusterctl/clusterctl/model/sources"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/kube"
)

// forgo turns the failure of an entry that the run leaves out, or that lacks its values, into a note.
func (e *entry) forgo() {
	lacksValues := errors.Is(e.err, sources.ErrNoValues) && e.from.Outside != nil
	// A chart that has run away has ended the rendering of all others.
	if lacksValues || e.err != nil && e.outside(e.Name) && !errors.Is(e.err, chart.ErrLimit) {
		e.CreateNamespace = e.CreateNamespace && !lacksValues // Another addon may need it now.
		e.from.Unread(e.Name, e.err)
		e.manifests, e.err, e.unread = nil, nil, true
	}
}

func (b *build) outside(addon string) bool { return b.from.Outside != nil && b.from.Outside(addon) }

// override applies the overrides of an entry that is no chart. A chart's are applied to each of its renders.
func (e *entry) override() {
	if e.err != nil || e.release != nil {
		return
	}
	var unmatched map[string]error
	e.manifests, unmatched, e.err = e.overridden(e.manifests)
	for _, field := range slices.Sorted(maps.Keys(unmatched)) {
		e.err = errors.Join(e.err, unmatched[field])
	}
}

// overrides returns all that overridden depends on, as JSON values.
func (e *entry) overrides() []any {
	all := []any{e.Exclude, e.Patches, e.EncryptedValues}
	for _, m := range e.extra {
		all = append(all, m.Object)
	}
	return all
}

// overriding is the entry's overrides at work on one list of objects.
type overriding struct {
	*entry
	manifests []*kube.Manifest
	// unmatched has the errors of the selectors that match nothing, by their place in the entry.
	unmatched map[string]error
}

// overridden adds the entry's extra objects to some, and then applies exclude, patches, encryptedValues, protect,
// restartOnChange and wait, in that order.
func (e *entry) overridden(manifests []*kube.Manifest) (_ []*kube.Manifest, unmatched map[string]error, err error) {
	o := &overriding{entry: e, manifests: slices.Clone(manifests), unmatched: map[string]error{}}
	for _, m := range e.extra {
		o.manifests = append(o.manifests, new(*m))
	}
	if err = o.exclude(); err == nil {
		err = errors.Join(o.patch(), o.settleCiphertext())
	}
	if err != nil {
		return nil, nil, err
	}
	o.protect()
	for _, m := range o.manifests {
		if m.NoWait = e.Wait != nil && !*e.Wait; e.RestartOnChange && m.Hook == nil {
			m.RestartOn = order.ConfigurationOf(m)
		}
	}
	return o.manifests, o.unmatched, nil
}

func (e *entry) errorAt(list string, i int, err error) error {
	field := fmt.Sprintf("%s[%d]", list, i)
	return fmt.Errorf("%s: %s.%s: %w", e.source(field), e.field, field, err)
}

// selected returns the indexes of the manifests that one selector of a list picks.
func (e *overriding) selected(list string, i int, selector v1.ObjectSelector, manifests []*kube.Manifest) []int {
	indexes, err := patch.Select(selector, manifests)
	if err != nil {
		e.unmatched[fmt.Sprint(list, i)] = e.errorAt(list, i, err)
	}
	return indexes
}

// pick returns those of the manifests that any selector of a list picks.
func (e *overriding) pick(
	list string, selectors []v1.ObjectSelector, manifests []*kube.Manifest,
) map[*kube.Manifest]bool {
	picked := map[*kube.Manifest]bool{}
	for i, selector := range selectors {
		for _, j := range e.selected(list, i, selector, manifests) {
			picked[manifests[j]] = true
		}
	}
	return picked
}

func (e *overriding) exclude() error {
	excluded := e.pick("exclude", e.Exclude, e.manifests)
	e.manifests = slices.DeleteFunc(e.manifests, func(m *kube.Manifest) bool { return excluded[m] })
	if len(e.manifests) == 0 && len(excluded) > 0 {
		return fmt.Errorf("%s: %s.exclude: leaves no object: to delete the addon, remove it from the spec",
			e.source("exclude"), e.field)
	}
	return nil
}

func (e *overriding) patch() error {
	for i, p := range e.Patches {
		for _, j := range e.selected("patches", i, patch.Target(p), e.manifests) {
			patched, err := maskedPatch(e.manifests[j], p, e.standIns.Patches[i])
			if object := e.manifests[j].Object; err != nil {
				return e.errorAt("patches", i, fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err))
			}
			if patched.Hook != nil {
				if patched.Hook, err = release.PatchedHook(e.manifests[j], patched); err != nil {
					return e.errorAt("patches", i, err)
				}
			}
			patched.Source += ", patched at " + e.source(fmt.Sprintf("patches[%d]", i))
			patched.Locate = nil // The patch may have added or moved any field.
			e.manifests[j] = patched
		}
	}
	return nil
}

func (e *overriding) protect() {
	if len(e.Protect) == 0 {
		return
	}
	lasting := slices.DeleteFunc(slices.Clone(e.manifests), func(m *kube.Manifest) bool {
		return m.Hook != nil && !m.Lasts() || isIdleHook(m) // Any other hook is deleted to run again.
	})
	for m := range e.pick("protect", e.Protect, lasting) {
		m.Protect = true
	}
}
