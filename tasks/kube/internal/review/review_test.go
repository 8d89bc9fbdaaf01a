package review

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/clusterctl/clusterctl/upup"
)

func object(t *testing.T, header, body string) (content map[string]any) {
	t.Helper()
	if body == "" {
		return nil
	}
	if err := yaml.Unmarshal([]byte("{"+header+", "+body+"}"), &content); err != nil {
		t.Fatal(err)
	}
	return content
}

func TestAccess(t *testing.T) {
	const (
		rbac    = "apiVersion: rbac.authorization.k8s.io/v1, kind: "
		readAll = `rules: [{apiGroups: [""], resources: [a, b, c, d, e, secrets], verbs: [get, list]}]`
		app     = `subjects: [{kind: ServiceAccount, namespace: web, name: app}]`
		plain   = `spec: {template: {spec: {containers: [{name: a, securityContext: {privileged: false, ` +
			`capabilities: {add: [NET_BIND_SERVICE]}}}]}}}`
	)
	for _, c := range []struct{ header, before, after, want string }{
		{rbac + "ClusterRole", "", readAll, "reads secrets, a, b and 3 more"},
		{rbac + "ClusterRole", readAll, readAll, ""},
		{rbac + "ClusterRole", readAll, `rules: [{apiGroups: [""], resources: [b], verbs: [watch]}]`, ""},
		{rbac + "ClusterRole", readAll, `rules: [{apiGroups: [""], resources: [b], verbs: [get, patch]}]`, "writes b"},
		{rbac + "ClusterRole", `rules: [{apiGroups: [""], resources: [secrets], resourceNames: [x], verbs: [get]}]`,
			`rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]`, "reads secrets"},
		{rbac + "ClusterRole", "",
			`metadata: {labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}, rules: [{apiGroups: [apps], ` +
				`resources: ["*"], verbs: ["*"]}]`, "extends the role view; may do anything to *.apps"},
		{rbac + "ClusterRole", "",
			`rules: [{apiGroups: [extensions, networking.k8s.io], resources: [ingresses], verbs: [get]}]`,
			"reads ingresses"},
		{rbac + "Role", "", readAll, ""},
		{rbac + "Role", "", `rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get]}, {apiGroups: [""], ` +
			`resources: [users], verbs: [impersonate]}]`, "reads everything; may impersonate users"},
		{rbac + "ClusterRoleBinding", "", `roleRef: {kind: ClusterRole, name: view}, ` + app,
			"gives the role view to ServiceAccount web/app"},
		{rbac + "RoleBinding", "", `roleRef: {kind: ClusterRole, name: view}, ` + app, ""},
		{rbac + "RoleBinding", "", `roleRef: {kind: ClusterRole, name: admin}, ` + app,
			"gives the role admin to ServiceAccount web/app"},
		{rbac + "RoleBinding", "",
			`roleRef: {kind: Role, name: r}, subjects: [{kind: Group, name: "system:unauthenticated"}]`,
			"gives the role r to Group system:unauthenticated"},
		{"apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration", "",
			`webhooks: [{rules: [{apiGroups: [""], resources: [pods]}]}]`, "can change pods"},
		{"apiVersion: v1, kind: Namespace", "", `metadata: {labels: {pod-security.kubernetes.io/enforce: privileged}}`,
			"admits privileged pods"},
		{"apiVersion: apps/v1, kind: DaemonSet", "", plain, ""},
		{
			"apiVersion: apps/v1, kind: DaemonSet", plain,
			`spec: {template: {spec: {hostPID: true, initContainers: [{name: i, securityContext: {privileged: true, ` +
				`capabilities: {add: [SYS_ADMIN]}}}], volumes: [{hostPath: {path: /}}]}}}`,
			"uses hostPID; runs privileged: i; adds the capability SYS_ADMIN; mounts the node's /",
		},
	} {
		if got := Access(object(t, c.header, c.before), object(t, c.header, c.after)); got != c.want {
			t.Errorf("%s %s: got %q, want %q", c.header, c.after, got, c.want)
		}
	}
}

func TestSchema(t *testing.T) {
	version := func(name string, stored bool, spec string) string {
		return fmt.Sprintf("{name: %s, storage: %v, schema: {openAPIV3Schema: {properties: {spec: {%s}}}}}",
			name, stored, spec)
	}
	const spec = "properties: {a: {type: string}, list: {items: {properties: {b: {properties: {c: {}}}}}}}"
	for after, want := range map[string]string{
		version("v1", true, "description: new, "+strings.Replace(spec, "a:", "more: {}, a:", 1)): "",
		version("v1", true, "x-kubernetes-preserve-unknown-fields: true"):                        "",
		version("v1", true,
			"required: [a], properties: {a: {type: integer}, list: {items: {}}}"): "v1 loses fields, and so do its " +
			"objects: spec.list[].b; " +
			"v1 changes the type of: spec.a; v1 now requires: spec.a",
		version("v1", false, spec) + "," + version("v2", true, ""): "adds the version v2; objects are now stored as v2",
		version("v2", true, spec): "removes the version v1; adds the version v2; " +
			"objects are now stored as v2",
	} {
		step := &upup.Step{
			Before: object(t, "kind: CRD", "spec: {versions: ["+version("v1", true, spec)+"]}"),
			After:  object(t, "kind: CRD", "spec: {versions: ["+after+"]}"),
			Fields: []upup.Field{{Path: "spec.versions[v1].schema.openAPIV3Schema.description"},
				{Path: "spec.versions[v1].served"}},
		}
		if Schema(step); strings.Join(step.Effects, "; ") != want || !step.Fields[0].Routine || step.Fields[1].Routine {
			t.Errorf("%s: got %q and %v", after, step.Effects, step.Fields)
		}
	}
}

func TestVersions(t *testing.T) {
	text := func(text string) upup.Value { return upup.Value{Kind: upup.String, Text: text} }
	step := &upup.Step{
		Before: object(t, "kind: A", "metadata: {labels: {helm.sh/chart: my-app-1.0.0-rc1_b2}}"),
		After:  object(t, "kind: A", "metadata: {labels: {chart: my-app-v1.1.0}}"),
		Fields: []upup.Field{
			{Path: "a.image", Before: text("host:5000/x/a"), After: text("host:5000/x/a:2@sha256:0123456789abcdef")},
			{Path: "b.image", Before: text("x/b:1"), After: text("y/b:1")},
			{Path: "c.image", Before: upup.Value{Kind: upup.Sensitive}, After: upup.Value{Kind: upup.Sensitive}},
		},
	}
	const images = "image a latest>2@sha256:01234567; image b x/b:1>y/b:1; "
	for chart, want := range map[Chart]string{{}: "chart my-app 1.0.0-rc1+b2>v1.1.0; " + images,
		{"parent", "3"}: "chart parent >3; " + images} {
		var got string
		for _, v := range Versions(step, chart) {
			got += fmt.Sprintf("%s %s>%s; ", v.Path, v.Before.Text, v.After.Text)
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
