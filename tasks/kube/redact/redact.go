// Package redact keeps the sensitive values of Kubernetes objects out of all that is shown or stored.
//
// Sensitive are a Secret's values, the fields at an object's sensitive paths, and any copy of those in other text.
package redact

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/upup/nested"
)

const (
	// Hidden is shown in place of a sensitive value.
	Hidden = "(sensitive)"
	// SecretsAnnotation is on a pod template, and changes when the Secrets that its pods restart for do.
	SecretsAnnotation = "clusterctl.dev/secrets"
)

// Masked holds a sensitive value that can still be compared, but not printed.
type Masked struct{ Value any }

func (Masked) MarshalJSON() ([]byte, error) { return []byte(`"` + Hidden + `"`), nil }
func (Masked) String() string               { return Hidden }

// Redactor knows what is sensitive in one object, as it is wanted and as it is live.
type Redactor struct {
	secret bool
	paths  []nested.Path
	stated map[string]any  // These are the manifest's annotations.
	copies func() []string // These are the forms in which a value may turn up in a text, longest first.
	quotes func() []string // These also cover the keys and numbers that a message may quote.
	// entries are the paths of the copies in either state. The other may have a former value there, which no search
	// finds.
	entries func() []nested.Path
}

// New returns the redactor of an object. Either state may be nil; each names its own paths in [PathsAnnotation].
func New(want, live *unstructured.Unstructured) *Redactor {
	r := &Redactor{}
	states := slices.DeleteFunc([]*unstructured.Unstructured{want, live}, func(o *unstructured.Unstructured) bool {
		return o == nil
	})
	for _, object := range states {
		r.secret, r.paths = isSecret(object.Object), append(r.paths, Stored(object)...)
	}
	if want != nil {
		r.stated = nested.Map(want.Object, "metadata", "annotations")
	}
	r.copies = sync.OnceValue(func() []string { return copiesOf(textsOf(r.paths, states...)) })
	r.quotes = sync.OnceValue(func() []string { return copiesOf(quotable(r.paths, states...)) })
	r.entries = sync.OnceValue(func() (paths []nested.Path) {
		for _, object := range states {
			paths = append(paths, r.copiesIn(object.Object)...)
		}
		return paths
	})
	return r
}

func isSecret(content map[string]any) bool {
	return content["kind"] == "Secret" && content["apiVersion"] == "v1"
}

// Values puts what placeholder returns in place of a Secret's values and of those at the paths.
func Values(content map[string]any, paths []nested.Path, placeholder func(key string, value any) any) {
	for _, path := range allPaths(content, paths) {
		nested.Replace(content, path, placeholder)
	}
}

// HidesKeys reports whether a Secret with these sensitive paths has sensitive keys, besides its values.
func HidesKeys(paths []nested.Path) bool {
	return slices.Contains(paths, "/data") || slices.Contains(paths, "/stringData")
}

