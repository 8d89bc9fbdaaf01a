package history

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// The Secrets of revisions and their parts are in kube-system. They bear no owner label, so no release prunes them.
const (
	// Label selects all of them.
	Label          = "clusterctl.dev/history"
	revisionPrefix = "clusterctl-revision-"
	partPrefix     = "clusterctl-history-"

	headerKey, checksumKey, partKey = "revision.json", "checksum", "part"
)

// ErrNewer is wrapped by the error about a revision that a later release wrote.
var ErrNewer = errors.New("from a newer clusterctl: upgrade this one")

func damaged(number int, why error) error {
	return fmt.Errorf("revision %d is damaged, so it cannot be used: %w", number, why)
}

func secretOf(name, role string, data parts) *unstructured.Unstructured {
	encoded := make(map[string]any, len(data))
	for key, value := range data {
		encoded[key] = base64.StdEncoding.EncodeToString(value)
	}
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Secret", "data": encoded,
		"metadata": map[string]any{"namespace": metav1.NamespaceSystem, "name": name, "labels": map[string]any{
			Label: role,
		}},
	}}
}

func partSecret(name string, content []byte) *unstructured.Unstructured {
	return secretOf(partPrefix+name, "part", parts{partKey: content})
}

func (r *Revision) secretName() string { return revisionPrefix + strconv.Itoa(r.Number) }

func (r *Revision) secret() *unstructured.Unstructured {
	header, _ := json.Marshal(r) // strings and numbers
	data := parts{headerKey: header, checksumKey: []byte(digest(header))}
	for _, name := range r.parts() {
		if part := r.own[name]; part != nil {
			data[name] = part
		}
	}
	return secretOf(r.secretName(), "revision", data)
}

func decodeRevision(number int, data parts) *Revision {
	r := &Revision{own: parts{}}
	err := json.Unmarshal(data[headerKey], r)
	switch {
	case r.Format > format:
		err = fmt.Errorf("revision %d has format %d, %w", number, r.Format, ErrNewer)
	case err != nil || r.Format < 1 || r.Number != number || string(data[checksumKey]) != digest(data[headerKey]):
		err = damaged(number, fmt.Errorf("the Secret %s/%s%d does not match its checksum", metav1.NamespaceSystem,
			revisionPrefix, number))
	}
	if err != nil {
		return &Revision{Number: number, Outcome: Unreadable, Err: err}
	}
	for name, content := range data {
		if digest(content) == name {
			r.own[name] = content
		}
	}
	return r
}
