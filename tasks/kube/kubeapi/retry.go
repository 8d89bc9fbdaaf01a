package kubeapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

const (
	requestTimeout = time.Minute
	// silenceTimeout bounds the wait for an answer that takes a working server no time.
	silenceTimeout = 5 * time.Second
	// startupTimeout bounds the wait for /readyz once the server answers again. Some never let us see it succeed.
	startupTimeout = 10 * time.Second
	probeInterval  = 250 * time.Millisecond
)

var errSilent = fmt.Errorf("no answer within %s", silenceTimeout)

// attempt sends a request once, apart from client-go's own obedience to Retry-After.
type attempt func(context.Context, *rest.Request) (Reply, error)

func (c *Client) do(ctx context.Context, request *rest.Request) (Reply, error) {
	return c.send(ctx, request, once)
}

// send repeats what is safe to repeat: a few times after any transient error, and for as long as the client's patience
// lasts while the server throttles us or restarts.
func (c *Client) send(ctx context.Context, request *rest.Request, try attempt) (Reply, error) {
	const retries, firstDelay = 5, 50 * time.Millisecond
	for began, failures := time.Now(), 0; ; failures++ {
		sent := time.Now()
		answer, err := try(ctx, request)
		if err == nil {
			c.server.answered()
		}
		if err == nil || !c.dryRun || ctx.Err() != nil {
			return answer, err
		}
		patient := time.Since(began) < c.patience
		// A starting server denies what it has not loaded the roles for, and does not find what it has not installed.
		doubtful := (apierrors.IsForbidden(err) || apierrors.IsNotFound(err)) && c.server.wasDownAfter(sent)
		if patient && (isOutage(err) || doubtful) && c.awaitServer(ctx, err, sent) {
			continue
		}
		mayRetry := failures < retries && time.Since(began) < requestTimeout
		again := mayRetry && IsTransient(err) && !errors.Is(err, errSilent) ||
			patient && apierrors.IsTooManyRequests(err)
		seconds, _ := apierrors.SuggestsClientDelay(err)
		delay := max(firstDelay<<min(failures, retries), min(time.Duration(seconds)*time.Second, requestTimeout))
		if !again || !Sleep(ctx, delay) {
			return answer, err
		}
	}
}

func once(ctx context.Context, request *rest.Request) (Reply, error) {
	bounded, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := request.Do(bounded)
	if err := result.Error(); err != nil {
		// It ran out between two tries.
		if ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded) && !IsTransient(err) {
			err = apierrors.NewTooManyRequests(fmt.Sprintf("the server has been too busy to answer for %s",
				requestTimeout), 0)
		}
		return Reply{}, err
	}
	var answer Reply
	for _, warning := range result.Warnings() {
		answer.Warnings = append(answer.Warnings, warning.Text)
	}
	answer.Body, _ = result.Raw()
	return answer, nil
}

// promptly gives up on a server that stays silent. The clock runs only from connecting to the answer's first byte:
// before that a credential plugin may wait for a person to log in, and after it the server may have us wait.
func promptly(ctx context.Context, request *rest.Request) (Reply, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var silence atomic.Pointer[time.Timer]
	start := func() {
		if timer := time.AfterFunc(silenceTimeout, func() { cancel(errSilent) }); !silence.CompareAndSwap(nil, timer) {
			timer.Stop()
		}
	}
	stop := func() {
		if timer := silence.Swap(nil); timer != nil {
			timer.Stop()
		}
	}
	defer stop()
	answer, err := once(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { start() }, GotConn: func(httptrace.GotConnInfo) { start() }, GotFirstResponseByte: stop,
	}), request)
	if err != nil && errors.Is(context.Cause(ctx), errSilent) {
		err = &url.Error{Op: "Get", URL: request.URL().String(), Err: errSilent}
	}
	return answer, err
}

// server is what a pair of clients knows of the API server's restarts.
type server struct {
	mu sync.Mutex
	// known is set from its first answer until an outage outlasts our patience. Only a known server is waited for, so
	// a wrong address fails quickly, and a lasting outage costs one wait.
	known   bool
	probing chan struct{} // It is closed when the probe under way has ended.
	downAt  time.Time     // This is when the latest outage ended.
}

func (s *server) answered() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.known = true
}

func (s *server) wasDownAfter(t time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.probing != nil || s.downAt.After(t)
}

// awaitServer reports whether the server has been down since a request was sent, and is back. One caller probes for
// all.
func (c *Client) awaitServer(ctx context.Context, cause error, sent time.Time) bool {
	s := c.server
	s.mu.Lock()
	defer s.mu.Unlock()
	switch probing := s.probing; {
	case probing != nil:
		s.mu.Unlock()
		select {
		case <-probing:
		case <-ctx.Done():
		}
		s.mu.Lock()
	case s.known && !s.downAt.After(sent):
		s.probing = make(chan struct{})
		s.mu.Unlock()
		wasDown, back := c.probe(ctx, !IsAnswer(cause))
		s.mu.Lock()
		close(s.probing)
		s.probing, s.known = nil, back || ctx.Err() != nil
		if wasDown {
			s.downAt = time.Now()
		}
	}
	return s.known && s.downAt.After(sent) && ctx.Err() == nil
}

// probe asks /readyz until the server is ready. That tells a restart from a failure of one request, such as the 503 of
// an aggregated API without a backend.
func (c *Client) probe(ctx context.Context, disconnected bool) (wasDown, back bool) {
	for began, lastDown := time.Now(), time.Now(); time.Since(began) < c.patience; {
		_, err := promptly(ctx, c.rest.Get().AbsPath("/readyz").MaxRetries(0))
		switch {
		case isOutage(err):
			disconnected, lastDown = true, time.Now()
		case err == nil || !disconnected || time.Since(lastDown) > startupTimeout:
			return wasDown, true
		}
		if wasDown = true; !Sleep(ctx, probeInterval) {
			break
		}
	}
	return wasDown, false
}

// isOutage reports that the server did not answer, or that a load balancer answered in its place.
func isOutage(err error) bool {
	code := statusOf(err).Code
	return IsTransient(err) && (code == 0 || code >= http.StatusBadGateway && code <= http.StatusGatewayTimeout)
}

// Sleep reports whether the time passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
