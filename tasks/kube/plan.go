package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/upup"
)

// planner holds what one call of Plan works with.
type planner struct {
	*Target
	wanted    []*item
	byAddress map[upup.Key]*item
	providers map[schema.GroupKind]*item // CRDs by their kind; APIServices by their group and "/version"
	orphans   []*item
	policies  []*policy
	// Two sets from the inventory: what has existed, and what was left unready.
	traces, leftUnready map[string]bool
	claims              claims
	schemas             memo[schema.GroupVersionKind, map[string]any]
	homes               memo[string, bool] // whether a namespace exists
}

// Plan implements [upup.Target]. It lists each kind once, settles locally what is certainly unchanged, and has the
// server judge the rest by dry runs.
func (t *Target) Plan(ctx context.Context, want []upup.Change[Task]) (upup.Survey[Task], error) {
	p := &planner{Target: t}
	survey := upup.Survey[Task]{Changes: want}
	var serverVersion string
	group, contact := errgroup.WithContext(ctx)
	group.Go(func() (err error) { serverVersion, err = t.reach(ctx); return err })
	group.Go(func() (err error) { t.inventory, err = t.readInventory(contact); return err })
	group.Go(func() (err error) { survey.Identity, err = t.identify(contact); return err })
	p.prepare(want)
	p.resolve(contact)
	if err := group.Wait(); err != nil {
		_, unreachable := t.reach(ctx)
		return upup.Survey[Task]{}, cmp.Or(unreachable, err)
	}
	if refusal := cmp.Or(t.refusal, t.objection(serverVersion, t.inventory)); refusal != "" {
		return upup.Survey[Task]{Refusal: refusal}, nil
	}
	if old := t.inventory.Zone; old != "" && t.opts.Zone != "" && old != t.opts.Zone {
		survey.Warnings = append(survey.Warnings, fmt.Sprintf("this cluster's records were in the zone %s, where they stay. "+
			"To remove them, run `clusterctl delete --only dns --yes` on a copy of the spec that names that zone", old))
	}

	p.traces, p.leftUnready = traceSet(t.inventory.Traces), traceSet(t.inventory.Unready)
	survey.Incomplete = p.observe(ctx)
	p.claims, p.policies = p.readClaims(ctx), p.changedPolicies()
	// What becomes of namespaces and kinds decides whether their objects can be checked at all.
	founding := func(it *item) bool {
		kind := it.kind.GroupKind()
		return kind == kindNamespace() || kind == kindCRD() || kind == kindAPIService()
	}
	p.each(p.unsettled(founding), func(it *item) { p.compare(ctx, it) })
	p.each(p.unsettled(func(it *item) bool { return !founding(it) }), func(it *item) { p.compare(ctx, it) })
	p.planAddresses(ctx, want)
	for _, it := range p.wanted {
		if manifest, ok := it.task.(*Manifest); ok {
			it.step.Warnings = append(it.step.Warnings, manifest.Warnings...)
		}
		if it.unready && it.step.Action == upup.NoOp {
			it.step.Warnings = append(it.step.Warnings, "an earlier run wrote it, and it is still not ready: update --yes waits for it again")
		}
	}
	survey.Changes = p.withDeletions(want)
	return survey, ctx.Err()
}

// prepare turns the tasks into items, without the server.
func (p *planner) prepare(want []upup.Change[Task]) {
	p.items = make(map[upup.Key]*item, len(want))
	p.providers = map[schema.GroupKind]*item{}
	scaled := map[upup.Key]bool{}
	for i := range want {
		change := &want[i]
		desired := change.Task.Desired()
		if desired == nil {
			continue
		}
		it := newItem(change.Task, desired)
		it.step, it.ignored = &change.Step, change.Lifecycle == upup.Ignore
		p.wanted, p.items[change.Task.Meta().Key] = append(p.wanted, it), it
		scaled[scaledBy(desired)] = true
		switch it.kind.GroupKind() {
		case kindCRD():
			p.providers[kindDefinedBy(desired.Object)] = it
		case kindAPIService():
			p.providers[apiServiceKey(stringAt(desired.Object, "spec", "group"), stringAt(desired.Object, "spec", "version"))] = it
		}
	}
	for _, it := range p.wanted {
		if scaled[it.address] {
			it.firstReplicas = replicasOf(it.want)
			delete(mapAt(it.want.Object, "spec"), "replicas")
		}
		p.stampSecrets(it)
	}
}

