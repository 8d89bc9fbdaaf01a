package lease

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// These tests are about time, so they run under synctest, against a store that keeps one Lease as the API server does.
// The scripts and the fault campaign in tests take the lock on a real server.
type store struct {
	t *testing.T

	mu      sync.Mutex
	lease   *unstructured.Unstructured
	version int
	latency time.Duration
	// fault may fail a request with a status code, or with a negative one after serving it.
	fault func(method string) int
}

func (s *store) with(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *store) RoundTrip(r *http.Request) (*http.Response, error) {
	if !kubeapi.Sleep(r.Context(), s.latency) {
		return nil, r.Context().Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var sent unstructured.Unstructured
	if r.Body != nil {
		_ = json.NewDecoder(r.Body).Decode(&sent.Object)
	}
	code := 0
	if s.fault != nil {
		code = s.fault(r.Method)
	}
	if code <= 0 {
		code = cmp.Or(-code, s.serve(r.Method, &sent))
	}
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "text/plain")
	w.WriteHeader(code)
	switch {
	case code == http.StatusForbidden:
		fmt.Fprint(w, `User "ci" cannot update resource "leases"`)
	case s.lease == nil || code != http.StatusOK:
		fmt.Fprint(w, "{}")
	default:
		_ = json.NewEncoder(w).Encode(s.lease.Object)
	}
	return w.Result(), nil
}

func (s *store) serve(method string, sent *unstructured.Unstructured) int {
	version := cmp.Or(sent.GetResourceVersion(), nested.String(sent.Object, "preconditions", "resourceVersion"))
	switch {
	case s.lease == nil && (method == http.MethodGet || method == http.MethodDelete):
		return http.StatusNotFound
	case method == http.MethodGet:
	case s.lease == nil && version != "", s.lease != nil && version != s.lease.GetResourceVersion():
		return http.StatusConflict
	case method == http.MethodDelete:
		s.lease = nil
	default:
		s.put(nested.Map(sent.Object, "spec"))
	}
	return http.StatusOK
}

func (s *store) put(spec map[string]any) {
	s.version++
	s.lease = &unstructured.Unstructured{Object: map[string]any{"spec": spec, "metadata": map[string]any{
		"namespace": "kube-system", "name": "lock", "resourceVersion": strconv.Itoa(s.version),
	}}}
}

// renewAs writes the Lease as a run would whose clock is off by skew.
func (s *store) renewAs(name string, skew time.Duration) {
	s.with(func() {
		s.put(map[string]any{"holderIdentity": name, "leaseDurationSeconds": 15,
			"renewTime": time.Now().Add(skew).Format(metav1.RFC3339Micro)})
	})
}

func (s *store) failFor(d time.Duration, code int, methods ...string) {
	end := time.Now().Add(d)
	s.with(func() {
		s.fault = func(method string) int {
			if time.Now().Before(end) && (methods == nil || slices.Contains(methods, method)) {
				return code
			}
			return 0
		}
	})
}

func (s *store) client() *kubeapi.Client {
	_, writer, err := kubeapi.NewClients(&rest.Config{Host: "http://127.0.0.1:1", Transport: s}, "test")
	if err != nil {
		s.t.Fatal(err)
	}
	return writer
}

func (s *store) acquire(timeout time.Duration) (*Lease, context.Context, error) {
	l, held, err := Acquire(s.t.Context(), s.client(), Options{
		Namespace: "kube-system", Name: "lock", Identity: "me", Timeout: timeout,
	})
	s.t.Cleanup(func() { _ = l.Release(s.t.Context()) })
	return l, held, err
}

func (s *store) mustAcquire() (*Lease, context.Context) {
	l, held, err := s.acquire(time.Hour)
	if err != nil {
		s.t.Fatal(err)
	}
	return l, held
}

func (s *store) holder() string {
	holder, err := HolderOf(s.t.Context(), s.client(), "kube-system", "lock")
	if err != nil {
		s.t.Fatal(err)
	}
	return cmp.Or(holder, &Holder{}).Name
}

func run(t *testing.T, name string, test func(t *testing.T, s *store)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, &store{t: t}) }) })
}

func TestOtherRunsClocksDoNotMatter(t *testing.T) {
	for _, skew := range []time.Duration{-2 * time.Minute, 0, 2 * time.Minute} {
		for _, timeout := range []time.Duration{time.Second, time.Minute} {
			run(t, fmt.Sprint("alive ", skew, " ", timeout), func(t *testing.T, s *store) {
				s.renewAs("colleague", skew)
				go func() {
					for kubeapi.Sleep(t.Context(), renewInterval) {
						s.renewAs("colleague", skew)
					}
				}()
				began := time.Now()
				_, _, err := s.acquire(timeout)
				if took := time.Since(began); !errors.Is(err, ErrHeld) || !strings.Contains(err.Error(), "colleague") ||
					took < timeout || took > timeout+renewInterval {
					t.Errorf("after %s: %v", took, err)
				}
				if got := s.holder(); got != "colleague" {
					t.Errorf("the holder is %q", got)
				}
			})
		}
		run(t, fmt.Sprint("dead ", skew), func(t *testing.T, s *store) {
			s.renewAs("colleague", skew)
			began := time.Now()
			if s.mustAcquire(); time.Since(began) < duration || time.Since(began) > duration+time.Second {
				t.Errorf("taken after %s", time.Since(began))
			}
		})
	}
	run(t, "dead, with a short timeout", func(t *testing.T, s *store) {
		s.renewAs("colleague", 0)
		if _, _, err := s.acquire(time.Second); !errors.Is(err, ErrHeld) {
			t.Errorf("just after its last renewal: %v", err)
		}
		time.Sleep(duration)
		if got := s.holder(); got != "" {
			t.Errorf("the holder is %q", got)
		}
		if _, _, err := s.acquire(time.Second); err != nil {
			t.Errorf("later: %v", err)
		}
	})
}

