package export

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	miekg "github.com/miekg/dns"
	ctyjson "github.com/zclconf/go-cty/cty/json"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
	"pgregory.net/rapid"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const (
	owner       = "prod.example.com"
	secretValue = "hunter2-marker"
)

type fataler interface{ Fatal(...any) }

func must[T any](value T, err error) func(fataler) T {
	return func(t fataler) T {
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func manifest(apiVersion, kind, name string, content map[string]any, after ...upup.Key) *kube.Manifest {
	object := &unstructured.Unstructured{Object: content}
	object.SetAPIVersion(apiVersion)
	object.SetKind(kind)
	object.SetName(name)
	if kind != "Namespace" {
		object.SetNamespace("web")
	}
	return &kube.Manifest{Addon: "web", Object: object, After: after}
}

func record(name string, kind dnsname.Type, values ...string) *dns.RecordSet {
	return &dns.RecordSet{Zone: "example.com", Name: name, Type: kind, TTL: 300, Values: values}
}

func sample(t fataler) *upup.Graph {
	service := manifest("v1", "Service", "gateway", nil, "Namespace/web")
	service.Needs = []upup.Key{"Deployment.apps/web/app"}
	placeholder, later := record("api.example.com", dnsname.A, dns.PlaceholderAddress), record(
		"*.apps.example.com", dnsname.A)
	placeholder.Placeholder, later.ValuesFrom = true, "ServiceAddress/web/gateway"
	return must(upup.NewGraph([]upup.Task{
		service,
		manifest("apps/v1", "Deployment", "app", map[string]any{"spec": map[string]any{"replicas": int64(2)}},
			"Secret/web/key", "Namespace/web"),
		manifest("v1", "Secret", "key", map[string]any{"stringData": map[string]any{"password": secretValue},
			"data": map[string]any{"der": "/w=="}}, "Namespace/web"),
		manifest("v1", "Namespace", "web", nil),
		&kube.ServiceAddress{Namespace: "web", Name: "gateway", After: []upup.Key{"Service/web/gateway"}},
		placeholder, later,
		record("example.com", dnsname.ALIAS, "lb.example.net."),
		record("example.com", dnsname.MX, "10 a.example.net.", "20 b.example.net."),
		record("example.com", dnsname.TXT, `say "${hi}"; \ é`),
		record("_sip._tcp.example.com", dnsname.SRV, "5 1 5060 sip.example.net."),
		record("sip.tcp.example.com", dnsname.SRV, "5 1 5060 sip.example.net."),
	}))(t)
}

func terraform(graph *upup.Graph) Output {
	return Terraform(&v1.Cluster{Spec: v1.ClusterSpec{OwnerID: owner, Kubernetes: &v1.Kubernetes{Context: "prod"}}},
		graph)
}

func TestGolden(t *testing.T) {
	graph := sample(t)
	for _, out := range []Output{
		must(Objects(owner, graph, false))(t), zoneOf(graph), terraform(graph),
		{Name: "graph.dot", Data: []byte(DOT(graph))}, {Name: "graph.mmd", Data: []byte(Mermaid(graph))},
	} {
		path := filepath.Join("testdata", out.Name)
		if *update {
			if err := os.WriteFile(path, out.Data, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if diff := cmp.Diff(string(must(os.ReadFile(path))(t)), string(out.Data)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", out.Name, diff)
		}
		if bytes.Contains(out.Data, []byte(secretValue)) ||
			bytes.Contains(out.Data, base64.StdEncoding.AppendEncode(nil, []byte(secretValue))) {
			t.Errorf("%s holds a Secret's value", out.Name)
		}
	}
}

// awkwardText draws text that is syntax in one of the languages that we write.
func awkwardText() *rapid.Generator[string] {
	pieces := []string{
		"$", "%", "{", "}", "${", "%{", "$${", "%%{", "~", `"`, `\`, `\n`, "'", "\n", "\r", "\t", " ", "\x1b", "\x7f",
		"\u0085", "\u2028", "\ufeff", "for", "null", "yes", "on", "1e3", "0o7", "1:20", "2001-01-01", "<<", "=", "---",
		"#", ": ", "- ", ";", "é", "😀", "a",
	}
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 6), func(p []string) string {
		return strings.Join(p, "")
	})
}

// readObjects reads YAML the way that kubectl does.
func readObjects(t fataler, data []byte) []map[string]any {
	var objects []map[string]any
	for decoder := kubeyaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), 4096); ; {
		var object map[string]any
		switch err := decoder.Decode(&object); {
		case errors.Is(err, io.EOF):
			return objects
		case err != nil:
			t.Fatal(err, "\n", string(data))
		case object != nil:
			objects = append(objects, object)
		}
	}
}

func TestAnyTextSurvivesYAMLAndHCL(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := map[string]any{}
		for key, value := range rapid.MapOfN(awkwardText(), awkwardText(), 1, 20).Draw(t, "data") {
			data[key] = []any{value, map[string]any{key: value}}
		}
		task := manifest("example.com/v1", "Widget", "w", map[string]any{"spec": data})
		hidden := manifest("v1", "Secret", "s", map[string]any{"data": map[string]any{"k": "dg=="}, "extra": data})
		want := []map[string]any{task.Object.Object}

		objects := must(Objects(owner, must(upup.NewGraph([]upup.Task{task, hidden}))(t), false))(t)
		if diff := cmp.Diff(want, readObjects(t, objects.Data)); diff != "" {
			t.Fatalf("YAML (-want +got):\n%s", diff)
		}

		source := terraform(must(upup.NewGraph([]upup.Task{task}))(t)).Data
		file, problems := hclsyntax.ParseConfig(source, "clusterctl.tf", hcl.InitialPos)
		if problems.HasErrors() {
			t.Fatal(problems, string(source))
		}
		blocks := file.Body.(*hclsyntax.Body).Blocks
		value, problems := blocks[len(blocks)-1].Body.Attributes["manifest"].Expr.Value(nil)
		if problems.HasErrors() {
			t.Fatal(problems)
		}
		var got map[string]any
		if err := json.Unmarshal(must(ctyjson.Marshal(value, value.Type()))(t), &got); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want[0], got); diff != "" {
			t.Fatalf("HCL (-want +got):\n%s", diff)
		}
	})
}

func TestSecretsAreRenderedOnRequest(t *testing.T) {
	objects := readObjects(t, must(Objects(owner, sample(t), true))(t).Data)
	got, _, _ := unstructured.NestedString(objects[1], "data", "password")
	if want := base64.StdEncoding.EncodeToString([]byte(secretValue)); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func zoneOf(graph *upup.Graph) Output {
	return Zones(owner, []tasks.Zone{{Name: "example.com"}}, graph)[0]
}

func TestAParserLoadsTheZone(t *testing.T) {
	long := strings.Repeat(`é"\;x`, 150)
	graph := must(upup.NewGraph(append(sample(t).Tasks(), record("long.example.com", dnsname.TXT, long))))(t)
	parser := miekg.NewZoneParser(bytes.NewReader(zoneOf(graph).Data), "", "")
	var types []string
	var last miekg.RR
	for rr, ok := parser.Next(); ok; rr, ok = parser.Next() {
		types, last = append(types, miekg.TypeToString[rr.Header().Rrtype]), rr
	}
	if got, want := strings.Join(types, " "), "SOA NS NS A MX MX TXT SRV SRV TXT"; parser.Err() != nil || got != want {
		t.Fatalf("got %s and %v, want %s", got, parser.Err(), want)
	}
	wire := make([]byte, 4096)
	end := must(miekg.PackRR(last, wire, 0, nil, false))(t)
	var text []byte
	for rest := wire[end-int(last.Header().Rdlength) : end]; len(rest) > 0; rest = rest[1+int(rest[0]):] {
		text = append(text, rest[1:1+int(rest[0])]...)
	}
	if string(text) != long {
		t.Errorf("on the wire, the long TXT value is %q", text)
	}
}

func tool(t *testing.T, stdin string, name string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		t.Skipf("%s is not installed", name)
	}
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, out)
	}
	return string(out)
}

func TestTofuFindsNothingToFormat(t *testing.T) {
	tool(t, string(terraform(sample(t)).Data), "tofu", "fmt", "-check", "-")
}

func TestGraphvizShowsANameAsItIs(t *testing.T) {
	graph := must(upup.NewGraph([]upup.Task{manifest("v1", "Role", `a"] \N <b>&amp;\`, nil)}))(t)
	svg := tool(t, DOT(graph), "dot", "-Tsvg")
	if want := `>web/a&quot;] \N &lt;b&gt;&amp;amp;\</text>`; !strings.Contains(svg, want) {
		t.Errorf("no %s in:\n%s", want, svg)
	}
}
