package reader

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/upup/nested"
)

// fewestCachedBytes take longer to parse than a request for them does.
const fewestCachedBytes = 64 << 10

// Cache is one path's entry in the cluster's cache. It opens only for the digest that it was put in with.
type Cache struct {
	Get func(digest []byte, into any) bool
	Put func(digest []byte, value any)
}

type cachedObject struct {
	Content      map[string]any
	Line, Column int
	Warnings     []string `json:",omitempty"`
	InList       bool     `json:",omitempty"`
}

// decodeCached is decodeAll, but takes from the cache the documents that are neither encrypted nor have variables,
// while none of them has changed.
func (r *Reader) decodeCached(cache *Cache, documents []document) []decoded {
	var plain []int
	var others []document
	size, sum := 0, sha256.New()
	for i, doc := range documents {
		if cache == nil || doc.substitute != nil || doc.standIn != nil {
			others = append(others, doc)
			continue
		}
		plain, size = append(plain, i), size+len(doc.text)
		fmt.Fprintf(sum, "%d %q %d %d\n%s", r.Minor, doc.file, doc.offset, len(doc.text), doc.text)
	}
	if size < fewestCachedBytes {
		return r.decodeAll(documents)
	}
	var entry [][]cachedObject
	if !cache.Get(sum.Sum(nil), &entry) {
		results := r.decodeAll(documents)
		// Decoding stops short once a limit is passed.
		if entry = entryOf(results, plain); entry != nil && r.mappings.Load() <= maxMappings {
			cache.Put(sum.Sum(nil), entry)
		}
		return results
	}
	results, rest := make([]decoded, len(documents)), r.decodeAll(others)
	for i, doc := range documents {
		if len(plain) == 0 || plain[0] != i {
			results[i], rest = rest[0], rest[1:]
			continue
		}
		for _, o := range entry[0] {
			results[i].objects = append(results[i].objects, Object{
				Unstructured: &unstructured.Unstructured{Object: o.Content}, Source: doc.source(o.Line),
				Locate: doc.locator(o.Line, o.Column), Warnings: o.Warnings, InList: o.InList,
			})
		}
		plain, entry = plain[1:], entry[1:]
	}
	return results
}

// entryOf returns nil if a document has a mistake, or a Secret's value, which a guess at the digest could confirm.
func entryOf(results []decoded, plain []int) (entry [][]cachedObject) {
	if slices.ContainsFunc(results, func(result decoded) bool { return len(result.errs) > 0 }) {
		return nil
	}
	for _, i := range plain {
		var objects []cachedObject
		for _, o := range results[i].objects {
			values := len(nested.Map(o.Object, "data")) + len(nested.Map(o.Object, "stringData"))
			if o.GetKind() == "Secret" && values > 0 {
				return nil
			}
			objects = append(objects, cachedObject{o.Object, o.line, o.column, o.Warnings, o.InList})
		}
		entry = append(entry, objects)
	}
	return entry
}
