package dns

import (
	"encoding/json"
	"errors"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/upup"
)

const recordType = "DNSRecord"

// Types registers the task types of this target.
func Types() tasks.Types { return tasks.Types{recordType: decodeRecord} }

// Content implements [tasks.Task].
func (r *RecordSet) Content() any { return []any{r.TTL, r.Values, r.Placeholder} }

// Secrets implements [tasks.Task]. Whatever is in DNS is public.
func (r *RecordSet) Secrets() []string { return nil }

// Traits implements [tasks.Task].
func (r *RecordSet) Traits() tasks.Traits { return tasks.Traits{OptionalInput: r.FromNodes} }

// storedRecord is the form in which revisions hold a record set. Every later release must read it.
type storedRecord struct {
	Name   string       `json:"name"`
	Type   dnsname.Type `json:"type"`
	TTL    uint32       `json:"ttl"`
	Values []string     `json:"values,omitempty"`
	tasks.AddressSource
	Placeholder bool `json:"placeholder,omitempty"`
	API         bool `json:"api,omitempty"`
}

// Encode implements [tasks.Task].
func (r *RecordSet) Encode(func(upup.Key) bool) (tasks.Stored, bool) {
	return tasks.Store(r.Addon, recordType, storedRecord{
		r.Name, r.Type, r.TTL, r.Values, r.From, r.Placeholder, r.API,
	}), true
}

func decodeRecord(task tasks.Stored, from tasks.Revision) (_ tasks.Task, err error) {
	var s storedRecord
	if err := json.Unmarshal(task.Spec, &s); err != nil {
		return nil, err
	}
	zone := tasks.ZoneOf(from.Zones, s.Name, s.Type)
	if zone.Name == "" {
		return nil, errors.New("the revision has no zone for it")
	}
	record := &RecordSet{
		Zone: zone.Name, Addon: task.Addon, Name: s.Name, Type: s.Type, TTL: s.TTL, From: s.AddressSource,
		FromNodes: s.Nodes != nil, Placeholder: s.Placeholder, API: s.API, Source: from.Source,
	}
	if s.AddressSource != (tasks.AddressSource{}) {
		record.ValuesFrom = from.Follow(s.AddressSource)
	} else if record.Values, err = dnsname.Values(s.Type, s.Values); err != nil {
		return nil, err
	}
	return record, nil
}
