package dnsapi

import (
	"errors"
	"net/http"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/klog/v2"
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
	if err := limiterOf(request.Context(), t.limiter).Wait(request.Context()); err != nil {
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
