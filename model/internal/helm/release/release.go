// Package release turns the charts of a spec into manifests, as helm upgrade --install would if it were run exactly
// when there is something to upgrade.
//
// A release is first rendered from its stored state, which gives the same objects as last time. If its inputs have
// changed and the objects are others, it gets a new state and is rendered as an upgrade. A chart also sees the objects
// of other addons as they will be. So the charts are rendered in rounds, until none has anything left to decide. On a
// cluster that is up to date, one round does it.
package release

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/model/internal/helm/chart"
	"github.com/clusterctl/clusterctl/model/internal/helm/generated"
	"github.com/clusterctl/clusterctl/model/internal/reader"
	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/helmrelease"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

const (
	// maxChanges is how often a chart's own CRDs may change what it renders, before it no longer gets to see them.
	maxChanges = 3
	maxRounds  = 60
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
	// FoundSources and MissingSources name the items of valuesFrom that exist and that do not.
	FoundSources, MissingSources []string
	Hooks, AlwaysInstall         bool
	// Override applies the entry's patches and selectors to a render. It returns apart the errors of those that match
	// nothing. Overrides is what it does, as JSON values.
	Override  func([]*kube.Manifest) (_ []*kube.Manifest, unmatched map[string]error, _ error)
	Overrides any
	// Patched is set if Override may look into the content of any object.
	Patched bool
	// Minor is the spec's minor Kubernetes version.
	Minor int
	// Unseen, if set, reports the addons that this run leaves out, whose objects the chart sees as they are now.
	Unseen func(addon string) bool

	Manifests []*kube.Manifest
	Err       error

	choices sources.Releases
	cluster sources.Cluster
	live    live
	// stored is the record as the cluster has it, and storedErr what kept it from being read.
	stored    *record.Record
	storedErr error
	values    *generated.Values
	// inputs is a digest of the chart, the values and the overrides.
	inputs string

	// state is what the chart is rendered with, and operation what this run begins with it, if anything.
	state     record.State
	operation record.Operation
	// stateless is set if the release is running, and nothing tells for certain how it was rendered.
	stateless bool
	helm      *helmrelease.Release

	last *pass
	// before is the last pass with the former state, and applied that state, once an upgrade has begun.
	before  *pass
	applied record.State
	// parsed and digests spare later passes the objects that come out the same, which most do.
	parsed  reader.Rendered
	digests parallel.Memo[*unstructured.Unstructured, string]
	cache   releaseCache
	// hidden has the chart's own objects that lookup must not find, and with false those where that was tried in vain.
	hidden  map[query]bool
	changes int
	// compared is set once a release without a state has been compared with the live objects.
	compared, caughtUp, regenerated bool
	// validating is set if the objects are only checked, so that it does not matter where generated values end up.
	validating bool
	// fleet is set if it is validating as one of a fleet's members, and has no encrypted values.
	fleet *sources.Cache
	// regenerating has what --regenerate names of this release.
	regenerating []string
}

func (r *Release) id() record.ID { return record.ID{Namespace: r.Namespace, Name: r.Name} }

// Render renders the releases side by side. others are the rest of the spec's objects. Without a cluster it assumes
// an empty one of that minor version, and generated values are made to be thrown away.
func Render(ctx context.Context, releases []*Release, others []*kube.Manifest, from sources.Sources, minor int) error {
	cluster := cmp.Or[sources.Cluster](from.Cluster, emptyCluster{minor})
	version, served, err := cluster.Capabilities(ctx)
	if err != nil {
		return err
	}
	parallel.For(len(releases), requestsAtOnce, func(i int) {
		releases[i].cluster, releases[i].choices = cluster, from.Releases
		releases[i].prefetchLookups(ctx)
		releases[i].Err = releases[i].open(ctx)
	})
	var reading sync.WaitGroup
	defer reading.Wait()
	if i := slices.IndexFunc(releases, (*Release).isEdited); i >= 0 {
		reading.Go(func() { cluster.LastState(ctx, releases[i].id()) }) // catchUp will ask after the first render.
	}
	base := view{cluster: cluster, version: version, served: served}
	if err := settle(ctx, releases, others, base); err != nil {
		return err
	}
	parallel.Each(releases, func(_ int, r *Release) {
		if r.Err == nil && r.last != nil { // Without a pass, another chart has ended the build.
			r.Err = r.last.mark(ctx)
		}
	})
	parallel.Each(releases, func(_ int, r *Release) {
		if r.Err == nil && r.last != nil {
			r.Err = r.finish(ctx)
		}
		r.saveCache(from.Renders)
	})
	return nil
}

