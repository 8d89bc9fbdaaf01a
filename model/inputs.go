package model

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/model/internal/helm/chart"
	"github.com/clusterctl/clusterctl/model/internal/helm/release"
	"github.com/clusterctl/clusterctl/model/internal/kinds"
	"github.com/clusterctl/clusterctl/model/internal/reader"
	"github.com/clusterctl/clusterctl/model/sources"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// Input is what goes into one entry of spec.manifests, as far as that can be told without rendering a chart.
type Input struct {
	Entry *v1.Manifest
	// Digest sums up the entry, its values and its files. It is not keyed, so it must not be shown or stored.
	Digest [sha256.Size]byte
	// Remotes are the sources that the entry needs. The digest does not cover a chart from a repository.
	Remotes []sources.Remote
	// Namespaces are the entry's own, and those that its manifests name.
	Namespaces []string
	// Values are a chart's values, as JSON.
	Values []byte
	// Err says why the entry cannot be read. Unfetched is set if the only cause is that its own source could not be
	// downloaded, and the digest covers all else that its objects depend on.
	Err       error
	Unfetched bool
	// Outline is nil unless the entry is a chart. It is empty if the chart cannot be had.
	Outline func() Outline
}

// Outline is what a chart's text says about its ties to other addons. It errs on the side of too many.
type Outline struct {
	// Defines lists the API groups of its CRDs.
	Defines []string
	// Asks lists the API versions and kinds, other than Kubernetes' own, that it looks for among the capabilities.
	Asks []string
	// Lookups holds the lines that call lookup.
	Lookups []byte
}

// Inputs reads each entry of spec.manifests. It renders no chart, and downloads none from a repository.
func Inputs(ctx context.Context, cluster *v1.Cluster, from sources.Sources) []*Input {
	whole := &build{cluster: cluster, from: from}
	whole.reveal(ctx)
	inputs := make([]*Input, len(cluster.Spec.Manifests))
	parallel.Each(inputs, func(i int, _ *Input) {
		in := &Input{Entry: &cluster.Spec.Manifests[i]}
		b := &build{cluster: whole.cluster, masked: whole.masked, unrevealed: whole.unrevealed, from: from}
		var noting sync.Mutex
		var fetched []sources.Remote
		b.from.Fetch = func(ctx context.Context, remote sources.Remote) ([]byte, error) {
			noting.Lock()
			fetched = append(fetched, remote)
			noting.Unlock()
			return whole.download(ctx, remote)
		}
		b.entry(i, b.newReader(ctx)).describe(ctx, in)
		noting.Lock() // A build that was cancelled may still be winding down.
		defer noting.Unlock()
		inputs[i], in.Remotes = in, append(in.Remotes, fetched...)
	})
	return inputs
}

func (e *entry) describe(ctx context.Context, in *Input) {
	content := []any{e.Manifest, e.cluster.Spec.Kubernetes}
	var objects []reader.Object
	fetchErr := e.openRepository(ctx)
	if e.URL != "" {
		objects, fetchErr = e.readURL(ctx)
	}
	errs := []error{e.unrevealed}
	if fetchErr != nil { // Only the extra sources are left to read.
		e.Path, e.Kustomize = "", ""
	}
	for _, part := range e.parts() {
		more, err := e.readPart(ctx, part)
		objects, errs = append(objects, more...), append(errs, err)
	}
	in.Namespaces = []string{cmp.Or(e.Namespace, "default")}
	for _, object := range objects {
		content = append(content, object.Object)
		if namespace := object.GetNamespace(); namespace != "" && !slices.Contains(in.Namespaces, namespace) {
			in.Namespaces = append(in.Namespaces, namespace)
		}
	}
	if e.Chart != nil {
		var r release.Release
		errs = append(errs, e.readValues(&r))
		in.Values, _ = json.Marshal(r.Values) // They were read from YAML.
		in.Outline = func() Outline { return Outline{} }
		if content = append(content, in.Values); fetchErr == nil {
			digest, err := e.describeChart(ctx, in)
			content, errs = append(content, digest), append(errs, err)
		}
	}
	digest := sha256.New()
	_ = json.NewEncoder(digest).Encode(content) // It holds JSON values only.
	in.Digest, in.Err = [sha256.Size]byte(digest.Sum(nil)), errors.Join(errs...)
	in.Unfetched = fetchErr != nil && in.Err == nil && !e.Substitutes()
	in.Err = errors.Join(fetchErr, in.Err)
}

