// Package reader reads Kubernetes objects from YAML and JSON files, with the meaning that kubectl gives them.
//
// No error quotes a value other than an object's kind, version or name, because any value may be a secret.
package reader

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/model/internal/encrypted"
	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// The limits. Those on bytes, objects and aliases count all that one Reader reads.
const (
	maxBytes       = 64 << 20
	maxObjects     = 100_000
	maxAliasBytes  = 32 << 20
	maxDepth       = 200
	maxFolderDepth = 20
	maxErrors      = 20 // after which reading stops
)

// A parsed value takes some 170 bytes and a mapping 340, however short their text. So a document is allowed as many as
// its size accounts for, and a fixed number where that is more.
const (
	maxValues, bytesPerValue     = 1_500_000, 8
	maxMappings, bytesPerMapping = 250_000, 16 // this number is shared by all documents
)

var errTooManyObjects = fmt.Errorf("the manifests hold more than %d objects, which is the limit", maxObjects)

// Object is a Kubernetes object as its file has it. It holds JSON values only, and shares none of them.
type Object struct {
	*unstructured.Unstructured
	// Source is where the object starts, as "file:line".
	Source string
	// Locate, if set, returns where one of its fields is written.
	Locate func(field nested.Pointer) string
	// Warnings say what the server would drop without a word.
	Warnings []string
	// Sensitive lists, as JSON Pointers, the fields that were encrypted.
	Sensitive []nested.Pointer
	// InList is set for an item of a List.
	InList bool

	line, column int // where it starts in its document
}

// Reader reads the manifests of one spec. It is safe for concurrent use.
type Reader struct {
	Files fs.FS
	// Minor is the cluster's minor Kubernetes version, which tells what API versions are gone.
	Minor int
	// Decrypt opens encrypted files. The zero value refuses them.
	Decrypt encrypted.Decrypter
	// Parsed, if set, keeps documents for other readers of the same files.
	Parsed *sources.Cache

	bytes, objects, aliasBytes, mappings atomic.Int64

	start   sync.Once
	parsing *semaphore.Weighted // the values being parsed, or memory would grow with the number of processors
}

// Path is a file or a folder.
type Path struct {
	// Name is its name in the Reader's files, and Shown its name for people.
	Name, Shown string
	// Source is where it was asked for. Errors about a whole file or folder start with it.
	Source string
	// Substitute, if set, replaces the variables in what is read there. If some are sensitive, SubstituteMasked does
	// the same with stand-ins for them.
	Substitute, SubstituteMasked Substitute
	// Files, if set, take the place of the Reader's, as those of a git repository do.
	Files fs.FS
	// Foreign marks a file that the user has not named. It is not decrypted, because an encrypted file says which key
	// service to send the user's credentials to.
	Foreign bool
	// Unrestricted lets a kustomization name files outside its folder.
	Unrestricted bool
	// Cache, if set, may have the objects already.
	Cache *Cache
}

// Masked returns the path as a build with stand-ins reads it.
func (p Path) Masked() Path {
	if p.SubstituteMasked != nil {
		p.Substitute, p.SubstituteMasked = p.SubstituteMasked, nil
	}
	return p
}

// FilesOf returns the files that a path is in.
func (r *Reader) FilesOf(at Path) fs.FS {
	if at.Files != nil {
		return at.Files
	}
	return r.Files
}

// Read returns the objects at a path, in the order of their files' names and then as written.
func (r *Reader) Read(at Path) ([]Object, error) {
	documents, skipped, err := r.load(at)
	if err != nil || skipped && len(documents) == 0 {
		return nil, err
	}
	return r.objectsOf(at, documents)
}

// ReadBytes returns the objects of a file that is not among the Reader's, such as a download. It decrypts nothing,
// because an encrypted file says which key service to send the user's credentials to.
func (r *Reader) ReadBytes(at Path, data []byte) ([]Object, error) {
	content, err := r.OpenBytes(at, data)
	if err != nil {
		return nil, err
	}
	documents, err := r.appendDocuments(nil, at, content)
	if err != nil {
		return nil, err
	}
	return r.objectsOf(at, documents)
}

// OpenBytes is [Reader.ReadFile] for such a file.
func (r *Reader) OpenBytes(at Path, data []byte) (encrypted.File, error) {
	if err := r.count(at, int64(len(data))); err != nil {
		return encrypted.File{}, err
	}
	return open(at, data, encrypted.Decrypter{})
}

