package scalewaysim

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"
	"golang.org/x/net/publicsuffix"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

const (
	zoneQuota = 100
	// pendingFor is how long a zone says "pending" after a write. The real service takes up to a minute.
	pendingFor = 2 * time.Second
)

func nameServers() []string { return []string{"ns0.dom.scw.cloud", "ns1.dom.scw.cloud"} }

type zone struct {
	name, domain string // canonical
	// records are never changed in place, so an answer may hold them after the lock is released.
	records      []*domain.Record
	updated      time.Time
	pendingUntil time.Time
}

func now() time.Time { return time.Now().UTC().Truncate(time.Second) }

func newZone(name, domainName string) *zone {
	z := &zone{name: name, domain: domainName, updated: now()}
	for _, server := range nameServers() {
		z.records = append(z.records, &domain.Record{
			ID: uuid.NewString(), Type: domain.RecordTypeNS, Data: server + ".", TTL: 1800, UpdatedAt: new(now()),
		})
	}
	return z
}

func (z *zone) describe() *domain.DNSZone {
	status := domain.DNSZoneStatusActive
	if time.Now().Before(z.pendingUntil) {
		status = domain.DNSZoneStatusPending
	}
	return &domain.DNSZone{
		Domain: dnsname.Unicode(z.domain), Subdomain: dnsname.Unicode(dnsname.Relative(z.name, z.domain)),
		Ns: nameServers(), NsDefault: nameServers(), NsMaster: []string{}, LinkedProducts: []domain.LinkedProduct{},
		Status: status, UpdatedAt: new(z.updated), ProjectID: ProjectID,
	}
}

// hold gives the account its first zones, and the registered domains that they lie in.
func (s *Simulator) hold(zones []string) error {
	names := make([]string, len(zones))
	for i, text := range zones {
		var err error
		if names[i], err = dnsname.Host(text); err != nil {
			return fmt.Errorf("zone: %w", err)
		}
	}
	slices.SortFunc(names, func(a, b string) int { return len(a) - len(b) })
	for _, name := range names {
		if s.domainOf(name) == "" {
			registered, _ := publicsuffix.EffectiveTLDPlusOne(name) // a bare suffix is its own domain
			s.domains = append(s.domains, cmp.Or(registered, name))
		}
		s.zones[name] = newZone(name, s.domainOf(name))
	}
	return nil
}

// canonical returns the form in which names are compared. What is no DNS name equals only itself.
func canonical(text string) string {
	if name, err := dnsname.Name(strings.ReplaceAll(text, `\052`, "*")); err == nil {
		return name
	}
	return text
}

func (s *Simulator) domainOf(name string) string {
	for _, held := range s.domains {
		if dnsname.Within(name, held) {
			return held
		}
	}
	return ""
}

// enclosing returns the longest zone that name lies in, or nil.
func (s *Simulator) enclosing(name string) *zone {
	for ; name != ""; _, name, _ = strings.Cut(name, ".") {
		if z := s.zones[name]; z != nil {
			return z
		}
	}
	return nil
}

func (s *Simulator) zoneOf(c *call) (*zone, *apiError) {
	name := canonical(c.PathValue("zone"))
	switch {
	case s.zones[name] != nil:
		return s.zones[name], nil
	case s.domainOf(name) == "":
		return nil, plainError(http.StatusForbidden, "domain not found")
	default:
		return nil, plainError(http.StatusNotFound, "subdomain not found")
	}
}

// draftZone returns a zone that the account may add, without adding it.
func (s *Simulator) draftZone(text string) (*zone, *apiError) {
	name, err := dnsname.Host(text)
	switch {
	case err != nil:
		return nil, invalid("subdomain", err.Error())
	case s.domainOf(name) == "":
		return nil, plainError(http.StatusForbidden, "domain not found")
	case s.zones[name] != nil:
		return nil, plainError(http.StatusConflict, "zone already exists")
	case len(s.zones) >= zoneQuota:
		return nil, overQuota("dns_zones", zoneQuota)
	}
	return newZone(name, s.domainOf(name)), nil
}

func (s *Simulator) listZones(c *call) (any, *apiError) {
	query := c.URL.Query()
	var names []string
	for _, name := range slices.Concat(query["dns_zones"], query["dns_zone"]) {
		if name != "" {
			names = append(names, canonical(name))
		}
	}
	var found []*domain.DNSZone
	for _, name := range slices.Sorted(maps.Keys(s.zones)) {
		z := s.zones[name]
		if (names == nil || slices.Contains(names, name)) &&
			canonical(cmp.Or(query.Get("domain"), z.domain)) == z.domain &&
			cmp.Or(query.Get("project_id"), ProjectID) == ProjectID {
			found = append(found, z.describe())
		}
	}
	slices.SortStableFunc(found, func(a, b *domain.DNSZone) int {
		if strings.HasPrefix(query.Get("order_by"), "subdomain") {
			return cmp.Compare(a.Subdomain, b.Subdomain)
		}
		return cmp.Or(cmp.Compare(a.Domain, b.Domain), cmp.Compare(a.Subdomain, b.Subdomain))
	})
	if strings.HasSuffix(query.Get("order_by"), "_desc") {
		slices.Reverse(found)
	}
	zones, failure := page(found, c, s.behavior)
	return map[string]any{"total_count": len(found), "dns_zones": zones}, failure
}

func (s *Simulator) createZone(c *call) (any, *apiError) {
	var request domain.CreateDNSZoneRequest
	if failure := c.decode(&request); failure != nil {
		return nil, failure
	}
	z, failure := s.draftZone(strings.TrimPrefix(request.Subdomain+"."+request.Domain, "."))
	if failure != nil {
		return nil, failure
	}
	s.zones[z.name] = z
	return z.describe(), nil
}

func (s *Simulator) deleteZone(c *call) (any, *apiError) {
	z, failure := s.zoneOf(c)
	switch {
	case failure != nil:
		return nil, failure
	case z.name == z.domain:
		return nil, plainError(http.StatusForbidden, "root zone can't be deleted")
	}
	delete(s.zones, z.name)
	return struct{}{}, nil
}
