package kube_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"
)

// webhook registers an admission webhook for the scenario's namespace. An answer of "" is a broken backend.
func (c *cluster) webhook(kind, resource string, answer func(object string) string) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review struct {
			Request struct {
				UID    string
				Object json.RawMessage
			}
		}
		_ = json.NewDecoder(r.Body).Decode(&review)
		fields := answer(string(review.Request.Object))
		if fields == "" {
			http.Error(w, "starting", http.StatusBadGateway)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":%q,%s}}`,
			review.Request.UID, fields)
	}))
	c.Cleanup(server.Close)
	bundle := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	c.kubectl("create -f -", fmt.Sprintf(
		`{apiVersion: admissionregistration.k8s.io/v1, kind: %sWebhookConfiguration, metadata: {name: $NS}, webhooks: [{
	  name: test.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s},
	  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
	  rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [%s]}]}]}`,
		kind, server.URL, base64.StdEncoding.EncodeToString(bundle), resource))
}

// until waits for the API server to load a configuration, which it does in the background.
func (c *cluster) until(part string, look func() string) string {
	c.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		got := look()
		if strings.Contains(got, part) {
			return got
		}
		if time.Now().After(deadline) {
			c.Fatalf("never saw %q in:\n%s", part, got)
		}
	}
}

var faultScenarios = []scenario{
	{"mistakes", func(c *cluster) {
		c.has(c.preview(c.tasks(edit(configMap, "$NS", "typo"), edit(service, "Service", "Servise"),
			edit(deployment, "apps/v1", "apps/v2"), edit(job, "Never", "Sometimes"))),
			`guard[] the namespace "typo" does not exist`,
			"guard[] the cluster does not serve this kind (Servise in v1)",
			"use apiVersion apps/v1", "guard[] the server rejects it", "Sometimes")

		// What neither a dry run nor a schema could check fails at once, without retries.
		home := `{apiVersion: v1, kind: Namespace, metadata: {name: $NS-2}}`
		c.has(c.execute(c.plan(c.tasks(home, edit(job, "$NS", "$NS-2", "Never", "Sometimes")))), "failed Job",
			"Sometimes", "!timed out")
	}},
	{"mutating-webhook", func(c *cluster) {
		patch := base64.StdEncoding.EncodeToString(
			[]byte(`[{"op":"add","path":"/data/a","value":"mutated"},{"op":"add","path":"/data/z","value":"added"}]`))
		c.webhook("Mutating", "configmaps", func(string) string {
			return `"allowed":true,"patchType":"JSONPatch","patch":"` + patch + `"`
		})
		c.until("mutated", func() string { return c.kubectl("create --dry-run=server -o yaml -f -", configMap) })
		c.apply(c.tasks(configMap))
		c.same(c.apply(c.tasks(edit(configMap, `"2"`, `"3"`))), "update ConfigMap/settings (the spec changed)",
			"  data.b: 2 -> 3")
	}},
	{"stamping-webhook", func(c *cluster) {
		var writes atomic.Int32
		c.webhook("Mutating", "configmaps", func(string) string {
			patch := fmt.Appendf(nil,
				`[{"op":"add","path":"/data/a","value":"mutated"},{"op":"add","path":"/metadata/annotations/at","value":"%d"}]`, writes.Add(1))
			return `"allowed":true,"patchType":"JSONPatch","patch":"` + base64.StdEncoding.EncodeToString(patch) + `"`
		})
		annotated := edit(configMap, "name: settings,", "name: settings, annotations: {a: b},")
		c.until("mutated", func() string { return c.kubectl("create --dry-run=server -o yaml -f -", annotated) })
		c.apply(c.tasks(annotated))

		c.kubectl("create role reader --verb get,list --resource configmaps")
		c.kubectl("create rolebinding reader --role reader --user reader")
		c.kubectl("-n kube-system create role reader --verb get --resource configmaps")
		c.kubectl("-n kube-system create rolebinding reader --role reader --user reader")
		c.user = "reader"
		c.until("configmaps", func() string { return c.kubectl("-n kube-system auth can-i --list --as reader") })
		c.same(c.preview(c.tasks(annotated)))
		c.kubectl(`patch configmap settings -p {"data":{"b":"edited"}}`)
		c.has(c.preview(c.tasks(annotated)), "data.b: edited -> 2 kubectl-patch", "unverified", "!data.a")
	}},
	{"changed-policy", func(c *cluster) {
		policy := `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS}, spec: {
		  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE],
		      resources: [configmaps]}],
		    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}},
		  validations: [{expression: 'object.data.a == "1"'}]}}`
		binding := `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NS},
		  spec: {policyName: $NS, validationActions: [Deny]}}`
		c.apply(c.tasks(policy, binding, configMap))
		c.until("guard[] the server rejects it", func() string {
			return c.preview(c.tasks(policy, binding, edit(configMap, `"1"`, `"5"`)))
		})
		c.has(c.apply(c.tasks(edit(policy, `"1"`, `"5"`), binding, edit(configMap, `"1"`, `"5"`))),
			"this plan changes that")
		c.has(c.apply(c.tasks(configMap)), "this plan changes that", "delete ValidatingAdmissionPolicyBinding")
	}},
	{"stored-version", func(c *cluster) {
		c.apply(c.tasks(crd))
		c.has(c.preview(c.tasks(edit(crd, "name: v1", "name: v3"))), "status.storedVersions", "!delete the object")
	}},
	{"slow-webhook", func(c *cluster) {
		var failures atomic.Int32
		failures.Store(1 << 20)
		c.webhook("Validating", "configmaps", func(string) string {
			if failures.Add(-1) >= 0 {
				return ""
			}
			return `"allowed":true`
		})
		c.until("unverified: an admission webhook is not answering", func() string {
			return c.preview(c.tasks(configMap))
		})
		failures.Store(4)
		c.apply(c.tasks(configMap))
	}},
	{"echoed-secret", func(c *cluster) {
		secret := `{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $NS}, stringData: {key: marker-value}}`
		c.has(c.preview(c.tasks(edit(secret, "marker-value", "{marker: 123456}"))), "guard[] the server rejects it",
			"!marker", "!123456")
		c.webhook("Validating", "secrets", func(object string) string {
			message, _ := json.Marshal("no marker-value in " + object)
			return `"allowed":false,"status":{"message":` + string(message) + `}`
		})
		c.has(c.until("denied the request", func() string {
			return c.preview(c.tasks(secret))
		}), "(sensitive)", "!marker", "!bWFya2Vy")
	}},
	{"dead-api", func(c *cluster) {
		c.kubectl("create -f -",
			`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.$NS.example.com}, spec: {
		  group: $NS.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: $NS, name: none}}}`)
		defer c.kubectl("delete apiservice v1.dead-api.example.com")
		tasks := c.tasks(widget, configMap+" # addon other")
		c.until("does not answer", func() string { return c.preview(tasks) })
		c.has(c.execute(c.plan(tasks)), "failed Widget", "!ConfigMap")
		c.apply(c.tasks(configMap))
	}},
	{"pod-reasons", func(c *cluster) {
		c.timeout = 2 * time.Second
		c.kubectl("create serviceaccount web")
		c.kubectl("create -f -",
			`{apiVersion: v1, kind: Pod, spec: {serviceAccountName: web, containers: [{name: web, image: web}]},
		  metadata: {name: web-1, labels: {app: web}, annotations: {sandbox.clusterctl.dev/hold: x}}}`)
		held := edit(deployment, "name: web,", "name: web, annotations: {sandbox.clusterctl.dev/hold: x},")
		container := `{"conditions":null,"containerStatuses":[{"name":"web","image":"web","imageID":"","ready":false,"restartCount":0,%s}]}`
		for i, trouble := range [][2]string{
			{`{"conditions":[{"type":"PodScheduled","status":"False","reason":"Unschedulable","message":"no-room"}]}`,
				"pod web-1: Unschedulable: no-room"},
			{fmt.Sprintf(container, `"state":{"waiting":{"reason":"ImagePullBackOff","message":"no-image"}}`),
				"container web: ImagePullBackOff: no-image"},
			{
				fmt.Sprintf(container,
					`"state":{"waiting":{"reason":"CrashLoopBackOff"}},"lastState":{"terminated":{"exitCode":1,"message":"noise\nbad-config\n"}}`),
				"CrashLoopBackOff: exited with status 1: bad-config",
			},
		} {
			c.kubectl(`patch pod web-1 --subresource status --type merge -p {"status":` + trouble[0] + "}")
			c.has(c.execute(c.plan(c.tasks(edit(held, "web:1", fmt.Sprint("web:", i))))), "timed out", trouble[1])
		}
	}},
}
