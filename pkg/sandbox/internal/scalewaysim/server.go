// Package scalewaysim simulates Scaleway's Domains and DNS API (v2beta1), and the name servers behind it.
//
// It follows recordings of the real service. Where they are silent, [Behavior] offers each plausible answer.
package scalewaysim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// ProjectID is the project that holds every zone: the one in the recordings.
	ProjectID = "00000000-0000-4000-8000-000000000001"

	maxBodyBytes = 16 << 20
	// loggedRequests bounds the memory of a sandbox that stays up for long.
	loggedRequests = 100_000
)

// Simulator is one Scaleway account. It is an [http.Handler] for the API, and a handler of DNS queries.
type Simulator struct {
	secretKey string
	mux       *http.ServeMux

	mu       sync.Mutex
	behavior Behavior
	faults   []Fault
	requests []Request
	arrivals []time.Time // within the last second
	domains  []string
	zones    map[string]*zone // by canonical name
}

// New returns an account that holds the given zones and accepts only secretKey.
func New(secretKey string, zones []string) (*Simulator, error) {
	s := &Simulator{secretKey: secretKey, mux: http.NewServeMux(), zones: map[string]*zone{}}
	const root = "/domain/v2beta1/dns-zones"
	for pattern, handler := range map[string]operation{
		"GET " + root:                        s.listZones,
		"POST " + root:                       s.createZone,
		"DELETE " + root + "/{zone}":         s.deleteZone,
		"GET " + root + "/{zone}/records":    s.listRecords,
		"PATCH " + root + "/{zone}/records":  s.updateRecords,
		"DELETE " + root + "/{zone}/records": s.clearRecords,
		"/": func(*call) (any, *apiError) {
			return nil, plainError(http.StatusNotFound, "Not Found")
		},
	} {
		s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, handler) })
	}
	s.mux.HandleFunc("PUT /simulator/behavior", control(s, s.SetBehavior))
	s.mux.HandleFunc("PUT /simulator/faults", control(s, func(faults []Fault) { s.SetFaults(faults...) }))
	s.mux.HandleFunc("DELETE /simulator/requests", func(w http.ResponseWriter, r *http.Request) {
		if s.admits(w, r) {
			reply(w, http.StatusOK, s.TakeRequests())
		}
	})
	return s, s.hold(zones)
}

// ServeHTTP implements [http.Handler].
func (s *Simulator) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// SetBehavior changes how later requests are answered.
func (s *Simulator) SetBehavior(behavior Behavior) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.behavior = behavior
}

// SetFaults replaces the faults that lie in wait. The first one that matches a request strikes.
func (s *Simulator) SetFaults(faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = slices.Clone(faults)
}

// TakeRequests returns the API requests received since it was last called.
func (s *Simulator) TakeRequests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := append([]Request{}, s.requests...)
	s.requests = nil
	return requests
}

// operation answers one route of the API. The simulator is locked while it runs.
type operation func(*call) (any, *apiError)

type call struct {
	*http.Request
	body []byte
	// changeLimit, unless negative, is how many changes take effect before a fault strikes.
	changeLimit int
}

func (c *call) decode(into any) *apiError {
	if err := json.Unmarshal(c.body, into); err != nil {
		return invalid("body", err.Error())
	}
	return nil
}

func (s *Simulator) serve(w http.ResponseWriter, r *http.Request, handle operation) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err != nil {
		reply(w, http.StatusRequestEntityTooLarge, plainError(0, err.Error()))
		return
	}
	fault := s.receive(Request{r.Method, r.URL.RequestURI(), string(body)}, w.Header())
	select {
	case <-time.After(fault.Latency):
	case <-r.Context().Done():
		return
	}
	if !s.admits(w, r) {
		return
	}
	c := &call{Request: r, body: body, changeLimit: -1}
	if fault.Status != 0 || fault.Drop {
		c.changeLimit = fault.Applied
	}
	var answer any
	var failure *apiError
	if c.changeLimit != 0 {
		answer, failure = s.run(handle, c)
	}
	switch {
	case fault.Drop:
		panic(http.ErrAbortHandler) // how net/http is told to close the connection
	case fault.Status != 0:
		reply(w, fault.Status, errorFor(fault.Status))
	case failure != nil:
		reply(w, failure.status, failure)
	default:
		reply(w, http.StatusOK, answer)
	}
}

