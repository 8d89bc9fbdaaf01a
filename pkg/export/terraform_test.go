package export

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"pgregory.net/rapid"

	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

func exported(t fataler, tasks ...upup.Task) Output { return terraform(must(upup.NewGraph(tasks))(t)) }

type exportedRecord struct {
	data  string
	after []string
}

func recordsOf(t fataler, source []byte) map[string]exportedRecord {
	file, problems := hclsyntax.ParseConfig(source, "clusterctl.tf", hcl.InitialPos)
	if problems.HasErrors() {
		t.Fatal(problems)
	}
	records := map[string]exportedRecord{}
	for _, block := range file.Body.(*hclsyntax.Body).Blocks {
		if block.Type != "resource" {
			continue
		}
		data, _ := block.Body.Attributes["data"].Expr.Value(nil)
		r := exportedRecord{data: data.AsString()}
		if after := block.Body.Attributes["depends_on"]; after != nil {
			for _, reference := range after.Expr.Variables() {
				r.after = append(r.after, reference[1].(hcl.TraverseAttr).Name)
			}
		}
		records[block.Labels[1]] = r
	}
	return records
}

func TestAResourceKeepsItsValueAndFollowsItsPrefixes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func() map[string]exportedRecord {
			values := rapid.SliceOfNDistinct(rapid.StringMatching(`a[ab._]{0,3}`), 1, 8, rapid.ID).Draw(t, "values")
			slices.Sort(values)
			records := recordsOf(t, exported(t, record("www.example.com", dnsname.TXT, values...)).Data)
			if len(records) != len(values) {
				t.Fatalf("%d resources for %q", len(records), values)
			}
			return records
		}
		before, after := draw(), draw()
		for name, r := range after {
			for otherName, other := range before {
				if (name == otherName) != (r.data == other.data) {
					t.Fatalf("%s held %q, and %s holds %q", otherName, other.data, name, r.data)
				}
			}
			earlier := map[string]bool{name: true}
			for next := r; len(next.after) > 0; next = after[next.after[0]] {
				earlier[next.after[0]] = true
			}
			for otherName, other := range after {
				if strings.HasPrefix(r.data, other.data) != earlier[otherName] {
					t.Fatalf("%q follows %v, which is wrong about %q", r.data, earlier, other.data)
				}
			}
		}
	})
}

func parsed(t fataler, text string) *kube.Manifest {
	object := readObjects(t, []byte(text))[0]
	return manifest(object["apiVersion"].(string), object["kind"].(string), "x", object)
}

