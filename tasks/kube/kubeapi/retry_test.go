package kubeapi

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) { return t(r) }

func respond(code int, retryAfter string) *http.Response {
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "text/plain")
	if retryAfter != "" {
		w.Header().Set("Retry-After", retryAfter)
	}
	w.WriteHeader(code)
	fmt.Fprint(w, "{}")
	return w.Result()
}

// Besides a status code, a server's behaviour is one of these.
const (
	refused = iota
	silent
	throttled // 429 with a Retry-After of 8 s
)

// phase is how a server behaves until some time has passed.
type phase struct {
	until          time.Duration
	answer, readyz int
}

// scripted returns clients of a server that goes through the phases, and works from then on. Call it under synctest.
func scripted(t *testing.T, known bool, phases ...phase) (reader, writer *Client) {
	began := time.Now()
	reader, writer = clients(t, &rest.Config{Host: "http://127.0.0.1:1",
		Transport: transport(func(r *http.Request) (*http.Response, error) {
			behaviour, trace := http.StatusOK, httptrace.ContextClientTrace(r.Context())
			if i := slices.IndexFunc(phases, func(p phase) bool {
				return time.Since(began) < p.until
			}); i >= 0 && !known {
				if behaviour = phases[i].answer; r.URL.Path == "/readyz" {
					behaviour = phases[i].readyz
				}
			}
			if trace != nil && trace.GotFirstResponseByte != nil {
				if trace.GetConn(""); behaviour > silent {
					trace.GotFirstResponseByte()
				}
			}
			switch behaviour {
			case refused:
				return nil, errors.New("connection refused")
			case silent:
				<-r.Context().Done()
				return nil, r.Context().Err()
			case throttled:
				return respond(http.StatusTooManyRequests, "8"), nil
			}
			return respond(behaviour, ""), nil
		})}, "test")
	if known {
		if _, err := reader.Version(t.Context()); err != nil {
			t.Fatal(err)
		}
		known = false
	}
	return reader, writer
}

func TestReadsUnderFaults(t *testing.T) {
	const s, ever = time.Second, time.Hour
	for _, test := range []struct {
		name        string
		known       bool
		phases      []phase
		fails       string
		least, most time.Duration
	}{
		{"wrong address", false, []phase{{ever, refused, refused}}, "cannot reach", 0, 2 * s},
		{"black hole", false, []phase{{ever, silent, silent}}, "no answer within 5s", 5 * s, 5*s + longestHold},
		{"throttled", false, []phase{{20 * s, throttled, 200}}, "", 24 * s, 24 * s},
		{"throttled without a delay", false, []phase{{20 * s, 429, 200}}, "", 20 * s, 22 * s},
		{"throttled for good", false, []phase{{ever, throttled, 200}}, "is overloaded", 60 * s, 64 * s},
		{"restart", true, []phase{{20 * s, refused, refused}, {28 * s, silent, silent}, {30 * s, 403, 403},
			{32 * s, 404, 500}}, "", 32 * s, 33 * s},
		{"restart behind a load balancer", true, []phase{{40 * s, 503, 503}, {42 * s, 403, 500}}, "", 42 * s, 43 * s},
		{"restart with readyz denied", true, []phase{{20 * s, refused, refused}, {ever, 200, 403}}, "", 20 * s, 31 * s},
		{"gone for good", true, []phase{{ever, refused, refused}}, "cannot reach", 60 * s, 62 * s},
		{"one API is down", true, []phase{{ever, 503, 200}}, "unable to handle", 0, 2 * s},
		{"one API is down, with readyz denied", true, []phase{{ever, 503, 403}}, "unable to handle", 0, 2 * s},
		{"one API hangs", true, []phase{{ever, silent, 200}}, "no answer within 5s", 5 * s, 5 * s},
		{"forbidden", true, []phase{{ever, 403, 200}}, "{}", 0, 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				reader, _ := scripted(t, test.known, test.phases...)
				began := time.Now()
				var asking sync.WaitGroup
				for range 3 {
					asking.Go(func() {
						_, err := reader.Version(t.Context())
						if took := time.Since(began); (err == nil) != (test.fails == "") ||
							!strings.Contains(fmt.Sprint(err), test.fails) || took < test.least || took > test.most {
							t.Errorf("after %s: %v", took, err)
						}
					})
				}
				asking.Wait()
			})
		})
	}
}

func TestWhoWaitsForARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := scripted(t, true, phase{10 * time.Second, refused, refused}, phase{
			12 * time.Second, 404, 500,
		}, phase{time.Minute, 200, 200}, phase{time.Hour, refused, refused})
		took := func(c *Client) (time.Duration, error) {
			began := time.Now()
			_, err := c.Get(t.Context(), Pods(), "a", "a")
			return time.Since(began), err
		}
		for name, c := range map[string]*Client{"the writer": writer, "an impatient reader": reader.Impatient()} {
			if d, err := took(c); !IsTransient(err) || d > 2*time.Second {
				t.Errorf("%s, after %s: %v", name, d, err)
			}
		}
		go func() { _, _ = took(reader) }()
		time.Sleep(9 * time.Second)
		if _, err := took(reader); err != nil {
			t.Errorf("a read that meets only the starting server: %v", err)
		}
		time.Sleep(time.Minute)
		first, _ := took(reader)
		if second, _ := took(reader); first < time.Minute || second > 2*time.Second {
			t.Errorf("in a lasting outage, two reads took %s and %s", first, second)
		}
	})
}

func TestAWatchThatLeadsNowhereEnds(t *testing.T) {
	for _, answer := range []int{refused, 403, 405, 410, 500} {
		synctest.Test(t, func(t *testing.T) {
			reader, _ := scripted(t, true, phase{time.Hour, answer, 200})
			began := time.Now()
			if reader.Watch(t.Context(), Query{Resource: Pods()}, "7", nil); time.Since(began) > 2*time.Second {
				t.Errorf("with the answer %d it ended after %s", answer, time.Since(began))
			}
		})
	}
}

func TestErrorsOnTheWay(t *testing.T) {
	cutOff := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
	}))
	defer cutOff.Close()
	trusting := rest.TLSClientConfig{
		CAData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cutOff.Certificate().Raw}),
	}
	plugin := &clientcmdapi.ExecConfig{APIVersion: "client.authentication.k8s.io/v1", Command: "false",
		InteractiveMode: "Never"}
	for config, want := range map[*rest.Config]bool{
		{Host: cutOff.URL, TLSClientConfig: trusting}:                       true,
		{Host: cutOff.URL}:                                                  false,
		{Host: cutOff.URL, TLSClientConfig: trusting, ExecProvider: plugin}: false,
	} {
		_, writer := clients(t, config, "test")
		if _, err := writer.Get(t.Context(), Pods(), "a", "a"); err == nil || IsAnswer(err) ||
			IsTransient(err) != want {
			t.Errorf("%v: want transient to be %t", err, want)
		}
	}
}

func TestFirstRequestsShareOneHandshake(t *testing.T) {
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "{}")
	}))
	server.EnableHTTP2 = true
	server.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context { connections.Add(1); return ctx }
	server.StartTLS()
	defer server.Close()
	reader, _ := clients(t, &rest.Config{
		Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true},
	}, "test")
	began := time.Now()
	var asking sync.WaitGroup
	for range 8 {
		asking.Go(func() {
			if _, err := reader.Version(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	if asking.Wait(); connections.Load() != 1 && time.Since(began) < longestHold {
		t.Errorf("%d connections, want 1", connections.Load())
	}
}
