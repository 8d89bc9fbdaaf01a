package kube_test

import (
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

// Minutes can pass between a plan and its writes.
var raceScenarios = []scenario{
	{"meanwhile", func(c *cluster) {
		const (
			stale    = "changed after the plan was made"
			disown   = "annotate configmap/settings clusterctl.dev/owner-id-"
			editOurs = `patch configmap/settings -p {"data":{"b":"theirs"}}`
			add      = `patch configmap/settings -p {"data":{"c":"theirs"}}`
			label    = "label configmap/settings theirs=x"
		)
		configMaps := c.objects(c.tasks(configMap)[0].(kube.Task).Desired(), "configmaps")
		changed := edit(configMap, `"1"`, `"9"`)
		frozen := edit(configMap, " data:", " immutable: true, data:")
		writes := map[string]func() *upup.Plan{
			"update": func() *upup.Plan { c.apply(c.tasks(configMap)); return c.plan(c.tasks(changed)) },
			"force": func() *upup.Plan {
				c.apply(c.tasks(configMap))
				c.kubectl(`patch configmap/settings --field-manager first -p {"data":{"a":"first"}}`)
				return c.plan(c.tasks(changed), upup.ForceConflicts)
			},
			"adopt": func() *upup.Plan {
				c.kubectl("create -f -", configMap)
				return c.plan(c.tasks(changed), upup.Adopt)
			},
			"replace": func() *upup.Plan {
				c.apply(c.tasks(frozen))
				return c.plan(c.tasks(edit(frozen, `"1"`, `"9"`)), upup.AllowDestructive)
			},
			"delete": func() *upup.Plan { c.apply(c.tasks(configMap)); return c.plan(nil) },
		}
		// Without an error the write is made, and what the other did stays.
		for _, race := range []struct{ write, meanwhile, err, data string }{
			{"update", add, "", `{"a":"9","b":"2","c":"theirs"}`},
			{"update", editOurs, stale, `{"a":"1","b":"theirs"}`},
			{"update", disown, stale, `{"a":"1","b":"2"}`},
			{"update", "delete configmap/settings", stale, ""},
			{"force", label, "", `{"a":"9","b":"2"}`},
			{"force", editOurs, stale, `{"a":"first","b":"theirs"}`},
			{"force", `patch configmap/settings --field-manager first -p {"data":{"a":"again"}}`, stale,
				`{"a":"again","b":"2"}`},
			{"adopt", add, "", `{"a":"9","b":"2","c":"theirs"}`},
			{"adopt", editOurs, stale, `{"a":"1","b":"theirs"}`},
			{"adopt", add + " --field-manager kubectl-create", stale, `{"a":"1","b":"2","c":"theirs"}`},
			{"adopt", "annotate configmap/settings clusterctl.dev/owner-id=other", stale, `{"a":"1","b":"2"}`},
			{"adopt",
				`patch configmap/settings -p ` +
					`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Pod","name":"p","uid":"u","controller":true}]}}`, stale, `{"a":"1","b":"2"}`},
			{"replace", label, "", `{"a":"9","b":"2"}`},
			{"replace", disown, stale, `{"a":"1","b":"2"}`},
			{"replace", "replace --force -f -", "someone else created it", `{"a":"1","b":"2"}`},
			{"delete", label, "", ""},
			{"delete", add, "it now holds data.c", `{"a":"1","b":"2","c":"theirs"}`},
			{"delete", disown, stale, `{"a":"1","b":"2"}`},
			{"delete", "replace --force -f -", "", `{"a":"1","b":"2"}`},
		} {
			plan := writes[race.write]()
			c.kubectl(race.meanwhile, configMap)
			trouble := c.execute(plan)
			data := ""
			if live, err := configMaps.Get(c.Context(), "settings", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
				c.must(err)
				text, _ := json.Marshal(live.Object["data"])
				data = string(text)
				c.must(configMaps.Delete(c.Context(), "settings", metav1.DeleteOptions{}))
			}
			if data != race.data || (trouble == "") != (race.err == "") {
				c.Errorf("%+v: %s, and %q", race, data, trouble)
			}
			c.has(trouble, race.err)
		}
	}},
	{"what-goes-along", func(c *cluster) {
		c.verbose = true
		home := `{apiVersion: v1, kind: Namespace, metadata: {name: $NS-2}}`
		c.apply(c.tasks(home, crd, configMap))
		c.kubectl("create -f -", widget)
		c.kubectl("-n what-goes-along-2 create -f -", `{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}}`,
			`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: db}, spec: {accessModes: `+
				`[ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
		c.kubectl(`patch configmap/settings -p {"data":{"c":"theirs"}}`)
		plan := c.plan(nil, upup.AllowDestructive)
		c.has(c.show(plan), "data.c: theirs ->  kubectl-patch",
			"objects that clusterctl does not own: Widget.what-goes-along.example.com/w",
			"objects that clusterctl does not own: PersistentVolumeClaim/what-goes-along-2/db, "+
				"ConfigMap/what-goes-along-2/theirs")

		c.kubectl("-n what-goes-along-2 create secret generic late")
		c.has(c.execute(plan), "it now holds Secret/what-goes-along-2/late")
		c.same(c.get("namespace/what-goes-along-2", "{.status.phase}"), "Active")
	}},
	{"denied-halfway", func(c *cluster) {
		c.apply(c.tasks(configMap, service))
		for i, role := range []string{"--verb get,list,watch --resource *.*", "--verb * --resource configmaps,leases"} {
			c.kubectl(fmt.Sprintf("create clusterrole halfway-%d %s", i, role))
			c.kubectl(fmt.Sprintf("create clusterrolebinding halfway-%d --clusterrole halfway-%[1]d --user halfway", i))
		}
		c.until("leases", func() string { return c.kubectl("auth can-i --list --as halfway") })
		tasks := c.tasks(edit(configMap, `"1"`, `"9"`), job)
		c.user = "halfway"
		c.has(c.preview(tasks), "unverified: your credentials are not allowed to make a dry run", "!guard")
		c.locked = true
		plan := c.plan(tasks)
		if c.has(c.show(plan), `cannot patch resource "jobs"`, "are not allowed to delete services"); !plan.Refused() {
			c.Error("the run would stop halfway")
		}
	}},
	{"teardown-by-name", func(c *cluster) {
		tasks := c.tasks(configMap, service)
		c.apply(tasks)
		c.kubectl("label configmap/settings service/web clusterctl.dev/owner-")
		c.kubectl("annotate service/web clusterctl.dev/owner-id-")
		c.teardown, c.former = true, tasks
		plan := c.plan(nil)
		c.has(fmt.Sprint(plan.Targets[0].Warnings), "Service/teardown-by-name/web is in the spec, but is not deleted")
		c.same(c.execute(plan))
		c.same(c.kubectl("get configmaps,services -o name"), "service/web")
	}},
}
