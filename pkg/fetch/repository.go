package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/fetch/chartindex"
)

// fromRepository downloads a chart from an HTTP repository. With the archive's address locked, it needs no index.
func (f *Fetcher) fromRepository(
	ctx context.Context, base *url.URL, source Source, archive string,
) (got fetched, err error) {
	defer func() {
		if status, ok := errors.AsType[statusError](err); ok && status.login == "" {
			status.login = "helm repo add"
			err = status
		}
	}()
	repositories, err := f.repositories()
	if err != nil {
		return got, err
	}
	client := f.client(base, repositories)
	if archive != "" {
		content, err := f.getArchive(ctx, client, base, archive, source.Version)
		if err == nil || ctx.Err() != nil {
			return fetched{Entry{Version: source.Version, Archive: archive}, content}, err
		}
		// It may have moved.
	}
	index, err := f.indexes.Get(strings.TrimRight(base.String(), "/"), func() (index chartindex.Index, err error) {
		err = f.stream(ctx, client, base.JoinPath("index.yaml"), nil, f.limits.index, func(body io.Reader) error {
			index, err = chartindex.Read(body)
			return err
		})
		return index, err
	})
	if err != nil {
		return got, err
	}
	release, err := index.Find(source.Name, source.Version)
	if err != nil {
		return got, err
	}
	got.entry.Version, archive = release.Version, release.URLs[0]
	if !strings.ContainsAny(archive, "?@") { // else it may hold a token
		got.entry.Archive = archive
	}
	if got.content, err = f.getArchive(ctx, client, base, archive, release.Version); err != nil {
		return got, err
	}
	// Where an index points into a registry, its digest may be the manifest's; the registry's own were checked.
	listed := strings.ToLower(strings.TrimPrefix(release.Digest, "sha256:"))
	if sum := hash(got.content); isHash(listed) && listed != sum && !strings.HasPrefix(archive, "oci:") {
		return got, fmt.Errorf("the archive has SHA-256 %s, but the repository's index gives the digest %s: it is "+
			"truncated, damaged or was replaced", sum, listed)
	}
	return got, nil
}

// getArchive downloads from an address as an index gives it: relative, on any host, or in a registry.
func (f *Fetcher) getArchive(
	ctx context.Context, client *http.Client, base *url.URL, address, version string,
) ([]byte, error) {
	reference, err := url.Parse(address)
	if err != nil {
		return nil, fmt.Errorf("the archive's address %q is not a URL", Public(address))
	}
	if reference.Scheme == "oci" {
		// Without a tag or a digest, the index's version counts, as in Helm.
		if at := strings.IndexAny(reference.Path, ":@"); at >= 0 {
			reference.Path, version = reference.Path[:at], strings.ReplaceAll(reference.Path[at+1:], "_", "+")
		}
		got, err := f.fromRegistry(ctx, reference, Source{Version: version})
		return got.content, err
	}
	location := base.JoinPath("/").ResolveReference(reference)
	if !reference.IsAbs() && sameOrigin(base, location) && base.RawQuery != "" {
		location.RawQuery = base.RawQuery
	}
	return f.get(ctx, client, location, asItIs())
}

// asItIs asks for an archive's own bytes. Without these headers, GitHub's API sends a description of the file, and
// net/http unpacks an archive that is served with Content-Encoding: gzip.
func asItIs() http.Header {
	return http.Header{"Accept": {"application/gzip,application/octet-stream"}, "Accept-Encoding": {"identity"}}
}
