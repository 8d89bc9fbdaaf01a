package kube_test

import (
	"time"

	"github.com/clusterctl/clusterctl/upup"
)

var pruneScenarios = []scenario{
	{"last-of-its-kind", func(c *cluster) {
		home := `{apiVersion: v1, kind: Namespace, metadata: {name: $NS-2}}`
		secret := `{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $NS-2}}`
		c.has(c.apply(c.tasks(home, crd, widget, secret, edit(configMap, "$NS", "$NS-2"), configMap)),
			"create Widget.last-of-its-kind.example.com/w", "unverified: its kind is created",
			"unverified: its namespace is created")

		// A controller's child carries copies of our marks.
		c.kubectl("create -f -", edit(c.kubectl("get configmap settings -o yaml"), "name: settings", "name: child"))
		c.has(c.preview(c.tasks(widget, secret)), "kept Namespace/last-of-its-kind-2: Secret/",
			"example.com: Widget.", "still needs it")
		c.same(c.apply(c.tasks(configMap)),
			"delete Widget.last-of-its-kind.example.com/w (no longer in the spec)",
			"delete ConfigMap/last-of-its-kind-2/settings (no longer in the spec)",
			"delete Secret/last-of-its-kind-2/s (no longer in the spec)",
			"kept CustomResourceDefinition.apiextensions.k8s.io/widgets.last-of-its-kind.example.com: deleting a "+
				"CRD deletes all objects of its kind, including those that clusterctl does not own",
			"kept Namespace/last-of-its-kind-2: deleting a namespace deletes everything in it, including objects "+
				"that clusterctl does not own")

		c.teardown = true
		c.has(c.apply(nil), "delete ConfigMap/settings", "kept Namespace")
		c.has(c.kubectl("-n kube-system get configmaps"), "!clusterctl")
		c.has(c.apply(nil, upup.AllowDestructive), "delete Namespace/last-of-its-kind-2",
			"delete CustomResourceDefinition")
		c.same(c.kubectl("get configmaps -o name"), "configmap/child")
	}},
	{"moves", func(c *cluster) {
		c.apply(c.tasks(crd, widget, configMap))
		uids := c.kubectl("get widgets.moves.example.com,configmaps -o jsonpath={..uid}")
		c.same(c.apply(c.tasks(crd, edit(widget, "/v1", "/v2"), configMap+" # addon other")),
			"update Widget.moves.example.com/w (the spec changed)",
			"  apiVersion: moves.example.com/v1 -> moves.example.com/v2",
			"update ConfigMap/settings (the spec changed)", "  addon: app -> other")
		c.same(c.kubectl("get widgets.moves.example.com,configmaps -o jsonpath={..uid}"), uids)

		// A new version and a new field arrive with their first use.
		c.has(c.apply(c.tasks(edit(crd, "v2", "v3", "{size:", "{colour: {type: string}, size:"),
			edit(widget, "/v1", "/v3", "size: 1", "colour: red"))),
			"spec.colour:  -> red", "spec.size: 1 ->", "unverified: its kind is changed")
	}},
	{"making-room", func(c *cluster) {
		fixed := edit(service, "{selector", "{type: NodePort, clusterIP: 10.96.0.81, selector", "port: 80",
			"port: 80, nodePort: 30008")
		c.apply(c.tasks(fixed))
		renamed := edit(fixed, "name: web", "name: renamed")
		c.has(c.preview(c.tasks(fixed, renamed)), "10.96.0.81 is taken by Service/web")
		c.same(c.apply(c.tasks(renamed)), "create Service/renamed (new in the spec)",
			"delete Service/web (no longer in the spec)")
	}},
	{"held", func(c *cluster) {
		c.apply(c.tasks(configMap))
		c.timeout = 2 * time.Second
		stuck := c.tasks(edit(deployment, "name: web,", "name: web, annotations: {sandbox.clusterctl.dev/hold: x},"))
		for range 2 { // the second time, the Deployment is unchanged
			c.has(c.execute(c.plan(stuck)), "failed Deployment.apps/held/web: timed out",
				"held ConfigMap/held/settings: addon app is not ready")
		}
		c.kubectl("annotate deployment web sandbox.clusterctl.dev/hold-")
		c.timeout = time.Minute
		c.has(c.apply(c.tasks(deployment)), "delete ConfigMap/settings")
	}},
	{"rerun-waits", func(c *cluster) {
		c.timeout = time.Second
		stuck := c.tasks(edit(deployment, "name: web,", "name: web, annotations: {sandbox.clusterctl.dev/hold: x},"))
		for range 3 {
			c.has(c.execute(c.plan(stuck)), "failed Deployment.apps/rerun-waits/web: timed out")
		}
		c.timeout = time.Minute
		c.apply(c.tasks(deployment))
		c.has(c.kubectl("-n kube-system get configmap clusterctl-inventory -o yaml"), "!unready")
	}},
	{"never-waited-for", func(c *cluster) {
		c.verbose = true
		stuck := c.tasks(edit(deployment, "name: web,", "name: web, annotations: {sandbox.clusterctl.dev/hold: x},"))
		_, err := c.plan(stuck).Execute(c.Context(), upup.ExecuteOptions{NoWait: true})
		c.must(err)
		c.has(c.preview(stuck), "an earlier run wrote it, and it is still not ready")
	}},
	{"data", func(c *cluster) {
		home := `{apiVersion: v1, kind: Namespace, metadata: {name: $NS-2}}`
		claim := `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: p, namespace: $NS-2}, ` + storage + `}`
		set := edit(deployment, "Deployment", "StatefulSet", "replicas: 3",
			"serviceName: web\n  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}\n"+
				"  volumeClaimTemplates: [{metadata: {name: d}, "+storage+"}]")
		c.apply(c.tasks(home, claim, set))
		c.has(c.preview(c.tasks(home, claim, edit(set, "storage: 1Gi", "storage: 2Gi"))), "replace StatefulSet",
			"1Gi -> 2Gi", "!volumeMode", "!phase")
		c.only = "Namespace/data-2"
		c.has(c.show(c.plan(nil, upup.AllowDestructive)), "guard[allow-destructive] its retention policy",
			"kept PersistentVolumeClaim/data-2/p",
			"kept Namespace/data-2: deleting it would delete PersistentVolumeClaim/data-2/p")
	}},
	{"finalizers", func(c *cluster) {
		c.apply(c.tasks(crd, widget, deployment))
		c.kubectl(`patch widgets.finalizers.example.com w --type merge -p ` +
			`{"metadata":{"finalizers":["example.com/cleanup"]}}`)
		c.timeout = 2 * time.Second
		c.has(c.execute(c.plan(c.tasks(crd))), "held by the finalizers example.com/cleanup",
			"held Deployment.apps/finalizers/web")
		// Its deletion was accepted, but the next run must not take its controller away either.
		c.has(c.execute(c.plan(c.tasks(crd))), "held by the finalizers example.com/cleanup",
			"held Deployment.apps/finalizers/web")
		c.kubectl(`patch widgets.finalizers.example.com w --type merge -p {"metadata":{"finalizers":null}}`)
		c.timeout = time.Minute
		c.same(c.apply(c.tasks(crd)), "delete Deployment.apps/web (no longer in the spec)")
	}},
}
