package kube_test

import (
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

var hotfixScenarios = []scenario{
	{"kubectl-in-all-its-forms", func(c *cluster) {
		c.verbose = true
		c.apply(c.tasks(deployment))
		original := c.get("deployment/web", "{.spec}{.metadata.labels}")
		for _, form := range []struct{ command, old, fixed, next string }{
			{"set image deployment/web web=web:2", "web:1", "web:2", "web:3"},
			{"scale deployment/web --replicas 5", "replicas: 3", "replicas: 5", "replicas: 4"},
			{"set env deployment/web C=c", "value: b}", "value: b}, {name: C, value: c}", "value: b}"},
			{"set resources deployment/web --limits cpu=2", "{requests", "{limits: {cpu: 2}, requests", "{requests"},
			{"set serviceaccount deployment/web other", "Name: web", "Name: other", "Name: third"},
			{"label deployment/web team=a", "{name: web,", "{labels: {team: a}, name: web,", "{name: web,"},
			{"annotate deployment/web team=a", "{name: web,", "{annotations: {team: a}, name: web,", "{name: web,"},
			{"rollout pause deployment/web", "replicas: 3", "replicas: 3\n  paused: true", "replicas: 3"},
			{"apply -f -", "web:1", "web:2", "web:3"},
			{"apply --server-side --force-conflicts -f -", "web:1", "web:2", "web:3"},
		} {
			fixed := edit(deployment, form.old, form.fixed)
			c.kubectl(form.command, fixed)
			c.has(c.apply(c.tasks(fixed)), "takes over these fields from kubectl", "!guard", "!restarts")
			c.has(c.apply(c.tasks(edit(deployment, form.old, form.next))), "update Deployment", "!guard")
			c.apply(c.tasks(deployment))
			c.same(c.get("deployment/web", "{.spec}{.metadata.labels}"), original)
		}
	}},
	{"controllers-keep-their-share", func(c *cluster) {
		caughtUp := edit(configMap, `b: "2"`, `b: "2", c: "3"`)
		for _, write := range []string{`patch configmap settings -p {"data":{"c":"3"}}`, "apply --server-side -f -"} {
			c.apply(c.tasks(configMap))
			c.kubectl(write+" --field-manager operator",
				`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {c: "3"}}`)
			c.same(c.apply(c.tasks(caughtUp)))
			c.has(c.preview(c.tasks(edit(caughtUp, `"3"`, `"4"`))),
				"guard[force-conflicts] it would overwrite fields that were set by operator")
			c.apply(c.tasks(edit(configMap, `"1"`, `"9"`)))
			c.same(c.get("configmap/settings", "{.data}"), `{"a":"9","b":"2","c":"3"}`)
			c.kubectl("delete configmap settings")
		}
	}},
	{"secret-hotfix", func(c *cluster) {
		c.verbose = true
		secret := `{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $NS}, stringData: {a: marker-1}}`
		c.apply(c.tasks(secret))
		c.kubectl(`patch secret s -p {"stringData":{"a":"marker-2","b":"marker-3"}}`)
		c.has(c.apply(c.tasks(edit(secret, "marker-1", "marker-2, b: marker-3"))),
			"takes over these fields from kubectl-patch",
			"data.a, data.b", "!guard", "!marker", "!bWFya2")
		c.has(c.apply(c.tasks(secret)), "data.b", "!guard")
		c.same(c.get("secret/s", "{.data}"), `{"a":"bWFya2VyLTE="}`)
	}},
	{"what-the-server-assigned-is-not-stale", func(c *cluster) {
		patch := base64.StdEncoding.EncodeToString(
			[]byte(`[{"op":"add","path":"/spec/template/spec/priorityClassName","value":"injected"}]`))
		c.webhook("Mutating", "deployments", func(object string) string {
			if strings.Contains(object, `"uid"`) { // only at creation
				return `"allowed":true`
			}
			return `"allowed":true,"patchType":"JSONPatch","patch":"` + patch + `"`
		})
		c.until("injected", func() string { return c.kubectl("create --dry-run=server -o yaml -f -", deployment) })
		const storage = `accessModes: [ReadWriteOnce], `
		documents := []string{
			deployment, job, crd, widget,
			edit(service, "{selector", "{type: LoadBalancer, externalTrafficPolicy: Local, selector"),
			edit(service, "name: web,", "name: headless,", "{selector", "{clusterIP: None, selector"),
			`{apiVersion: v1, kind: Namespace, metadata: {name: $NS-2}}`,
			`{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: c}]}}`,
			`{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS}, spec: {` + storage +
				`capacity: {storage: 1Gi}, hostPath: {path: /x}}}`,
			`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: p}, spec: {` + storage +
				`resources: {requests: {storage: 1Gi}}}}`,
			`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: x}`,
			`{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: $NS}, value: 1}`,
		}
		c.apply(c.tasks(documents...))
		tasks := c.tasks(documents...)
		for _, task := range tasks {
			task.(*kube.Manifest).Object.SetLabels(map[string]string{"a": "b"})
		}
		for _, step := range c.plan(tasks).Steps() {
			if len(step.Fields) != 1 || step.Fields[0].Path != "metadata.labels.a" || step.Action != upup.Update ||
				len(step.Guards) > 0 {
				c.Errorf("%s %s: %v %v %v", step.Action, step.Address, step.Fields, step.Guards, step.Err)
			}
		}
		c.apply(tasks)
	}},
	{"made-up-values", func(c *cluster) {
		c.apply(c.tasks(service))
		for _, field := range c.plan(c.tasks(edit(service, "{selector", "{type: NodePort, selector"))).
			Steps()[0].Fields {
			if strings.HasSuffix(field.Path, "nodePort") != (field.After.Kind == upup.Unknown) {
				c.Errorf("%+v", field)
			}
		}
		c.has(c.apply(c.tasks(edit(service, "{selector", "{type: NodePort, selector"))), "nodePort:  -> the API server")
	}},
	{"every-character", func(c *cluster) {
		const text = "\x01\x1b\x7f\u0085\u00a0\u2028\ufeff\U0001f600 \r\n\t\\"
		quoted, _ := json.Marshal(text)
		c.apply(c.tasks(edit(configMap, `"1"`, `"\x01\e\x7f\u0085\u00a0\u2028\ufeff\U0001f600 \r\n\t\\"`)))
		c.has(c.get("configmap/settings", "{.data}"), string(quoted))
	}},
	{"crd-drops-a-version", func(c *cluster) {
		c.apply(c.tasks(edit(crd, "storage: true", "storage: false", "storage: false", "storage: true"), widget))
		onlyV2 := edit(crd, "name: v1", "name: v2", "- {name: v2, served: true, storage: false, schema: *schema}", "")
		c.apply(c.tasks(onlyV2, edit(widget, "/v1", "/v2", "size: 1", "size: 2")))
		c.apply(c.tasks(onlyV2, edit(widget, "/v1", "/v2", "size: 1", "size: 3")))
		c.same(c.get("widgets.crd-drops-a-version.example.com/w", "{.spec.size}"), "3")
	}},
}
