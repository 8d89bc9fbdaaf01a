package release

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// A record is a Secret in kube-system. It bears no owner label, so no release prunes it. Package facts reads
// its generated values, whose form is the model's.
const (
	recordPrefix = "clusterctl-release-"
	stateKey     = "state.json.gz"

	format   = 1
	maxState = 64 << 20
)

// record is what is stored for one addon. docs/hooks.md describes it, and every later release must read it.
type record struct {
	Format int   `json:"format"`
	Pins   []pin `json:"pins,omitempty"`
	// Owed is what a run began and none has finished.
	Owed occasion `json:"owed,omitempty"`
	// Hooks is a digest of the upgrade hooks, as they were when nothing was owed.
	Hooks string `json:"hooks,omitempty"`
	// DeleteHooks are those that have yet to run. Objects tells a renamed addon from a removed one.
	DeleteHooks []storedHook        `json:"deleteHooks,omitempty"`
	Objects     inventory.Addresses `json:"objects,omitempty"`
	// Retained is set once something that may use the generated values lives on without our marks.
	Retained bool `json:"retained,omitempty"`

	generated []byte
}

type storedHook struct {
	Event          string          `json:"event"`
	DeletePolicies []string        `json:"deletePolicies,omitempty"`
	Object         json.RawMessage `json:"object"`
}

func (h storedHook) object() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	_ = object.UnmarshalJSON(h.Object) // the record has been decoded, and the server will judge the rest
	return object
}

// data returns the Secret's data, or nil if there is nothing to remember.
func (r record) data() map[string]any {
	r.Format = format
	state, _ := json.Marshal(r) // it holds JSON values only
	if empty, _ := json.Marshal(record{Format: format}); r.generated == nil && bytes.Equal(state, empty) {
		return nil
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(state) // into memory
	_ = packer.Close()
	data := map[string]any{stateKey: base64.StdEncoding.EncodeToString(packed.Bytes())}
	if r.generated != nil {
		data[marks.Generated] = base64.StdEncoding.EncodeToString(r.generated)
	}
	return data
}

func decode(secret *unstructured.Unstructured) (r record, err error) {
	value := func(key string) io.Reader {
		return base64.NewDecoder(base64.StdEncoding, strings.NewReader(nested.String(secret.Object, "data", key)))
	}
	state, err := gzip.NewReader(value(stateKey))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(state, maxState)).Decode(&r)
	}
	if nested.Value(secret.Object, "data", marks.Generated) != nil {
		r.generated, _ = io.ReadAll(value(marks.Generated)) // the server has checked it
	}
	switch address := kubeapi.AddressOf(secret); {
	case r.Format > format:
		return r, fmt.Errorf("the record %s has format %d, from a newer clusterctl: upgrade this one",
			address, r.Format)
	case err != nil || r.Format < 1:
		return r, fmt.Errorf(
			"the record %s is damaged: restore it, or delete it to have it rebuilt from the live objects", address)
	}
	return r, nil
}

// Read lists the records, once.
func (s *Set) Read(ctx context.Context) error {
	if s.listed {
		return s.unreadable
	}
	_, err := s.cluster.Reader.List(ctx, marks.Records(), func(secret *unstructured.Unstructured) {
		if marks.Owner(marks.Annotation(secret, marks.OwnerAnnotation)) != s.cluster.Owner {
			return
		}
		var err error
		a := s.addon(marks.Addon(secret))
		if a.stored, err = decode(secret); err != nil {
			s.unreadable = err
		}
		a.secret, a.next, a.owedBefore = secret, a.stored, a.stored.Owed
	})
	if s.listed = true; err != nil {
		s.unreadable = fmt.Errorf("reading the records of charts and hooks: %w", kubeapi.Explain(err))
	}
	return s.unreadable
}

// store makes the addon's Secret hold its next record, and removes it for an empty one.
func (s *Set) store(ctx context.Context, a *addon) (err error) {
	var secret *unstructured.Unstructured
	switch data := a.next.data(); {
	case data == nil && a.secret == nil, a.secret != nil && !a.unsure && maps.Equal(data, a.stored.data()):
		return nil
	case data == nil:
		a.secret.SetResourceVersion("") // a write whose answer was lost may have moved it
		_, err = s.writer.Delete(ctx, kubeapi.Secrets(), a.secret)
	default:
		secret, err = kubeapi.ObjectOf(s.writer.Apply(ctx, kubeapi.Secrets(),
			&unstructured.Unstructured{Object: map[string]any{
				"apiVersion": "v1", "kind": "Secret", "data": data,
				"metadata": map[string]any{
					"namespace": metav1.NamespaceSystem, "name": recordPrefix + a.name,
					"labels": map[string]any{marks.RecordLabel: marks.Generated},
					"annotations": map[string]any{marks.OwnerAnnotation: string(s.cluster.Owner),
						marks.AddonAnnotation: a.name},
				},
			}}, true))
	}
	if a.unsure = err != nil; a.unsure {
		return fmt.Errorf("writing the record of addon %s: %w", a.name, err)
	}
	a.secret, a.stored = secret, a.next
	return nil
}
