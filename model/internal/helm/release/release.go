// Package release turns the charts of a spec into manifests that the next run renders the same.
//
// A chart sees the cluster as it will be, with the spec's own objects, its own among them. So charts are rendered in
// rounds, until none would see anything new. On a cluster that is up to date, one round does it.
package release

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/clusterctl/clusterctl/model/internal/helm/chart"
	"github.com/clusterctl/clusterctl/model/internal/helm/generated"
	"github.com/clusterctl/clusterctl/model/internal/reader"
	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

const (
	// maxChanges is how often a chart's objects may change before it no longer gets to see them.
	maxChanges = 3
	maxRounds  = 12
)

// Release is a chart with its values. The first block is the input, and the second the result of [Render].
type Release struct {
	Addon, Name, Namespace string
	Chart                  *chart.Chart
	// CRDs are the objects of the chart's crds folders.
	CRDs []*kube.Manifest
	// StandIns are the Values with others in place of those that were encrypted, or nil if none were.
	Values, StandIns chart.Values
	// EncryptedFiles and EmptyFiles name the values files that are encrypted and that set nothing, as the spec
	// writes them.
	EncryptedFiles, EmptyFiles []string
	Hooks                      bool
	// Regenerate allows the new values that the chart now calls for or, with none, has all of them made anew.
	Regenerate bool
	// Minor is the spec's minor Kubernetes version.
	Minor int
	// Unseen, if set, reports the addons that this run leaves out, whose objects the chart sees as they are now.
	Unseen func(addon string) bool

	Manifests []*kube.Manifest
	Err       error

	record    *generated.Record
	recordErr error // matters only if the chart generates something
	last      *pass
	// parsed spares later passes the files that come out the same, which most do.
	parsed parallel.Memo[chart.File, []reader.Object]
	// hidden has the chart's own objects that lookup must not find, and with false those where that was tried in vain.
	hidden   map[query]bool
	changes  int
	renewing bool
}

// Render renders the releases side by side. others are the rest of the spec's objects. Without a cluster it assumes
// an empty one of that minor version, and generated values are made to be thrown away.
func Render(
	ctx context.Context, releases []*Release, others []*kube.Manifest, cluster sources.Cluster, minor int,
) error {
	if cluster == nil {
		cluster = emptyCluster{minor}
	}
	version, served, err := cluster.Capabilities(ctx)
	if err != nil {
		return err
	}
	for _, r := range releases {
		stored, err := cluster.Generated(ctx, r.Addon)
		r.record, r.recordErr = generated.Open(stored)
		r.recordErr, r.hidden = cmp.Or(err, r.recordErr), map[query]bool{}
	}
	base := view{cluster: cluster, version: version, served: served}
	settle(ctx, releases, others, base)
	for _, r := range releases {
		if r.Regenerate && r.Err == nil && !r.replacesLiveValue(ctx, cluster) {
			r.record.Renew()
			r.last, r.changes, r.renewing = nil, 0, true
		}
	}
	if slices.ContainsFunc(releases, func(r *Release) bool { return r.renewing }) {
		settle(ctx, releases, others, base)
	}
	parallel.Each(releases, func(_ int, r *Release) {
		if r.Err == nil {
			r.Err = r.finish()
		}
	})
	return nil
}

// settle leaves each release with its last pass marked, or with an error. A failed pass counts only at the end:
// what the chart missed may be in another's objects.
func settle(ctx context.Context, releases []*Release, others []*kube.Manifest, base view) {
	for round := 0; ; round++ {
		v := base.with(releases, others)
		stale := slices.DeleteFunc(slices.Clone(releases), func(r *Release) bool {
			return r.last != nil && r.last.holdsIn(ctx, v)
		})
		if len(stale) == 0 {
			break
		}
		if round == maxRounds {
			for _, r := range stale {
				r.Err = errors.New(
					"it and another chart keep changing what the other looks up: give one of them those values")
			}
			return
		}
		parallel.Each(stale, func(_ int, r *Release) { r.renderIn(ctx, v) })
		if i := slices.IndexFunc(stale, func(r *Release) bool {
			return errors.Is(r.last.err, chart.ErrLimit)
		}); i >= 0 {
			stale[i].Err = stale[i].last.err // it is still running, so there is no time to lose
			for _, r := range releases {
				r.last, r.Regenerate = nil, false
			}
			return
		}
	}
	parallel.Each(releases, func(_ int, r *Release) { r.Err = r.last.mark(ctx) })
}

func (r *Release) renderIn(ctx context.Context, v *view) {
	p := r.replay(ctx, v)
	// A chart that makes an object only while lookup does not find it would have it pruned by the next run.
	for _, q := range p.ownButNotRendered() {
		if _, tried := r.hidden[q]; tried {
			continue
		}
		r.hidden[q] = true
		if without := r.replay(ctx, v); without.renders(q) {
			p = without
		} else {
			r.hidden[q] = false
		}
	}
	if r.last != nil && !reflect.DeepEqual(objectsOf(r.last.manifests), objectsOf(p.manifests)) {
		r.changes++
	}
	r.last = p
}

// replay renders the chart, and again while a generated value goes to another field than before.
func (r *Release) replay(ctx context.Context, v *view) *pass {
	const attempts = 5
	for attempt := 1; ; attempt++ {
		p := r.newPass(ctx, v)
		if p.err != nil || p.calls.Count(anyValue) == 0 || attempt == attempts ||
			!p.calls.Rehome(fieldsOf(p.manifests), p.lookedUp()) {
			return p
		}
	}
}

// finish puts the result together.
func (r *Release) finish() (err error) {
	if r.last == nil {
		return nil // another chart has ended the build
	}
	if r.recordErr != nil && slices.ContainsFunc(r.last.manifests, func(m *kube.Manifest) bool {
		return len(m.Generated) > 0
	}) {
		return r.recordErr
	}
	r.Manifests = withoutRepeats(slices.Concat(r.CRDs, r.last.manifests))
	shared := &kube.Release{Name: r.Name, Namespace: r.Namespace, Chart: r.Chart.Name, Version: r.Chart.Version,
		Regenerate: r.Regenerate}
	if r.recordErr == nil { // or this would replace a record that could not be read
		r.record.Secrets = r.last.ownSecrets()
	}
	shared.Generated, err = r.record.Encode(slices.ContainsFunc(r.Manifests, func(m *kube.Manifest) bool {
		return len(m.Unknown) > 0
	}))
	warnings := slices.Concat(r.Chart.Warnings, r.last.warnings)
	if r.changes >= maxChanges {
		warnings = append(warnings,
			"the chart renders differently whenever it finds its own objects, so the next plan may not be empty")
	}
	if shared.Generated != nil {
		for _, expiry := range r.record.Expiring(fieldsOf(r.last.manifests), time.Now()) {
			warnings = append(warnings, expiry+": regenerate the addon's values to renew it")
		}
	}
	for _, m := range r.Manifests {
		m.Release = shared
	}
	Warn(r.Manifests, warnings)
	return err
}

// withoutRepeats keeps the last of the objects that have one address, which is the one that Helm leaves in place.
func withoutRepeats(manifests []*kube.Manifest) []*kube.Manifest {
	last := map[string]*kube.Manifest{}
	for _, m := range manifests {
		if m.Hook == nil {
			last[addressOf(m)] = m
		}
	}
	return slices.DeleteFunc(manifests, func(m *kube.Manifest) bool { return m.Hook == nil && last[addressOf(m)] != m })
}
