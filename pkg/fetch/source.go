package fetch

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/clusterctl/clusterctl/model/sources"
)

// Source is a file at a URL, a chart in a repository, or a git repository.
type Source struct {
	URL string
	// Repository starts with http://, https:// or oci://.
	Repository string
	Name       string
	Git        string
	// Version is an exact version or a range. In a registry it may be, or end in, the digest of a manifest. For git it
	// is the ref.
	Version string
}

// String names the source without its credentials.
func (s Source) String() string {
	if s.URL != "" {
		return Public(s.URL)
	}
	if s.Git != "" {
		return fmt.Sprintf("git repository %s at %s", Public(s.Git), cmp.Or(s.Version, "HEAD"))
	}
	return fmt.Sprintf("chart %s from %s", strings.TrimSpace(s.Name+" "+s.Version), Public(s.Repository))
}

func (s Source) location() (*url.URL, error) {
	if s.Git != "" { // Only git reads its address.
		if err := sources.CheckGitRef(s.Version); err != nil {
			return nil, fmt.Errorf("the ref %w", err)
		}
		if err := sources.CheckGitURL(s.Git); err != nil {
			return nil, fmt.Errorf("this %w", err)
		}
		return &url.URL{}, nil
	}
	location, err := url.Parse(cmp.Or(s.URL, s.Repository))
	switch {
	case err != nil || location.Host == "":
		return nil,
			errors.New("this is not a URL: write it as https://HOST/PATH, with any special character percent-encoded")
	case location.Scheme == "http", location.Scheme == "https", location.Scheme == "oci" && s.URL == "":
		return location, nil
	}
	return nil, fmt.Errorf("cannot fetch over %q: use https", location.Scheme)
}

// IsRange reports whether the source may come to mean another version. As in Helm, "1.2" means the newest 1.2.x.
func (s Source) IsRange() bool {
	if s.Git != "" {
		return strings.ContainsAny(s.Version, "^~* ") // Only the repository can tell 1.x from a branch.
	}
	if s.URL != "" || s.digest() != "" {
		return false
	}
	core, _, _ := strings.Cut(strings.ReplaceAll(s.Version, "+", "-"), "-")
	_, err := semver.NewVersion(s.Version)
	return err != nil || strings.Count(core, ".") != 2
}

// digest returns the digest of a version written as sha256:HEX or TAG@sha256:HEX.
func (s Source) digest() string {
	if at := strings.Index(s.Version, "sha256:"); at >= 0 {
		return s.Version[at:]
	}
	return ""
}

// isPinned reports whether the source names its content.
func (s Source) isPinned() bool { return s.digest() != "" || s.Git != "" && isCommit(s.Version) }

// Public returns a URL without the parts that may hold credentials: the user, the password and the query.
func Public(address string) string {
	if parsed, err := url.Parse(address); err == nil && parsed.Host != "" {
		return (&url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path, RawPath: parsed.RawPath}).String()
	}
	address, _, _ = strings.Cut(address[strings.LastIndex(address, "@")+1:], "?")
	return address
}

// Error says why a source cannot be had. Libraries quote whole URLs in their errors, so it takes the credentials out.
type Error struct {
	source Source
	cause  error
}

func (e Error) Unwrap() error { return e.cause }

func (e Error) Error() string {
	credentials := regexp.MustCompile(`(://)[^\s"/]*@|\?[^\s"]+`) // compiled here, since start-up must not pay for it
	return e.source.String() + ": " + credentials.ReplaceAllString(e.cause.Error(), "$1")
}
