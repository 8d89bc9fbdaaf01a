package release

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/model/internal/helm/generated"
	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// open reads the record, and starts from its state.
func (r *Release) open(ctx context.Context) (err error) {
	listing := r.cluster.Records(ctx)
	r.stored, r.storedErr, r.hidden = &record.Record{}, listing.SecretsErr, map[query]bool{}
	if found := listing.Find(r.Addon, r.id()); found != nil {
		if r.stored = &found.Record; found.Err != nil {
			return found.Err
		}
	}
	for _, name := range r.EmptyFiles {
		if slices.Contains(r.stored.EncryptedFiles, name) {
			return fmt.Errorf("the values file %s is empty, and was encrypted when it was last applied: restore it, "+
				"or write {} in it if it is meant to set nothing", name)
		}
	}
	for _, name := range r.MissingSources {
		if slices.Contains(r.stored.FoundSources, name) {
			return fmt.Errorf("%w: %s is gone, and was there in the last run: restore it, or remove it from valuesFrom",
				sources.ErrNoValues, name)
		}
	}
	r.values, r.live.release = generated.Open(&r.stored.Release), r
	r.values.Supplied, r.values.Throwaway = r.supplied, r.validating
	r.values.Resume(r.resumesRegeneration(), func(f record.Field) any { return r.live.content(ctx, nil, f) })
	r.inputs = r.values.Digest(r.Chart.Digest(), r.Values, r.Overrides, r.Hooks, r.AlwaysInstall)
	// After a removal that has begun, only the objects can tell whether the release is still there.
	if r.stored.State != nil && r.stored.Pending != record.Delete {
		r.state = *r.stored.State
		r.Chart.KeepBuild(r.state.ChartVersion)
		if r.state.Renewed = maps.Clone(r.state.Renewed); !r.stored.Retained && len(r.stored.Disowned) == 0 {
			return nil
		}
	}
	if r.helm, err = r.cluster.HelmRelease(ctx, r.id()); r.helm != nil {
		r.Chart.KeepBuild(r.helm.ChartVersion)
		r.stateless, r.state = true, record.State{Revision: r.helm.Rendered, Install: r.helm.Rendered == 1}
	}
	return err
}

// occasion returns what the chart is rendered for. Until the state is known, that is an install.
func (r *Release) occasion() occasion {
	o := occasion{revision: r.state.Revision, install: r.state.Install || r.state.Revision == 0}
	if r.operation == "" && !r.stateless && r.state.Revision > 0 {
		o.held = r.state.Lookups
	}
	if r.AlwaysInstall {
		o.revision, o.install = 1, true
	}
	o.revision = max(o.revision, 1)
	return o
}

// isEdited reports whether the spec has changed since the release was last applied.
func (r *Release) isEdited() bool { return r.state.Inputs != "" && r.inputs != r.state.Inputs }

// upgradeIfEdited starts an upgrade where the spec's own change makes that certain, which saves reconciling twice.
func (r *Release) upgradeIfEdited(ctx context.Context, v *view) bool {
	if r.operation != "" || r.stateless || r.inputs == r.state.Inputs ||
		r.last.err == nil && r.last.digest(r.state.Fields) == r.state.Objects {
		return false
	}
	r.upgrade(ctx, v)
	return true
}

// upgradeIfChanged starts an upgrade if an input has changed, and an object or an upgrade hook with it.
func (r *Release) upgradeIfChanged(ctx context.Context, v *view) bool {
	p := r.last
	if r.operation != "" || r.stateless || r.inputs == r.state.Inputs && p.facts() == r.state.Facts || p.unchanged {
		return false
	}
	if p.unchanged = p.err == nil && p.asApplied() &&
		(r.state.Upgrade == "" || r.state.Upgrade == p.upgradeDigest(ctx)); p.unchanged {
		return false
	}
	r.upgrade(ctx, v)
	return true
}

// highest returns the highest revision number that we or Helm have used.
func (r *Release) highest() int {
	highest := max(r.stored.Highest, r.state.Revision)
	if r.helm != nil {
		highest = max(highest, r.helm.Records[len(r.helm.Records)-1].Revision)
	}
	return highest
}

// upgrade gives the release its next state, and renders it with that.
func (r *Release) upgrade(ctx context.Context, v *view) {
	highest := r.highest()
	r.before, r.applied = r.last, r.state
	if r.stateless {
		r.values.UnpinChecksums()
	}
	r.operation, r.state = record.Upgrade, record.State{Revision: highest + 1}
	if r.stored.Installing && r.helm == nil {
		r.operation, r.state.Install = record.Install, true
	}
	if attempt := r.stored.Attempt; attempt != nil && attempt.Inputs == r.inputs {
		r.state.Revision, r.state.Renewed = attempt.Revision, maps.Clone(attempt.Renewed)
	}
	r.hidden = map[query]bool{}
	r.last = r.render(ctx, v, r.occasion())
}

