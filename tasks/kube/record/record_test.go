package record

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
)

func secretWith(state, generated string) *unstructured.Unstructured {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write([]byte(state))
	_ = packer.Close()
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Secret", "data": map[string]any{
			"state.json.gz": base64.StdEncoding.EncodeToString(packed.Bytes()),
			"generated":     base64.StdEncoding.EncodeToString([]byte(generated)),
		},
	}}
}

// These are in users' clusters. Add to them, but never change them.
const (
	state1 = `{"format":1,"pins":[{"address":"Secret/shop/key","path":"/data/password","rendered":"0123",` +
		`"value":"bGl2ZQ=="}],"owed":"adopt","hooks":"4567","deleteHooks":[{"event":"pre-delete",` +
		`"deletePolicies":["hook-failed"],"object":{"kind":"Job"}}],"objects":"GVC1Y04=","retained":true}`
	generated1 = `{"format":1,"key":"a2V5","values":[{"call":"uuidv4 0123456789abcdef","slot":"a.yaml",` +
		`"homes":["Secret/shop/key .data.tls.crt","Pod/shop/web .spec.hostname"],"result":"text"}]}`
	state2 = `{"format":2,"release":{"namespace":"shop","name":"web"},"state":{"revision":2,"objects":"01",` +
		`"fields":{"Secret/shop/key /data/a b":"23"},"renewed":{"a.yaml now 1":"x"}},"highest":3,"owed":"upgrade"}`
	generated2 = `{"format":2,"key":"a2V5","values":[{"call":"lookup data","result":"eA==",` +
		`"fields":["Secret/shop/key /data/a b"],"lost":true}]}`
)

func TestFormat1IsMigrated(t *testing.T) {
	want := Record{
		Format: 1, Adopting: true, Hooks: "4567", Objects: inventory.Addresses{}, Retained: true,
		DeleteHooks: []Hook{{"pre-delete", []string{"hook-failed"}, json.RawMessage(`{"kind":"Job"}`)}},
		Release: Release{
			Sensitive: true,
			Pins:      []Pin{{"Secret/shop/key", "/data/password", "0123", json.RawMessage(`"bGl2ZQ=="`), ""}},
			Generated: Generated{Format: 1, Key: []byte("key"), Values: []Value{{
				Call: "uuidv4 0123456789abcdef", Slot: "a.yaml", Result: json.RawMessage(`"text"`),
				Fields: []Field{{"Secret/shop/key", "/data/tls.crt"}},
			}}},
		},
	}
	want.Objects.Add("Secret/shop/key")
	if got := Decode(secretWith(state1, generated1)); got.Err != nil || cmp.Diff(want, got.Record) != "" {
		t.Errorf("%v\n%s", got.Err, cmp.Diff(want, got.Record))
	}
}

func TestFormat2IsWrittenAsItIsRead(t *testing.T) {
	read := Decode(secretWith(state2, generated2))
	state, generated := Decode(Encode(read.Record, "prod", "name").Object).json()
	if read.Err != nil || string(state) != state2 || string(generated) != generated2 ||
		read.State.Fields[Field{"Secret/shop/key", "/data/a b"}] != "23" {
		t.Errorf("%v\n%s\n%s", read.Err, state, generated)
	}
}

func TestRecordsThatCannotBeUsed(t *testing.T) {
	for _, test := range []struct{ state, generated, want string }{
		{`{"format":3,"owed":{}}`, "{}", "from a newer clusterctl"},
		{`{"format":2}`, `{"format":3}`, "from a newer clusterctl"},
		{`{}`, "{}", "is damaged"},
		{`{"format":1`, "{}", "is damaged"},
		{`{"format":1}`, `{"format":1,"val`, "is damaged"},
		{`{"format":1}`, "", "is damaged"},
	} {
		if err := Decode(secretWith(test.state, test.generated)).Err; !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}
