package dns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns/internal/ownership"
	"github.com/clusterctl/clusterctl/upup"
)

// BatchSize is how many changes [upup.Bind] should let share one request.
const BatchSize = 500

var errNotPlanned = errors.New("the zone was not planned")

// Config says which zones a [Target] manages, and for whom.
type Config struct {
	// Zones has at least one zone, each with a canonical name. Open returns the provider of each.
	Zones []tasks.Zone
	Open  func(tasks.Zone) (Provider, error)
	// OwnerID is written into the ownership records, and tells our record sets from everybody else's.
	OwnerID string
	// Scope names the addons whose host names may be changed.
	Scope upup.Scope
	// Prior lists tasks that are no longer wanted. The plan warns of those that it leaves in a zone.
	Prior []*RecordSet
	// Disowns has a plan only remove our ownership records: of the sets in Disown, or of the addons in Scope.Only.
	Disowns bool
	Disown  []upup.Key
}

// zoneOf returns the zone that holds a set, or else the first.
func (c *Config) zoneOf(key setKey) string {
	return cmp.Or(tasks.ZoneOf(c.Zones, key.name, key.kind).Name, c.Zones[0].Name)
}

// Target is a cluster's DNS zones. It implements [tasks.Target], and [upup.Target] for [*RecordSet].
type Target struct {
	config Config
	zones  []*zoneTarget
}

type change = upup.Change[*RecordSet]

// NewTarget returns a target without contacting any provider.
func NewTarget(config Config) (*Target, error) {
	if !ownership.Parse(ownership.Text(config.OwnerID, false, "")).IsOf(config.OwnerID) {
		return nil, fmt.Errorf("the owner id %q cannot be written into an ownership record: use one word",
			config.OwnerID)
	}
	t := &Target{config: config}
	for _, zone := range config.Zones {
		provider, err := config.Open(zone)
		if err != nil {
			return nil, err
		}
		t.zones = append(t.zones, &zoneTarget{name: zone.Name, owner: config.OwnerID, provider: provider})
	}
	return t, nil
}

// Binding implements [tasks.Target].
func (t *Target) Binding(name string) upup.Binding { return upup.Bind(name, t, BatchSize) }

// zone returns the part for a zone. Any other name gets the first, which reports its tasks as out of place.
func (t *Target) zone(name string) *zoneTarget {
	return t.zones[max(0, slices.IndexFunc(t.zones, func(z *zoneTarget) bool { return z.name == name }))]
}

// eachZone calls do for all zones at the same time, each with its changes and their places in all.
func (t *Target) eachZone(all []change, do func(zone int, changes []change, places []int)) {
	var running sync.WaitGroup
	for n, z := range t.zones {
		var changes []change
		var places []int
		for i := range all {
			if t.zone(all[i].Task.Zone) == z {
				places = append(places, i)
			}
		}
		changes = slices.Grow(changes, len(places))
		for _, i := range places {
			changes = append(changes, all[i])
		}
		running.Go(func() { do(n, changes, places) })
	}
	running.Wait()
}

// Plan implements [upup.Target].
func (t *Target) Plan(ctx context.Context, want []change) (upup.Survey[*RecordSet], error) {
	surveys, errs := make([]upup.Survey[*RecordSet], len(t.zones)), make([]error, len(t.zones))
	t.eachZone(want, func(n int, changes []change, places []int) {
		surveys[n], errs[n] = t.zones[n].plan(ctx, changes, &t.config)
		for i, place := range places {
			if errs[n] != nil {
				want[place].Step = upup.Step{Ignored: true, Schedule: upup.Schedule{Provisional: true}}
			} else if surveys[n].Refusal == "" {
				want[place] = surveys[n].Changes[i]
			}
		}
		surveys[n].Changes = surveys[n].Changes[min(len(places), len(surveys[n].Changes)):]
	})
	all := upup.Survey[*RecordSet]{Changes: want, Incomplete: errors.Join(errs...)}
	var identities, refusals, unread []string
	for n, survey := range surveys {
		all.Changes, all.Warnings = append(all.Changes, survey.Changes...), append(all.Warnings, survey.Warnings...)
		switch {
		case errs[n] != nil:
			unread = append(unread, t.zones[n].name)
		case survey.Refusal != "":
			refusals = append(refusals, survey.Refusal)
		default:
			identities = append(identities, survey.Identity)
		}
	}
	switch slices.Sort(identities); {
	case len(unread) == len(t.zones):
		return upup.Survey[*RecordSet]{}, all.Incomplete
	case refusals != nil:
		return upup.Survey[*RecordSet]{Refusal: strings.Join(refusals, "\n"), Incomplete: all.Incomplete}, nil
	case len(t.zones) > 1:
		reviewDeletions(all.Changes, len(want), unread)
	}
	all.Identity = strings.Join(identities, ", ")
	return all, nil
}

// reviewDeletions applies what no single zone can know. The changes from the index wanted on have no task.
func reviewDeletions(changes []change, wanted int, unread []string) {
	taken := map[setKey]bool{}
	for i := range changes {
		c := &changes[i]
		// The name has moved to another of the zones, and two steps cannot have one address.
		if key := c.Task.key(); i >= wanted && taken[key] {
			c.Address, c.Why = key.address()+upup.Key("@"+c.Task.Zone), "the name now belongs to another zone"
		}
		taken[c.Task.key()] = true
		if c.Action == upup.Delete && c.Bundle == "" && unread != nil {
			c.Guards = append(c.Guards, upup.Guard{
				Keep: true, Reason: "nothing is deleted, since the zone " + unread[0] + " could not be read",
			})
		}
	}
}

// Apply implements [upup.Target]. It reads a zone before it writes, so it is safe to call again after any failure.
func (t *Target) Apply(ctx context.Context, batch []change) []error {
	errs := make([]error, len(batch))
	t.eachZone(batch, func(n int, changes []change, places []int) {
		if len(changes) > 0 {
			for i, err := range t.zones[n].apply(ctx, changes) {
				errs[places[i]] = err
			}
		}
	})
	return errs
}

// Ready implements [upup.Target]. A record is ready once Apply has read it back.
func (t *Target) Ready(context.Context, change) ([]string, error) { return nil, nil }