// digest sums up the objects and the upgrade hooks, but for some of their fields.
func (p *pass) digest(except map[record.Field]string) string {
	blank := map[string][]nested.Path{}
	for f := range except {
		blank[string(f.Address)] = append(blank[string(f.Address)], f.Path)
	}
	digests := map[string]string{}
	for _, m := range p.manifests {
		if m.Hook != nil && !runsOn(m.Hook, record.Upgrade) && !p.release.AlwaysInstall {
			continue
		}
		address := string(addressOf(m))
		if len(blank[address]) == 0 {
			digests[address] += p.release.digestOf(m.Object)
			continue
		}
		content := nested.Clone(m.Whole().Object)
		for _, path := range blank[address] {
			nested.Replace(content, path, func(string, any) any { return "" })
		}
		digests[address] += p.release.values.Digest(content)
	}
	return p.release.values.Digest(digests)
}

// digestOf sums up an object once, since passes have most of theirs in common. The cache has it for its own.
func (r *Release) digestOf(object *unstructured.Unstructured) string {
	digest, _ := r.digests.Get(object, func() (string, error) { return r.values.Digest(object.Object), nil })
	return digest
}

func (p *pass) fieldDigest(f record.Field) string {
	return p.release.values.Digest(f.Path, p.objects.Text(f))
}

// asApplied reports whether the pass has rendered just what the state says.
func (p *pass) asApplied() bool {
	state := &p.release.state
	applied, _ := p.appliedIn.Get(state.Objects, func() (bool, error) {
		for f, digest := range state.Fields {
			if p.objects[f.Address] != nil && p.fieldDigest(f) != digest {
				return false, nil
			}
		}
		return state.Objects != "" && p.digest(state.Fields) == state.Objects, nil
	})
	return applied
}

// asLive reports whether the live objects that exist have the generated values of the pass.
func (p *pass) asLive(ctx context.Context) bool {
	r := p.release
	pinned := r.values.Pinned(p.objects)
	for f := range r.state.Fields {
		wanted := cmp.Or(f.Text(pinned[f]), p.objects.Text(f))
		if wanted == "" || f.IsChecksum(wanted) {
			continue
		}
		if live := f.Text(r.live.content(ctx, p, f)); live != "" && live != wanted {
			return false
		}
	}
	return true
}

// facts sums up what the pass has learnt of the cluster, apart from the release's own objects.
func (p *pass) facts() string {
	others := map[string][]map[string]any{}
	for q, objects := range p.answers {
		for _, object := range objects {
			if !p.owns(object) {
				content := maps.Clone(object.content)
				metadata := maps.Clone(nested.Map(content, "metadata"))
				delete(metadata, "resourceVersion")
				content["metadata"], others[q.String()] = metadata, append(others[q.String()], content)
			}
		}
	}
	return p.release.values.Digest(p.view.version, p.apiVersions, others)
}

// tellsOperations reports whether the chart may render an install and an upgrade differently.
func (r *Release) tellsOperations() bool {
	return !r.AlwaysInstall && r.Chart.Mentions("IsInstall", "IsUpgrade")
}

// upgradeDigest sums up what an upgrade would render that is no part of the pass. A change there is a reason for an
// upgrade too, although no render as an install can show it.
func (p *pass) upgradeDigest(ctx context.Context) string {
	r := p.release
	if !p.install || r.AlwaysInstall || !r.tellsOperations() && len(p.answers) == 0 {
		return ""
	}
	other := r.render(ctx, p.view, occasion{revision: p.revision, probe: p, planned: true})
	if other.err != nil {
		return r.values.Digest("it fails")
	}
	return other.digest(p.keptFields())
}

// keptFields returns the fields that depend on kept values, each with its digest.
func (p *pass) keptFields() map[record.Field]string {
	fields := map[record.Field]string{}
	for _, f := range p.outcome().Fields {
		fields[f] = p.fieldDigest(f)
	}
	return fields
}

// nextState returns the state with which the pass can be rendered again.
func (p *pass) nextState(ctx context.Context) *record.State {
	r, next := p.release, p.release.state
	next.ChartVersion = r.Chart.KeptVersion
	if next.Inputs, next.Facts = r.inputs, p.facts(); !p.traced {
		return &next
	}
	next.Fields = p.keptFields()
	next.Objects = p.digest(next.Fields)
	if p.held == nil {
		next.Lookups = p.ownLookups()
	}
	if _, offline := r.cluster.(emptyCluster); !offline {
		next.Upgrade = p.upgradeDigest(ctx)
	}
	return &next
}

// nextRecord returns what is to be stored before the first write.
func (r *Release) nextRecord(ctx context.Context, manifests []*kube.Manifest) *record.Release {
	next := r.stored.Release
	next.Supersede(r.last.nextState(ctx))
	next.ID, next.EncryptedFiles, next.FoundSources = r.id(), r.EncryptedFiles, r.FoundSources
	next.Highest = r.highest()
	if r.operation != "" {
		next.Attempt, next.FinishedJobs, next.Installing = nil, nil, r.operation == record.Install
	}
	if next.Installing = next.Installing && r.helm == nil; r.operation == record.Install && r.state.Revision == 1 {
		next.Highest = 1
	}
	if len(r.regenerating) > 0 {
		next.Regenerating = r.regenerating
	}
	r.rememberSecrets(manifests)
	next.Generated, next.Pins = r.values.Kept(), r.values.KeptPins()
	next.Sensitive = next.Sensitive || r.StandIns != nil || len(next.State.Renewed) > 0 ||
		r.last.sensitive || r.last.sawSecrets()
	return &next
}
