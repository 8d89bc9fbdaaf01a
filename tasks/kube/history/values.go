package history

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// ValuesNamespace holds the sensitive values of revisions, so that rights on kube-system do not reveal them.
const ValuesNamespace = "clusterctl-system"

const valuesPrefix, valuesRole = "clusterctl-values-", "values"

// addonValues is what [Task.Sensitive] has for each task of one addon.
type addonValues map[upup.Key]json.RawMessage

// Missing is what the history can tell a rollback about those sensitive values of an addon that it does not hand over.
type Missing struct {
	// Reason says why they cannot be had.
	Reason string
	// Format1 is set if the revision has the format that holds none.
	Format1 bool
	// Changed has the paths of the sensitive fields that later runs changed, by address. An empty path stands for the
	// whole object. With Unknown, a run that the history does not show may have changed any.
	Changed map[upup.Key][]string
	Unknown bool
}

// ReadValues gets the sensitive values of all revisions, in one request and only once. From then on [Store.Tasks]
// includes them.
func (s *Store) ReadValues(ctx context.Context) error {
	if s.values != nil || s.valuesErr != nil {
		return s.valuesErr
	}
	found := map[string]storedValues{}
	query := kubeapi.Query{Resource: kubeapi.Secrets(), Namespace: ValuesNamespace, Labels: Label + "=" + valuesRole}
	if err := s.reader.ListData(ctx, query, func(secret *unstructured.Unstructured, data map[string][]byte) {
		found[secret.GetName()] = storedValues{data[partKey], secret}
	}); err != nil {
		s.valuesErr = fmt.Errorf("listing the Secrets in the namespace %s: %w", ValuesNamespace, kubeapi.Explain(err))
		return s.valuesErr
	}
	s.values = found
	return nil
}

// storedValues is one part of an addon's values, and its Secret without the data.
type storedValues struct {
	part   []byte
	secret *unstructured.Unstructured
}

// HasValues reports whether any revision names stored values.
func (s *Store) HasValues() bool {
	return slices.ContainsFunc(s.Revisions, func(r *Revision) bool { return len(r.valueNames()) > 0 })
}

func (r *Revision) valueNames() (names []string) {
	for _, addon := range r.Addons {
		names = append(names, addon.Values...)
	}
	return names
}

func (s *Store) packedValues(names blob) (packed []byte) {
	for _, name := range names {
		packed = append(packed, s.values[name].part...)
	}
	return packed
}

// Values returns the sensitive values of one addon by the addresses of its tasks, or says why they cannot be had. It
// follows [Store.ReadValues], and unpacks nothing of other addons.
func (s *Store) Values(r *Revision, addon string) (map[upup.Key]json.RawMessage, error) {
	names := r.Addons[addon].Values
	switch {
	case names == nil:
		return nil, fmt.Errorf("revision %d was stored without them", r.Number)
	case s.values == nil:
		return nil, cmp.Or(s.valuesErr, errors.New("they have not been read"))
	}
	var values addonValues
	if text, err := unpack(s.packedValues(names)); err != nil || json.Unmarshal(text, &values) != nil {
		return nil, fmt.Errorf("the Secret %s/%s is missing or damaged", ValuesNamespace, strings.Join(names, ", "))
	}
	return values, nil
}

