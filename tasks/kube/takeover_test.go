package kube_test

import (
	"github.com/clusterctl/clusterctl/upup"
)

const (
	podFields = "{.spec.template}"
)

var takeoverScenarios = []scenario{
	{"adopt-identical", func(c *cluster) {
		c.kubectl("apply -f -", deployment, service, job)
		c.kubectl("rollout restart deployment/web")
		template, before := c.get("deployment/web",
			podFields), c.kubectl("get deployment,service,job -o jsonpath={..metadata.uid}{..clusterIP}")
		tasks := c.tasks(deployment, service, job)
		if !c.plan(tasks).Refused() {
			c.Error("adoption needs no consent")
		}
		c.same(c.apply(tasks, upup.Adopt),
			"update Deployment.apps/web (new in the spec)",
			"  guard[adopt] it already exists, and clusterctl does not own it",
			"update Service/web (new in the spec)", "  guard[adopt] it already exists, and clusterctl does not own it",
			"update Job.batch/once (new in the spec)",
			"  guard[adopt] it already exists, and clusterctl does not own it")
		c.same(c.get("deployment/web", podFields), template)
		c.same(c.kubectl("get deployment,service,job -o jsonpath={..metadata.uid}{..clusterIP}"), before)
		c.has(c.kubectl("get deployment,service,job -o yaml --show-managed-fields"), "!last-applied",
			"!client-side-apply")
	}},
	{"adopt-different", func(c *cluster) {
		old := edit(deployment, "serviceAccountName: web",
			"serviceAccountName: web\n      priorityClassName: system-cluster-critical",
			"value: b}", "value: b}, {name: OLD, value: x}", "web:1", "web:0")
		wanted := edit(deployment, "replicas: 3", "")
		for _, install := range []string{"apply -f -", "create --field-manager kubeadm -f -",
			"apply --server-side --field-manager kops -f -", "create --field-manager script -f -"} {
			c.kubectl(install, old)
			c.kubectl("annotate deployment web --field-manager operator theirs=x")
			c.same(c.apply(c.tasks(wanted), upup.Adopt),
				"update Deployment.apps/web (new in the spec)",
				`  spec.template.spec.containers[web].env[OLD]: {"name":"OLD","value":"x"} ->`,
				"  spec.template.spec.containers[web].image: web:0 -> web:1",
				"  spec.template.spec.priorityClassName: system-cluster-critical ->",
				"  guard[adopt] it already exists, and clusterctl does not own it")
			c.same(c.get("deployment/web",
				"{.spec.replicas}{.metadata.annotations.theirs}{..priorityClassName}{..env[*].name}"), "3xA B")
			c.has(c.apply(c.tasks(edit(wanted, "web:1", "web:2", ", {name: B, value: b}", ""))), "env[B]", "!guard")
			c.kubectl("delete deployment web")
			c.kubectl("-n kube-system delete configmap clusterctl-inventory")
		}
	}},
	{"adopt-unappliable", func(c *cluster) {
		twice := edit(deployment, "name: B", "name: A")
		c.kubectl("create -f -", twice)
		c.has(c.preview(c.tasks(twice)), "guard[] the server rejects it", "duplicate entries")
	}},
	{"never-adopted", func(c *cluster) {
		c.apply(c.tasks(configMap))
		c.kubectl("-n kube-system delete configmap clusterctl-inventory")
		child := edit(configMap, "name: settings",
			"name: child, ownerReferences: [{apiVersion: v1, kind: Pod, name: p, uid: u, controller: true}]")
		c.kubectl("create -f -", child)
		c.owner = "other.example.com"
		c.has(c.preview(c.tasks(configMap, edit(configMap, "settings", "child"))),
			`guard[] it belongs to the cluster "never-adopted.example.com"`, "guard[] it is controlled by Pod p")
	}},
	{"races", func(c *cluster) {
		plan := c.plan(c.tasks(configMap))
		c.kubectl("create configmap settings --from-literal theirs=x")
		c.has(c.execute(plan), "someone else created it")

		c.apply(c.tasks(configMap), upup.Adopt)
		plan = c.plan(c.tasks(edit(configMap, `"1"`, `"9"`)))
		c.kubectl("delete configmap settings")
		c.kubectl("create configmap settings --from-literal theirs=x")
		c.has(c.execute(plan), "changed after the plan was made")
		c.same(c.get("configmap/settings", "{.data}"), `{"theirs":"x"}`)
	}},
	{"restored", func(c *cluster) {
		for _, lose := range []func(){
			func() {
				c.kubectl("replace --force --field-manager velero -f -", c.kubectl("get deployment/web -o yaml"))
			},
			func() { c.kubectl(`patch deployment web --type merge -p {"metadata":{"managedFields":[{}]}}`) },
		} {
			c.apply(c.tasks(deployment))
			lose()
			c.same(c.preview(c.tasks(deployment)))
			c.same(c.apply(c.tasks(edit(deployment, "web:1", "web:2", ", {name: B, value: b}", ""))),
				"update Deployment.apps/web (the spec changed)",
				`  spec.template.spec.containers[web].env[B]: {"name":"B","value":"b"} ->`,
				"  spec.template.spec.containers[web].image: web:1 -> web:2")
		}
		c.apply(c.tasks(deployment))
		c.kubectl("replace --force -f -", edit(c.kubectl("get deployment/web -o yaml"), "web:1", "web:7"))
		c.has(c.apply(c.tasks(deployment), upup.ForceConflicts), "image: web:7 -> web:1 kubectl",
			"guard[force-conflicts]")
	}},
	{"stored-format", func(c *cluster) {
		c.apply(c.tasks(configMap))
		c.same(c.get("configmap/settings",
			`{.metadata.labels}{"\n"}{.metadata.annotations}{"\n"}{.metadata.managedFields[*].manager}`),
			`{"clusterctl.dev/owner":"fb4053f691db127f0d67b1a195dfce54"}`,
			`{"clusterctl.dev/addon":"app","clusterctl.dev/address":"ConfigMap/stored-format/settings",`+
				`"clusterctl.dev/digest":"e7153ae9327e66d04f6715d4fabc1734","clusterctl.dev/format":"1","clusterctl.dev/owner-id":"stored-format.example.com"}`,
			"clusterctl/stored-format.example.com")
		c.same(c.kubectl(`-n kube-system get configmap clusterctl-inventory -o jsonpath={.data.inventory\.json}`),
			`{"version":1,"owner":"stored-format.example.com",`+
				`"kinds":{"ConfigMap":{"version":"v1","namespaces":["stored-format"]}},`+
				`"traces":"fE4jw7U=","addons":"knBkBDOg4uCKJw=="}`)

		c.kubectl("annotate configmap settings --overwrite clusterctl.dev/format=3")
		c.has(c.preview(c.tasks(configMap)), "guard[] its ownership marks have format 3")
		c.has(c.preview(nil), "guard[] its ownership marks have format 3")
		c.kubectl(`-n kube-system patch configmap clusterctl-inventory -p ` +
			`{"data":{"inventory.json":"{\"version\":2,\"kinds\":[]}"}}`)
		c.has(c.preview(nil), "has format 2, from a newer clusterctl")
	}},
}
