package model

import (
	"errors"
	"fmt"
	"slices"

	"github.com/clusterctl/clusterctl/model/internal/helm/chart"
	"github.com/clusterctl/clusterctl/model/internal/helm/release"
	"github.com/clusterctl/clusterctl/model/internal/order"
	"github.com/clusterctl/clusterctl/model/internal/patch"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/kube"
)

// forgo turns the failure of an entry that the run leaves out into a note.
func (e *entry) forgo() {
	// A chart that has run away has ended the rendering of all others.
	if e.err != nil && e.outside(e.Name) && !errors.Is(e.err, chart.ErrLimit) {
		e.from.Unread(e.Name, e.err)
		e.manifests, e.err, e.unread = nil, nil, true
	}
}

func (b *build) outside(addon string) bool { return b.from.Outside != nil && b.from.Outside(addon) }

// override applies exclude, patches, encryptedValues, protect and restartOnChange to an entry's objects, in that order.
func (e *entry) override() {
	if e.err != nil || len(e.manifests) == 0 && (e.release == nil || len(e.extra) == 0) {
		return
	}
	e.manifests = slices.Concat(e.manifests, e.extra)
	if e.err = e.exclude(); e.err == nil {
		e.err = errors.Join(e.patch(), e.settleCiphertext(), e.protect())
	}
	for _, m := range e.manifests {
		if e.RestartOnChange && m.Hook == nil {
			m.RestartOn = order.ConfigurationOf(m)
		}
	}
}

func (e *entry) errorAt(list string, i int, err error) error {
	field := fmt.Sprintf("%s[%d]", list, i)
	return fmt.Errorf("%s: %s.%s: %w", e.source(field), e.field, field, err)
}

// pick returns those of the manifests that any selector of a list picks.
func (e *entry) pick(
	list string, selectors []v1.ObjectSelector, manifests []*kube.Manifest,
) (map[*kube.Manifest]bool, error) {
	var errs []error
	picked := map[*kube.Manifest]bool{}
	for i, selector := range selectors {
		indexes, err := patch.Select(selector, manifests)
		if err != nil {
			errs = append(errs, e.errorAt(list, i, err))
		}
		for _, j := range indexes {
			picked[manifests[j]] = true
		}
	}
	return picked, errors.Join(errs...)
}

func (e *entry) exclude() error {
	excluded, err := e.pick("exclude", e.Exclude, e.manifests)
	var warnings []string
	e.manifests = slices.DeleteFunc(e.manifests, func(m *kube.Manifest) bool {
		if excluded[m] && m.Release != nil { // one object carries those about the whole chart
			warnings = append(warnings, m.Warnings...)
		}
		return excluded[m]
	})
	if release.Warn(e.manifests, warnings); len(e.manifests) == 0 {
		return fmt.Errorf("%s: %s.exclude: leaves no object: to delete the addon, remove it from the spec",
			e.source("exclude"), e.field)
	}
	return err
}

func (e *entry) patch() error {
	for i, p := range e.Patches {
		picked, err := patch.Select(patch.Target(p), e.manifests)
		if err != nil {
			return e.errorAt("patches", i, err)
		}
		for _, j := range picked {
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
			e.manifests[j] = patched
		}
	}
	return nil
}

func (e *entry) protect() error {
	// A hook is deleted to run again.
	lasting := slices.DeleteFunc(slices.Clone(e.manifests), func(m *kube.Manifest) bool {
		return m.Hook != nil || isIdleHook(m)
	})
	protected, err := e.pick("protect", e.Protect, lasting)
	for m := range protected {
		m.Protect = true
	}
	return err
}
