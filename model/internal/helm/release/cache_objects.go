package release

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/clusterctl/clusterctl/model/internal/reader"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

type cachedObject struct {
	Content map[string]any
	Source  string
	// Digest is [Release.digestOf] the whole object.
	Digest   string
	Warnings []string `json:",omitempty"`
	InList   bool     `json:",omitempty"`
	// CRD is set if Content is a CRD without its schemas.
	CRD *cachedCRD `json:",omitempty"`
}

type cachedCRD struct {
	// Marked is the digest for [kube.Abridged].
	Marked string
	// Versions is spec.versions as gzipped JSON, so that it costs next to nothing until it is needed.
	Versions []byte

	abridged *kube.Abridged
}

// restore returns the object, and notes what it leaves out.
func (r *Release) restore(o cachedObject) reader.Object {
	object := &unstructured.Unstructured{Object: o.Content}
	_, _ = r.digests.Get(object, func() (string, error) { return o.Digest, nil })
	if crd := o.CRD; crd != nil {
		r.cache.abridged[object] = crd
		crd.abridged = &kube.Abridged{Digest: crd.Marked, Versions: sync.OnceValue(func() (versions []any) {
			// The cache has authenticated these bytes, and this same program has written them.
			unpacker, _ := gzip.NewReader(bytes.NewReader(crd.Versions))
			text, _ := io.ReadAll(unpacker)
			_ = kubejson.Unmarshal(text, &versions)
			return versions
		})}
	}
	return reader.Object{Unstructured: object, Source: o.Source, Warnings: o.Warnings, InList: o.InList}
}

// cachedForm returns an object as the cache is to hold it.
func (r *Release) cachedForm(o reader.Object) cachedObject {
	form := cachedObject{
		o.Object, o.Source, r.digestOf(o.Unstructured), o.Warnings, o.InList, r.cache.abridged[o.Unstructured],
	}
	if form.CRD != nil || !r.mayAbridge(o.Unstructured) {
		return form
	}
	var versions bytes.Buffer
	packer := gzip.NewWriter(&versions)
	_ = json.NewEncoder(packer).Encode(nested.List(o.Object, "spec", "versions")) // Memory takes every write.
	_ = packer.Close()
	short, marked := kube.WithoutSchemas(o.Unstructured)
	form.Content = short.Object
	form.CRD = &cachedCRD{Marked: marked, Versions: versions.Bytes()}
	return form
}

// mayAbridge reports a CRD that goes to the target just as the chart gives it, and holds nothing secret.
func (r *Release) mayAbridge(object *unstructured.Unstructured) bool {
	return object.GroupVersionKind() == kubeapi.CRDs().GroupVersionKind && !r.Patched &&
		slices.ContainsFunc(r.Manifests, func(m *kube.Manifest) bool {
			return m.Object == object && m.Hook == nil && len(m.Sensitive)+len(m.Generated) == 0
		})
}