// SaveValues stores the sensitive values of the tasks, and names them in the revision's addons. Values that an
// earlier revision has too are shared with it. With an error, the addons that it could not serve stay as they are.
func (s *Store) SaveValues(ctx context.Context, r *Revision, tasks Tasks) error {
	byAddon := map[string]addonValues{}
	for address, task := range tasks {
		if task.Sensitive == nil {
			continue
		}
		if byAddon[task.Addon] == nil {
			byAddon[task.Addon] = addonValues{}
		}
		byAddon[task.Addon][address] = task.Sensitive
	}
	if len(byAddon) == 0 {
		return nil
	}
	if err := s.ReadValues(ctx); err != nil {
		return err
	}
	known := s.valuesByText(append(slices.Clone(s.Revisions), r))
	named, added := map[string]blob{}, parts{}
	for name, values := range byAddon {
		text, _ := json.Marshal(values) // They are JSON already.
		if named[name] = known[string(text)]; named[name] != nil {
			continue
		}
		packed := pack(func(out *json.Encoder) error { return out.Encode(values) })
		for part := range slices.Chunk(packed, partSize) {
			secret := valuesPrefix + strings.ToLower(rand.Text()) // A digest would let a guess be tested.
			added[secret], named[name] = part, append(named[name], secret)
		}
	}
	err := s.writeValues(ctx, added)
	for name, names := range named {
		if !slices.ContainsFunc(names, func(secret string) bool { return s.values[secret].part == nil }) {
			addon := r.Addons[name]
			addon.Values = names
			r.Addons[name] = addon
		}
	}
	return err
}

// valuesByText returns the Secrets that the revisions name and that can be read, by the JSON that they hold.
func (s *Store) valuesByText(revisions []*Revision) map[string]blob {
	byText, seen := map[string]blob{}, map[string]bool{}
	for _, r := range revisions {
		for _, addon := range r.Addons {
			if len(addon.Values) == 0 || seen[addon.Values[0]] {
				continue
			}
			seen[addon.Values[0]] = true
			if text, err := unpack(s.packedValues(addon.Values)); err == nil {
				byText[string(bytes.TrimSpace(text))] = addon.Values
			}
		}
	}
	return byText
}

// CreateNamespace creates [ValuesNamespace], with the label that has a teardown delete it.
func CreateNamespace(ctx context.Context, writer *kubeapi.Client) error {
	_, err := writer.Create(ctx, kubeapi.Namespaces(), &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Namespace",
		"metadata": map[string]any{"name": ValuesNamespace, "labels": map[string]any{Label: valuesRole}},
	}})
	return err
}

func (s *Store) writeValues(ctx context.Context, added parts) error {
	if len(added) == 0 {
		return nil
	}
	var namespaceErr error
	if len(s.values) == 0 { // Those who may not create it can still write to one that exists.
		namespaceErr = CreateNamespace(ctx, s.writer)
	}
	names := slices.Collect(maps.Keys(added))
	stored, errs := make([]*unstructured.Unstructured, len(names)), make([]error, len(names))
	parallel.Each(names, func(i int, name string) {
		secret := secretOf(name, valuesRole, parts{partKey: added[name]})
		secret.SetNamespace(ValuesNamespace)
		if stored[i], errs[i] = s.send(ctx, secret, false); apierrors.IsNotFound(errs[i]) && namespaceErr != nil {
			errs[i] = fmt.Errorf("creating the namespace %s: %w", ValuesNamespace, kubeapi.Explain(namespaceErr))
		}
	})
	for i, name := range names {
		if errs[i] == nil {
			delete(stored[i].Object, "data")
			s.values[name] = storedValues{added[name], stored[i]}
		}
	}
	return cmp.Or(errs...)
}

// deleteValues removes the values that no revision names. Those that it may not list are left to a run that may.
func (s *Store) deleteValues(ctx context.Context) error {
	if err := s.ReadValues(ctx); errors.Is(err, upup.ErrDenied) {
		return nil
	} else if err != nil {
		return err
	}
	unused := maps.Clone(s.values)
	for _, r := range s.Revisions {
		for _, name := range r.valueNames() {
			delete(unused, name)
		}
	}
	names := slices.Collect(maps.Keys(unused))
	errs := make([]error, len(names))
	parallel.Each(names, func(i int, name string) { errs[i] = s.remove(ctx, unused[name].secret) })
	maps.DeleteFunc(s.values, func(name string, _ storedValues) bool { return unused[name].secret != nil })
	return cmp.Or(errs...)
}
