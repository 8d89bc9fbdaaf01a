package kubeapi

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clusterctl/clusterctl/upup"
)

// No supported server can be made to say what IsDryRunUnsupported looks for, so it is only tested not to hold.
func predicatesOf(err error) []string {
	var holding []string
	for name, holds := range map[string]func(error) bool{
		"allocated": IsAlreadyAllocated, "conflict": IsFieldConflict, "denied": IsDenied, "gone": IsGone,
		"malformed": IsMalformed, "missing": IsMissingReference, "no dry run": IsDryRunUnsupported,
		"range": IsOutOfServiceRange, "stored": IsStoredVersionDropped, "terminating": IsNamespaceTerminating,
		"transient": IsTransient, "uid": IsOtherUID, "unconvertible": IsUnconvertible,
		"unprepared":   IsNamespaceUnprepared,
		"webhook down": IsWebhookDown,
	} {
		if holds(err) {
			holding = append(holding, name)
		}
	}
	slices.Sort(holding)
	return holding
}

// is checks that exactly the named predicates hold.
func (c *cluster) is(err error, want ...string) {
	c.Helper()
	if got := predicatesOf(err); !IsAnswer(err) || !slices.Equal(got, want) {
		c.Errorf("%v\nis %q, want %q", err, got, want)
	}
}

// rejection waits until applying a manifest fails.
func (c *cluster) rejection(manifest string) (err error) {
	c.Helper()
	c.eventually(func() error {
		if _, err = c.apply(c.reader, manifest); err == nil {
			return errors.New("accepted: " + manifest)
		}
		return nil
	})
	return err
}

func pod(spec string) string {
	return `{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a,
	  resources: {requests: {cpu: 1}, limits: {cpu: 4}}}], ` + spec + `}}`
}

const quota = `{apiVersion: v1, kind: ResourceQuota, metadata: {name: $NS}}`

// quota makes one, with the status that its controller would give it.
func (c *cluster) quota(status string) {
	in, _ := c.parse(quota)
	request := c.writer.request(http.MethodPatch, in, c.namespace, c.must(quota).GetName()).SubResource("status")
	_, err := c.writer.write(c.Context(), request, string(types.MergePatchType),
		json.RawMessage(`{"status": `+status+`}`))
	c.check(err)
}

func testWording(c *cluster) {
	service := func(name, spec string) string {
		return `{apiVersion: v1, kind: Service, metadata: {name: ` + name + `}, spec: {type: NodePort, ` + spec + `}}`
	}
	const otherUID = "uid: 00000000-0000-0000-0000-000000000000"
	c.is(c.rejection(pod("")), "missing", "unprepared")
	c.must(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}`)
	c.must(configMap("a", ""))
	c.must(service("a", "ports: [{port: 80, nodePort: 30001}]"))
	c.quota(`{"hard": {"secrets": 1}}`)
	_, err := c.writer.Delete(c.Context(), Namespaces(),
		c.must(`{apiVersion: v1, kind: Namespace, metadata: {name: $NS-2}}`))
	c.check(err)
	for manifest, want := range map[string][]string{
		configMap("a", "typo: 1"):        {"malformed"},
		configMap("a", "labels: {a: 1}"): {"malformed"},
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, binaryData: {x: "%"}}`: {"malformed"},
		configMap("a", otherUID):                                  {"uid"},
		configMap("absent", otherUID):                             {"gone"},
		configMap("a", `resourceVersion: "1"`):                    nil,
		configMap("a", "namespace: $NS-2"):                        {"terminating"},
		pod("priorityClassName: absent"):                          {"missing"},
		pod("runtimeClassName: absent"):                           {"missing"},
		`{apiVersion: v1, kind: Secret, metadata: {name: a}}`:     {"unprepared"},
		service("b", "ports: [{port: 80, nodePort: 30001}]"):      {"allocated"},
		service("b", "ports: [{port: 80}], clusterIP: 192.0.2.1"): {"range"},
	} {
		c.is(c.rejection(manifest), want...)
	}

	_, err = c.apply(c.writer, service("b", "ports: [{port: 80, nodePort: 1}]")) // a dry run lets it pass
	c.is(err, "range")
	in, object := c.parse(configMap("b", "typo: 1"))
	_, err = c.reader.Create(c.Context(), in, object)
	c.is(err, "malformed")
	in, object = c.parse(configMap("a", otherUID))
	_, err = c.reader.Update(c.Context(), in, object)
	c.is(err, "gone")

	const manager = `a "quoted" name`
	_, other := clients(c.T, c.config, manager)
	_, err = c.apply(other, configMap("a", "labels: {a: b}"))
	c.check(err)
	err = c.rejection(configMap("a", "labels: {a: c}"))
	if c.is(err, "conflict"); !slices.Equal(ConflictingManagers(err), []string{manager}) {
		c.Errorf("%v names %q", err, ConflictingManagers(err))
	}

	user := c.as(`{apiGroups: [rbac.authorization.k8s.io], resources: [roles], verbs: [create, patch]}`)
	const role = `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: a}, rules: [%s]}`
	c.eventually(func() error { _, err := c.apply(user, fmt.Sprintf(role, "")); return err })
	for _, manifest := range []string{
		configMap("a", ""), fmt.Sprintf(role, `{apiGroups: [""], resources: [pods], verbs: [get]}`),
	} {
		_, err = c.apply(user, manifest)
		if c.is(err, "denied"); !errors.Is(Explain(err), upup.ErrDenied) {
			c.Errorf("%v is not marked for the engine", err)
		}
	}
}

