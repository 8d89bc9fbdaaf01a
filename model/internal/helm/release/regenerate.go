package release

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/clusterctl/clusterctl/model/internal/helm/generated"
	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
)

// resumesRegeneration reports whether the run repeats one that has regenerated values and has not finished.
func (r *Release) resumesRegeneration() bool {
	return slices.Contains(r.choices.Regenerated, r.Addon) ||
		slices.ContainsFunc(r.stored.Regenerating, func(done string) bool {
			return slices.Contains(r.choices.Regenerate, done)
		})
}

// regenerate makes anew the values that the user has named, once all else has settled.
func (r *Release) regenerate(ctx context.Context, v *view) bool {
	if r.regenerated || r.last.err != nil || len(r.choices.Regenerate) == 0 {
		return false
	}
	r.regenerated = true
	outcome := r.last.outcome()
	for _, f := range r.overwritten(ctx) { // Only a pass that has been traced has any.
		outcome.Fields, outcome.Objections[f] = append(outcome.Fields, f), ""
	}
	var named []string
	for _, argument := range r.choices.Regenerate {
		if argument != r.Addon && !slices.ContainsFunc(outcome.Fields, func(f record.Field) bool {
			return f.IsNamed(argument)
		}) {
			continue
		}
		r.regenerating = append(r.regenerating, argument)
		switch done := slices.Contains(r.stored.Regenerating, argument) ||
			slices.Contains(r.choices.Regenerated, r.Addon); {
		case done:
		case argument == r.Addon && len(outcome.Objections) > 0: // The chart calls for new values, and gets only those.
			for f := range outcome.Objections {
				named = append(named, f.String())
			}
		default:
			named = append(named, argument)
		}
	}
	if len(named) == 0 || len(outcome.Fields) == 0 {
		return false
	}
	if r.operation == "" {
		r.upgrade(ctx, v)
	}
	r.Err = r.renew(ctx, v, func(f record.Field) bool {
		return slices.ContainsFunc(named, func(argument string) bool {
			return argument == r.Addon || f.IsNamed(argument)
		})
	})
	return true
}

// renew replaces the values in some fields. A value that lookup has found can only be made by a render that finds none.
func (r *Release) renew(ctx context.Context, v *view, named func(record.Field) bool) (err error) {
	replace := func(p *pass) (*pass, error) {
		if p.err != nil {
			return nil, p.mark(ctx)
		}
		if p, err = p.reconcile(ctx); err != nil {
			return nil, err
		}
		p.calls.Regenerate(named, p.objects)
		if p = r.newPass(ctx, v, p.occasion); p.err != nil {
			return nil, p.mark(ctx)
		}
		return p.reconcile(ctx)
	}
	p := r.last
	if p.found(func(f found) bool { return f.own && len(f.kept) > 0 }) {
		pins, renewed := slices.Clone(r.values.Pins), r.state.Renewed
		r.state.Renewed = maps.Clone(renewed)
		install, err := replace(r.newPass(ctx, v, occasion{revision: 1, install: true, alone: true}))
		if err != nil {
			return err
		}
		r.values.ReplaceLookups(traced{ctx, install})
		r.values.Pins, r.state.Renewed = pins, renewed
		p = r.newPass(ctx, v, p.occasion)
	}
	if p, err = replace(p); err == nil {
		r.last = p
	}
	return err
}

// CheckRegenerated refuses an argument of --regenerate that names nothing in any of the rendered releases.
func CheckRegenerated(releases []*Release, choices sources.Releases) error {
	if slices.ContainsFunc(releases, func(r *Release) bool { return r.Err != nil || r.last == nil }) {
		return nil
	}
	for _, argument := range choices.Regenerate {
		if slices.ContainsFunc(releases, func(r *Release) bool { return slices.Contains(r.regenerating, argument) }) {
			continue
		}
		address, _, _ := strings.Cut(argument, ":")
		var known []string
		for _, r := range releases {
			for _, f := range r.last.outcome().Fields {
				if string(f.Address) == address {
					known = append(known, f.String())
				}
			}
		}
		remedy := "spell it as ADDRESS or ADDRESS:KEY, such as Secret/shop/db:password"
		if slices.Sort(known); len(known) > 0 {
			remedy = "choose among " + strings.Join(slices.Compact(known), ", ")
		} else if choices.Member != "" {
			remedy += ", and name the clusters that have it with --cluster"
		}
		return fmt.Errorf("--regenerate %s: no chart has a generated value there: %s", argument, remedy)
	}
	return nil
}

// hint returns the flags that regenerate one field.
func (r *Release) hint(f record.Field) string {
	flags := "--regenerate=" + f.String()
	if r.choices.Member != "" {
		flags = "--cluster=" + r.choices.Member + " " + flags
	}
	return flags
}

// expiring returns a warning for each certificate in the generated fields that expires within 30 days.
func (r *Release) expiring(fields []record.Field, objects generated.Objects, now time.Time) (warnings []string) {
	const notice = 30 * 24 * time.Hour
	// A certificate is named by the shortest field that has it, and if possible by a key of a Secret.
	rank := func(f record.Field) string {
		return fmt.Sprintf("%t %09d %s", !f.InSecret(), len(objects.Text(f)), f)
	}
	seen := map[string]bool{}
	for _, f := range slices.SortedFunc(slices.Values(fields), func(a, b record.Field) int {
		return strings.Compare(rank(a), rank(b))
	}) {
		for _, certificate := range generated.Certificates(objects.Text(f)) {
			if certificate.NotAfter.Sub(now) > notice || seen[string(certificate.Raw)] {
				continue
			}
			verb := "expires"
			if seen[string(certificate.Raw)] = true; certificate.NotAfter.Before(now) {
				verb = "expired"
			}
			warnings = append(warnings, fmt.Sprintf("the generated certificate in %s %s on %s: renew it with %s",
				f, verb, certificate.NotAfter.UTC().Format(time.DateOnly), r.hint(f)))
		}
	}
	return warnings
}