func apiServiceKey(group, version string) schema.GroupKind {
	return schema.GroupKind{Group: group, Kind: "/" + version}
}

func (p *planner) providerOf(kind schema.GroupVersionKind) *item {
	return cmp.Or(p.providers[kind.GroupKind()], p.providers[apiServiceKey(kind.Group, kind.Version)])
}

// resolve finds out where each wanted kind is served, and so each object's final address.
func (p *planner) resolve(ctx context.Context) {
	type place struct {
		resource
		err error
	}
	places := map[schema.GroupVersionKind]*place{}
	var group errgroup.Group
	group.SetLimit(p.opts.Parallelism)
	for _, it := range p.wanted {
		if places[it.kind] == nil {
			found := &place{}
			places[it.kind] = found
			group.Go(func() error {
				found.resource, found.err = p.findResource(ctx, it.kind)
				return nil
			})
		}
	}
	// The searches read the wanted CRDs, so no item may change before all have ended. Errors are the items' own.
	_ = group.Wait()
	for _, it := range p.wanted {
		p.settleNulls(ctx, it, places[it.kind].resource)
	}
	p.each(p.wanted, func(it *item) {
		switch found := places[it.kind]; {
		case errors.Is(found.err, errNotServed):
			it.step.Action = upup.Create
			refuse(it.step, found.err.Error())
		case found.err != nil:
			it.step.Err = found.err
		case found.plural != "":
			guessed := it.address
			if it.serveFrom(found.resource); it.address != guessed {
				it.step.Address = it.address
			}
		}
		it.seal(p.owner)
	})

	p.byAddress = make(map[upup.Key]*item, len(p.wanted))
	for _, it := range p.wanted {
		if first := p.byAddress[it.address]; first != nil {
			it.step.Action = upup.Create
			refuse(it.step, fmt.Sprintf("%s is defined twice, here and in %s: remove one", it.address,
				cmp.Or(first.task.Meta().Source, first.task.Meta().Group)))
			continue
		}
		p.byAddress[it.address] = it
	}
}

// findResource looks on the server, then among the CRDs of this plan. The resource is empty if an APIService of this
// plan will serve the kind.
func (p *planner) findResource(ctx context.Context, kind schema.GroupVersionKind) (resource, error) {
	found, err := p.discovery.exact(ctx, kind)
	if !errors.Is(err, errNotServed) {
		return found, err
	}
	if provider := p.providerOf(kind); provider != nil {
		if provider.kind.GroupKind() == kindAPIService() {
			return resource{}, nil
		}
		if found, served := definedBy(provider.want.Object, kind); served {
			return found, nil
		}
	}
	remedy := "check the spelling of kind and apiVersion, or add its CustomResourceDefinition to the spec " +
		"(if an operator installs that as it runs, apply the operator first)"
	if other, err := p.discovery.anyVersion(ctx, kind); err == nil {
		remedy = "use apiVersion " + other.GroupVersion().String()
	}
	return resource{}, fmt.Errorf("%w (%s in %s): %s", errNotServed, kind.Kind, kind.GroupVersion(), remedy)
}

// unsettled returns the picked items that still need a verdict.
func (p *planner) unsettled(pick func(*item) bool) []*item {
	var items []*item
	for _, it := range p.wanted {
		if !it.settled && !it.ignored && it.step.Err == nil && len(it.step.Guards) == 0 && pick(it) {
			items = append(items, it)
		}
	}
	return items
}

func (p *planner) each(items []*item, do func(*item)) {
	// Lasting workers keep their grown stacks, which a goroutine an item would build anew.
	queue := make(chan *item, len(items))
	for _, it := range items {
		queue <- it
	}
	close(queue)
	var workers sync.WaitGroup
	for range min(p.opts.Parallelism, len(items)) {
		workers.Go(func() {
			for it := range queue {
				do(it)
			}
		})
	}
	workers.Wait()
}

// refuse adds a guard that no consent lifts.
func refuse(step *upup.Step, reason string) {
	step.Guards = append(step.Guards, upup.Guard{Reason: reason})
}
