package scalewaysim

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/google/uuid"
	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"
)

func (s *Simulator) listRecords(c *call) (any, *apiError) {
	z, failure := s.zoneOf(c)
	if failure != nil {
		return nil, failure
	}
	name, kind, id := c.FormValue("name"), domain.RecordType(c.FormValue("type")), c.FormValue("id")
	found := slices.DeleteFunc(slices.Clone(z.records), func(r *domain.Record) bool {
		return name != "" && canonical(name) != canonical(r.Name) || isSet(kind) && kind != r.Type ||
			id != "" && id != r.ID
	})
	slices.SortStableFunc(found, func(a, b *domain.Record) int { return cmp.Compare(a.Name, b.Name) })
	if c.FormValue("order_by") == "name_desc" {
		slices.Reverse(found)
	}
	records, failure := page(found, c, s.behavior)
	return map[string]any{"total_count": len(found), "records": records}, failure
}

// isSet tells a real type from the zero value that the SDK sends.
func isSet(kind domain.RecordType) bool { return kind != "" && kind != domain.RecordTypeUnknown }

func (s *Simulator) clearRecords(c *call) (any, *apiError) {
	z, failure := s.zoneOf(c)
	if failure == nil {
		z.records = nil
	}
	return struct{}{}, failure
}

func (s *Simulator) updateRecords(c *call) (any, *apiError) {
	var request domain.UpdateDNSZoneRecordsRequest
	if failure := c.decode(&request); failure != nil {
		return nil, failure
	}
	z, failure := s.zoneToWrite(c, request.DisallowNewZoneCreation)
	if failure != nil {
		return nil, failure
	}
	if limit := s.behavior.MaxChanges; limit > 0 && len(request.Changes) > limit {
		return nil, invalid("changes", fmt.Sprintf("must hold at most %d changes", limit))
	}
	b := &batch{Behavior: s.behavior, zone: z.name, records: z.records, quota: s.roomFor(z),
		written: []*domain.Record{}}
	for i, change := range request.Changes {
		if i == c.changeLimit {
			break
		}
		before := b.records
		b.records = slices.Clone(before)
		if failure = b.apply(change); failure != nil {
			b.records = before
			break
		}
	}
	if failure != nil && !s.behavior.PartialBatches {
		return nil, failure
	}
	z.records, z.updated, z.pendingUntil = b.records, now(), time.Now().Add(pendingFor)
	if s.behavior.ShuffleTies {
		rand.New(rand.NewPCG(uint64(len(z.records)), 0)).Shuffle(len(z.records), func(i, j int) {
			z.records[i], z.records[j] = z.records[j], z.records[i]
		})
	}
	s.zones[z.name] = z
	if request.ReturnAllRecords != nil && *request.ReturnAllRecords {
		b.written = append([]*domain.Record{}, z.records...)
	}
	return map[string]any{"records": b.written}, failure
}

// zoneToWrite has the real service's trap: unless told not to, a write to a missing subzone creates it.
func (s *Simulator) zoneToWrite(c *call, mustExist bool) (*zone, *apiError) {
	z, failure := s.zoneOf(c)
	if failure == nil || failure.status != http.StatusNotFound {
		return z, failure
	}
	if !mustExist {
		return s.draftZone(c.PathValue("zone"))
	}
	if z = s.enclosing(canonical(c.PathValue("zone"))); z != nil && s.behavior.EnclosingZone {
		return z, nil
	}
	return nil, failure
}

// roomFor returns how many records z may hold, under its own quota and the account's.
func (s *Simulator) roomFor(z *zone) int {
	quota := cmp.Or(s.behavior.RecordQuota, 1000)
	account := 10 * quota
	for _, other := range s.zones {
		if other != z {
			account -= len(other.records)
		}
	}
	return min(quota, account)
}

// batch is one request's work on a copy of a zone's records.
type batch struct {
	Behavior
	zone    string
	quota   int
	records []*domain.Record
	written []*domain.Record
}

