package record

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// A record is a Secret in kube-system or, if it holds nothing sensitive, a ConfigMap. It bears no owner label, so it is
// never pruned.
const (
	Prefix = "clusterctl-release-"

	label, labelValue      = marks.Prefix + "record", "generated"
	stateKey, generatedKey = "state.json.gz", "generated"

	format = 2
	// MaxBytes leaves room for the rest of the object.
	MaxBytes = 1000 << 10
	maxState = 64 << 20
)

// Stored is a record together with the object that holds it.
type Stored struct {
	Record
	Object *unstructured.Unstructured
	// Err is set if the record is damaged or has a newer format.
	Err error
}

// Resource returns the resource of the record's object.
func (s *Stored) Resource() kubeapi.Resource {
	if s.Sensitive {
		return kubeapi.Secrets()
	}
	return kubeapi.ConfigMaps()
}

// Listing is the records of one owner. Credentials may be good for only one of the two kinds.
type Listing struct {
	All                       []*Stored
	SecretsErr, ConfigMapsErr error
}

// List reads the records of an owner.
func List(ctx context.Context, client *kubeapi.Client, owner marks.Owner) (l Listing) {
	list := func(in kubeapi.Resource) (found []*Stored, err error) {
		query := kubeapi.Query{Resource: in, Namespace: metav1.NamespaceSystem, Labels: label + "=" + labelValue}
		_, err = client.List(ctx, query, func(object *unstructured.Unstructured) {
			if marks.Owner(marks.Annotation(object, marks.OwnerAnnotation)) == owner {
				found = append(found, Decode(object))
			}
		})
		if err != nil {
			err = fmt.Errorf("reading the records of charts and hooks: %w", kubeapi.Explain(err))
		}
		return found, err
	}
	var plain []*Stored
	var listing sync.WaitGroup
	listing.Go(func() { plain, l.ConfigMapsErr = list(kubeapi.ConfigMaps()) })
	l.All, l.SecretsErr = list(kubeapi.Secrets())
	listing.Wait()
	l.All = append(l.All, plain...)
	return l
}

// Find returns the record of a release or, failing that, one of the addon that names no release. It may be nil.
//
// A run that dies while it moves a record to another name or kind leaves two, of which the newer one counts.
func (l Listing) Find(addon string, id ID) *Stored {
	found := slices.DeleteFunc(slices.Clone(l.All), func(s *Stored) bool {
		return s.ID != id && s.ID != ID{} || s.ID == ID{} && s.Addon != addon
	})
	if len(found) == 0 {
		return nil
	}
	rank := func(s *Stored) string {
		return fmt.Sprintf("%t %010d %t %t", s.ID == id, s.Highest, s.Sensitive, s.Addon == addon)
	}
	return slices.MaxFunc(found, func(a, b *Stored) int { return cmp.Compare(rank(a), rank(b)) })
}

// Decode reads the record in a Secret or ConfigMap.
func Decode(object *unstructured.Unstructured) *Stored {
	s := &Stored{Object: object}
	s.Sensitive = kubeapi.KindOf(object) == kubeapi.SecretKind()
	data := nested.Map(object.Object, sectionOf(s.Sensitive))
	state, err := gzip.NewReader(strings.NewReader(decoded(nested.String(data, stateKey))))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(state, maxState)).Decode(&s.Record)
	}
	if err == nil && data[generatedKey] != nil {
		err = json.Unmarshal([]byte(decoded(nested.String(data, generatedKey))), &s.Generated)
	}
	switch address, version := kubeapi.AddressOf(object), max(s.Format, s.Generated.Format); {
	case version > format:
		s.Err = fmt.Errorf("the record %s has format %d, from a newer clusterctl: upgrade this one", address, version)
	case err != nil || s.Format < 1:
		s.Err = fmt.Errorf(
			"the record %s is damaged: restore it, or delete it to have it rebuilt from the live objects",
			address)
	case s.Format == 1:
		s.migrate()
	}
	s.Addon = marks.Addon(object)
	return s
}

// migrate gives a record of format 1 today's meaning.
func (r *Record) migrate() {
	if r.Installing = r.Pending == Install; r.Pending == "adopt" {
		r.Pending, r.Adopting = "", true
	}
	for i := range r.Generated.Values {
		v := &r.Generated.Values[i]
		for _, home := range v.Homes {
			if address, key, isData := strings.Cut(home, " .data."); isData {
				var f Field
				_ = f.UnmarshalText([]byte(address + " " + string(nested.PathOf("data", key)))) // It takes any text.
				v.Fields = append(v.Fields, f)
			}
		}
		v.Homes = nil
	}
}

func sectionOf(inSecret bool) string {
	if inSecret {
		return "data"
	}
	return "binaryData"
}

func (r Record) json() (state, generated []byte) {
	r.Format, r.Generated.Format = format, format
	state, _ = json.Marshal(r) // Both hold JSON values only.
	if r.Generated.Key != nil {
		generated, _ = json.Marshal(r.Generated)
	}
	return state, generated
}

// IsEmpty reports whether there is nothing to remember.
func (r Record) IsEmpty() bool { return r.Equal(Record{Addon: r.Addon}) }

// Equal reports whether two records say the same.
func (r Record) Equal(other Record) bool {
	state, generated := r.json()
	otherState, otherGenerated := other.json()
	return r.Addon == other.Addon && bytes.Equal(state, otherState) && bytes.Equal(generated, otherGenerated)
}

// data returns the keys of the object that holds the record.
func (r Record) data() map[string][]byte {
	state, generated := r.json()
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(state) // Memory takes every write.
	_ = packer.Close()
	data := map[string][]byte{stateKey: packed.Bytes()}
	if generated != nil {
		data[generatedKey] = generated
	}
	return data
}

// Size returns how many bytes the record takes at most. It is exact near the limit.
func (r Record) Size() (size int) {
	if state, generated := r.json(); len(state)+len(generated) < MaxBytes/2 {
		return len(state) + len(generated)
	}
	for _, value := range r.data() {
		size += len(value)
	}
	return size
}

// NeedsSecret reports whether the record is kept in a Secret. Hooks can hold secrets, and their digest has no key.
func (r *Record) NeedsSecret() bool {
	return r.Sensitive || r.HoldsValues() || r.Hooks != "" || len(r.DeleteHooks) > 0
}

// Encode returns the object that holds a record under a name.
func Encode(r Record, owner marks.Owner, name string) *Stored {
	r.Sensitive = r.NeedsSecret()
	s, data := &Stored{Record: r}, map[string]any{}
	for key, value := range r.data() {
		data[key] = base64.StdEncoding.EncodeToString(value)
	}
	s.Object = &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": s.Resource().Kind, sectionOf(r.Sensitive): data,
		"metadata": map[string]any{
			"namespace": metav1.NamespaceSystem, "name": name, "labels": map[string]any{label: labelValue},
			"annotations": map[string]any{marks.OwnerAnnotation: string(owner), marks.AddonAnnotation: r.Addon},
		},
	}}
	return s
}

// Digest identifies the generated values as they are stored. They include a random key, so it gives none away.
func (s *Stored) Digest() string {
	var stored string
	if s != nil {
		stored = decoded(nested.String(s.Object.Object, "data", generatedKey))
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(stored)))
}
