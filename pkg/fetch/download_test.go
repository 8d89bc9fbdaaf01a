package fetch

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestBadServers(t *testing.T) {
	newHome(t)
	const short = 50 * time.Millisecond
	endless := func(size int, pause time.Duration) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			for r.Context().Err() == nil {
				_, _ = io.WriteString(w, strings.Repeat("#\n", size/2))
				w.(http.Flusher).Flush()
				time.Sleep(pause)
			}
		}
	}
	for name, c := range map[string]struct {
		serve           http.HandlerFunc
		patience, total time.Duration
		want            string
	}{
		"down":    {want: "connection refused"},
		"missing": {serve: http.NotFound, want: "answered 404 Not Found"},
		"hangs up": {serve: func(http.ResponseWriter, *http.Request) {
			panic(http.ErrAbortHandler)
		}, want: "closed the connection"},
		"silent": {serve: func(_ http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
		}, patience: short, want: "did not send 32 KiB within the limit of 50ms"},
		"trickles": {serve: endless(2, time.Millisecond), patience: short, want: "did not send 32 KiB"},
		"dawdles":  {serve: endless(2, time.Millisecond), total: short, want: "did not end within the limit of 50ms"},
		"endless":  {serve: endless(stride, 0), want: "larger than the limit of 1 MiB"},
		"empty":    {serve: func(http.ResponseWriter, *http.Request) {}, want: "empty"},
		"redirects": {serve: func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, r.URL.String(), http.StatusFound)
		}, want: "limit of 10 times"},
		"redirects to nonsense": {serve: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/%zz?token="+secret)
			w.WriteHeader(http.StatusFound)
		}, want: "Location"},
		"truncated": {serve: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100")
			_, _ = io.WriteString(w, "entries: {}\n")
		}, want: "truncated after 12 bytes"},
		"unpacks to too much": {serve: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			_, _ = io.WriteString(zipped, strings.Repeat("#\n", 1<<20))
			_ = zipped.Close()
		}, want: "larger than the limit of 1 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			s := startSite(t, func(w http.ResponseWriter, r *http.Request) bool { c.serve(w, r); return true })
			if c.serve == nil {
				s.Close()
			}
			address := s.URL + "/x?token=" + secret
			for _, source := range []Source{{URL: address}, {Repository: address, Name: "app", Version: "1.0.0"}} {
				f := New(Options{})
				f.limits = limits{file: 1 << 20, index: 1 << 20, patience: cmp.Or(c.patience, time.Minute),
					total: cmp.Or(c.total, time.Minute)}
				_, err := f.Fetch(t.Context(), source)
				wantError(t, err, c.want)
				wantError(t, err, s.URL+"/x: ")
			}
		})
	}
}

func TestBusyServerIsAskedAgain(t *testing.T) {
	var requests atomic.Int32
	s := startSite(t, func(w http.ResponseWriter, _ *http.Request) bool {
		if requests.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, "text")
		return true
	})
	wantContent(t, New(Options{}), Source{URL: s.URL}, []byte("text"))
}

func TestInterrupt(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	s := startSite(t, func(_ http.ResponseWriter, r *http.Request) bool {
		interrupt()
		<-r.Context().Done()
		return true
	})
	if _, err := New(Options{}).Fetch(ctx, Source{URL: s.URL}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
