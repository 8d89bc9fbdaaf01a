package model_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/model"
	"github.com/clusterctl/clusterctl/model/sources"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/helmrelease"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// applied is what the next build learns of a cluster that has these manifests. The scripts use a real one.
type applied []*kube.Manifest

func (a applied) Capabilities(context.Context) (string, []string, error) {
	served := []string{"v1", "v1/Secret", "apps/v1", "policy/v1", "networking.k8s.io/v1"}
	for _, m := range a {
		for _, version := range nested.List(m.Object.Object, "spec", "versions") {
			name := nested.String(m.Object.Object, "spec", "group") + "/" + nested.String(nested.AsMap(version), "name")
			served = append(served, name, name+"/"+nested.String(m.Object.Object, "spec", "names", "kind"))
		}
	}
	return "v1.34.3-gke.1", served, nil
}

func (a applied) Lookup(
	_ context.Context, kind schema.GroupVersionKind, namespace, name string,
) (found []map[string]any, _ error) {
	if kind.Kind == "Namespace" {
		return []map[string]any{{}}, nil
	}
	for _, m := range a {
		if o := m.Object; m.Hook == nil && o.GroupVersionKind().GroupKind() == kind.GroupKind() &&
			(name == "" || name == o.GetName()) &&
			(namespace == "" || namespace == o.GetNamespace()) {
			found = append(found, m.Desired().Object)
		}
	}
	return found, nil
}

func (a applied) AddonOf(object map[string]any) string {
	for _, m := range a {
		if m.Object.GetKind() == object["kind"] && m.Object.GetName() == nested.String(object, "metadata", "name") {
			return m.Addon
		}
	}
	return ""
}

func (a applied) Records(context.Context) (listing record.Listing) {
	for _, m := range a {
		if m.Release != nil && m.Release.Record != nil && listing.Find(m.Addon, m.Release.Record.ID) == nil {
			finished := record.Record{Addon: m.Addon, Release: *m.Release.Record}
			finished.Installing, finished.Regenerating = false, nil
			finished.Written()
			listing.All = append(listing.All, record.Decode(record.Encode(finished, "prod", m.Addon).Object))
		}
	}
	return listing
}

func (a applied) HelmRelease(context.Context, record.ID) (*helmrelease.Release, error) {
	return nil, nil
}
func (a applied) LastState(context.Context, record.ID) *record.State { return nil }

func (a applied) Differences(
	_ context.Context, manifests []*kube.Manifest, _ []string,
) (all []kube.Difference, _ error) {
	for _, m := range manifests {
		if m.Hook == nil && !slices.ContainsFunc(a, func(live *kube.Manifest) bool {
			object := m.Object.DeepCopy()
			object.SetNamespace(live.Object.GetNamespace())
			return cmp.Equal(live.Object, object)
		}) {
			all = append(all, kube.Difference{Addon: m.Addon, Name: m.Object.GetName(), Address: m.Meta().Key})
		}
	}
	return all, nil
}

// without returns the cluster once someone has deleted the objects of a kind.
func (a applied) without(kind string) applied {
	return slices.DeleteFunc(slices.Clone(a), func(m *kube.Manifest) bool { return m.Object.GetKind() == kind })
}

// lost returns the cluster once its records are lost.
func (a applied) lost() (left applied) {
	for _, m := range a {
		left = append(left, &kube.Manifest{Addon: m.Addon, Object: m.Object})
	}
	return left
}

// objections returns the hints of the fields that must not be written.
func (a applied) objections() (hints []string) {
	for _, m := range a {
		for _, f := range m.Generated {
			if f.Objection != "" {
				hints = append(hints, strings.TrimPrefix(f.Hint, "--regenerate="))
			}
		}
	}
	return hints
}

func (a applied) build(t testing.TB, cluster *v1.Cluster, from sources.Sources) (next applied) {
	t.Helper()
	from.Cluster = a
	graph, err := model.BuildFrom(t.Context(), cluster, from)
	if err != nil {
		t.Fatal(err)
	}
	for _, task := range graph.Tasks() {
		next = append(next, task.(*kube.Manifest))
	}
	return next
}

