package model_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/clusterctl/clusterctl/model"
	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/pkg/decrypt"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
	"github.com/clusterctl/clusterctl/tasks/kube"
)

const onlyData = "--encrypted-regex=^(data|stringData|args|value)$"

// newKey gives the test an age key and no other. It returns a function that encrypts with the real sops.
func newKey(t *testing.T) func(name, text string, flags ...string) string {
	program, home := sandboxtest.Tool(t, "sops"), t.TempDir()
	key, err := exec.Command(sandboxtest.Tool(t, "age-keygen")).Output()
	if err != nil {
		t.Fatal(err)
	}
	_, public, _ := strings.Cut(string(key), "public key: ")
	for name, value := range map[string]string{"HOME": home, "XDG_CONFIG_HOME": home, "SOPS_AGE_KEY": string(key),
		"PATH": filepath.Dir(program)} {
		t.Setenv(name, value)
	}
	return func(name, text string, flags ...string) string {
		t.Helper()
		cmd := exec.Command(program,
			append([]string{"encrypt", "--age", strings.Fields(public)[0], "--filename-override", name}, flags...)...)
		cmd.Dir, cmd.Stdin = home, strings.NewReader(text)
		encrypted, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, encrypted)
		}
		return string(encrypted)
	}
}

// buildEncrypted builds one entry. With notes, it does so as a validation does.
func buildEncrypted(t *testing.T, entry string, files map[string]string, notes *[]string) ([]*kube.Manifest, error) {
	t.Helper()
	tree := fstest.MapFS{}
	for name, text := range files {
		tree["repo/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	from := sources.Sources{Files: tree, Dir: "repo", Decrypt: new(decrypt.Program).Decrypt}
	if notes != nil {
		from.Unchecked = func(note string) { *notes = append(*notes, note) }
	}
	graph, err := model.BuildFrom(t.Context(), specWithEntry(t, entry), from)
	if err != nil {
		return nil, err
	}
	var manifests []*kube.Manifest
	for _, task := range graph.Tasks() {
		manifests = append(manifests, task.(*kube.Manifest))
	}
	return manifests, nil
}

func sensitivePaths(manifests []*kube.Manifest) map[string]string {
	paths := map[string]string{}
	for _, manifest := range manifests {
		paths[manifest.Object.GetKind()] = strings.Trim(fmt.Sprint(manifest.Sensitive), "[]")
	}
	return paths
}

const (
	plainConfig = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  labels: {tier: web}\ndata:\n  a/b: |\n  " +
		"  hunter2\n    more\n  empty: ''\n"
	plainPod = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers:\n  - name: a\n    args:\n   " +
		" # a comment\n    - hunter2\n    - 1\n    - true\n"
)

func TestEncryptedManifests(t *testing.T) {
	encrypt := newKey(t)
	both := encrypt("a.yaml", plainConfig+"---\n"+plainPod, onlyData)
	const args = "/spec/containers/0/args/0 /spec/containers/0/args/1 /spec/containers/0/args/2"
	for name, c := range map[string]struct {
		text string
		want map[string]string
	}{
		"a.yaml": {both, map[string]string{"ConfigMap": "/data/a~1b", "Pod": args}},
		"crlf.yaml": {"\uFEFF" + strings.ReplaceAll(both, "\n", "\r\n"),
			map[string]string{"ConfigMap": "/data/a~1b", "Pod": args}},
		"whole.yaml": {
			encrypt("a.yaml", plainConfig), map[string]string{"ConfigMap": "/data/a~1b /metadata/labels/tier"},
		},
		"binary.enc": {encrypt("a.enc", plainConfig), map[string]string{"ConfigMap": "/data /metadata/labels"}},
		"list.json": {
			encrypt("a.json", `{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": `+
				`"Secret", "metadata": {"name": "a"}, "stringData": {"k": "hunter2"}}]}`),
			map[string]string{"Secret": "/stringData/k"},
		},
	} {
		manifests, err := buildEncrypted(t, "path: "+name, map[string]string{name: c.text}, nil)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if diff := cmp.Diff(c.want, sensitivePaths(manifests)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		for _, manifest := range manifests {
			if text := fmt.Sprint(manifest.Object.Object); !strings.Contains(text, "hunter2") ||
				strings.Contains(text, "sops") {
				t.Errorf("%s is read as %s", name, text)
			}
			above, _, _ := strings.Cut(both, "apiVersion: v1\nkind: Pod")
			if line := 1 + strings.Count(above, "\n"); manifest.Object.GetKind() == "Pod" &&
				manifest.Source != fmt.Sprint(name, ":", line) {
				t.Errorf("the Pod is on line %d, not at %s", line, manifest.Source)
			}
		}
	}

	stripped, _, _ := strings.Cut(both, "sops:")
	for text, want := range map[string]string{
		strings.Replace(both, "tier: web", "tier: db", 1): "cluster.yaml:4: a.yaml does not match its MAC",
		strings.Replace(both, "a/b:", "b/a:", 1):          "a.yaml has an encrypted value that was moved",
		stripped: "a.yaml holds values that SOPS encrypted, but not the " +
			"sops section",
		"<<<<<<< ours\n" + both: "a.yaml holds encrypted values, but is not valid YAML",
		encrypt("a.yaml", "kind: Secret\napiVersion: v1\nmetadata:\n  name: a\ndata:\n  a: |\n    aGVs\n    bG8=\n"+
			"  b: hunter2", onlyData): `a.yaml:7: data of Secret "a": the value of key "b" is not base64`,
		encrypt("a.bin",
			"a: hunter2: *hunter2"): "invalid YAML",
		oneLiner("v1", "ConfigMap", "name: a",
			fmt.Sprintf("data: {file: %q}", both)): "<nil>",
		encrypt("a.yaml", "{apiVersion: example.com/v1, kind: SopsSecret, metadata: {name: a}, spec: {value: hunter2}}",
			onlyData): "<nil>",
	} {
		manifests, err := buildEncrypted(t, "path: a.yaml", map[string]string{"a.yaml": text}, nil)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hunter") ||
			err == nil && strings.Contains(fmt.Sprint(manifests[0].Object), "hunter") {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}

func TestEncryptedEmptyFileStaysEmpty(t *testing.T) {
	manifests, err := buildEncrypted(t, "kustomize: .", map[string]string{
		"kustomization.yaml": "configMapGenerator: [{name: a, files: [password]}]",
		"password":           newKey(t)("password", ""),
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(map[string]any{"password": ""}, manifests[0].Object.Object["data"]); diff != "" {
		t.Error(diff)
	}
}

func TestEncryptedManifestsWithoutTheKey(t *testing.T) {
	encrypt := newKey(t)
	good, whole := encrypt("a.yaml", plainConfig, onlyData), encrypt("a.yaml", plainConfig)
	bad := encrypt("a.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  port: 80\n", onlyData)
	for _, lack := range [][2]string{{"SOPS_AGE_KEY", "cannot be decrypted with your keys"},
		{"PATH", "cannot be decrypted without the program sops"}} {
		t.Setenv(lack[0], "")
		for text, want := range map[string]string{
			good: "<nil>", whole: "<nil>", bad: `a.yaml:6: data of ConfigMap "a": the value of key "port" is not text`,
		} {
			var notes []string
			files := map[string]string{"a.yaml": text}
			if _, err := buildEncrypted(t, "path: a.yaml", files, &notes); !strings.HasPrefix(fmt.Sprint(err), want) ||
				len(notes) != 1 || !strings.Contains(notes[0], lack[1]) {
				t.Errorf("validating without %s: got %v and %q, want %s", lack[0], err, notes, want)
			}
			if _, err := buildEncrypted(t, "path: a.yaml", files, nil); !strings.Contains(fmt.Sprint(err),
				"cluster.yaml:4: a.yaml "+lack[1]) {
				t.Errorf("building without %s: got %v", lack[0], err)
			}
		}
	}
	if _, err := buildWithFiles("manifests: [{name: a, path: a.yaml}]", map[string]string{
		"a.yaml": good,
	}); !strings.Contains(fmt.Sprint(err), "a.yaml is encrypted") {
		t.Errorf("with nothing to decrypt it: got %v", err)
	}
}