// allPaths adds a Secret's values to an object's sensitive paths.
func allPaths(content map[string]any, paths []nested.Path) []nested.Path {
	if isSecret(content) {
		whole := HidesKeys(paths)
		paths = slices.DeleteFunc(slices.Clone(paths), func(path nested.Path) bool {
			return strings.HasPrefix(string(path), "/data") || strings.HasPrefix(string(path), "/stringData")
		})
		for _, section := range []string{"data", "stringData"} {
			if whole || nested.Map(content, section) == nil {
				paths = append(paths, nested.PathOf(section))
				continue
			}
			for key := range nested.Map(content, section) {
				paths = append(paths, nested.PathOf(section, key))
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}

// Object hides, in place, all that is sensitive in a manifest, and reports whether there was any. paths are those
// of its sensitive fields. A label, annotation or finalizer that may hold a copy is hidden whole, under
// a key such as "labels/app".
func Object(
	object *unstructured.Unstructured, paths []nested.Path, placeholder func(key string, value any) any,
) (found bool) {
	copies := copiesOf(textsOf(paths, object))
	hide := func(key string, value any) any {
		found = true
		return placeholder(key, value)
	}
	Values(object.Object, paths, hide)
	eachInMetadata(object.Object, func(section, key string, value any, set func(any)) {
		if !slices.Contains(paths, nested.PathOf("metadata", section, key)) &&
			mayCopy(copies, isSecret(object.Object), value) {
			set(hide(section+"/"+key, value))
		}
	})
	return found
}

// eachInMetadata visits each label, annotation and finalizer. The rest of the metadata names objects, and is always
// shown.
func eachInMetadata(content map[string]any, visit func(section, key string, value any, set func(any))) {
	for _, section := range []string{"labels", "annotations"} {
		entries := nested.Map(content, "metadata", section)
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			visit(section, key, entries[key], func(value any) { entries[key] = value })
		}
	}
	finalizers := nested.List(content, "metadata", "finalizers")
	for i, finalizer := range finalizers {
		visit("finalizers", strconv.Itoa(i), finalizer, func(value any) { finalizers[i] = value })
	}
}

// mayCopy reports whether an entry of the metadata may hold a sensitive value. It is then hidden whole: beside the
// same label on another object, what was left of it would tell the value.
func mayCopy(copies []string, inSecret bool, entry any) bool {
	text := fmt.Sprint(entry)
	return without(copies, text) != text || inSecret && opaque.MatchString(text)
}

// opaque matches a text that could hold a value which no search would find, such as a former one: a document, an
// encoded blob or a digest.
var opaque = regexp.MustCompile(`\{|\n.|[A-Za-z0-9+/]{24}`)

// Mask wraps each sensitive value of a copy of the object in [Masked], in place.
func (r *Redactor) Mask(content map[string]any) map[string]any {
	r.replace(content, func(_ string, value any) any {
		if masked, already := value.(Masked); already {
			return masked
		}
		return Masked{value}
	})
	return content
}

// Document puts [Hidden] in place of each sensitive value of a copy of the object.
func (r *Redactor) Document(content map[string]any) map[string]any {
	r.replace(content, func(string, any) any { return Hidden })
	return content
}

func (r *Redactor) replace(content map[string]any, placeholder func(string, any) any) {
	paths := append(slices.Clone(r.paths),
		nested.PathOf("spec", "template", "metadata", "annotations", SecretsAnnotation))
	if r.Sensitive() {
		paths = slices.Concat(paths, r.entries(), r.copiesIn(content))
	}
	Values(content, paths, placeholder)
}

// copiesIn returns the paths of the labels, annotations and finalizers that may hold a sensitive value.
func (r *Redactor) copiesIn(content map[string]any) (paths []nested.Path) {
	eachInMetadata(content, func(section, key string, value any, _ func(any)) {
		// Tools keep whole copies of a Secret in annotations of their own.
		foreign := r.secret && section == "annotations" && nested.String(r.stated, key) == ""
		switch {
		case !foreign && !mayCopy(r.copies(), r.secret, value):
		case section == "finalizers": // An item of a set has no path.
			paths = append(paths, "/metadata/finalizers")
		default:
			paths = append(paths, nested.PathOf("metadata", section, key))
		}
	})
	return paths
}

// Sensitive reports whether the object has any sensitive value.
func (r *Redactor) Sensitive() bool { return r.secret || len(r.paths) > 0 }

// Text removes the object's sensitive values from a text, such as one that the server or a webhook wrote.
func (r *Redactor) Text(text string) string { return without(r.quotes(), text) }

// Value removes the object's sensitive values from one of its other fields.
func (r *Redactor) Value(text string) string { return without(r.copies(), text) }

func without(copies []string, text string) string {
	for _, form := range copies {
		text = strings.ReplaceAll(text, form, Hidden)
	}
	return text
}

// textsOf returns the sensitive strings of some objects.
func textsOf(paths []nested.Path, objects ...*unstructured.Unstructured) (texts []string) {
	for _, object := range objects {
		for _, path := range allPaths(object.Object, paths) {
			nested.Each(nested.All(object.Object, path), func(text string) { texts = append(texts, text) })
		}
	}
	return texts
}

// decoded returns what a text stands for if it is base64, and otherwise the text itself.
func decoded(text string) string {
	if raw, err := base64.StdEncoding.DecodeString(text); err == nil {
		return string(raw)
	}
	return text
}

// copiesOf returns the forms in which some values may turn up in a text, longest first.
func copiesOf(values []string) []string {
	const shortest = 4 // Hiding every "a" would give the value away rather than keep it.
	forms := map[string]bool{}
	for _, value := range values {
		for _, text := range []string{value, decoded(value)} {
			quoted := strconv.Quote(text)
			all := append(strings.Split(text, "\n"), quoted[1:len(quoted)-1],
				base64.StdEncoding.EncodeToString([]byte(text)))
			if len(text) >= shortest {
				all = append(all, encodings(text)...)
			}
			for _, form := range all {
				forms[form] = true
			}
		}
	}
	maps.DeleteFunc(forms, func(form string, _ bool) bool { return len(strings.TrimSpace(form)) < shortest })
	return slices.SortedFunc(maps.Keys(forms), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b))
	})
}

// encodings returns the less usual spellings of a value. Those in base64 also cover its place in a longer text, as in
// "user:password".
func encodings(text string) []string {
	inJSON, _ := json.Marshal(text) // Strings always marshal.
	forms := []string{string(inJSON[1 : len(inJSON)-1]), url.QueryEscape(text), url.PathEscape(text),
		fmt.Sprintf("%x", text), fmt.Sprintf("%X", text)}
	for offset := range 3 {
		rest := text[offset:]
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			forms = append(forms, encoding.EncodeToString([]byte(rest[:len(rest)/3*3])))
		}
	}
	return forms
}

// Error returns an error that is safe to show, and short enough: some quote a whole pod template.
func (r *Redactor) Error(err error) error {
	if err == nil {
		return nil
	}
	const longest = 1500
	message := r.Text(err.Error())
	if len(message) > longest {
		message = strings.ToValidUTF8(message[:longest], "") + "…"
	}
	return &redactedError{message, err}
}

// redactedError answers errors.Is like the original, but does not hand it out.
type redactedError struct {
	message string
	cause   error
}

func (e *redactedError) Error() string        { return e.message }
func (e *redactedError) Is(target error) bool { return errors.Is(e.cause, target) }
