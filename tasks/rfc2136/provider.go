// Package rfc2136 is the DNS provider for name servers that take dynamic updates, such as BIND, Knot and PowerDNS. It
// reads a zone with a transfer (AXFR), and signs and verifies every message with a TSIG key.
package rfc2136

import (
	"context"
	"errors"
	"fmt"
	"time"

	miekg "github.com/miekg/dns"

	"github.com/clusterctl/clusterctl/tasks/dns"
)

const (
	// readAttempts is how often a transfer is tried when its connection breaks.
	readAttempts = 3
	readPause    = 200 * time.Millisecond
	// maxRecords ends a transfer that would otherwise fill the memory.
	maxRecords = 2_000_000
)

// Provider is one zone on its primary name server. It implements [dns.Provider].
type Provider struct {
	zone, server string
	key          Key
	// records is the latest transfer, and stored holds the same records as the server sent them.
	records []dns.Record
	stored  []miekg.RR
	signed  bool // with DNSSEC
}

// NewProvider returns a provider without contacting the server, which is given as HOST:PORT.
func NewProvider(zone, server string, key Key) *Provider {
	return &Provider{zone: zone, server: server, key: key}
}

// Describe implements [dns.Provider]. It needs no request.
func (p *Provider) Describe(context.Context) (dns.ZoneInfo, error) {
	return dns.ZoneInfo{Identity: fmt.Sprintf("zone %s at %s", p.zone, p.server), Conditional: true}, nil
}

// Read implements [dns.Provider]. It leaves out what the server keeps itself: the SOA record and those of DNSSEC.
func (p *Provider) Read(ctx context.Context) ([]dns.Record, error) {
	for attempt := 1; ; attempt++ {
		start := time.Now()
		err := p.transfer(ctx)
		if err == nil {
			return p.records, nil
		}
		failure, ok := errors.AsType[*dns.RequestError](err)
		if !ok || !failure.Transient || attempt == readAttempts || time.Since(start) >= dialTimeout {
			return nil, err
		}
		select {
		case <-time.After(readPause):
		case <-ctx.Done():
			return nil, err
		}
	}
}

func (p *Provider) transfer(ctx context.Context) error {
	p.records, p.stored = nil, nil
	soas := 0
	return p.exchange(ctx, new(miekg.Msg).SetAxfr(p.zone+"."), func(reply *miekg.Msg) (bool, error) {
		for _, rr := range reply.Answer {
			if rr.Header().Rrtype == miekg.TypeSOA {
				soas++
			} else if soas != 1 {
				soas = 0
				break
			} else if record := recordOf(rr); !record.Type.IsDNSSEC() {
				p.records, p.stored = append(p.records, record), append(p.stored, rr)
			} else {
				p.signed = true
			}
		}
		switch {
		case soas == 0:
			return false, fmt.Errorf("%s did not answer with a zone transfer: name the zone's primary server", p.server)
		case len(p.records) > maxRecords:
			return false, fmt.Errorf("the zone has more than the limit of %d records", maxRecords)
		}
		// A transfer starts and ends with the SOA record.
		return soas > 1, nil
	})
}

// Write implements [dns.Provider]. The edits go in one update, which the server applies whole or not at all, and only
// if the record sets that it touches are still as they were read.
func (p *Provider) Write(ctx context.Context, edits []dns.Edit) ([]dns.Record, error) {
	u, err := p.newUpdate(edits)
	if err != nil {
		return nil, &dns.RequestError{Err: err, Rejected: true, Unapplied: true}
	}
	message := u.message(p.zone, true)
	if tooLarge(message) && len(u.sets) <= largestUnit {
		// The old and the new values of one long set do not both fit. Its ownership record still guards it.
		message = u.message(p.zone, false)
	}
	if tooLarge(message) {
		return nil, &dns.RequestError{TooLarge: true, Rejected: true, Unapplied: true,
			Err: errors.New("it does not fit in one DNS message of 65,535 bytes: use fewer or shorter values")}
	}
	if err := p.exchange(ctx, message, func(*miekg.Msg) (bool, error) { return true, nil }); err != nil {
		return nil, err
	}
	return u.added, nil
}

// largestUnit is a record set and its ownership record.
const largestUnit = 2

func tooLarge(message *miekg.Msg) bool {
	const signature = 400 // with the longest name and algorithm
	return message.Len()+signature > miekg.MaxMsgSize
}