func (b *batch) apply(change *domain.RecordChange) *apiError {
	if change == nil || countTrue(change.Add != nil, change.Set != nil, change.Delete != nil,
		change.Clear != nil) != 1 {
		return invalid("changes", "each must hold exactly one of add, set, delete and clear")
	}
	switch {
	case change.Add != nil:
		return b.add(change.Add.Records, &domain.Record{})
	case change.Set != nil:
		removed, failure := b.remove(change.Set.ID, change.Set.IDFields)
		switch {
		case failure != nil:
			return failure
		case change.Set.ID == nil:
			return b.add(change.Set.Records, &domain.Record{
				Name: change.Set.IDFields.Name, Type: change.Set.IDFields.Type,
			})
		case len(removed) == 0:
			return nil
		}
		return b.add(change.Set.Records, removed[0])
	case change.Delete != nil:
		_, failure := b.remove(change.Delete.ID, change.Delete.IDFields)
		return failure
	default:
		b.records = nil
		return nil
	}
}

func countTrue(conditions ...bool) int {
	return len(slices.DeleteFunc(conditions, func(holds bool) bool { return !holds }))
}

func (b *batch) remove(id *string, fields *domain.RecordIdentifier) ([]*domain.Record, *apiError) {
	if (id == nil) == (fields == nil) {
		return nil, invalid("id", "give exactly one of id and id_fields")
	}
	var removed []*domain.Record
	b.records = slices.DeleteFunc(b.records, func(r *domain.Record) bool {
		hit := id != nil && *id == r.ID || fields != nil && b.matches(fields, r)
		if hit {
			removed = append(removed, r)
		}
		return hit
	})
	if id != nil && removed == nil && !b.IgnoreMissingIDs {
		return nil, plainError(http.StatusNotFound, "record not found")
	}
	return removed, nil
}

func (b *batch) matches(fields *domain.RecordIdentifier, r *domain.Record) bool {
	if fields.Type != r.Type || b.storedName(fields.Name) != r.Name || fields.TTL != nil && *fields.TTL != r.TTL {
		return false
	}
	if fields.Data == nil || *fields.Data == r.Data {
		return true
	}
	probe := &domain.Record{Type: r.Type, Data: *fields.Data, Priority: r.Priority}
	return b.rewriteData(probe) == nil && probe.Data == r.Data
}

// add stores the records. What they leave empty comes from base, and the first of them takes over its id.
func (b *batch) add(records []*domain.Record, base *domain.Record) *apiError {
	id := base.ID
	for _, sent := range records {
		if sent == nil {
			return invalid("records", "must not hold null")
		}
		r := merge(sent, base)
		r.ID, r.UpdatedAt, id = cmp.Or(id, uuid.NewString()), new(now()), ""
		if failure := b.rewrite(r); failure != nil {
			return failure
		}
		if failure := b.insert(r); failure != nil {
			return failure
		}
	}
	return nil
}

func merge(sent, base *domain.Record) *domain.Record {
	r := *sent
	r.Name, r.Data, r.Comment = cmp.Or(r.Name, base.Name), cmp.Or(r.Data, base.Data), cmp.Or(r.Comment, base.Comment)
	r.TTL, r.Priority = cmp.Or(r.TTL, base.TTL, 3600), cmp.Or(r.Priority, base.Priority)
	if !isSet(r.Type) {
		r.Type = base.Type
	}
	if sent.Data == "" && sent.Priority != 0 && (r.Type == domain.RecordTypeMX || r.Type == domain.RecordTypeSRV) {
		r.Data = withoutFirstField(r.Data)
	}
	if configs(&r) == 0 {
		r.GeoIPConfig, r.HTTPServiceConfig = base.GeoIPConfig, base.HTTPServiceConfig
		r.WeightedConfig, r.ViewConfig = base.WeightedConfig, base.ViewConfig
	}
	return &r
}

func configs(r *domain.Record) int {
	return countTrue(r.GeoIPConfig != nil, r.HTTPServiceConfig != nil, r.WeightedConfig != nil, r.ViewConfig != nil)
}

func (b *batch) insert(r *domain.Record) *apiError {
	for _, other := range b.records {
		duplicate := other.Type == r.Type && other.Data == r.Data
		switch {
		case other.Name != r.Name:
		case duplicate && b.Duplicates == "ignore":
			b.written = append(b.written, other)
			return nil
		case duplicate && b.Duplicates == "reject":
			return plainError(http.StatusConflict, "record already exists")
		case !b.AllowCNAMEClash && (r.Type == domain.RecordTypeCNAME || other.Type == domain.RecordTypeCNAME):
			return plainError(http.StatusBadRequest, fmt.Sprintf("a CNAME must be the only record named %q", r.Name))
		}
	}
	if len(b.records) >= b.quota {
		return overQuota("dns_zone_records", b.quota)
	}
	b.records, b.written = append(b.records, r), append(b.written, r)
	return nil
}