func (a applied) update(t *testing.T, content files, regenerate ...string) applied {
	t.Helper()
	tree := fstest.MapFS{}
	for name, text := range shop("kubeVersion: '>=1.25.0'", content) {
		tree[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return a.build(t, specWithEntry(t, "chart: {path: shop}"), sources.Sources{
		Files: tree, Dir: ".", Releases: sources.Releases{Regenerate: regenerate},
	})
}

// value returns what an object from [template] holds.
func (a applied) value(name string) string {
	for _, m := range a {
		if m.Object.GetName() == name && m.Object.GetKind() == "Secret" {
			plain, _ := base64.StdEncoding.DecodeString(nested.String(m.Object.Object, "data", "v"))
			return string(plain)
		}
	}
	return printed(a)[name]
}

// same fails unless a later build has the same objects, and is no upgrade.
func (a applied) same(t *testing.T, later applied) {
	t.Helper()
	if len(a) != len(later) {
		t.Fatalf("%d objects, and then %d", len(a), len(later))
	}
	for i, m := range later {
		if diff := cmp.Diff(a[i].Object, m.Object) + cmp.Diff(a[i].Sensitive, m.Sensitive); diff != "" ||
			len(m.Unknown) > 0 || m.Release.Operation != "" || len(later.objections()) > 0 {
			t.Errorf("%s: unknown: %q\n%s", m.Meta().Key, m.Unknown, diff)
		}
	}
}

// keptPassword is how the charts of many publishers keep a password over upgrades, and refuse to go on without it.
const keptPassword = `{{ define "password" }}
{{- with (lookup "v1" "Secret" .Release.Namespace "kept").data }}{{ b64dec .v }}
{{- else }}{{ if $.Release.IsUpgrade }}{{ fail "give the current password" }}{{ end }}{{ randAlphaNum 16 }}{{ end }}
{{- end }}`

func TestGeneratedValuesStay(t *testing.T) {
	checksum := template("ConfigMap", "checksum", `include (print .Template.BasePath "/a.yaml") . | sha256sum`)
	for _, value := range []string{
		"randAlphaNum 16", "list (randAlpha 9) (randAscii 9) (randNumeric 9) (randBytes 9) (randInt 0 1000000) uuidv4",
		`shuffle "abcdefghijklmnop"`, `htpasswd "admin" (randAlpha 9)`, `encryptAES "key" "text"`,
		`genPrivateKey "ed25519"`, `now | unixEpoch`,
		`date "15:04:05.000000" "text"`,
		`$key := genPrivateKey "ecdsa" }}{{ (genSignedCertWithKey "web" nil (list "web") 365 (genCAWithKey "ca" 365 ` +
			`$key) $key).Cert`,
		`tpl "{{ randAlphaNum 16 }}" .`, `include "password" .`,
	} {
		t.Run(value, func(t *testing.T) {
			content := files{"templates/a.yaml": template("Secret", "kept", value), "templates/b.yaml": checksum,
				"templates/_a.tpl": keptPassword}
			first := applied{}.update(t, content)
			for _, m := range first {
				if want := []nested.Pointer{"/data/v"}; !slices.Equal(m.Unknown, want) ||
					len(m.Generated) != 1 || m.Generated[0].Path != "/data/v" {
					t.Errorf("%s: unknown are %q, and generated %v", m.Meta().Key, m.Unknown, m.Generated)
				}
			}
			first.same(t, first.update(t, content))
			withoutSecret := first.without("Secret")
			first.same(t, withoutSecret.update(t, content))

			renewed := first.update(t, content, "app")
			if changes := !strings.HasPrefix(value, "now"); changes && (renewed.value("kept") == first.value("kept") ||
				renewed.value("checksum") == first.value("checksum")) {
				t.Error("it is the same after it was regenerated")
			}
			renewed.same(t, renewed.update(t, content))
		})
	}
}

func TestALookedUpPasswordOutlivesItsSecret(t *testing.T) {
	content := files{"templates/a.yaml": template("Secret", "kept", `include "password" .`),
		"templates/_a.tpl": keptPassword,
		"templates/b.yaml": template("ConfigMap", "checksum", `include "password" . | sha256sum`)}
	underHelm := applied{}.update(t, files{"templates/a.yaml": template("Secret", "kept", `"from-helm"`)})
	adopted := underHelm.update(t, content)
	withoutSecret := adopted.without("Secret")
	adopted.same(t, withoutSecret.update(t, content))
	if renewed := withoutSecret.update(t, content, "app"); adopted.value("kept") != "from-helm" ||
		len(renewed.value("kept")) != 16 {
		t.Errorf("it is %q when adopted, and %q when regenerated", adopted.value("kept"), renewed.value("kept"))
	}
}

func TestGeneratedValuesFollowTheirFields(t *testing.T) {
	secret := func(name string) string { return template("Secret", name, "randAlphaNum 16") }
	first := applied{}.update(t, files{"templates/a.yaml": secret("a") + secret("b")})
	for name, content := range map[string]files{
		"a call comes first":  {"templates/a.yaml": secret("new") + secret("a") + secret("b")},
		"they change places":  {"templates/a.yaml": secret("b") + secret("a")},
		"the file is renamed": {"templates/other.yaml": secret("a") + secret("b")},
		"the file is split":   {"templates/a.yaml": secret("b"), "templates/b.yaml": secret("a")},
	} {
		next := first.update(t, content)
		if next.value("a") != first.value("a") || next.value("b") != first.value("b") || slices.Contains([]string{
			first.value("a"), first.value("b"),
		}, next.value("new")) {
			t.Errorf("%s: a value is not where it was", name)
		}
		next.same(t, next.update(t, content))
	}

	// A field that holds them all does not tell whose is which.
	const drawn, listed = "{{ $%s := randAlphaNum 16 }}{{ $%s := randAlphaNum 16 }}", `print $a " " $b`
	uses := template("Secret", "a", "$a") + template("Secret", "b", "$b") + template("Secret", "all", listed)
	before := applied{}.update(t, files{"templates/a.yaml": fmt.Sprintf(drawn, "a", "b") + uses})
	if after := before.update(t, files{"templates/a.yaml": fmt.Sprintf(drawn, "b", "a") + uses}); after.value(
		"all") != before.value("all") {
		t.Error("two values that share a field have changed places")
	}

	// A chart that asks for another value gets it, and leave to replace that one leaves the rest alone.
	content := files{"templates/a.yaml": template("Secret", "a", "randAlphaNum 32") + secret("b")}
	next := first.update(t, content, "app")
	if len(next.value("a")) != 32 || next.value("b") != first.value("b") {
		t.Errorf("a has %d characters, and b is the same: %t", len(next.value("a")),
			next.value("b") == first.value("b"))
	}
}

func TestTheRecordHasNoArguments(t *testing.T) {
	stored, _ := json.Marshal(applied{}.update(t, prints(`htpasswd "admin" "hunter2"`))[0].Release.Record.Generated)
	if !strings.Contains(string(stored), "admin:$2a$") || strings.Contains(string(stored), "hunter2") {
		t.Errorf("the record is %s", stored)
	}
}

func TestExpiringCertificatesAreWarnedOf(t *testing.T) {
	for days, want := range map[int]string{
		31: "", 29: "the generated certificate in Secret/default/tls:v expires on 20",
		-1: "the generated certificate in Secret/default/tls:v expired on 20",
	} {
		content := files{
			"templates/a.yaml": template("Secret", "tls",
				fmt.Sprintf(`(genCAWithKey "ca" %d (genPrivateKey "ecdsa")).Cert`, days)),
		}
		if got := warningsOf(applied{}.update(t, content).update(t, content)); !strings.HasPrefix(got, want) ||
			want == "" && got != "" {
			t.Errorf("%d days: got %q", days, got)
		}
	}
}

func TestLookupFindsOwnObjectsAsTheyAreLive(t *testing.T) {
	content := func(value string) files {
		return files{
			"templates/a.yaml": template("ConfigMap", "source", value) + template("ConfigMap", "copy",
				`dig "data" "v" "none" (lookup "v1" "ConfigMap" "default" "source")`),
			"templates/b.yaml": `{{ if not (lookup "v1" "Secret" "default" "once") }}` + template("Secret", "once",
				"randAlpha 9") + "{{ end }}",
		}
	}
	first := applied{}.update(t, content("1"))
	first.same(t, first.update(t, content("1")))
	second := first.update(t, content("2"))
	if got := first.value("copy") + second.value("copy"); got != "none1" || len(second.value("once")) != 9 ||
		second.value("once") != first.value("once") {
		t.Errorf("the copies are %q, and the Secret was %q and is %q", got, first.value("once"), second.value("once"))
	}
}

const usesSecrets = `apiVersion: v1
kind: Pod
metadata:
  name: web
  annotations: {checksum: {{ .Values.password | sha256sum }}, plain: {{ .Values.host }}}
spec:
  containers: [{name: web, args: [--host={{ .Values.host }}, --password={{ .Values.password }},
      --token={{ randAlpha 9 }}]}]
---
`

func TestEncryptedValues(t *testing.T) {
	encrypt := newKey(t)
	const entry = "chart: {path: shop}, valuesFiles: [v.yaml], values: {host: db}"
	tree := shop("", files{"../v.yaml": encrypt("v.yaml", "password: hunter2"),
		"values.schema.json": `{"properties": {"password": {"pattern": "^h"}}}`,
		"templates/a.yaml":   usesSecrets + template("ConfigMap", "a", `printf "u:%s" .Values.password | b64enc`)})
	manifests, err := buildEncrypted(t, entry, tree, nil)
	want := map[string]string{
		"ConfigMap": "/data/v",
		"Pod":       "/metadata/annotations/checksum /spec/containers/0/args/1 /spec/containers/0/args/2",
	}
	if diff := cmp.Diff(want, sensitivePaths(manifests)); err != nil || diff != "" ||
		printed(manifests)["a"] != "dTpodW50ZXIy" {
		t.Errorf("%v, %q\n%s", err, printed(manifests), diff)
	}

	// Where the chart takes no stand-in, everything is sensitive.
	picky := with(tree, "shop/templates/a.yaml", `{{ if ne .Values.password "hunter2" }}{{ fail "no" }}{{ end }}`+
		template("ConfigMap", "a", "1"))
	if manifests, err = buildEncrypted(t, entry, picky, nil); err != nil ||
		sensitivePaths(manifests)["ConfigMap"] != "/data" {
		t.Errorf("%v, %q", err, sensitivePaths(manifests))
	}

	for value, want := range map[string]string{
		`fail (upper .Values.password)`: "shop/templates/a.yaml:6: the template fails, and its message is not shown",
		`fail "too old"`:                "shop/templates/a.yaml:6: too old",
	} {
		if _, err = buildEncrypted(t, entry, with(tree, "shop/templates/a.yaml", template("ConfigMap", "a", value)),
			nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v", value, err)
		}
	}

	t.Setenv("SOPS_AGE_KEY", "")
	if _, err := buildEncrypted(t, entry, tree, nil); !strings.Contains(fmt.Sprint(err), "v.yaml cannot be decrypted") {
		t.Errorf("without the key: got %v", err)
	}
	for count, tree := range map[int]files{1: tree, 2: picky} {
		var notes []string
		if _, err := buildEncrypted(t, entry, tree, &notes); err != nil || len(notes) != count {
			t.Errorf("a validation without the key: got %v and %q", err, notes)
		}
	}
}

func TestLookedUpSecretsAreSensitive(t *testing.T) {
	theirs := applied{}.update(t, files{"templates/a.yaml": template("Secret", "theirs", `"hunter2"`)})
	theirs[0].Addon = ""
	next := theirs.update(t, prints(`(lookup "v1" "Secret" "default" "theirs").data.v | b64dec`))
	if next.value("a") != "hunter2" || !slices.Equal(next[0].Sensitive, []nested.Pointer{"/data/v"}) ||
		len(next[0].Generated) > 0 {
		t.Errorf("got %q, sensitive at %q and generated at %v", next.value("a"), next[0].Sensitive, next[0].Generated)
	}
}

// BenchmarkCharts is the model's part of a plan of the sample charts in which nothing has changed.
func BenchmarkCharts(b *testing.B) {
	archives, _ := filepath.Glob(filepath.Join(sandboxtest.Shared(b, "samples", "charts"), "*.tgz"))
	spec := []byte("apiVersion: clusterctl.dev/v1\nkind: Cluster\nmetadata: {name: prod.example.com}\nspec:\n  " +
		"kubernetes: {}\n  manifests:\n")
	for i, archive := range archives {
		spec = fmt.Appendf(spec, "    - {name: c%d, namespace: c%[1]d, chart: {path: %q}}\n", i, archive)
	}
	cluster, err := v1.Load("cluster.yaml", spec)
	if err != nil {
		b.Fatal(err)
	}
	from := sources.Sources{Files: os.DirFS("/"), Dir: "."}
	installed := applied{}.build(b, cluster, from)
	for b.Loop() {
		installed.build(b, cluster, from)
	}
}
