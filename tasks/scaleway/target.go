package scaleway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/scaleway/dnsapi"
	"github.com/clusterctl/clusterctl/tasks/scaleway/internal/companion"
	"github.com/clusterctl/clusterctl/upup"
)

// BatchSize is how many changes [upup.Bind] should let share one request.
const BatchSize = 500

const defaultRecordQuota = 1000

var errNotPlanned = errors.New("the zone was not planned")

// Credentials say where Scaleway's API is, and who calls it.
type Credentials struct {
	AccessKey, SecretKey string
	// APIURL is the API's address, without a path.
	APIURL string
	// Insecure skips the check of the server's certificate.
	Insecure bool
}

// LoadCredentials reads credentials as Scaleway's own tools do: the SCW_* variables, over the active profile of the
// configuration file. Its errors never quote a key.
func LoadCredentials() (Credentials, error) {
	credentials, err := dnsapi.LoadCredentials()
	return Credentials(credentials), err
}

// Config says which zone a [Target] manages, and for whom.
type Config struct {
	Credentials Credentials
	Zone        string
	// OwnerID is written into the companion records, and tells our record sets from everybody else's.
	OwnerID string
	// RecordQuota is the most records that the zone may hold. The default is Scaleway's, 1,000.
	RecordQuota int
	// Former lists tasks that are no longer wanted. The plan warns of those that it leaves in the zone.
	Former []*DNSRecord
	// Disown, if it lists any address, has a plan only remove our ownership records of those sets.
	Disown []upup.Key
}

// Target is one Scaleway DNS zone. It implements [upup.Target] for [*DNSRecord].
type Target struct {
	zone, owner string
	quota       int
	former      []*DNSRecord
	disown      []upup.Key
	client      *dnsapi.Client // other targets may use it too

	mu       sync.Mutex // one batch at a time: each reads the zone, writes, and reads it back
	planned  *zone
	listed   *zone // the latest listing
	journals map[setKey]*journal
}

type change = upup.Change[*DNSRecord]

// NewTarget returns a target without contacting Scaleway.
func NewTarget(config Config) (*Target, error) {
	name, err := dnsname.Host(config.Zone)
	if err != nil {
		return nil, fmt.Errorf("the DNS zone: %w", err)
	}
	if !companion.Parse(companion.Text(config.OwnerID, false)).IsOf(config.OwnerID) {
		return nil, fmt.Errorf("the owner id %q cannot be written into an ownership record: use one word",
			config.OwnerID)
	}
	client, err := dnsapi.New(dnsapi.Credentials(config.Credentials))
	if err != nil {
		return nil, err
	}
	return &Target{zone: name, owner: config.OwnerID, quota: cmp.Or(config.RecordQuota, defaultRecordQuota),
		former: config.Former, disown: config.Disown, client: client}, nil
}

// Plan implements [upup.Target]. It costs three requests: for the zone, its subzones and its records.
func (t *Target) Plan(ctx context.Context, want []upup.Change[*DNSRecord]) (upup.Survey[*DNSRecord], error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var survey upup.Survey[*DNSRecord]
	found, zones, err := t.find(ctx)
	if err != nil {
		return survey, err
	}
	if found == nil {
		survey.Refusal = fmt.Sprintf(
			"the zone %s does not exist in this Scaleway account, and clusterctl never creates one: "+
				"correct spec.dns.zone or the credentials, or create the zone first", t.zone)
		return survey, nil
	}
	if t.planned, err = t.read(ctx); err != nil {
		return survey, err
	}
	p := &planner{zone: t.planned, quota: t.quota, zones: zones}
	if len(t.disown) > 0 {
		survey = p.disown(t.disown)
	} else {
		survey = p.survey(want)
		survey.Warnings = p.leftBehind(t.former)
	}
	t.journals = map[setKey]*journal{}
	survey.Identity = fmt.Sprintf("zone %s in project %s", t.zone, found.ProjectID)
	return survey, nil
}

// find returns the zone, or nil if the account lacks it, and the names of all zones of the same domain.
func (t *Target) find(ctx context.Context) (*domain.DNSZone, map[string]bool, error) {
	zones, err := t.client.Zones(ctx, domain.ListDNSZonesRequest{DNSZones: []string{dnsname.Unicode(t.zone)}})
	if err != nil {
		return nil, nil, fmt.Errorf("looking up the zone %s: %w", t.zone, err)
	}
	i := slices.IndexFunc(zones, func(z *domain.DNSZone) bool { return liveName(z.Subdomain, z.Domain) == t.zone })
	if i < 0 {
		return nil, nil, nil
	}
	found, names := zones[i], map[string]bool{}
	if zones, err = t.client.Zones(ctx, domain.ListDNSZonesRequest{Domain: found.Domain}); err != nil {
		return nil, nil, fmt.Errorf("looking for subzones of %s: %w", t.zone, err)
	}
	for _, z := range zones {
		names[liveName(z.Subdomain, z.Domain)] = true
	}
	return found, names, nil
}

func (t *Target) read(ctx context.Context) (*zone, error) {
	records, err := t.client.Records(ctx, t.zone)
	if err != nil {
		return nil, fmt.Errorf("listing the records of %s: %w", t.zone, err)
	}
	t.listed = newZone(t.zone, t.owner, records)
	return t.listed, nil
}

// Apply implements [upup.Target]. It reads the zone before it writes, so it is safe to call again after any failure.
func (t *Target) Apply(ctx context.Context, batch []upup.Change[*DNSRecord]) []error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.planned == nil {
		return slices.Repeat([]error{errNotPlanned}, len(batch))
	}
	return (&writer{Target: t}).apply(ctx, batch)
}

// Ready implements [upup.Target]. A record is ready once Apply has read it back.
func (t *Target) Ready(context.Context, upup.Change[*DNSRecord]) ([]string, error) { return nil, nil }
