package fetch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/pkg/fetch/chartindex"
	"github.com/clusterctl/clusterctl/pkg/fetch/helmconfig"
)

const (
	manifestType = "application/vnd.oci.image.manifest.v1+json"
	indexType    = "application/vnd.oci.image.index.v1+json"
	configType   = "application/vnd.cncf.helm.config.v1+json"
	chartType    = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	oldChartType = "application/tar+gzip"

	maxTags      = 100_000
	maxManifests = 50
)

type descriptor struct{ MediaType, Digest string }

func (d descriptor) is(mediaTypes ...string) bool {
	return slices.Contains(mediaTypes, d.MediaType) && strings.HasPrefix(d.Digest, "sha256:")
}

// fromRegistry downloads the chart at oci://HOST/PATH.
func (f *Fetcher) fromRegistry(ctx context.Context, location *url.URL, source Source) (fetched, error) {
	name := location.Host + "/" + strings.Trim(location.Path, "/")
	repository, err := remote.NewRepository(name)
	if err != nil || repository.Reference.Reference != "" {
		return fetched{}, fmt.Errorf("%q is not a chart's name in a registry: write it in lower case, and give a "+
			"tag or digest as the version", name)
	}
	client := f.client(&url.URL{}, nil)
	client.Transport = encrypted{client.Transport}
	repository.Client = &auth.Client{Client: client, Cache: auth.NewCache(), Credential: f.credential}
	got, err := f.pull(ctx, repository, source)
	if errors.Is(err, http.ErrSchemeMismatch) && sources.IsLoopback(location.Hostname()) {
		repository.PlainHTTP = true
		got, err = f.pull(ctx, repository, source)
	}
	status, refused := errors.AsType[statusError](err)
	if response, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		status, refused = statusError{url: Public(response.URL.String()), code: response.StatusCode}, true
	} else if errors.Is(err, auth.ErrBasicCredentialNotFound) {
		status, refused = statusError{url: location.Host, code: http.StatusUnauthorized}, true
	}
	if refused {
		status.login = "helm registry login"
		return got, status
	}
	return got, withoutURL(err)
}

func (f *Fetcher) pull(ctx context.Context, repository *remote.Repository, source Source) (got fetched, err error) {
	if got.entry.Version = cmp.Or(source.digest(), source.Version); source.IsRange() {
		if got.entry.Version, err = f.newestTag(ctx, repository, source.Version); err != nil {
			return got, err
		}
	}
	base := &url.URL{Scheme: "https", Host: repository.Reference.Host(), Path: "/v2/" + repository.Reference.Repository}
	if repository.PlainHTTP {
		base.Scheme = "http"
	}
	get := func(kind, reference string, header http.Header) ([]byte, error) {
		content, err := f.get(ctx, repository.Client, base.JoinPath(kind, url.PathEscape(reference)), header)
		if sum := "sha256:" + hash(content); err == nil && strings.Contains(reference, ":") && sum != reference {
			return nil, fmt.Errorf("asked for the digest %q, the registry sent %s: it is truncated or damaged",
				reference, sum)
		}
		return content, err
	}
	// A tag cannot hold a plus sign. It may name an index, which lists further manifests and indexes.
	references := []string{strings.ReplaceAll(got.entry.Version, "+", "_")}
	for i := 0; i < len(references) && i < maxManifests; i++ {
		content, err := get("manifests", references[i], http.Header{"Accept": {manifestType + ", " + indexType}})
		if err != nil {
			return got, err
		}
		var manifest struct {
			Config            descriptor
			Layers, Manifests []descriptor
		}
		if json.Unmarshal(content, &manifest) != nil {
			break
		}
		layer := slices.IndexFunc(manifest.Layers, func(d descriptor) bool { return d.is(chartType, oldChartType) })
		if manifest.Config.MediaType == configType && layer >= 0 {
			got.content, err = get("blobs", manifest.Layers[layer].Digest, asItIs())
			return got, err
		}
		for _, listed := range manifest.Manifests {
			if listed.is(manifestType, indexType) {
				references = append(references, listed.Digest)
			}
		}
	}
	return got, errors.New("what the registry holds under this name is not a Helm chart")
}

// newestTag resolves a range. As in Helm, a tag such as v1.2.3 is in no range.
func (f *Fetcher) newestTag(ctx context.Context, repository *remote.Repository, versions string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, f.limits.total)
	defer cancel()
	var tags []string
	listed := 0
	err := repository.Tags(ctx, "", func(page []string) error {
		if listed += max(len(page), 50); listed > maxTags { // empty pages count too, or they could go on for ever
			return fmt.Errorf("the registry lists more than the limit of %d tags: give an exact version", maxTags)
		}
		for _, tag := range page {
			tag = strings.ReplaceAll(tag, "_", "+")
			if _, err := semver.StrictNewVersion(tag); err == nil || tag == versions {
				tags = append(tags, tag)
			}
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return chartindex.Choose(tags, versions)
}

// credential looks where Helm does. It is called only if the registry asks for a login.
func (f *Fetcher) credential(ctx context.Context, host string) (auth.Credential, error) {
	if f.options.Permit != nil {
		return auth.EmptyCredential, nil
	}
	ctx, cancel := context.WithTimeout(ctx, f.limits.patience)
	defer cancel()
	options := credentials.StoreOptions{DetectDefaultNativeStore: true}
	helm, err := credentials.NewStore(helmconfig.RegistryConfig(), options)
	if err != nil {
		return auth.EmptyCredential, err
	}
	stores := []*credentials.DynamicStore{helm}
	if docker, err := credentials.NewStoreFromDocker(options); err == nil { // Helm passes over a broken one too
		stores = append(stores, docker)
	}
	for _, store := range stores {
		credential, err := credentials.Credential(store)(ctx, host)
		if err != nil {
			if !errors.Is(err, exec.ErrNotFound) { // any other cause may quote the credential
				err = errors.New("the entry is malformed, or its credential helper failed or did not answer")
			}
			return credential, fmt.Errorf("reading the login for %s in %s: %w", host, store.ConfigPath(), err)
		}
		if credential != auth.EmptyCredential {
			return credential, nil
		}
	}
	return auth.EmptyCredential, nil
}

// encrypted refuses plain HTTP, except on loopback: also for the token service that a registry names.
type encrypted struct{ next http.RoundTripper }

func (e encrypted) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && !sources.IsLoopback(request.URL.Hostname()) {
		return nil, fmt.Errorf("refusing plain HTTP to %s: a registry must use https, except on loopback",
			request.URL.Host)
	}
	return e.next.RoundTrip(request)
}