// describeChart returns a digest of a chart that is in a folder or in an archive on disk. It unpacks no archive.
func (e *entry) describeChart(ctx context.Context, in *Input) (digest []byte, _ error) {
	open := func() (*chart.Files, error) { return e.chartFiles(ctx) }
	in.Outline = sync.OnceValue(func() Outline {
		if files, err := open(); err == nil {
			return outlineOf(files)
		}
		return Outline{}
	})
	if e.Chart.Path == "" {
		in.Remotes = append(in.Remotes,
			sources.Remote{Repository: e.Chart.Repository, Name: e.Chart.Name, Version: e.Chart.Version})
		return nil, nil
	}
	sum, at := sha256.New(), e.locateOwn(e.Chart.Path, "chart.path")
	const largeArchive = 32 << 20
	if info, err := fs.Stat(e.reader.FilesOf(at), at.Name); err == nil && info.Mode().IsRegular() &&
		info.Size() < largeArchive {
		archive, err := fs.ReadFile(e.reader.FilesOf(at), at.Name)
		open = func() (*chart.Files, error) { return chart.Unpack(ctx, archive) }
		sum.Write(archive)
		return sum.Sum(nil), e.chartError(err)
	}
	files, err := open()
	if err != nil {
		return nil, err
	}
	for name, data := range files.All() {
		fmt.Fprintf(sum, "%q %d\n%s", name, len(data), data)
	}
	return sum.Sum(nil), nil
}

func outlineOf(files *chart.Files) (o Outline) {
	for name, data := range files.All() {
		if bytes.Contains(data, []byte("kind: CustomResourceDefinition")) {
			for _, after := range bytes.Split(data, []byte("\n  group: "))[1:] {
				group, _, _ := bytes.Cut(after, []byte("\n"))
				o.Defines = append(o.Defines, strings.Trim(string(group), "\"' \r"))
			}
		}
		if !strings.Contains(name, "templates/") {
			continue
		}
		for line := range bytes.Lines(data) {
			if bytes.Contains(line, []byte("lookup ")) {
				o.Lookups = append(o.Lookups, line...)
			}
			if bytes.Contains(line, []byte("APIVersions")) || bytes.Contains(line, []byte("apiVersions")) {
				o.Asks = append(o.Asks, slices.DeleteFunc(strings.Split(string(line), `"`), func(text string) bool {
					return !isAddedAPI(text)
				})...)
			}
		}
	}
	return o
}

// isAddedAPI reports a text such as "monitoring.coreos.com/v1". OpenShift's groups come with the cluster.
func isAddedAPI(text string) bool {
	group, version, _ := strings.Cut(text, "/")
	return strings.Contains(group, ".") && strings.HasPrefix(version, "v") && !strings.ContainsAny(text, " {}") &&
		!kinds.IsBuiltIn(schema.GroupKind{Group: group}) && !strings.HasSuffix(group, "openshift.io")
}

// OfflineCapabilities returns what charts are told of a cluster that only the spec describes.
func OfflineCapabilities(ctx context.Context, cluster *v1.Cluster) (version string, apiVersions []string) {
	minor := cluster.Spec.Kubernetes.Minor()
	version, apiVersions, _ = release.EmptyCluster(minor).Capabilities(ctx) // It never fails.
	return version, apiVersions
}
