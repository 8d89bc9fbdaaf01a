// Package dnsapi calls Scaleway's Domains and DNS API: pacing, paging, retries, and what its errors mean.
package dnsapi

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"
	"github.com/scaleway/scaleway-sdk-go/scw"
	"golang.org/x/time/rate"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

const (
	// retryTimeout is how long a read is tried again, and how long the first answer may take.
	retryTimeout = 5 * time.Second
	// throttledTimeout is for a server that is there, and only asks us to slow down.
	throttledTimeout = 30 * time.Second
	requestTimeout   = 30 * time.Second
	largestPage      = 1000
	// listingAttempts bounds how often a listing starts over because the zone changed under it.
	listingAttempts = 5
)

// Client is one account's view of the API. Any number of targets and runs may use it at once, on any zones, and so
// share its connections and its rate limit.
type Client struct {
	Limiter         *rate.Limiter
	reader, writer  *domain.API // the reader's transport refuses writes
	host, accessKey string
	pageSize        atomic.Uint32
	answered        atomic.Bool
}

// New returns a client without contacting Scaleway.
func New(account Credentials) (*Client, error) {
	c := &Client{Limiter: NewLimiter()}
	next := &http.Transport{
		Proxy: http.ProxyFromEnvironment, IdleConnTimeout: 30 * time.Second, TLSClientConfig: &tls.Config{
			InsecureSkipVerify: account.Insecure,
		},
	}
	connect := func(readOnly bool) (*domain.API, error) {
		sdk, err := scw.NewClient(
			scw.WithAuth(account.AccessKey, account.SecretKey), scw.WithAPIURL(strings.TrimRight(account.APIURL, "/")),
			scw.WithUserAgent("clusterctl"),
			scw.WithHTTPClient(&http.Client{Transport: transport{next, c.Limiter, account.SecretKey, readOnly},
				Timeout: requestTimeout}),
		)
		return domain.NewAPI(sdk), err
	}
	address, addressErr := url.Parse(account.APIURL)
	reader, readerErr := connect(true)
	writer, writerErr := connect(false)
	if errors.Join(addressErr, readerErr, writerErr) != nil { // the SDK's message would quote the key
		return nil, errors.New("the Scaleway access key, secret key or API URL is malformed")
	}
	c.reader, c.writer, c.host, c.accessKey = reader, writer, address.Host, account.AccessKey
	c.pageSize.Store(largestPage)
	return c, nil
}

// Zones lists the zones that match a filter. A listing without any filter would not page reliably.
func (c *Client) Zones(ctx context.Context, filter domain.ListDNSZonesRequest) ([]*domain.DNSZone, error) {
	id := func(z *domain.DNSZone) string { return z.Subdomain + " " + z.Domain }
	// All text.
	request, _ := json.Marshal([]any{filter.OrganizationID, filter.ProjectID, filter.Domain, filter.DNSZones})
	return once(ctx, c, "zones "+string(request), id,
		func(ctx context.Context, page int32, size uint32) ([]*domain.DNSZone, uint32, error) {
			filter.Page, filter.PageSize = &page, &size
			response, err := c.reader.ListDNSZones(&filter, scw.WithContext(ctx))
			if err != nil {
				return nil, 0, err
			}
			return response.DNSZones, response.TotalCount, nil
		})
}

func (c *Client) Records(ctx context.Context, zone string) ([]*domain.Record, error) {
	id := func(r *domain.Record) string { return r.ID }
	return once(ctx, c, "records "+zone, id, func(
		ctx context.Context, page int32, size uint32,
	) ([]*domain.Record, uint32, error) {
		request := &domain.ListDNSZoneRecordsRequest{DNSZone: dnsname.Unicode(zone), Page: &page, PageSize: &size}
		response, err := c.reader.ListDNSZoneRecords(request, scw.WithContext(ctx))
		if err != nil {
			return nil, 0, err
		}
		return response.Records, response.TotalCount, nil
	})
}

// Write sends the changes once, and returns the records that it added or set, as stored.
// After a failure, any part of them may have taken effect.
func (c *Client) Write(ctx context.Context, zone string, changes []*domain.RecordChange) ([]*domain.Record, error) {
	response, err := c.writer.UpdateDNSZoneRecords(&domain.UpdateDNSZoneRecordsRequest{
		DNSZone: dnsname.Unicode(zone), Changes: changes, ReturnAllRecords: new(false), DisallowNewZoneCreation: true,
	}, scw.WithContext(ctx))
	if err != nil {
		return nil, classify(c.explain(err))
	}
	return slices.DeleteFunc(response.Records, func(r *domain.Record) bool { return r == nil }), nil
}

type pageReader[T any] func(ctx context.Context, page int32, size uint32) (items []*T, total uint32, err error)

var (
	errListingMoved = brokenError{
		errors.New("the zone changed while Scaleway was listing it, or the listing is incomplete: try again"),
	}
	errNoList = errors.New("its answer holds no list")
)

// list returns every item or an error. The SDK's own paging can lose items without one.
func list[T any](ctx context.Context, c *Client, id func(*T) string, read pageReader[T]) ([]*T, error) {
	for attempt := 1; ; attempt++ {
		size := c.pageSize.Load()
		switch items, err := listOnce(ctx, c, id, read, size); {
		case statusOf(err).pageTooLarge() && size > 10:
			c.pageSize.CompareAndSwap(size, size/10)
		case !errors.Is(err, errListingMoved) || attempt == listingAttempts:
			return items, classify(err)
		}
	}
}

func listOnce[T any](
	ctx context.Context, c *Client, id func(*T) string, read pageReader[T], size uint32,
) ([]*T, error) {
	var all []*T
	var firstTotal uint32
	seen := map[string]bool{}
	for page := int32(1); ; page++ {
		var items []*T
		var total uint32
		err := c.retry(ctx, func(ctx context.Context) (err error) {
			if items, total, err = read(ctx, page, size); err == nil && (items == nil || slices.Contains(items, nil)) {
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

// retry repeats a read, with backoff, while its error is transient and there is time left.
func (c *Client) retry(ctx context.Context, read func(context.Context) error) error {
	start := time.Now()
	for backoff := 50 * time.Millisecond; ; backoff = min(2*backoff, time.Second) {
		timeout := requestTimeout
		if !c.answered.Load() {
			timeout = retryTimeout - time.Since(start)
		}
		attempt, cancel := context.WithTimeout(ctx, timeout)
		err := c.explain(read(attempt))
		cancel()
		answer := statusOf(err)
		c.answered.CompareAndSwap(false, err == nil || answer.status != 0)
		limit := retryTimeout
		if answer.status == http.StatusTooManyRequests {
			limit = throttledTimeout
		}
		pause := max(backoff+rand.N(backoff/2), answer.retryAfter)
		if err == nil || !isTransient(err) || time.Since(start)+pause > limit {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		}
	}
}
