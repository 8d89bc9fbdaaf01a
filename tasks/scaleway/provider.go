// Package scaleway is the DNS provider for Scaleway's Domains and DNS API.
package scaleway

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"

	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/scaleway/dnsapi"
)

const defaultRecordQuota = 1000

// Provider is one zone at Scaleway. It implements [dns.Provider].
type Provider struct {
	zone   string
	quota  int
	client *dnsapi.Client
	// hasPriority holds the IDs of the records that had a priority in the latest listing.
	hasPriority map[string]bool
}

// NewProvider returns a provider without contacting Scaleway. A quota of 0 stands for Scaleway's default.
func NewProvider(credentials Credentials, zone string, quota int) (*Provider, error) {
	name, err := dnsname.Host(zone)
	if err != nil {
		return nil, fmt.Errorf("the DNS zone: %w", err)
	}
	client, err := dnsapi.New(dnsapi.Credentials(credentials))
	if err != nil {
		return nil, err
	}
	return &Provider{zone: name, quota: cmp.Or(quota, defaultRecordQuota), client: client}, nil
}

// ForZone returns the provider of another zone of the same account, whose name must be canonical. The two share their
// connections and Scaleway's rate limit.
func (p *Provider) ForZone(zone string, quota int) *Provider {
	return &Provider{zone: zone, quota: cmp.Or(quota, defaultRecordQuota), client: p.client}
}

// Describe implements [dns.Provider]. It costs two requests: one for the zone, and one for its subzones.
func (p *Provider) Describe(ctx context.Context) (dns.ZoneInfo, error) {
	zones, err := p.client.Zones(ctx, domain.ListDNSZonesRequest{DNSZones: []string{dnsname.Unicode(p.zone)}})
	if err != nil {
		return dns.ZoneInfo{}, fmt.Errorf("looking up the zone %s: %w", p.zone, err)
	}
	i := slices.IndexFunc(zones, func(z *domain.DNSZone) bool { return fullName(z.Subdomain, z.Domain) == p.zone })
	if i < 0 {
		return dns.ZoneInfo{}, &dns.NoZoneError{Message: fmt.Sprintf(
			"the zone %s does not exist in this Scaleway account, and clusterctl never creates one: "+
				"correct its name or the credentials, or create the zone first", p.zone)}
	}
	info := dns.ZoneInfo{
		Identity: fmt.Sprintf("zone %s in project %s", p.zone, zones[i].ProjectID),
		HasAlias: true, Quota: p.quota, Subzones: map[string]bool{},
	}
	if zones, err = p.client.Zones(ctx, domain.ListDNSZonesRequest{Domain: zones[i].Domain}); err != nil {
		return dns.ZoneInfo{}, fmt.Errorf("looking for subzones of %s: %w", p.zone, err)
	}
	for _, z := range zones {
		info.Subzones[fullName(z.Subdomain, z.Domain)] = true
	}
	return info, nil
}

// Read implements [dns.Provider].
func (p *Provider) Read(ctx context.Context) ([]dns.Record, error) {
	listing, err := p.client.Records(ctx, p.zone)
	if err != nil {
		return nil, err
	}
	p.hasPriority = map[string]bool{}
	for _, r := range listing {
		if r.Priority != 0 && !dnsname.Type(r.Type).IsAddress() {
			p.hasPriority[r.ID] = true
		}
	}
	return fromAPI(listing, p.zone), nil
}

// Write implements [dns.Provider]. Scaleway has no conditional write, so nothing protects it against a race.
func (p *Provider) Write(ctx context.Context, edits []dns.Edit) ([]dns.Record, error) {
	var changes []*domain.RecordChange
	for _, edit := range edits {
		changes = append(changes, p.changes(edit)...)
	}
	stored, err := p.client.Write(ctx, p.zone, changes)
	return fromAPI(stored, p.zone), err
}

func (p *Provider) changes(edit dns.Edit) []*domain.RecordChange {
	if edit.New == nil {
		return []*domain.RecordChange{{Delete: &domain.RecordChangeDelete{ID: &edit.Old.ID}}}
	}
	records := []*domain.Record{toAPI(*edit.New, p.zone)}
	switch {
	case edit.Old == nil:
		return []*domain.RecordChange{{Add: &domain.RecordChangeAdd{Records: records}}}
	case records[0].Priority == 0 && p.hasPriority[edit.Old.ID] && edit.Old.Value != edit.New.Value:
		// When it overwrites a record, the server reads a priority of 0 as "keep the stored one".
		return append(p.changes(dns.Edit{New: edit.New}), p.changes(dns.Edit{Old: edit.Old})...)
	default:
		return []*domain.RecordChange{{Set: &domain.RecordChangeSet{ID: &edit.Old.ID, Records: records}}}
	}
}