func TestWhatTheProvidersNeed(t *testing.T) {
	alias, idn := record("example.com", dnsname.ALIAS), record("xn--strae-oqa.xn--bcher-kva.example",
		dnsname.A, "192.0.2.1")
	alias.ValuesFrom, idn.Zone = "ServiceAddress/web/gateway", "xn--bcher-kva.example"
	object := func(text string) upup.Task { return parsed(t, text) }
	for name, test := range map[string]struct {
		task       upup.Task
		has, lacks string
	}{
		"plain TXT": {record("example.com", dnsname.TXT, "v=spf1 -all"), `data = "v=spf1 -all"`, "ignore_changes"},
		"quoted TXT": {record("example.com", dnsname.TXT, `a "b" \`),
			`data = "\"a \\\"b\\\" \\\\\""...ignore_changes = [data]`, ""},
		"ALIAS": {alias, `data = "${trimsuffix(each.value, ".")}."`, ""},
		"CNAME": {record("www.example.com", dnsname.CNAME, "a.example.net."), `"www_example_com_cname"`, "moved"},
		"zone twice": {record("a.example.com.example.com", dnsname.A, "192.0.2.1"),
			`name = "a.example.com.example.com."...ignore_changes = [name]`, "moved"},
		"punycode": {idn, `dns_zone = "xn--bcher-kva.example" name = "xn--strae-oqa"`, ""},
		"same host": {record("example.com", dnsname.MX, "10 a.example.net.", "20 a.example.net."),
			"cannot tell two values apart", ""},
		"quantities": {
			object(`{apiVersion: v1, kind: Pod, spec: {containers: [{env: [{value: "0.5"}], resources: {limits: ` +
				`{cpu: 0.5, memory: 1024Mi, a/gpu: 1}}}], ` +
				`volumes: [{emptyDir: {sizeLimit: 0.5Gi}}]}}`),
			`value = "0.5"..."a/gpu" = "1" cpu = "500m" memory = "1Gi"...sizeLimit = "512Mi"`, "",
		},
		"custom resource": {object(`{apiVersion: a.example/v1, kind: App, spec: {resources: {limits: {cpu: 0.5}}}}`),
			"cpu = 0.5", ""},
		"Job": {object(`{apiVersion: batch/v1, kind: Job}`),
			`"spec.template.metadata.labels"]...type = "Complete"`, ""},
		"suspended Job": {object(`{apiVersion: batch/v1, kind: Job, spec: {suspend: true}}`), "", "wait"},
		"RollingUpdate": {object(`{apiVersion: apps/v1, kind: DaemonSet}`), "rollout = true", ""},
		"OnDelete": {
			object(`{apiVersion: apps/v1, kind: StatefulSet, spec: {updateStrategy: {type: OnDelete}}}`), "", "wait",
		},
		"paused": {object(`{apiVersion: apps/v1, kind: Deployment, spec: {paused: true}}`), "", "wait"},
		"token": {
			object(`{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: ` +
				`{finalizers: [a/b], annotations: {a/name: robot}}}`),
			`resource "kubernetes_secret_v1"..."a/name" = "robot"...type = ` +
				`"kubernetes.io/service-account-token"...metadata.finalizers is left out`, `kind = "Secret"`,
		},
		"copies": {
			object(`{apiVersion: v1, kind: Secret, metadata: {labels: {pw: marker-1}, annotations: {old: '{"data": ` +
				`{"k": "marker-0"}}'}}, stringData: {k: marker-1}}`),
			"old = var.secret_web_x_annotations_old...pw = var.secret_web_x_labels_pw...k = var.secret_web_x_k",
			"marker",
		},
	} {
		next := manifest("v1", "ConfigMap", "next", nil)
		next.Needs = []upup.Key{test.task.Meta().Key}
		out := exported(t, test.task, next, &kube.ServiceAddress{Namespace: "web", Name: "gateway"})
		text := strings.Join(strings.Fields(fmt.Sprint(string(out.Data), out.Notes)), " ")
		has := regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(test.has), `\.\.\.`, ".*"))
		if !has.MatchString(text) || test.lacks != "" && strings.Contains(text, test.lacks) {
			t.Errorf("%s: want %s and no %q in:\n%s", name, test.has, test.lacks, out.Data)
		}
	}
}

// asBuiltIn swaps the providers' resources for terraform_data, which tofu has built in and which keeps their data.
func asBuiltIn(source []byte) string {
	file, _ := hclsyntax.ParseConfig(source, "clusterctl.tf", hcl.InitialPos)
	var out strings.Builder
	for _, block := range file.Body.(*hclsyntax.Body).Blocks {
		switch {
		case block.Type == "resource" && block.Labels[0] == recordResource:
			fmt.Fprintf(&out, "resource \"terraform_data\" %q {\ninput = %s\n}\n", block.Labels[1],
				block.Body.Attributes["data"].Expr.Range().SliceBytes(source))
		case block.Type == "resource" && block.Labels[0] == "kubernetes_manifest":
			fmt.Fprintf(&out, "resource \"terraform_data\" \"manifest_%s\" {}\n", block.Labels[1])
		case block.Type == "resource" && block.Labels[0] != "terraform_data":
			fmt.Fprintf(&out, "resource \"terraform_data\" %q {}\n", block.Labels[1])
		case block.Type != "terraform" && block.Type != "provider" &&
			(block.Type != "variable" || block.Labels[0] == importSecrets):
			out.WriteString(string(block.Range().SliceBytes(source)) + "\n")
		}
	}
	return strings.NewReplacer(recordResource+".", "terraform_data.", "kubernetes_secret_v1.", "terraform_data.",
		"kubernetes_manifest.", "terraform_data.manifest_").Replace(out.String())
}

