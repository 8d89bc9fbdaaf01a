package scaleway

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/clusterctl/clusterctl/pkg/dnsname"
	"github.com/clusterctl/clusterctl/upup"
)

// BatchSize is how many changes [upup.Bind] should let share one request.
const BatchSize = 500

const defaultRecordQuota = 1000

// Config says which zone a [Target] manages, and for whom.
type Config struct {
	Credentials Credentials
	Zone        string
	// OwnerID is written into the companion records, and tells our record sets from everybody else's.
	OwnerID string
	// RecordQuota is the most records that the zone may hold. The default is Scaleway's, 1,000.
	RecordQuota int
}

// Target is one Scaleway DNS zone. It implements [upup.Target] for [*DNSRecord].
type Target struct {
	zone, owner string
	quota       int
	limiter     *rate.Limiter

	mu             sync.Mutex // one batch at a time: each reads the zone, writes, and reads it back
	reader, writer *client
	planned        *zone
}

type change = upup.Change[*DNSRecord]

// NewTarget returns a target without contacting Scaleway.
func NewTarget(config Config) (*Target, error) {
	name, err := dnsname.Host(config.Zone)
	if err != nil {
		return nil, fmt.Errorf("the DNS zone: %w", err)
	}
	if !parseClaim((&DNSRecord{}).Companion(config.OwnerID).Values[0]).isOf(config.OwnerID) {
		return nil, fmt.Errorf("the owner id %q cannot be written into an ownership record: use one word", config.OwnerID)
	}
	t := &Target{zone: name, owner: config.OwnerID, quota: cmp.Or(config.RecordQuota, defaultRecordQuota)}
	t.limiter = rate.NewLimiter(requestsPerSecond, requestBurst)
	through := transport{
		next: &http.Transport{
			Proxy: http.ProxyFromEnvironment, IdleConnTimeout: 30 * time.Second,
			TLSClientConfig: &tls.Config{InsecureSkipVerify: config.Credentials.Insecure},
		},
		limiter:   t.limiter,
		secretKey: config.Credentials.SecretKey,
	}
	if t.writer, err = newClient(config.Credentials, name, through); err != nil {
		return nil, err
	}
	through.readOnly = true
	if t.reader, err = newClient(config.Credentials, name, through); err != nil {
		return nil, err
	}
	return t, nil
}

// Plan implements [upup.Target]. It costs three requests: for the zone, its subzones and its records.
func (t *Target) Plan(ctx context.Context, want []upup.Change[*DNSRecord]) (upup.Survey[*DNSRecord], error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var none upup.Survey[*DNSRecord]
	found, err := t.reader.findZone(ctx)
	if err != nil {
		return none, fmt.Errorf("looking up the zone %s: %w", t.zone, err)
	}
	if found == nil {
		none.Refusal = fmt.Sprintf("the zone %s does not exist in this Scaleway account, and clusterctl never creates one: "+
			"correct spec.dns.zone or the credentials, or create the zone first", t.zone)
		return none, nil
	}
	subzones, err := t.reader.subzones(ctx, found)
	if err != nil {
		return none, fmt.Errorf("looking for subzones of %s: %w", t.zone, err)
	}
	if t.planned, err = t.read(ctx); err != nil {
		return none, err
	}
	p := &planner{zone: t.planned, owner: t.owner, quota: t.quota, subzones: subzones}
	survey := p.survey(want)
	survey.Identity = fmt.Sprintf("zone %s in project %s", t.zone, found.ProjectID)
	return survey, nil
}

func (t *Target) read(ctx context.Context) (*zone, error) {
	records, err := t.reader.records(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing the records of %s: %w", t.zone, err)
	}
	return newZone(t.zone, t.owner, records), nil
}

// Apply implements [upup.Target]. It reads the zone before it writes, so it is safe to call again after any failure.
func (t *Target) Apply(ctx context.Context, batch []upup.Change[*DNSRecord]) []error {
	t.mu.Lock()
	defer t.mu.Unlock()
	w := &writer{Target: t}
	if t.planned == nil {
		w.broken = errors.New("the zone was not planned")
	}
	return w.apply(ctx, batch)
}

// Ready implements [upup.Target]. A record is ready once Apply has read it back.
func (t *Target) Ready(context.Context, upup.Change[*DNSRecord]) ([]string, error) { return nil, nil }
