package dns

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/clusterctl/clusterctl/upup"
)

// zoneTarget is the part of a [Target] for one zone.
type zoneTarget struct {
	name, owner string
	provider    Provider

	// planner holds the listing that the plan was made from. It is nil unless the zone could be read.
	planner *planner
	// listed is the latest listing.
	listed atomic.Pointer[zone]
	// wanted is set if any task is in the zone.
	wanted bool

	mu       sync.Mutex // One batch goes at a time: each reads the zone, writes, and reads it back.
	journals map[setKey]*journal
}

func (t *zoneTarget) plan(ctx context.Context, want []change, config *Config) (upup.Survey[*RecordSet], error) {
	var survey upup.Survey[*RecordSet]
	t.planner, t.journals, t.wanted = nil, map[setKey]*journal{}, len(want) > 0
	info, err := t.provider.Describe(ctx)
	if missing, ok := errors.AsType[*NoZoneError](err); ok {
		survey.Refusal = missing.Error()
		return survey, nil
	} else if err != nil {
		return survey, err
	}
	live, err := t.read(ctx)
	if err != nil {
		return survey, err
	}
	t.planner = &planner{ZoneInfo: info, zone: live, scope: config.Scope}
	if config.Disowns {
		survey = t.planner.disown(slices.DeleteFunc(slices.Clone(config.Disown), func(address upup.Key) bool {
			return config.zoneOf(keyOf(address)) != t.name
		}))
	} else {
		survey = t.planner.survey(want)
		survey.Warnings = t.planner.leftBehind(config.Prior)
		t.planner.keepShared(config.Prior)
	}
	survey.Identity = info.Identity
	return survey, nil
}

func (t *zoneTarget) read(ctx context.Context) (*zone, error) {
	records, err := t.provider.Read(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing the records of %s: %w", t.name, err)
	}
	live := newZone(t.name, t.owner, records)
	t.listed.Store(live)
	return live, nil
}

func (t *zoneTarget) apply(ctx context.Context, batch []change) []error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.planner == nil {
		return slices.Repeat([]error{errNotPlanned}, len(batch))
	}
	return (&writer{zoneTarget: t}).apply(ctx, batch)
}
