package schemas

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/clusterctl/clusterctl/upup/nested"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(strings.ReplaceAll(text, "\t", " ")), &object.Object); err != nil {
		t.Fatal(err)
	}
	return object
}

func at(minor int) Cluster { return Cluster{Minor: func() int { return minor }} }

const safes = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: safes.example.com}
spec:
  group: example.com
  names: {kind: Safe, plural: safes}
  versions:
    - {name: v0, served: false}
    - name: v1
      served: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [code]
              x-kubernetes-validations:
                - {rule: self.code == oldSelf.code + "never"}
                - rule: self.code != 'hunter2'
                  messageExpression: self.code.upperAscii() + ' is weak'
                  fieldPath: .id
                - {rule: "self.code != 'hunter3'", message: the code is too well known}
              properties:
                code: {type: string}
                id: {type: string, format: uuid}
                future: {type: string, x-kubernetes-validations: [{rule: "self.isFromTheFuture()"}]}
                users: {type: object, additionalProperties: {type: object, properties: {uid: {type: integer}}}}
`

func TestFindings(t *testing.T) {
	const safe, webhook = "{apiVersion: example.com/v1, kind: Safe, metadata: {name: a}, spec: %s}", `
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration,
 webhooks: [{rules: [{apiGroups: [%s], resources: [safes]}]}]}`
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {hostPid: true, priority: high}}"
	for name, c := range map[string]struct {
		object, beside string
		sensitive      []nested.Pointer
		standIns       bool
		minor          int
		want           string
	}{
		"a key with dots": {object: fmt.Sprintf(safe, "{code: a, users: {a: {}, a.b: {uid: x, uis: 1}}}"), want: `
spec.users["a.b"].uid: must be of type integer
spec.users["a.b"].uis: unknown field: did you mean "uid"?`},
		"a version that is not served": {object: "{apiVersion: example.com/v0, kind: Safe}", want: `
apiVersion: the CRD does not serve this version: use example.com/v1`},
		"a rule's own message": {object: fmt.Sprintf(safe, "{code: hunter2}"), want: `
spec.id: HUNTER2 is weak`},
		"a message made from a secret": {object: fmt.Sprintf(safe, "{code: hunter2}"),
			sensitive: []nested.Pointer{"/spec/code"}, want: `
spec.id: it breaks a rule of the CRD (the message could show a sensitive value)`},
		"a fixed message about a secret": {object: fmt.Sprintf(safe, "{code: hunter3}"),
			sensitive: []nested.Pointer{"/spec/code"}, want: `
spec: the code is too well known`},
		"a secret in the wrong format": {object: fmt.Sprintf(safe, "{code: a, id: hunter2}"),
			sensitive: []nested.Pointer{"/spec/id"}, want: `
spec.id: must be of type uuid`},
		"secret keys": {object: fmt.Sprintf(safe, "{code: a, users: {hunter2: {uid: x}}}"),
			sensitive: []nested.Pointer{"/spec/users"}, want: `
spec.users: a sensitive value in it does not fit the schema`},
		"stand-ins": {object: fmt.Sprintf(safe, "{code: hunter3, id: x, cod: x, users: 1}"), standIns: true,
			sensitive: []nested.Pointer{"/spec/code", "/spec/id", "/spec/cod"}, want: `
spec.cod: unknown field: did you mean "code"?
spec.users: must be of type object`},
		"a stand-in that breaks a rule": {object: fmt.Sprintf(safe, "{code: hunter3}"), standIns: true,
			sensitive: []nested.Pointer{"/spec/code"}},
		"a webhook may fill it in": {object: fmt.Sprintf(safe, "{}"),
			beside: fmt.Sprintf(webhook, "example.com"), want: `
warning: spec.code: this field is required: add it, unless a mutating webhook or policy in the spec corrects that`},
		"a webhook for others": {object: fmt.Sprintf(safe, "{}"), beside: fmt.Sprintf(webhook, "apps"), want: `
spec.code: this field is required: add it`},
		"a rule that is newer than we are": {object: fmt.Sprintf(safe, "{code: a, future: b}"), want: `
warning: spec.future: a rule of the CRD could not be checked, since it does not compile with the built-in CEL library`},
		"a cluster that we know": {object: pod, minor: builtInMinor(), want: `
spec.hostPid: unknown field: did you mean "hostPID"?
spec.priority: must be a whole number, without quotes`},
		"a newer cluster": {object: pod, minor: builtInMinor() + 1, want: fmt.Sprintf(`
spec.priority: must be a whole number, without quotes
warning: spec.hostPid: unknown field: did you mean "hostPID"? (it may be newer than Kubernetes 1.%d, whose schemas are built in)`,
			builtInMinor())},
	} {
		checker := New([]*unstructured.Unstructured{parse(t, safes), parse(t, c.beside)}, at(max(c.minor, 30)))
		findings, known := checker.Check(t.Context(), Object{parse(t, c.object), c.sensitive, c.standIns})
		var got strings.Builder
		for _, f := range findings {
			got.WriteString("\n" + map[bool]string{true: "warning: "}[f.Warning] + f.Text)
		}
		if diff := cmp.Diff(c.want, got.String()); diff != "" || !known {
			t.Errorf("%s: known: %t (-want +got):\n%s", name, known, diff)
		}
	}
}

func TestABrokenCRDGivesNoSchema(t *testing.T) {
	object := parse(t, "{apiVersion: example.com/v1, kind: Safe, metadata: {name: a}, spec: {code: a}}")
	for _, slip := range [][2]string{
		{"code: {type: string}", "code: {}"}, {"code: {type: string}", "code: text"}, {"served: true", "served: yes!"},
		{"openAPIV3Schema", "openAPIv3Schema"}, {"code: {type: string}", "code: {$ref: a}"},
	} {
		crd := parse(t, strings.Replace(safes, slip[0], slip[1], 1))
		if findings, known := New([]*unstructured.Unstructured{crd}, at(30)).Check(t.Context(),
			Object{Unstructured: object}); known {
			t.Errorf("with %s: %v", slip[1], findings)
		}
	}
}
