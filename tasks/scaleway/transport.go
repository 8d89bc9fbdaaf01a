package scaleway

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/klog/v2"

	"github.com/clusterctl/clusterctl/upup"
)

// Scaleway allows 50 requests a second. A burst and a second's refill together stay below that.
const (
	requestsPerSecond = 30
	requestBurst      = 15
)

// requestLogLevel is the level at which client-go logs its requests too.
const requestLogLevel = 6

var errReadOnly = errors.New("a write was attempted while planning")

// transport paces and logs requests. It also turns each failing status into a [*statusError], because the SDK's
// typed errors lose the status and the headers.
type transport struct {
	next      http.RoundTripper
	limiter   *rate.Limiter
	secretKey string
	readOnly  bool
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if t.readOnly && request.Method != http.MethodGet {
		return nil, errReadOnly
	}
	if err := t.limiter.Wait(request.Context()); err != nil {
		return nil, err
	}
	log, start := klog.FromContext(request.Context()).V(requestLogLevel), time.Now()
	response, err := t.next.RoundTrip(request)
	if err != nil {
		log.Info("Scaleway request", "method", request.Method, "url", request.URL.Redacted(), "err", err)
		return nil, err
	}
	log.Info("Scaleway request", "method", request.Method, "url", request.URL.Redacted(),
		"status", response.StatusCode, "milliseconds", time.Since(start).Milliseconds())
	if response.StatusCode/100 == 2 {
		return response, nil
	}
	defer response.Body.Close()
	return nil, t.readFailure(response)
}

// statusError is an answer other than 2xx.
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
	case e.passing():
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

func (e *statusError) passing() bool {
	return e.status == http.StatusTooManyRequests || e.status == http.StatusRequestTimeout || e.status >= 500 || e.kind == "transient_state"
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
		return !e.passing() && !e.overQuota() && e.kind != "locked"
	default:
		return e.status == http.StatusNotFound && strings.Contains(e.message, "record")
	}
}

// statusOf returns the answer behind err. If there was none, its status is 0.
func statusOf(err error) *statusError {
	answer, _ := errors.AsType[*statusError](err)
	return cmp.Or(answer, &statusError{})
}

// isPassing reports whether trying again could help: after a broken connection or answer, it can.
func isPassing(err error) bool {
	answer := statusOf(err)
	return answer.passing() || answer.status == 0 && !errors.Is(err, errReadOnly)
}
