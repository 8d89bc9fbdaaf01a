package fetch

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"oras.land/oras-go/v2/registry/remote/retry"

	"github.com/clusterctl/clusterctl/pkg/fetch/helmconfig"
)

const maxRedirects = 10

// client makes the requests of one source, which is at home.
func (f *Fetcher) client(home *url.URL, repositories []helmconfig.Repository) *http.Client {
	policy := &retry.GenericPolicy{Retryable: retry.DefaultPredicate, Backoff: retry.DefaultBackoff,
		MaxWait: 3 * time.Second, MaxRetry: 2}
	return &http.Client{
		Transport: &retry.Transport{
			Base:   permitted{f.options.Permit, paced{f.limits, authenticated{home, repositories}}},
			Policy: func() retry.Policy { return policy },
		},
		CheckRedirect: checkRedirect,
	}
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	next.Header.Del("Referer") // it would repeat the query
	switch {
	case len(via) > maxRedirects:
		return fmt.Errorf("%s redirects more than the limit of %d times", Public(via[0].URL.String()), maxRedirects)
	case via[len(via)-1].URL.Scheme == "https" && next.URL.Scheme != "https":
		return fmt.Errorf("refusing a redirect from https to %s", Public(next.URL.String()))
	case sameOrigin(via[0].URL, next.URL):
		return nil
	case next.Method != http.MethodGet:
		return fmt.Errorf("refusing a redirect that would send credentials to %s", Public(next.URL.String()))
	}
	next.Header.Del("Authorization") // net/http keeps it for a subdomain or another port
	return nil
}

func sameOrigin(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

// authenticated gives each request the credentials that belong to its own scheme, host and port.
// They are added below the code that follows redirects, which so cannot pass them on.
type authenticated struct {
	home         *url.URL
	repositories []helmconfig.Repository
}

func (a authenticated) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("User-Agent", "clusterctl")
	own := a.repositoryOf(a.home)
	login := own
	if !sameOrigin(a.home, request.URL) {
		login = a.repositoryOf(request.URL)
	}
	if login.Username != "" || login.Password != "" {
		request.SetBasicAuth(login.Username, login.Password)
	}
	login.CAFile = cmp.Or(login.CAFile, own.CAFile) // a company's authority also signs for its download host
	transport, err := transportFor(login)
	if err != nil {
		return nil, err
	}
	return transport.RoundTrip(request)
}

// repositoryOf returns the nearest of Helm's repositories that holds a location, or the zero value.
func (a authenticated) repositoryOf(location *url.URL) (nearest helmconfig.Repository) {
	longest := 0
	for _, repository := range a.repositories {
		base, err := url.Parse(repository.URL)
		if err != nil || !sameOrigin(base, location) {
			continue
		}
		if folder := strings.TrimRight(base.Path, "/") + "/"; len(folder) > longest &&
			strings.HasPrefix(location.Path+"/", folder) {
			nearest, longest = repository, len(folder)
			if base.User != nil && nearest.Username == "" {
				nearest.Username = base.User.Username()
				nearest.Password, _ = base.User.Password()
			}
		}
	}
	return nearest
}

// transportFor keeps no connection open: a source takes few requests, and a Fetcher then needs no closing.
func transportFor(repository helmconfig.Repository) (*http.Transport, error) {
	config := &tls.Config{InsecureSkipVerify: repository.InsecureSkipTLSVerify}
	if repository.CertFile != "" {
		certificate, err := tls.LoadX509KeyPair(repository.CertFile, repository.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("the client certificate of Helm's repository %q: %w", repository.Name, err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	if repository.CAFile != "" {
		authorities, err := os.ReadFile(repository.CAFile)
		if err != nil {
			return nil, fmt.Errorf("the caFile in Helm's repositories: %w", err)
		}
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			return nil, err
		}
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("%s, a caFile in Helm's repositories, holds no PEM certificate", repository.CAFile)
		}
	}
	return &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true}, nil
}

// paced ends a request whose server is silent, trickles or never finishes.
type paced struct {
	limits limits
	next   http.RoundTripper
}

func (p paced) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	giveUp := func(after time.Duration, why string) *time.Timer {
		return time.AfterFunc(after, func() {
			cancel(fmt.Errorf("%s is too slow: timed out, as %s within the limit of %s", request.URL.Host, why, after))
		})
	}
	body := &pacedBody{
		ctx: ctx, cancel: cancel, patience: p.limits.patience,
		stalled: giveUp(p.limits.patience, fmt.Sprintf("it did not send %d KiB", stride>>10)),
		overdue: giveUp(p.limits.total, "the download did not end"),
	}
	response, err := p.next.RoundTrip(request.WithContext(ctx))
	if err != nil {
		defer body.stop()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	body.ReadCloser, response.Body = response.Body, body
	return response, nil
}

type pacedBody struct {
	io.ReadCloser
	ctx              context.Context
	cancel           context.CancelCauseFunc
	stalled, overdue *time.Timer
	patience         time.Duration
	received         int
}

func (b *pacedBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	if b.received += n; b.received >= stride {
		b.received = 0
		b.stalled.Reset(b.patience)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = cmp.Or(context.Cause(b.ctx), err)
	}
	return n, err
}

func (b *pacedBody) Close() error {
	defer b.stop()
	return b.ReadCloser.Close()
}

func (b *pacedBody) stop() {
	b.stalled.Stop()
	b.overdue.Stop()
	b.cancel(nil)
}