func (r *Reader) objectsOf(at Path, documents []document) ([]Object, error) {
	var objects []Object
	var errs []error
	for i := range documents {
		if doc := &documents[i]; doc.generated || mayHoldVariables(doc.text) {
			doc.substitute, doc.substituteMasked = at.Substitute, at.SubstituteMasked
		}
	}
	for _, result := range r.decodeCached(at.Cache, documents) {
		objects, errs = append(objects, result.objects...), append(errs, result.errs...)
	}
	switch total := r.objects.Add(int64(len(objects))); {
	case len(errs) >= maxErrors:
		return nil, errors.Join(append(errs[:maxErrors],
			fmt.Errorf("%s: stopped after %d errors", at.Shown, maxErrors))...)
	case len(errs) > 0:
		return nil, errors.Join(errs...)
	case r.mappings.Load() > maxMappings: // another entry took them past it, and this one was cut short
		return nil, at.errorf("was not read: %w", errTooManyMappings)
	case total > maxObjects:
		return nil, fmt.Errorf("%s: %w", at.Source, errTooManyObjects)
	case len(objects) == 0:
		// A download that failed leaves an empty file, and taking that at its word would prune the whole addon.
		return nil, fmt.Errorf("%s: %s holds no object (a folder's .yaml, .yml and .json files are read): "+
			"to delete the addon, remove it from the spec", at.Source, at.Shown)
	}
	return objects, nil
}

// decoded is what one document holds.
type decoded struct {
	objects []Object
	errs    []error
}

// decodeAll decodes on every processor. Documents are taken in order, so the first errors are always the same ones.
func (r *Reader) decodeAll(documents []document) []decoded {
	results := make([]decoded, len(documents))
	var next, failures atomic.Int64
	var workers sync.WaitGroup
	r.start.Do(func() { r.parsing = semaphore.NewWeighted(maxValues) })
	for range min(runtime.GOMAXPROCS(0), len(documents)) {
		workers.Go(func() {
			for failures.Load() < maxErrors && r.mappings.Load() <= maxMappings {
				i := int(next.Add(1)) - 1
				if i >= len(documents) {
					return
				}
				results[i] = r.decodeOnce(documents[i])
				failures.Add(int64(len(results[i].errs)))
			}
		})
	}
	workers.Wait()
	return results
}

// decode also finds the sensitive fields, by decoding the document again with stand-ins.
func (r *Reader) decode(doc document) decoded {
	result := r.decodeAsItIs(doc)
	again := func(doc document, substitute Substitute) decoded {
		doc.substitute, doc.substituteMasked, doc.standIn = substitute, nil, nil
		return (&Reader{Minor: r.Minor}).decodeAll([]document{doc})[0]
	}
	substitute := doc.substitute
	if doc.substituteMasked != nil {
		substitute = doc.substituteMasked
		masked := again(doc, substitute)
		if errs := doc.compareNames(result, masked); errs != nil {
			result = decoded{errs: errs}
		}
		MarkSensitive(result.objects, masked.objects)
	}
	if doc.standIn != nil {
		masked := again(*doc.standIn, substitute)
		MarkSensitive(result.objects, masked.objects)
		for i, err := range result.errs {
			result.errs[i] = HideReference(err, errors.Join(masked.errs...))
		}
	}
	return result
}

// compareNames returns the errors of a document with sensitive variables, in a form that can be shown.
func (d document) compareNames(plain, masked decoded) []error {
	switch {
	case len(masked.errs) > 0:
		return masked.errs
	case len(plain.errs) > 0:
		return []error{
			d.errorf(1, "the value of a sensitive variable is not valid in this object (the cause is hidden, "+
				"because it could show the value)"),
		}
	case !slices.EqualFunc(plain.objects, masked.objects, func(a, b Object) bool {
		return a.GroupVersionKind() == b.GroupVersionKind() && a.GetName() == b.GetName() &&
			a.GetNamespace() == b.GetNamespace()
	}):
		return []error{d.errorf(1, "the name, namespace or kind of this object has a sensitive variable in it, and "+
			"every plan shows those: use one that is not sensitive")}
	}
	for i := range plain.objects {
		plain.objects[i].Warnings = masked.objects[i].Warnings // They quote keys.
	}
	return nil
}

func (r *Reader) decodeAsItIs(doc document) decoded {
	values := doc.countValues()
	weight := int64(min(values, maxValues))
	_ = r.parsing.Acquire(context.Background(), weight) // fails only if the context ends
	defer r.parsing.Release(weight)
	roots, err := r.parse(doc, values)
	if err != nil {
		return decoded{errs: []error{err}}
	}
	d := decoder{document: doc, minor: r.Minor}
	for _, root := range roots {
		d.collect(root, typeMeta{})
	}
	return d.decoded
}

// MarkSensitive notes in each object the fields that differ from those built with stand-ins. Without those, all do.
func MarkSensitive(objects, masked []Object) {
	bare := func(objects []Object) (all []*unstructured.Unstructured) {
		for _, object := range objects {
			all = append(all, object.Unstructured)
		}
		return all
	}
	for i, pointers := range encrypted.Sensitive(bare(objects), bare(masked)) {
		objects[i].Sensitive = pointers
	}
}
