package redact

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Known collects the sensitive values of many objects, to take them out of text that comes from the cluster. A message
// about one object often quotes another's value, as when a pod fails with the password that it read from a Secret.
//
// The zero value is ready for concurrent use, and a nil one knows nothing.
type Known struct {
	mu     sync.Mutex
	texts  map[string]bool
	copies []string // This is nil until it is needed, since most runs never get a message.
	used   bool
}

// Add notes the sensitive values of an object, which names its own paths in [PathsAnnotation].
func (k *Known) Add(object *unstructured.Unstructured) {
	if k == nil {
		return
	}
	texts := quotable(Stored(object), object)
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, text := range texts {
		if k.texts == nil {
			k.texts = map[string]bool{}
		}
		if !k.texts[text] {
			k.texts[text], k.copies = true, nil
		}
	}
}

// Text replaces each known value in a text with [Hidden], whether it is plain or encoded.
func (k *Known) Text(text string) string { return without(k.forms(), text) }

// Beside returns a [Known.Text] that spares what a document shows anyway, such as a user's name that is also the name
// of an image. Hiding that on one side of a change would only give it away.
func (k *Known) Beside(document map[string]any) func(string) string {
	shown := map[string]bool{}
	nested.Each(document, func(text string) { shown[text] = true })
	isShown := func(form string) bool {
		for text := range shown {
			if strings.Contains(text, form) {
				return true
			}
		}
		return false
	}
	return func(text string) string {
		if shown[text] {
			return text
		}
		for _, form := range k.forms() {
			if strings.Contains(text, form) && !isShown(form) {
				text = strings.ReplaceAll(text, form, Hidden)
			}
		}
		return text
	}
}

func (k *Known) forms() []string {
	if k == nil {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.used = true; k.copies == nil {
		k.copies = copiesOf(withPasswords(slices.Collect(maps.Keys(k.texts))))
	}
	return k.copies
}

// Used reports whether any text has been searched for the values.
func (k *Known) Used() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.used
}

// Error is [Known.Text] for an error. The result answers [errors.Is] like the original.
func (k *Known) Error(err error) error {
	if err == nil {
		return nil
	}
	return &redactedError{k.Text(err.Error()), err}
}

// quotable returns all that is sensitive in some objects and that a message could quote. Besides the texts, those are
// the numbers, and the keys of a map that is sensitive as a whole.
func quotable(paths []nested.Path, objects ...*unstructured.Unstructured) (texts []string) {
	var collect func(name string, value any)
	collect = func(name string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, child := range value {
				if collect(key, child); kubeapi.IsMapField(name) || !fieldName.MatchString(key) {
					texts = append(texts, key)
				}
			}
		case []any:
			for _, item := range value {
				collect("", item)
			}
		case string:
			texts = append(texts, value)
		case int64:
			texts = append(texts, strconv.FormatInt(value, 10))
		}
	}
	for _, object := range objects {
		for _, path := range allPaths(object.Object, paths) {
			name := string(path[strings.LastIndex(string(path), "/")+1:])
			for _, value := range nested.All(object.Object, path) {
				collect(name, value)
			}
		}
	}
	return texts
}

var (
	// fieldName matches what Kubernetes names its fields. Hiding those would leave no error readable.
	fieldName = regexp.MustCompile(`^[a-z]+([A-Z][a-z]*)*$`)
	// password matches the password in a URL, in a connection string or on a line of a configuration file.
	password = regexp.MustCompile(
		`://[^:/@\s]*:([^@\s]+)@|(?i:pass|pwd|secret|token|key)\w*["']?[ \t]*[=:][ \t]*["']?([^\s"',;&]{6,})`)
)

// withPasswords adds to some texts the parts that a program may quote on their own: the passwords within them,
// and each without the white space around it.
func withPasswords(texts []string) []string {
	all := slices.Clone(texts)
	for _, text := range texts {
		all = append(all, strings.TrimSpace(decoded(text)))
		for _, match := range password.FindAllStringSubmatch(decoded(text), -1) {
			all = append(all, match[1]+match[2])
		}
	}
	return all
}
