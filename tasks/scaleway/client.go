package scaleway

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"
	"github.com/scaleway/scaleway-sdk-go/scw"

	"github.com/clusterctl/clusterctl/pkg/dnsname"
)

const (
	// patience is how long a read is tried again, and how long the first answer may take.
	patience = 5 * time.Second
	// throttledPatience is for a server that is there, and only asks us to slow down.
	throttledPatience = 30 * time.Second
	requestTimeout    = 30 * time.Second
	largestPage       = 1000
	// listingAttempts bounds how often a listing starts over because the zone changed under it.
	listingAttempts = 5
)

// client is one zone's view of the API. It is not safe for concurrent use.
type client struct {
	api      *domain.API
	host     string
	zone     string
	pageSize uint32
	answered bool
}

func newClient(credentials Credentials, zone string, through transport) (*client, error) {
	sdk, err := scw.NewClient(
		scw.WithAuth(credentials.AccessKey, credentials.SecretKey),
		scw.WithAPIURL(strings.TrimRight(credentials.APIURL, "/")),
		scw.WithUserAgent("clusterctl"),
		scw.WithHTTPClient(&http.Client{Transport: through, Timeout: requestTimeout}),
	)
	address, addressErr := url.Parse(credentials.APIURL)
	if err != nil || addressErr != nil {
		// The SDK's message would quote the key.
		return nil, errors.New("the Scaleway access key, secret key or API URL is malformed")
	}
	return &client{api: domain.NewAPI(sdk), host: address.Host, zone: zone, pageSize: largestPage}, nil
}

// findZone returns the zone, or nil if the account does not hold it.
func (c *client) findZone(ctx context.Context) (*domain.DNSZone, error) {
	zones, err := c.listZones(ctx, domain.ListDNSZonesRequest{DNSZones: []string{dnsname.Unicode(c.zone)}})
	if i := slices.IndexFunc(zones, func(z *domain.DNSZone) bool { return zoneName(z) == c.zone }); i >= 0 {
		return zones[i], nil
	}
	return nil, err
}

// subzones returns the names of the zones below ours. A listing without any filter would not page reliably.
func (c *client) subzones(ctx context.Context, ours *domain.DNSZone) ([]string, error) {
	zones, err := c.listZones(ctx, domain.ListDNSZonesRequest{Domain: ours.Domain})
	var names []string
	for _, z := range zones {
		if name := zoneName(z); name != c.zone && dnsname.Within(name, c.zone) {
			names = append(names, name)
		}
	}
	return names, err
}

func zoneName(z *domain.DNSZone) string { return liveName(z.Subdomain, z.Domain) }

func (c *client) listZones(ctx context.Context, request domain.ListDNSZonesRequest) ([]*domain.DNSZone, error) {
	return list(ctx, c, zoneName, func(ctx context.Context, page int32) ([]*domain.DNSZone, uint32, error) {
		request.Page, request.PageSize = &page, new(c.pageSize)
		response, err := c.api.ListDNSZones(&request, scw.WithContext(ctx))
		if err != nil {
			return nil, 0, err
		}
		return response.DNSZones, response.TotalCount, nil
	})
}

func (c *client) records(ctx context.Context) ([]*domain.Record, error) {
	id := func(r *domain.Record) string { return r.ID }
	return list(ctx, c, id, func(ctx context.Context, page int32) ([]*domain.Record, uint32, error) {
		response, err := c.api.ListDNSZoneRecords(&domain.ListDNSZoneRecordsRequest{
			DNSZone: dnsname.Unicode(c.zone), Page: &page, PageSize: new(c.pageSize),
		}, scw.WithContext(ctx))
		if err != nil {
			return nil, 0, err
		}
		return response.Records, response.TotalCount, nil
	})
}

// write sends the changes once. After a failure, any part of them may have taken effect.
func (c *client) write(ctx context.Context, changes []*domain.RecordChange) error {
	_, err := c.api.UpdateDNSZoneRecords(&domain.UpdateDNSZoneRecordsRequest{
		DNSZone: dnsname.Unicode(c.zone), Changes: changes, ReturnAllRecords: new(false), DisallowNewZoneCreation: true,
	}, scw.WithContext(ctx))
	return c.explain(err)
}

type pageReader[T any] func(ctx context.Context, page int32) (items []*T, total uint32, err error)

var (
	errListingMoved = errors.New("the pages of Scaleway's listing do not add up to its total: try again when the zone changes less")
	errNoList       = errors.New("its answer holds no list")
)

// list returns every item or an error. The SDK's own paging can lose items without one.
func list[T any](ctx context.Context, c *client, id func(*T) string, read pageReader[T]) ([]*T, error) {
	for attempt := 1; ; attempt++ {
		items, err := listOnce(ctx, c, id, read)
		switch answer := statusOf(err); {
		case answer.rejected() && strings.Contains(answer.message, "page_size") && c.pageSize > 10:
			c.pageSize /= 10
		case !errors.Is(err, errListingMoved) || attempt == listingAttempts:
			return items, err
		}
	}
}

func listOnce[T any](ctx context.Context, c *client, id func(*T) string, read pageReader[T]) ([]*T, error) {
	var all []*T
	var firstTotal uint32
	seen := map[string]bool{}
	for page := int32(1); ; page++ {
		var items []*T
		var total uint32
		err := c.retry(ctx, func(ctx context.Context) (err error) {
			if items, total, err = read(ctx, page); err == nil && (items == nil || slices.Contains(items, nil)) {
				return errNoList // the SDK passes an empty answer as an empty zone
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		if page == 1 {
			firstTotal = total
		}
		before := len(all)
		for _, item := range items {
			if !seen[id(item)] {
				seen[id(item)], all = true, append(all, item)
			}
		}
		switch {
		case total == firstTotal && len(all) == int(total):
			return all, nil
		case total != firstTotal || len(all) == before:
			return nil, errListingMoved
		}
	}
}

// retry repeats a read, with backoff, while its error is passing and there is patience left.
func (c *client) retry(ctx context.Context, read func(context.Context) error) error {
	start := time.Now()
	for backoff := 50 * time.Millisecond; ; backoff = min(2*backoff, time.Second) {
		timeout := requestTimeout
		if !c.answered {
			timeout = patience - time.Since(start)
		}
		attempt, cancel := context.WithTimeout(ctx, timeout)
		err := c.explain(read(attempt))
		cancel()
		answer := statusOf(err)
		c.answered = c.answered || err == nil || answer.status != 0
		limit := patience
		if answer.status == http.StatusTooManyRequests {
			limit = throttledPatience
		}
		pause := max(backoff+rand.N(backoff/2), answer.retryAfter)
		if err == nil || !isPassing(err) || time.Since(start)+pause > limit {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}

// explain strips the SDK's and net/http's wrapping from an error, and says what to do.
func (c *client) explain(err error) error {
	if err == nil {
		return nil
	}
	if answer := statusOf(err); answer.status != 0 {
		return answer
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("cannot reach Scaleway's API at %s (%w): check the network and SCW_API_URL", c.host, failed.Err)
	}
	return fmt.Errorf("cannot read the answer of Scaleway's API at %s (%w): check SCW_API_URL", c.host, err)
}
