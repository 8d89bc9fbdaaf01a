package dnsapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/upup"
)

// statusError is an answer other than 2xx. Some causes differ only in their wording, which no other file reads.
type statusError struct {
	status     int
	kind       string // the body's "type"
	message    string
	retryAfter time.Duration
}

func (t transport) readFailure(response *http.Response) *statusError {
	var body struct {
		Type, Message, Reason string
		Details               []struct {
			Argument         string `json:"argument_name"`
			Help             string `json:"help_message"`
			Action, Resource string
		}
	}
	_ = json.NewDecoder(io.LimitReader(response.Body, 1<<16)).Decode(&body) // a proxy's page leaves just the status
	parts := []string{cmp.Or(body.Message, http.StatusText(response.StatusCode)), body.Reason}
	for _, detail := range body.Details {
		parts = append(parts, detail.Argument, detail.Help, strings.TrimSpace(detail.Action+" "+detail.Resource))
	}
	parts = slices.DeleteFunc(parts, func(part string) bool { return strings.TrimSpace(part) == "" })
	message := strings.ReplaceAll(strings.Join(parts, ": "), t.secretKey, "(secret key)")
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16) // without it, the backoff decides
	return &statusError{response.StatusCode, body.Type, message, time.Duration(seconds) * time.Second}
}

func (e *statusError) Error() string {
	return fmt.Sprintf("Scaleway answered %d (%s): %s", e.status, e.message, e.remedy())
}

// Is makes a missing permission match [upup.ErrDenied].
func (e *statusError) Is(target error) bool {
	return target == upup.ErrDenied && e.status == http.StatusForbidden && !e.overQuota() && !e.noZone() && !e.badKey()
}

func (e *statusError) remedy() string {
	switch {
	case e.transient():
		return "try again later"
	case e.badKey():
		return "check SCW_ACCESS_KEY and SCW_SECRET_KEY, or the profile's keys, and that the key has not expired"
	case e.overQuota():
		return "delete records or ask Scaleway for a higher quota, and set spec.dns.recordQuota to the real one"
	case e.noZone():
		return "check that the zone exists, in a project that this key can reach"
	case e.status == http.StatusForbidden:
		return "give the key the permission set DomainsDNSFullAccess (DomainsDNSReadOnly is enough to plan)"
	case e.rejected():
		return "correct the record or the zone in the spec"
	default:
		return "check SCW_API_URL, and the zone in Scaleway's console"
	}
}

func (e *statusError) transient() bool {
	return e.status == http.StatusTooManyRequests || e.status == http.StatusRequestTimeout || e.status >= 500 ||
		e.kind == "transient_state"
}

func (e *statusError) badKey() bool {
	return e.status == http.StatusUnauthorized || e.kind == "denied_authentication"
}

func (e *statusError) overQuota() bool { return e.kind == "quotas_exceeded" }

// noZone matches "domain not found" and "subdomain not found", which have come as 403 and as 404.
func (e *statusError) noZone() bool { return strings.HasSuffix(e.message, "domain not found") }

// rejected reports whether the server objects to something in the request, so that a part of it might pass.
func (e *statusError) rejected() bool {
	switch e.status {
	case http.StatusBadRequest, http.StatusConflict, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return !e.transient() && !e.overQuota() && e.kind != "locked"
	default:
		return e.status == http.StatusNotFound && strings.Contains(e.message, "record")
	}
}

func (e *statusError) pageTooLarge() bool {
	return e.rejected() && strings.Contains(e.message, "page_size")
}

// statusOf returns the answer behind err. If there was none, its status is 0.
func statusOf(err error) *statusError {
	answer, _ := errors.AsType[*statusError](err)
	return cmp.Or(answer, &statusError{})
}

// brokenError is a request that got no answer, or none that can be read.
type brokenError struct{ error }

func (e brokenError) Unwrap() error { return e.error }

// isTransient reports whether err is that of a request which may succeed if it is tried again.
func isTransient(err error) bool {
	_, broken := errors.AsType[brokenError](err)
	return statusOf(err).transient() || broken && !errors.Is(err, errReadOnly)
}

// classify tells package dns what may be tried after a failed request.
func classify(err error) error {
	if err == nil {
		return nil
	}
	answer := statusOf(err)
	return &dns.RequestError{
		Err: err, Rejected: answer.rejected(), Transient: isTransient(err), RetryAfter: answer.retryAfter,
	}
}

// explain strips the SDK's and net/http's wrapping from an error, and says what to do.
func (c *Client) explain(err error) error {
	if err == nil {
		return nil
	}
	if answer := statusOf(err); answer.status != 0 {
		return answer
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return brokenError{
			fmt.Errorf("cannot reach Scaleway's API at %s (%w): check the network and SCW_API_URL", c.host, failed.Err),
		}
	}
	return brokenError{
		fmt.Errorf("cannot read the answer of Scaleway's API at %s (%w): check SCW_API_URL", c.host, err),
	}
}
