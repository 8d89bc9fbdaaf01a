package fetch

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/pkg/fetch/helmconfig"
)

// Permit is asked before a host is contacted for a source. An error keeps the fetcher away. The host is spelt as
// [Source.Host] does.
type Permit func(ctx context.Context, source Source, host string) error

// sourceKey is the key under which a download's context holds its source.
type sourceKey struct{}

// Host returns the server that the source names: in lower case, and with its port unless that is the usual one.
func (s Source) Host() string {
	location, err := url.Parse(cmp.Or(s.URL, s.Repository, s.Git))
	if err != nil || location.Host == "" {
		_, host := sources.GitHost(s.Git)
		return strings.ToLower(host)
	}
	return hostOf(location)
}

func hostOf(location *url.URL) string {
	if port := location.Port(); port != "" && port != "80" && port != "443" {
		return strings.ToLower(net.JoinHostPort(location.Hostname(), port))
	}
	return strings.ToLower(location.Hostname())
}

// permit refuses a source before even the cache is asked for it, which may hold what another permit allowed.
func (f *Fetcher) permit(ctx context.Context, source Source) error {
	if f.options.Permit == nil {
		return nil
	}
	if scheme, _ := sources.GitHost(source.Git); scheme == "ssh" {
		return errors.New("ssh would use your keys, and no credentials are used here")
	}
	return f.options.Permit(ctx, source, source.Host())
}

// permitted is a transport that asks for each request, so also for a redirect and for an address that an index, a
// registry or a lock file gives.
type permitted struct {
	permit Permit
	next   http.RoundTripper
}

func (p permitted) RoundTrip(request *http.Request) (*http.Response, error) {
	if p.permit != nil {
		source, _ := request.Context().Value(sourceKey{}).(Source)
		if err := p.permit(request.Context(), source, hostOf(request.URL)); err != nil {
			return nil, err
		}
	}
	return p.next.RoundTrip(request)
}

// withoutLogins returns Helm's repositories with only what it takes to trust their servers.
func withoutLogins() (public []helmconfig.Repository, _ error) {
	all, err := helmconfig.Repositories()
	for _, r := range all {
		public = append(public, helmconfig.Repository{
			Name: r.Name, URL: Public(r.URL), CAFile: r.CAFile, InsecureSkipTLSVerify: r.InsecureSkipTLSVerify,
		})
	}
	return public, err
}

// anonymousGit returns an environment in which git finds no configuration, no credential helper and no .netrc, and
// follows no redirect. home must be a folder without any of these.
func anonymousGit(home string) []string {
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.HasPrefix(name, "GIT_") && !slices.Contains([]string{
			"GIT_EXEC_PATH", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH",
		}, name) || name == "SSH_ASKPASS" || name == "NETRC"
	})
	return append(inherited, "HOME="+home, "XDG_CONFIG_HOME="+home, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=http.followRedirects", "GIT_CONFIG_VALUE_0=false")
}
