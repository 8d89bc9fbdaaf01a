package dns

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/dns/internal/ownership"
	"github.com/clusterctl/clusterctl/upup"
)

// BatchSize is how many changes [upup.Bind] should let share one request.
const BatchSize = 500

var errNotPlanned = errors.New("the zone was not planned")

// Config says which zone a [Target] manages, and for whom.
type Config struct {
	Provider Provider
	Zone     string
	// OwnerID is written into the ownership records, and tells our record sets from everybody else's.
	OwnerID string
	// Prior lists tasks that are no longer wanted. The plan warns of those that it leaves in the zone.
	Prior []*RecordSet
	// Disown, if it lists any address, has a plan only remove our ownership records of those sets.
	Disown []upup.Key
}

// Target is one DNS zone. It implements [upup.Target] for [*RecordSet].
type Target struct {
	zone, owner string
	prior       []*RecordSet
	disown      []upup.Key
	provider    Provider

	mu       sync.Mutex // one batch at a time: each reads the zone, writes, and reads it back
	planned  *zone
	listed   *zone // the latest listing
	journals map[setKey]*journal
}

type change = upup.Change[*RecordSet]

// NewTarget returns a target without contacting the provider.
func NewTarget(config Config) (*Target, error) {
	name, err := dnsname.Host(config.Zone)
	if err != nil {
		return nil, fmt.Errorf("the DNS zone: %w", err)
	}
	if !ownership.Parse(ownership.Text(config.OwnerID, false)).IsOf(config.OwnerID) {
		return nil, fmt.Errorf("the owner id %q cannot be written into an ownership record: use one word",
			config.OwnerID)
	}
	return &Target{zone: name, owner: config.OwnerID, prior: config.Prior, disown: config.Disown,
		provider: config.Provider}, nil
}

// Binding implements [tasks.Target].
func (t *Target) Binding(name string) upup.Binding { return upup.Bind(name, t, BatchSize) }

// Plan implements [upup.Target].
func (t *Target) Plan(ctx context.Context, want []upup.Change[*RecordSet]) (upup.Survey[*RecordSet], error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var survey upup.Survey[*RecordSet]
	found, err := t.provider.Describe(ctx)
	if missing, ok := errors.AsType[*NoZoneError](err); ok {
		survey.Refusal = missing.Error()
		return survey, nil
	} else if err != nil {
		return survey, err
	}
	if t.planned, err = t.read(ctx); err != nil {
		return survey, err
	}
	p := &planner{zone: t.planned, quota: found.Quota, zones: found.Subzones}
	if len(t.disown) > 0 {
		survey = p.disown(t.disown)
	} else {
		survey = p.survey(want)
		survey.Warnings = p.leftBehind(t.prior)
	}
	t.journals = map[setKey]*journal{}
	survey.Identity = found.Identity
	return survey, nil
}

func (t *Target) read(ctx context.Context) (*zone, error) {
	records, err := t.provider.Read(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing the records of %s: %w", t.zone, err)
	}
	t.listed = newZone(t.zone, t.owner, records)
	return t.listed, nil
}

// Apply implements [upup.Target]. It reads the zone before it writes, so it is safe to call again after any failure.
func (t *Target) Apply(ctx context.Context, batch []upup.Change[*RecordSet]) []error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.planned == nil {
		return slices.Repeat([]error{errNotPlanned}, len(batch))
	}
	return (&writer{Target: t}).apply(ctx, batch)
}

// Ready implements [upup.Target]. A record is ready once Apply has read it back.
func (t *Target) Ready(context.Context, upup.Change[*RecordSet]) ([]string, error) { return nil, nil }
