package kube_test

import (
	"fmt"

	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

const (
	storage  = `spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`
	database = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: $NS}
spec:
  replicas: 3
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: "db:1", envFrom: [{configMapRef: {name: settings}}]}]}
  volumeClaimTemplates: [{metadata: {name: data}, ` + storage + `}]`
)

// ownerRef returns a reference to a live object, such as "statefulset db".
func (c *cluster) ownerRef(object string, controller bool) string {
	var apiVersion, kind, name, uid string
	_, err := fmt.Sscan(c.get(object, `{.apiVersion}{"\n"}{.kind}{"\n"}{.metadata.name}{"\n"}{.metadata.uid}`),
		&apiVersion, &kind, &name, &uid)
	c.must(err)
	return fmt.Sprintf("{apiVersion: %s, kind: %s, name: %s, uid: %s, controller: %t}", apiVersion, kind, name, uid,
		controller)
}

func ownedClaim(name, owners string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, ownerReferences: [%s]}, %s}",
		name, owners, storage)
}

func ownedPod(name, owner string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, ownerReferences: [%s]}, spec: {containers: "+
		"[{name: c, image: c, envFrom: [{configMapRef: {name: settings}}]}]}}", name, owner)
}

var lossScenarios = []scenario{
	{"owned-claims", func(c *cluster) {
		c.apply(c.tasks(crd, widget, configMap))
		ours := c.ownerRef("widgets.owned-claims.example.com w", false)
		c.kubectl("create -f -", edit(database, "name: db, namespace: $NS", "name: db, ownerReferences: ["+ours+"]"),
			ownedPod("worker", ours))
		c.kubectl("create -f -", ownedClaim("direct", ours), ownedClaim("unowned", ""),
			ownedClaim("indirect", c.ownerRef("statefulset db", true)),
			ownedClaim("shared", ours+", "+c.ownerRef("configmap settings", false)),
			ownedClaim("worker-scratch", c.ownerRef("pod worker", true)))
		const lost = "the garbage collector deletes the claims that it owns: PersistentVolumeClaim/direct, " +
			"PersistentVolumeClaim/indirect"
		c.same(c.preview(c.tasks(crd, configMap)), "delete Widget.owned-claims.example.com/w (no longer in the spec)",
			"  guard[allow-destructive] "+lost)
		c.has(c.preview(c.tasks(crd)), lost+", PersistentVolumeClaim/shared")
		c.has(c.show(c.plan(c.tasks(configMap), upup.AllowDestructive)), "delete CustomResourceDefinition", lost)

		c.teardown = true
		const finalize = `patch widgets.owned-claims.example.com w --type merge -p {"metadata":{"finalizers":%s}}`
		c.kubectl(fmt.Sprintf(finalize, `["example.com/backup"]`))
		c.has(c.preview(nil), "guard[] "+lost+", PersistentVolumeClaim/shared, but it cannot be kept, because")
		c.kubectl(fmt.Sprintf(finalize, "null"))
		c.has(c.apply(nil), "kept Widget.owned-claims.example.com/w: "+lost)
		c.has(c.apply(nil, upup.AllowDestructive), "delete Widget")
	}},
	{"retention", func(c *cluster) {
		policy := func(when string) string {
			return edit(database, "  selector",
				"  persistentVolumeClaimRetentionPolicy: {"+when+": Delete}\n  selector")
		}
		scaled := policy("whenScaled")
		c.apply(c.tasks(database))
		c.kubectl("create -f -", ownedClaim("data-db-0", ""), ownedClaim("data-db-1", ""), ownedClaim("data-db-2", ""),
			ownedClaim("data-db-7", ""), ownedClaim("data-db-other-2", ""))
		c.has(c.preview(c.tasks(edit(database, "replicas: 3", "replicas: 1"))), "update", "!guard")
		c.has(c.preview(c.tasks(edit(scaled, "replicas: 3", "replicas: 1"))), "guard[allow-destructive]",
			"scales away: PersistentVolumeClaim/data-db-1, PersistentVolumeClaim/data-db-2", "!db-0", "!db-7", "!other")
		c.apply(c.tasks(scaled))
		c.has(c.preview(c.tasks(edit(scaled, "replicas: 3", "replicas: 3\n  ordinals: {start: 1}"))),
			"scales away: PersistentVolumeClaim/data-db-0", "!db-1")
		c.has(c.preview(c.tasks(edit(scaled, "replicas: 3", "replicas: 4"))), "update", "!guard")
		c.has(c.preview(c.tasks(edit(scaled, "  replicas: 3\n", ""))), "!guard")
		c.has(c.preview(nil), "delete", "!guard")

		c.apply(c.tasks(policy("whenDeleted")))
		c.has(c.preview(c.tasks(edit(policy("whenDeleted"), "1Gi", "2Gi"))), "replace", "data-db-0", "data-db-7",
			"!other")
		protected := c.tasks(policy("whenDeleted"), edit(ownedClaim("data-db-3", ""), ", ownerReferences: []", ""))
		protected[1].(*kube.Manifest).Protect = true
		_, err := c.plan(protected).Execute(c.Context(), upup.ExecuteOptions{NoWait: true})
		c.must(err)
		c.has(c.show(c.plan(nil, upup.AllowDestructive)), "kept StatefulSet.apps/db: the cluster would "+
			"then delete PersistentVolumeClaim/data-db-3, which is protected")
	}},
	{"config-in-use", func(c *cluster) {
		staged := edit(database, "  selector", "  updateStrategy: {rollingUpdate: {partition: 2}}\n  selector")
		next := func(documents ...string) []upup.Task {
			for i := range documents {
				documents[i] = edit(documents[i], "settings", "renamed")
			}
			return c.tasks(documents...)
		}
		c.apply(c.tasks(configMap, staged))
		owner := c.ownerRef("statefulset db", true)
		c.kubectl("create -f -", ownedPod("db-1", owner), ownedPod("db-2", owner),
			ownedPod("unrelated", ""))
		const kept = "kept ConfigMap/settings: it is still used by "
		c.has(c.preview(c.tasks(staged)), kept+"Pod/db-1, Pod/db-2, and")
		c.has(c.preview(next(configMap, edit(staged, "rollingUpdate: {partition: 2}", "type: OnDelete"))),
			kept+"Pod/db-1, Pod/db-2, and")
		c.has(c.preview(next(configMap, edit(staged, "partition: 2", "partition: 0"))), "delete ConfigMap/settings")
		c.has(c.preview(nil), "delete ConfigMap/settings")
		c.has(c.apply(next(configMap, staged)), kept+"Pod/db-1, and")
		c.kubectl("delete pod db-1")
		c.has(c.apply(next(configMap, staged)), "delete ConfigMap/settings")
	}},
	{"unseen-losses", func(c *cluster) {
		const widgets = "widgets.unseen-losses.example.com"
		unused, paused := edit(configMap, "settings", "unused"), edit(deployment, "replicas: 3", "paused: true")
		takesClaims := edit(database, "  selector",
			"  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}\n  selector")
		c.apply(c.tasks(crd, widget, configMap, unused, takesClaims, deployment, job, service))
		c.kubectl("create clusterrole unseen --verb * --resource " + widgets +
			",crds,configmaps,secrets,services,statefulsets,deployments,jobs,namespaces")
		c.kubectl("create clusterrolebinding unseen --clusterrole unseen --user unseen")
		c.user = "unseen"
		c.until(widgets, func() string { return c.kubectl("auth can-i --list --as unseen") })

		const doubt = "it may own claims, which would be deleted with it"
		noWidget := c.tasks(crd, configMap, unused, takesClaims, deployment, job, service)
		noDeployment := c.tasks(crd, widget, configMap, unused, takesClaims, job, service)
		c.has(c.preview(noWidget), "delete Widget", "guard[allow-destructive] "+doubt)
		c.has(c.preview(noDeployment), "delete Deployment", "guard[allow-destructive] "+doubt)
		c.same(c.preview(c.tasks(crd, widget, configMap, takesClaims, deployment, job)),
			"delete Service/web (no longer in the spec)", "delete ConfigMap/unused (no longer in the spec)")

		noSettings := c.tasks(crd, widget, unused, takesClaims, deployment, job, service)
		c.has(c.preview(noSettings), "kept ConfigMap/settings: pods of StatefulSet.apps/db may still use it")
		c.has(c.show(c.plan(noSettings, upup.AllowDestructive)), "delete ConfigMap/settings")
		c.has(c.preview(c.tasks(crd, widget, configMap, takesClaims, paused, job, service)),
			"kept ConfigMap/unused: pods of Deployment.apps/web may still use it")

		c.teardown = true
		c.has(c.preview(nil), "kept Widget.unseen-losses.example.com/w: "+doubt,
			"kept StatefulSet.apps/db: its retention policy", "delete Service/web")
		c.has(c.show(c.plan(nil, upup.AllowDestructive)), "delete Widget", "delete StatefulSet")

		// The right to list claims in an owner's namespace is enough, though the plan deletes a CRD too.
		c.kubectl("create role claims --verb list --resource persistentvolumeclaims")
		c.kubectl("create rolebinding claims --role claims --user unseen")
		c.until("persistentvolumeclaims", func() string { return c.kubectl("auth can-i --list --as unseen") })
		c.has(c.preview(nil), "delete Widget", "delete Deployment")
	}},
	{"hashed-names", func(c *cluster) {
		named := func(format string, count int) []upup.Task {
			var documents []string
			for i := range count {
				documents = append(documents, edit(configMap, "settings", fmt.Sprintf(format, i)))
			}
			return c.tasks(documents...)
		}
		c.apply(named("app%d-7g5hk2m8tb", 10))
		c.has(c.preview(named("app%d-bb4f96dc2t", 10)), "delete", "!guard")
		c.has(c.preview(named("app%d-bb4f96dc2t", 1)), "delete", "!guard") // Nine are too few to count.
		c.has(c.preview(named("other%d-bb4f96dc2t", 10)), "deletes 10 of the 10")
		c.apply(named("tenant-1000%d", 10), upup.AllowMassDeletion)
		c.has(c.preview(named("tenant-1000%d", 1)), "deletes 9 of the 10")
	}},
}
