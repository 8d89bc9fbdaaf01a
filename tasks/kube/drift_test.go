package kube_test

import (
	"net/netip"
	"strings"
	"time"

	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

var driftScenarios = []scenario{
	{"no-change", func(c *cluster) {
		role := `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS, creationTimestamp: null}, rules: [],
		  aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}]}}`
		c.apply(c.tasks(deployment, service, role))
		c.kubectl("set env deployment/web THEIRS=x")
		c.kubectl("rollout restart deployment/web")
		c.kubectl("label service web theirs=x")
		c.same(c.preview(c.tasks(edit(deployment, "0.5", "500m", "1024Mi", "1Gi"), service, role)))

		c.apply(c.tasks(edit(deployment, "web:1", "web:2"), service, role))
		c.has(c.get("deployment/web", "{.spec.template}"), "THEIRS", "restartedAt")
	}},
	{"drift", func(c *cluster) {
		tasks := c.tasks(deployment, configMap, service)
		c.apply(tasks)
		c.kubectl("set image deployment/web web=web:9")
		c.kubectl(`patch configmap settings --type json -p [{"op":"remove","path":"/data/b"}]`)
		c.kubectl("delete service web")
		c.same(c.apply(tasks, upup.ForceConflicts),
			"update Deployment.apps/web (someone changed the live object)",
			"  spec.template.spec.containers[web].image: web:9 -> web:1 kubectl-set",
			"  guard[force-conflicts] it would overwrite fields that were set by kubectl-set",
			"update ConfigMap/settings (someone changed the live object)",
			"  data.b:  -> 2",
			"create Service/web (someone deleted the live object)")

		c.kubectl("label configmap settings clusterctl.dev/owner-")
		c.has(c.apply(tasks), "update ConfigMap/settings", "clusterctl.dev/owner", "!guard")
	}},
	{"edits-that-an-apply-cannot-undo", func(c *cluster) {
		tasks := c.tasks(deployment, service)
		c.apply(tasks)
		uids := c.get("deployment/web service/web", "{..metadata.uid}")
		c.kubectl(`patch service web --type json -p [{"op":"replace","path":"/spec/ports/0/port","value":81}]`)
		c.kubectl(`patch deployment web --type json -p ` +
			`[{"op":"replace","path":"/spec/template/spec/volumes/0","value":{"name":"data","hostPath":{"path":"/"}}}]`)
		c.has(c.apply(tasks, upup.ForceConflicts), "spec.ports[http].port: 81 -> 80 kubectl-patch",
			"hostPath.path: / ->  kubectl-patch", "!allow-destructive")

		c.has(c.apply(c.tasks(edit(deployment, "replicas: 3", "replicas: 3\n  strategy: {type: Recreate}"), service)),
			"spec.strategy.type: RollingUpdate -> Recreate", "!guard")
		c.has(c.apply(c.tasks(edit(deployment, "serviceAccountName: web", ""), service)),
			"serviceAccountName: web ->", "!guard")
		c.same(c.get("deployment/web service/web", "{..metadata.uid}"), uids)
	}},
	{"only-what-clashes-is-overruled", func(c *cluster) {
		probed := edit(deployment, "image: web:1", "image: web:1\n          readinessProbe: {httpGet: {port: 80}}")
		c.apply(c.tasks(probed, service))
		const container = `"path":"/spec/template/spec/containers/0`
		c.kubectl(`patch deployment web --type json -p [{"op":"replace",` + container +
			`/readinessProbe","value":{"tcpSocket":{"port":80}}},` +
			`{"op":"replace",` + container +
			`/env/0","value":{"name":"A","valueFrom":{"fieldRef":{"fieldPath":"metadata.name"}}}},` +
			`{"op":"add",` + container + `/env/-","value":{"name":"DEBUG","value":"1"}},{"op":"add",` + container +
			`/workingDir","value":"/x"}]`)
		c.kubectl(`patch service web --type json -p ` +
			`[{"op":"replace","path":"/spec/ports/0/port","value":81},{"op":"add","path":"/spec/publishNotReadyAddresses","value":true}]`)
		var staying []string
		for _, step := range c.plan(c.tasks(probed, service)).Steps() {
			for _, addition := range step.Additions {
				staying = append(staying, strings.TrimPrefix(addition.Path, "spec.template.spec.containers[web]."))
			}
		}
		c.same(strings.Join(staying, " "), "env[DEBUG] workingDir spec.publishNotReadyAddresses")
		c.has(c.apply(c.tasks(probed, service), upup.ForceConflicts), "tcpSocket.port: 80 ->  kubectl-patch",
			"guard[force-conflicts]", "!DEBUG", "!workingDir", "!publish")
		c.same(c.get("deployment/web service/web",
			"{..env[*].value},{..workingDir},{..publishNotReadyAddresses},{..tcpSocket}"), "a b 1,/x,true,")
	}},
	{"a-replacement-keeps-what-the-manifest-states", func(c *cluster) {
		c.verbose = true
		frozen := edit(configMap, " data:", " immutable: true, data:")
		c.apply(c.tasks(configMap))
		c.kubectl(`patch configmap settings -p {"immutable":true,"data":{"a":"hotfix","c":"3"}}`)
		c.has(c.apply(c.tasks(edit(frozen, `"1"`, "hotfix", `"2"`, `"9"`)), upup.AllowDestructive), "replace ConfigMap",
			"are lost: data.c", "!data.a", "!immutable:")
	}},
	{"replicas", func(c *cluster) {
		c.apply(c.tasks(deployment))
		unstated := edit(deployment, "replicas: 3", "")
		c.same(c.preview(c.tasks(unstated)))
		c.has(c.apply(c.tasks(edit(unstated, "web:1", "web:2"))), "!replicas")
		c.same(c.get("deployment/web", "{.spec.replicas}/{.metadata.generation}"), "3/2")

		c.apply(c.tasks(deployment))
		c.kubectl("scale deployment/web --replicas 5")
		c.has(c.preview(c.tasks(deployment)), "spec.replicas: 5 -> 3 kubectl", "remove replicas from the spec")

		hpa := `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web, namespace: $NS},
		  spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`
		c.apply(c.tasks(deployment, hpa))
		c.same(c.get("deployment/web", "{.spec.replicas}"), "5")
		c.kubectl("delete deployment web")
		c.apply(c.tasks(deployment, hpa))
		c.same(c.get("deployment/web", "{.spec.replicas}"), "3")

		c.kubectl("scale deployment/web --replicas 7")
		c.has(c.apply(c.tasks(edit(unstated, "app: web", "app: x")), upup.AllowDestructive), "replace Deployment")
		c.same(c.get("deployment/web", "{.spec.replicas}"), "7")

		// Scaling a count that nobody holds leaves it so, like a default.
		c.kubectl("delete deployment web")
		c.apply(c.tasks(unstated))
		c.kubectl("scale deployment/web --replicas 6")
		c.has(c.apply(c.tasks(edit(unstated, "web:1", "web:2"))), "!replicas")
	}},
	{"immutable", func(c *cluster) {
		nodePort := edit(service, "{selector", "{type: NodePort, clusterIP: 10.96.0.71, selector", "port: 80",
			"port: 80, nodePort: 30007")
		claim := `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: $NS}, spec: ` +
			`{accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}}`
		c.apply(c.tasks(deployment, nodePort, job, claim))
		c.kubectl("create service clusterip other --tcp 80 --clusterip 10.96.0.72")

		c.has(c.preview(c.tasks(edit(deployment, "replicas: 3", "replicas: -1", "app: web", "app: x"),
			edit(nodePort, ".71", ".72"),
			edit(job, "image", "imaeg"), edit(claim, "2Gi", "1Gi"))),
			"must be greater than or equal to 0", "10.96.0.72 is taken by Service/other", "imaeg",
			"would destroy its data",
			"!replace Deployment", "!replace Job", "!replace PersistentVolumeClaim")

		c.has(c.apply(c.tasks(edit(deployment, "app: web", "app: x"), edit(nodePort, ".71", ".73"),
			edit(job, "once:1", "once:2"), claim), upup.AllowDestructive),
			"replace Deployment.apps/web", "guard[allow-destructive] spec.selector cannot be changed in place",
			"replace Service/web", "spec.clusterIPs[0] cannot", "replace Job.batch/once", "spec.template cannot")
		c.same(c.get("service/web", "{.spec.clusterIP}:{.spec.ports[0].nodePort}"), "10.96.0.73:30007")
	}},
	{"fixed-and-restart", func(c *cluster) {
		secret := `{apiVersion: v1, kind: Secret, metadata: {name: tls, namespace: $NS}, stringData: {key: first}}`
		guarded := func(documents ...string) []upup.Task {
			tasks := c.tasks(documents...)
			workload := tasks[1].(*kube.Manifest)
			workload.RestartOn = []upup.Key{tasks[0].Meta().Key}
			workload.Fixed = []kube.FixedField{{Path: []string{"spec", "replicas"}, Reason: "it would lose its quorum"}}
			return tasks
		}
		c.apply(guarded(secret, deployment))
		c.same(c.apply(guarded(edit(secret, "first", "second"), deployment)),
			"update Secret/tls (the spec changed)", "  data.key:  ->",
			"update Deployment.apps/web (the spec changed)",
			`  spec.template.metadata.annotations["clusterctl.dev/secrets"]:  ->`)
		c.has(c.preview(guarded(secret, edit(deployment, "replicas: 3", "replicas: 5"))),
			"guard[] spec.replicas would change from 3 to 5: it would lose its quorum")
	}},
	{"self-deleting-job", func(c *cluster) {
		brief := edit(job, "spec: {template", "spec: {ttlSecondsAfterFinished: 0, template")
		c.apply(c.tasks(configMap, brief))
		c.kubectl("delete job once")
		c.same(c.apply(c.tasks(configMap, brief)))
		c.kubectl("delete configmap settings")
		c.has(c.apply(c.tasks(configMap, brief)), "create Job.batch/once")
		c.kubectl("delete job once")
		c.has(c.apply(c.tasks(edit(brief, "once:1", "once:2"))), "create Job.batch/once")

		// One that was never seen to finish runs again.
		c.kubectl("delete job once")
		c.timeout = time.Second
		stuck := c.tasks(edit(brief, "name: once,", "name: once, annotations: {sandbox.clusterctl.dev/hold: x},"))
		for range 2 {
			c.has(c.execute(c.plan(stuck)), "the Job has not finished")
		}
		c.kubectl("delete job once")
		c.has(c.preview(stuck), "create Job.batch/once (clusterctl has not seen this version of the Job finish")
	}},
	{"filled-secret", func(c *cluster) {
		secret := `{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $NS}, data: {key: ""}}`
		const fill = `patch secret s --field-manager controller -p {"data":{"key":"eA=="}}`
		c.kubectl("apply -f -", secret)
		c.kubectl(fill)
		c.apply(c.tasks(secret), upup.Adopt)
		c.same(c.get("secret/s", "{.data.key}"), "eA==")

		c.kubectl("delete secret s")
		c.apply(c.tasks(secret))
		c.kubectl(fill)
		c.same(c.preview(c.tasks(secret)))
		c.apply(c.tasks(edit(secret, "name: s,", "name: s, labels: {a: b},")))
		c.same(c.get("secret/s", "{.data.key}"), "eA==")

		c.kubectl("replace --force --field-manager velero -f -", c.kubectl("get secret/s -o yaml"))
		c.has(c.preview(c.tasks(secret)), "data.key", "guard[allow-destructive] it was restored")
	}},
	{"nulls", func(c *cluster) {
		open := edit(crd, "{size:",
			"{values: {type: object, x-kubernetes-preserve-unknown-fields: true}, mode: {type: string, nullable: "+
				"true, default: x}, size:")
		plain := edit(widget, "size: 1", "size: null, values: {a: 1}, mode: null")
		c.apply(c.tasks(open, plain))
		off := edit(plain, "a: 1", "a: 1, probe: null")
		c.same(c.apply(c.tasks(open, off)), "update Widget.nulls.example.com/w (the spec changed)",
			"  spec.values.probe:  -> null")
		c.same(c.get("widgets.nulls.example.com/w", "{.spec}"), `{"mode":null,"values":{"a":1,"probe":null}}`)
		c.has(c.preview(c.tasks(plain)), "spec.values.probe: null ->", "!mode") // by the cluster's CRD
	}},
	{"etcd", func(c *cluster) {
		etcd := func(addresses ...string) []upup.Task {
			task := &kube.EtcdEndpoint{Cluster: "main", Addon: "etcd", Namespace: c.namespace, Service: "etcd",
				ClientPort: 2379, PeerPort: 2380}
			for i, address := range addresses {
				task.Members = append(task.Members, kube.EtcdMember{
					Name: string(rune('a' + i)), Address: netip.MustParseAddr(address),
				})
			}
			return []upup.Task{task}
		}
		c.apply(etcd("10.0.0.1", "10.0.0.2", "10.0.0.3"))
		c.same(c.apply(etcd("10.0.0.1", "10.0.0.2", "10.0.0.9")), "update EtcdEndpoint/main (the spec changed)",
			"  members.c: 10.0.0.3 -> 10.0.0.9")
		c.has(c.preview(etcd("10.0.0.1", "10.0.0.7", "10.0.0.8")),
			"guard[allow-destructive] only 1 of the etcd cluster's 3 addresses stay")
		c.has(c.apply(etcd("fd00::1"), upup.AllowDestructive), "replace EtcdEndpoint/main", "addressType")
		c.has(c.preview(nil), "delete EtcdEndpoint/main", "members.a: fd00::1 ->", "guard[allow-destructive]")
	}},
}