func TestRunsTakeTurns(t *testing.T) {
	run(t, "five", func(t *testing.T, s *store) {
		s.latency = 100 * time.Millisecond
		var inside atomic.Int32
		var runs sync.WaitGroup
		for range 5 {
			runs.Go(func() {
				l, _, err := s.acquire(time.Hour)
				others := inside.Add(1) - 1
				time.Sleep(time.Minute)
				inside.Add(-1)
				if err := errors.Join(err, l.Check(), l.Release(t.Context()), l.Release(t.Context())); err != nil ||
					others > 0 {
					t.Errorf("beside %d others: %v", others, err)
				}
			})
		}
		if runs.Wait(); s.lease != nil {
			t.Error("the Lease is left")
		}
	})
}

func TestTheLockIsKept(t *testing.T) {
	for _, latency := range []time.Duration{1100 * time.Millisecond, 4 * time.Second} {
		run(t, fmt.Sprint("slow by ", latency), func(t *testing.T, s *store) {
			s.latency = latency
			l, held := s.mustAcquire()
			for range 100 {
				if time.Sleep(time.Second); l.age() > renewDeadline || held.Err() != nil {
					t.Fatalf("renewed %s ago: %v", l.age(), context.Cause(held))
				}
			}
		})
	}
	run(t, "lost replies", func(t *testing.T, s *store) {
		s.failFor(3*time.Second, -500, http.MethodPost, http.MethodPut)
		l, _ := s.mustAcquire()
		s.failFor(5*time.Second, -500, http.MethodPut)
		time.Sleep(4 * time.Second)
		if err := errors.Join(l.Check(), l.Release(t.Context())); err != nil || s.lease != nil {
			t.Errorf("left %v: %v", s.lease, err)
		}
	})
	run(t, "a restart holds writes back", func(t *testing.T, s *store) {
		l, _ := s.mustAcquire()
		began := time.Now()
		s.failFor(30*time.Second, http.StatusServiceUnavailable)
		time.AfterFunc(29*time.Second, func() { s.failFor(3*time.Second, http.StatusForbidden) })
		time.Sleep(renewDeadline + time.Second)
		if err := l.Check(); err != nil || time.Since(began) < 32*time.Second {
			t.Errorf("after %s: %v", time.Since(began), err)
		}
	})
}

func TestALostLockSaysWhy(t *testing.T) {
	for want, test := range map[string]struct {
		trouble func(*store)
		within  time.Duration
	}{
		"someone deleted it":  {func(s *store) { s.with(func() { s.lease = nil }) }, renewInterval},
		`now held by "thief"`: {func(s *store) { s.renewAs("thief", 0) }, renewInterval},
		"cannot update resource": {func(s *store) {
			s.failFor(time.Hour, http.StatusForbidden, http.MethodPut)
		}, renewDeadline + time.Second},
		"unable to handle": {func(s *store) {
			s.failFor(time.Hour, http.StatusServiceUnavailable)
		}, longestOutage + time.Second},
		`now held by "successor"`: {func(s *store) {
			s.failFor(20*time.Second, http.StatusServiceUnavailable)
			time.AfterFunc(duration, func() { s.renewAs("successor", 0) })
		}, 21 * time.Second},
	} {
		run(t, want, func(t *testing.T, s *store) {
			l, held := s.mustAcquire()
			began := time.Now()
			test.trouble(s)
			<-held.Done()
			if err := l.Check(); !strings.Contains(fmt.Sprint(err), want) || time.Since(began) > test.within {
				t.Errorf("after %s: %v", time.Since(began), err)
			}
			if _ = l.Release(t.Context()); strings.Contains(want, "held by") && s.lease == nil {
				t.Error("another run's Lease was deleted")
			}
		})
	}
}

func TestAFailedAcquireLeavesNothing(t *testing.T) {
	run(t, "interrupted before the reply", func(t *testing.T, s *store) {
		s.failFor(time.Hour, -500, http.MethodPost)
		ctx, cancel := context.WithTimeout(t.Context(), retryInterval/2)
		defer cancel()
		if _, _, err := Acquire(ctx, s.client(), Options{Namespace: "kube-system", Name: "lock"}); err == nil ||
			s.version != 1 || s.lease != nil {
			t.Errorf("left %v: %v", s.lease, err)
		}
	})
}