// receive logs the request, counts it against the rate limit, and returns the fault that it meets.
func (s *Simulator) receive(request Request, header http.Header) Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests[max(len(s.requests)-loggedRequests, 0):], request)
	s.arrivals = append(slices.DeleteFunc(s.arrivals, func(t time.Time) bool {
		return time.Since(t) >= time.Second
	}), time.Now())
	limit := cmp.Or(s.behavior.RateLimit, 50)
	header.Set("X-Ratelimit-Limit", fmt.Sprintf("%d, %[1]d;w=1", limit))
	header.Set("X-Ratelimit-Remaining", strconv.Itoa(max(limit-len(s.arrivals), 0)))
	header.Set("X-Ratelimit-Reset", "1")
	if s.behavior.RateLimit > 0 && len(s.arrivals) > limit {
		return Fault{Status: http.StatusTooManyRequests}
	}
	return faultFor(s.faults, request)
}

func (s *Simulator) admits(w http.ResponseWriter, r *http.Request) bool {
	known := r.Header.Get("X-Auth-Token") == s.secretKey
	if !known {
		reply(w, http.StatusUnauthorized, errorFor(http.StatusUnauthorized))
	}
	return known
}

func (s *Simulator) run(handle operation, c *call) (any, *apiError) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.behavior.ReadOnly && c.Method != http.MethodGet {
		return nil, errorFor(http.StatusForbidden)
	}
	return handle(c)
}

// control lets a script do over HTTP what a Go test does by calling set.
func control[T any](s *Simulator, set func(T)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !s.admits(w, r) {
			return
		}
		var value T
		decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodyBytes))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&value); err != nil {
			reply(w, http.StatusBadRequest, invalid("body", err.Error()))
			return
		}
		set(value)
		reply(w, http.StatusOK, value)
	}
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}

// page cuts out the page that the query asks for.
func page[T any](items []T, c *call, behavior Behavior) ([]T, *apiError) {
	number, numberErr := strconv.ParseUint(cmp.Or(c.FormValue("page"), "1"), 10, 31)
	size, sizeErr := strconv.ParseUint(cmp.Or(c.FormValue("page_size"), "0"), 10, 31)
	limit := cmp.Or(behavior.MaxPageSize, 1000)
	switch {
	case numberErr != nil:
		return nil, invalid("page", "must be a number")
	case sizeErr != nil || behavior.RejectLargePages && int(size) > limit:
		return nil, invalid("page_size", fmt.Sprintf("must be a number of at most %d", limit))
	}
	length := min(cmp.Or(int(size), 20), limit)
	start := min(max(int(number)-1, 0)*length, len(items))
	return append([]T{}, items[start:min(start+length, len(items))]...), nil
}

// apiError is an error body. The recorded ones have only a message; the typed ones are shaped as the SDK reads them.
type apiError struct {
	status  int
	Type    string           `json:"type,omitempty"`
	Message string           `json:"message"`
	Method  string           `json:"method,omitempty"`
	Reason  string           `json:"reason,omitempty"`
	Details []map[string]any `json:"details,omitempty"`
}

func plainError(status int, message string) *apiError {
	return &apiError{status: status, Message: message}
}

func invalid(argument, help string) *apiError {
	return &apiError{
		status: http.StatusBadRequest, Type: "invalid_arguments", Message: "invalid argument(s)",
		Details: []map[string]any{{"argument_name": argument, "reason": "constraint", "help_message": help}},
	}
}

func overQuota(resource string, quota int) *apiError {
	return &apiError{
		status: http.StatusForbidden, Type: "quotas_exceeded", Message: "quota(s) exceeded for this resource",
		Details: []map[string]any{{"resource": resource, "quota": quota, "current": quota}},
	}
}

func errorFor(status int) *apiError {
	switch status {
	case http.StatusUnauthorized:
		return &apiError{
			status: status, Type: "denied_authentication", Message: "authentication is denied", Method: "api_key",
			Reason: "not_found",
		}
	case http.StatusForbidden:
		return &apiError{
			status: status, Type: "permissions_denied", Message: "insufficient permissions",
			Details: []map[string]any{{"resource": "dns_zone", "action": "write"}},
		}
	case http.StatusInternalServerError:
		return plainError(status, "internal error")
	default:
		return plainError(status, strings.ToLower(http.StatusText(status)))
	}
}
