package dns

import (
	"context"
	"errors"
	"time"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/dns/internal/ownership"
	"github.com/clusterctl/clusterctl/upup"
)

// Provider reads and writes the records of one zone. It knows nothing of ownership or plans. A [Target] makes one call
// at a time, and reads the zone before and after each write.
type Provider interface {
	// Describe returns the facts about the zone, or a [*NoZoneError].
	Describe(ctx context.Context) (ZoneInfo, error)
	// Read returns every record of the zone, or an error.
	Read(ctx context.Context) ([]Record, error)
	// Write sends the edits once. They refer to the latest Read. It returns the records that it added or replaced, as
	// they were stored. After a failure, any part of the edits may have taken effect.
	Write(ctx context.Context, edits []Edit) ([]Record, error)
}

// ZoneInfo is what a plan needs to know about a zone, besides its records.
type ZoneInfo struct {
	// Identity tells this zone from another of the same name. A saved plan is refused if it has changed.
	Identity string
	// Conditional says that a write fails whole if a record set that it touches has changed since it was read.
	Conditional bool
	// HasAlias says that the provider has records of the type ALIAS, which is not part of DNS itself.
	HasAlias bool
	// Quota is the most records that the zone may hold, or 0 if there is no such limit.
	Quota int
	// Subzones holds the names of the provider's zones that answer in this one's place, without a delegation.
	Subzones map[string]bool
}

// CommentPrefix starts each comment that we write.
const CommentPrefix = ownership.CommentPrefix

// Record is one value of a live record set.
type Record struct {
	// ID tells the record from all others in the zone. The provider chooses it.
	ID string
	// Name and Value are in the canonical form of package dnsname, if they have one.
	Name  string
	Type  dnsname.Type
	TTL   uint32
	Value string
	// Comment is stored with the record, if the provider can do that. Ours start with [CommentPrefix].
	Comment string
	// Dynamic says that the provider computes the answers, for example from the client's location.
	Dynamic bool
}

func (r Record) isDynamic() bool { return r.Dynamic }

func (r Record) checksum() string { return ownership.ChecksumIn(r.Comment) }

// Edit replaces the live record Old with New. Without Old it adds a record, and without New it deletes one.
type Edit struct{ Old, New *Record }

// NoZoneError says that the provider does not have the zone, and what to do.
type NoZoneError struct{ Message string }

func (e *NoZoneError) Error() string { return e.Message }

// RequestError is a failed request of a provider, with what may be tried next. Any other error is final.
type RequestError struct {
	Err error
	// Rejected says that the server objects to something in the request, so that a part of it might pass.
	Rejected bool
	// TooLarge says that the request was not sent, because its parts have to go one by one.
	TooLarge bool
	// Unapplied says that none of the edits has taken effect.
	Unapplied bool
	// Transient says that the same request may succeed later, once RetryAfter has passed.
	Transient  bool
	RetryAfter time.Duration
}

func (e *RequestError) Error() string { return e.Err.Error() }

func (e *RequestError) Unwrap() error { return e.Err }

func requestError(err error) *RequestError {
	if failure, ok := errors.AsType[*RequestError](err); ok {
		return failure
	}
	return &RequestError{}
}

func isRejected(err error) bool { return requestError(err).Rejected }

func isTransient(err error) bool { return requestError(err).Transient }

// retryable marks a transient failure as one for the engine to try again.
func retryable(err error) error {
	if isTransient(err) {
		return upup.RetryAfter(requestError(err).RetryAfter, err)
	}
	return err
}