// settle leaves each release with its last pass, or with an error. A failed pass counts only at the end: what the chart
// missed may be in another's objects.
//
// Each round takes the first of the steps that any release has to take. So a release is compared with what it was only
// when all that it can look up has settled.
func settle(ctx context.Context, releases []*Release, others []*kube.Manifest, base view) error {
	for range maxRounds {
		v := base.with(releases, others)
		active := slices.DeleteFunc(slices.Clone(releases), func(r *Release) bool { return r.Err != nil })
		take := func(step func(*Release, context.Context, *view) bool) bool {
			took := make([]bool, len(active))
			parallel.Each(active, func(i int, r *Release) { took[i] = r.Err == nil && step(r, ctx, v) })
			return slices.Contains(took, true)
		}
		moved := take((*Release).refresh) || take((*Release).catchUp) || take((*Release).upgradeIfEdited) ||
			take((*Release).reconcile) ||
			take((*Release).upgradeIfChanged)
		if !moved {
			var err error
			if moved, err = compareStateless(ctx, active, others, v); err != nil {
				return err
			}
		}
		if moved = moved || take((*Release).regenerate); !moved || ranAway(releases) {
			return nil
		}
	}
	for _, r := range releases {
		if r.last != nil && len(r.last.answers) > 0 {
			r.Err = cmp.Or(r.Err, errors.New("it and another chart keep changing what the other looks up: give one "+
				"of them those values"))
		}
	}
	return nil
}

// ranAway ends all releases if one has passed a limit. It is still running, so there is no time to lose.
func ranAway(releases []*Release) bool {
	i := slices.IndexFunc(releases, func(r *Release) bool {
		return errors.Is(r.Err, chart.ErrLimit) || r.last != nil && errors.Is(r.last.err, chart.ErrLimit)
	})
	if i < 0 {
		return false
	}
	if releases[i].Err == nil {
		releases[i].Err = releases[i].last.err
	}
	for _, r := range releases {
		r.last = nil
	}
	return true
}

// refresh renders the release if it has no pass, or would now see something else.
func (r *Release) refresh(ctx context.Context, v *view) bool {
	if r.last != nil && r.last.moveTo(ctx, v) {
		return false
	}
	if r.last != nil && !slices.Equal(r.last.apiVersions, v.apiVersionsFor(r)) && r.last.hasCRDs() {
		r.changes++
	}
	r.last = r.render(ctx, v, r.occasion())
	if r.state.Revision == 0 {
		r.Err = r.begin(ctx, v)
	}
	return true
}

// reconcile makes the generated values agree with the last pass and the live objects, unless they plainly do.
func (r *Release) reconcile(ctx context.Context, _ *view) bool {
	p := r.last
	if p.err != nil || p.reconciled || r.validating {
		return false
	}
	if r.live.prefetch(ctx, p, r.state.Fields); p.asApplied() && p.asLive(ctx) {
		p.reconciled = true
		r.Err = r.live.err()
		return false
	}
	r.last, r.Err = p.reconcile(ctx)
	if r.last = cmp.Or(r.last, p); r.Err == nil {
		r.keepChecksums(ctx)
	}
	return true
}

// withoutRepeats keeps the last of the objects that have one address, which is the one that Helm leaves in place.
func withoutRepeats(manifests []*kube.Manifest) []*kube.Manifest {
	last := map[upup.Key]*kube.Manifest{}
	for _, m := range manifests {
		if m.Hook == nil {
			last[addressOf(m)] = m
		}
	}
	return slices.DeleteFunc(manifests, func(m *kube.Manifest) bool { return m.Hook == nil && last[addressOf(m)] != m })
}