func testVersionWording(c *cluster) {
	const old, wider = "properties: {a: {type: string}}", "properties: {a: {type: string}, b: {type: string}}"
	thing := func(name, version, spec string) string {
		return `{apiVersion: $NS.example.com/` + version + `, kind: Thing, metadata: {name: ` + name +
			`}, spec: {` + spec + `}}`
	}
	_, err := c.define(version("v1", true, old))
	c.check(err)
	c.must(thing("ours", "v1", "a: a"))
	_, other := clients(c.T, c.config, "other")
	_, err = c.apply(other, thing("theirs", "v1", "a: a"))
	c.check(err)
	_, err = c.define(version("v2", true, wider))
	c.is(err, "stored")

	_, err = c.define(version("v1", false, old), version("v2", true, wider), version("v3", false, wider))
	c.check(err)
	c.eventually(func() error { _, err := c.apply(c.writer, thing("newest", "v3", "a: a")); return err })
	c.is(c.rejection(thing("ours", "v2", "a: a, b: b")), "unconvertible")
	c.is(c.rejection(thing("ours", "v2", "a: a, typo: b")), "malformed")
	if _, err := c.apply(c.reader, thing("theirs", "v2", "a: a, b: b")); err != nil {
		c.is(err, "unconvertible")
	}

	_, err = c.define(version("v1", false, old), version("v2", true, wider))
	c.check(err)
	c.is(c.rejection(thing("newest", "v2", "a: b")), "unconvertible")
}

// rejects checks that a manifest is rejected by a new policy, and by none that is only like it.
func (c *cluster) rejects(manifest string, policies ...string) {
	c.Helper()
	var live []*unstructured.Unstructured
	for _, policy := range policies {
		live = append(live, c.must(policy))
	}
	c.eventually(func() error {
		_, err := c.apply(c.reader, manifest)
		for _, policy := range live {
			if !IsPolicy(KindOf(policy)) || !IsRejectionBy(err, policy) || IsDenied(err) {
				return errors.Join(fmt.Errorf("not a rejection by %s", AddressOf(policy)), err)
			}
		}
		for _, like := range []string{`{apiVersion: v1, kind: ResourceQuota, metadata: {name: polic}}`,
			configMap("$NS", "")} {
			if _, policy := c.parse(like); IsRejectionBy(err, policy) {
				c.Errorf("%v is taken for a rejection by %s", err, like)
			}
		}
		return nil
	})
}

func testPolicyWording(c *cluster) {
	c.must(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}`)
	c.rejects(pod("hostPID: true"),
		`{apiVersion: v1, kind: Namespace, metadata: {name: $NS, labels: `+
			`{pod-security.kubernetes.io/enforce: baseline}}}`)
	for _, limit := range []string{"max: {cpu: 2}", "maxLimitRequestRatio: {cpu: 2}"} {
		c.rejects(pod(""), `{apiVersion: v1, kind: LimitRange, metadata: {name: a}, spec: {limits: [{type: Container, `+
			limit+`}]}}`)
	}
	c.quota(`{"hard": {"secrets": 0, "requests.memory": 1}, "used": {"secrets": 0, "requests.memory": 0}}`)
	c.rejects(`{apiVersion: v1, kind: Secret, metadata: {name: a}}`, quota)
	c.must(`{apiVersion: v1, kind: LimitRange, metadata: {name: a}, spec: {limits: []}}`)
	c.rejects(pod(""), quota)
	c.rejects(configMap("a", ""),
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS}, spec: {validations: [{expression: "false"}],
		  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE],
		      resources: [configmaps]}],
		    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}}}}`,
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: `+
			`$NS}, spec: {policyName: $NS, validationActions: [Deny]}}`)
}

func testWebhookWording(c *cluster) {
	backend := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Request struct{ UID, Name string } }
		if _ = json.NewDecoder(r.Body).Decode(&review); review.Request.Name != "refused" {
			http.Error(w, "starting", http.StatusBadGateway)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
		  "response": {"uid": %q, "allowed": false, "status": {"code": 403, "message": "user \"a\" cannot do that"}}}`,
			review.Request.UID)
	}))
	defer backend.Close()
	bundle := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: backend.Certificate().Raw})
	client := fmt.Sprintf("clientConfig: {url: %q, caBundle: %s}", backend.URL,
		base64.StdEncoding.EncodeToString(bundle))
	c.rejects(configMap("refused", ""),
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS}, webhooks: [{
	  name: test.example.com, sideEffects: None, admissionReviewVersions: [v1], `+client+
			`, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
	  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}]}`)
	c.is(c.rejection(configMap("a", "")), "webhook down")

	c.must(
		`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.$NS.example.com}, spec: {
	  group: $NS.example.com, scope: Namespaced, names: {kind: Thing, plural: things}, versions: [` + version("v1",
			true, "") + `, ` + version("v2", false, "") + `],
	  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], ` + client + `}}}}`)
	c.is(c.rejection(`{apiVersion: $NS.example.com/v2, kind: Thing, metadata: {name: a}}`), "webhook down")
}