func TestTofuCarriesOverTheStateOfAnExportByPosition(t *testing.T) {
	dir := t.TempDir()
	tofu := func(source []byte, args ...string) string {
		if err := os.WriteFile(filepath.Join(dir, "main.tf"), []byte(asBuiltIn(source)), 0o600); err != nil {
			t.Fatal(err)
		}
		return tool(t, "", "tofu", append([]string{"-chdir=" + dir}, args...)...)
	}
	tofu(must(os.ReadFile("testdata/by_position.tf"))(t), "apply", "-auto-approve")
	now := exported(t,
		record("_sip.example.com", dnsname.TXT, "x"), record("sip.example.com", dnsname.TXT, "y"),
		record("www.example.com", dnsname.A, "192.0.2.1", "192.0.2.10", "192.0.2.2"),
		manifest("v1", "Secret", "key", map[string]any{"stringData": map[string]any{"k": secretValue}}),
	).Data
	actions := map[string]int{}
	for line := range strings.Lines(tofu(now, "plan", "-json", "-var", importSecrets+"=true")) {
		var event struct {
			Type   string
			Change struct{ Action string }
		}
		if json.Unmarshal([]byte(line), &event) == nil && event.Type == "planned_change" {
			actions[event.Change.Action]++
		}
	}
	if want := map[string]int{"move": 5, "import": 1, "remove": 1}; !maps.Equal(actions, want) {
		t.Errorf("tofu plans %v, want %v", actions, want)
	}
}

func TestTofuRefusesToPutThePlaceholderOverAddresses(t *testing.T) {
	dir := t.TempDir()
	tool(t, "", "tofu", "version")
	apply := func(tasks ...upup.Task) (string, error) {
		for _, task := range tasks {
			set := task.(*dns.RecordSet)
			set.API, set.Placeholder = true, set.Values[0] == dns.PlaceholderAddress
		}
		source := asBuiltIn(exported(t, tasks...).Data)
		if err := os.WriteFile(filepath.Join(dir, "main.tf"), []byte(source), 0o600); err != nil {
			t.Fatal(err)
		}
		out, err := exec.CommandContext(t.Context(), "tofu", "-chdir="+dir, "apply", "-auto-approve").CombinedOutput()
		return string(out), err
	}
	const name = "api.example.com"
	placeholder := record(name, dnsname.A, dns.PlaceholderAddress)
	must(apply(placeholder))(t)
	must(apply(record(name, dnsname.A, "192.0.2.1"), record(name, dnsname.AAAA, "2001:db8::1")))(t)
	if out, err := apply(placeholder); err == nil || !strings.Contains(out, "prevent_destroy") {
		t.Errorf("got %v:\n%s", err, out)
	}
	state := tool(t, "", "tofu", "-chdir="+dir, "show")
	if !strings.Contains(state, `"192.0.2.1"`) || strings.Contains(state, dns.PlaceholderAddress) {
		t.Errorf("the state is:\n%s", state)
	}
	must(apply(record(name, dnsname.A, "192.0.2.1")))(t)
	tool(t, "", "tofu", "-chdir="+dir, "destroy", "-auto-approve")
}

func TestAVariableSaysWhichUnknownKindsAreClusterScoped(t *testing.T) {
	var tasks []upup.Task
	for _, kind := range []string{"ClusterIssuer", "Issuer"} {
		task := manifest("a.example/v1", kind, "x", nil)
		task.Object.SetNamespace("")
		task.DefaultNamespace, tasks = "web", append(tasks, task)
	}
	out := exported(t, tasks...)
	source := strings.NewReplacer(`resource "kubernetes_manifest"`, "output", "  manifest =", "  value =").
		Replace(string(out.Data[strings.Index(string(out.Data), `variable "`+clusterScopedKinds):]))
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "main.tf"), []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	got := tool(t, "", "tofu", "-chdir="+dir, "apply", "-auto-approve", "-no-color", "-var",
		clusterScopedKinds+`=["ClusterIssuer.a.example"]`)
	want := regexp.MustCompile(`(?s)Outputs:.*"ClusterIssuer".*"namespace" = \S*null.*"Issuer".*"namespace" = "web"`)
	if !want.MatchString(got) || len(out.Notes) != 2 {
		t.Errorf("got the notes %q, and:\n%s", out.Notes, got)
	}
}
