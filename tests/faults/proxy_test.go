package faults

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// fault handles a request in the proxy's place. It calls forward to let the request reach its target.
type fault func(r *request, w http.ResponseWriter, forward func(http.ResponseWriter))

func noFault(_ *request, w http.ResponseWriter, forward func(http.ResponseWriter)) { forward(w) }

// request is one of a run's requests. They are numbered from 1, across both targets.
type request struct {
	*http.Request
	run    *run
	number int
	at     time.Time
}

func (r *request) String() string {
	return fmt.Sprint(r.number, " ", r.Method, " ", r.URL.RequestURI())
}

func (r *request) isWatch() bool { return r.URL.Query().Has("watch") }
func (r *request) isLease() bool { return strings.Contains(r.URL.Path, "/leases") }

// isChange reports whether the request writes something other than the lock.
func (r *request) isChange() bool {
	return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !r.isLease()
}

// proxy stands between one run and both targets.
type proxy struct {
	kubernetes, dns *httptest.Server

	mu       sync.Mutex
	requests []*request
}

func newProxy(w *world, r *run, f fault) *proxy {
	p := &proxy{}
	p.kubernetes = p.server(r, f, w.sandbox.RESTConfig().Host, w.transport)
	p.kubernetes.EnableHTTP2 = true
	p.kubernetes.StartTLS()
	p.dns = p.server(r, f, w.sandbox.DNS.URL, http.DefaultTransport)
	p.dns.Start()
	return p
}

func (p *proxy) server(run *run, f fault, address string, transport http.RoundTripper) *httptest.Server {
	quiet := log.New(io.Discard, "", 0)
	target, _ := url.Parse(address) // the sandbox's own
	upstream := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: transport, ErrorLog: quiet,
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { hangUp() },
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, incoming *http.Request) {
		p.mu.Lock()
		r := &request{incoming, run, len(p.requests) + 1, time.Now()}
		p.requests = append(p.requests, r)
		p.mu.Unlock()
		<-run.started
		f(r, w, func(w http.ResponseWriter) {
			if r.isWatch() {
				upstream.ServeHTTP(w, incoming)
				return
			}
			// A request on its way is served even if its sender dies.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(incoming.Context()), time.Minute)
			defer cancel()
			upstream.ServeHTTP(w, incoming.WithContext(ctx))
		})
	}))
	server.Config.ErrorLog = quiet
	return server
}

func (p *proxy) seen() []*request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.requests
}

func (p *proxy) close() {
	p.kubernetes.Close()
	p.dns.Close()
}

// hangUp breaks off the reply.
func hangUp() { panic(http.ErrAbortHandler) }

// loseReply lets the target serve a request, and throws its answer away.
func loseReply(r *request, forward func(http.ResponseWriter)) {
	if !r.isWatch() {
		forward(httptest.NewRecorder())
	}
}

// killAt sends SIGKILL at the nth request: after its target has served it, or before.
func killAt(n int, served bool) fault {
	return func(r *request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		if r.number != n {
			forward(w)
			return
		}
		if served {
			loseReply(r, forward)
		}
		_ = r.run.cmd.Process.Kill() // it may have ended already
		r.run.struck.Store(true)
		hangUp()
	}
}

// killAtChange sends SIGKILL once a target has served the nth write.
func killAtChange(n int) fault {
	var changes atomic.Int64
	return func(r *request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		if r.isChange() && changes.Add(1) == int64(n) {
			killAt(r.number, true)(r, w, forward)
		}
		forward(w)
	}
}

// failAt makes the chosen requests fail with a status, or with a broken connection if that is 0.
func failAt(chosen map[int]bool, status int, served bool) fault {
	return func(r *request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		if !chosen[r.number] {
			forward(w)
			return
		}
		r.run.struck.Store(true)
		if served {
			loseReply(r, forward)
		}
		switch status {
		case 0:
			hangUp()
		case http.StatusTooManyRequests:
			w.Header().Set("Retry-After", "1")
		}
		http.Error(w, http.StatusText(status), status)
	}
}

// restartAt kills the API server at the nth request, and starts it again while the run goes on.
func (w *world) restartAt(n int) fault {
	return func(r *request, reply http.ResponseWriter, forward func(http.ResponseWriter)) {
		if r.number == n {
			r.run.struck.Store(true)
			w.sandbox.StopAPIServer()
			r.run.aftermath.Go(func() {
				if err := w.sandbox.StartAPIServer(r.run.t.Context()); err != nil {
					r.run.t.Error(err)
				}
			})
		}
		forward(reply)
	}
}
