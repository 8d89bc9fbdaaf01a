//go:build renovate

package renovate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
	"github.com/clusterctl/clusterctl/tests/internal/checkout"
	"github.com/clusterctl/clusterctl/tests/internal/site"
)

// layer has what the manual's example lacks. Of its entries, only the first three can be updated.
const layer = `spec:
  manifests:
    - name: reordered
      chart:
        version: '1.1.0' # a remark
        name: web
        repository: https://charts.example.com/
    - {name: range, git: {ref: ^1.0, url: "https://git.example.com/blog.git"}}
    - {name: commit, git: {url: "https://git.example.com/blog.git", ref: FIRST}}
    - {name: branch, git: {url: "https://git.example.com/blog.git", ref: release-1.0}}
    - {name: number, chart: {repository: "https://charts.example.com", name: web, version: 1.0}}
    - {name: digest, chart: {repository: "oci://registry.example.com/charts", name: shop, version: "sha256:00"}}
    - {name: web, chart: {version: 1.0.0}}
    - {name: local, chart: {path: chart}}
`

func TestPreset(t *testing.T) {
	renovate, docs := sandboxtest.Tool(t, "renovate"), filepath.Join(checkout.Root(t), "docs")
	served, repository := t.TempDir(), t.TempDir()
	server := httptest.NewServer(site.Handler(served))
	defer server.Close()
	host := strings.TrimPrefix(server.URL, "http://")

	index := "apiVersion: v1\nentries:\n"
	for _, chart := range []string{"web", "db"} {
		index += "  " + chart + ":\n"
		for _, version := range []string{"2.0.0", "1.1.0", "1.0.0"} {
			index += fmt.Sprintf("    - {name: %s, version: %s, urls: [%[1]s-%[2]s.tgz]}\n", chart, version)
		}
	}
	write(t, served, "index.yaml", index)
	write(t, served, "v2/charts/shop/tags/list", `{"name": "charts/shop", "tags": ["1.0.0", "1.1.0"]}`)
	blog := filepath.Join(served, "blog.git")
	run(t, served, "git", "init", "--initial-branch=main", blog)
	commits := map[string]string{}
	for _, tag := range []string{"v1.0.0", "v1.1.0", "v2.0.0"} {
		run(t, blog, "git", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "--allow-empty", "-m", tag)
		run(t, blog, "git", "tag", tag)
		commits[tag] = strings.TrimSpace(run(t, blog, "git", "rev-parse", "HEAD"))
	}

	local := strings.NewReplacer("https://charts.example.com", server.URL, "https://git.example.com", server.URL,
		"registry.example.com", host, "FIRST", commits["v1.0.0"])
	_, example, _ := strings.Cut(read(t, docs, "guides/update-with-renovate.md"), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	write(t, repository, "cluster.yaml", local.Replace(example))
	write(t, repository, "apps/layer.yml", strings.ReplaceAll(local.Replace(layer), "\n", "\r\n"))
	write(t, repository, "chart/templates/a.yaml", "{{- if .Values.a }}\nkind: A\n{{- end }}\n")
	write(t, repository, "other.yaml", "spec: {manifests: [a]}\n---\n[1]\n")
	write(t, repository, "renovate.json", read(t, docs, "renovate.json"))
	run(t, repository, sandboxtest.Tool(t, "renovate-config-validator"), "--strict")
	log := run(t, repository, renovate, "--platform=local", "--report-type=file",
		"--report-path="+filepath.Join(served, "report.json"), "--base-dir="+t.TempDir(),
		`--host-rules=[{"matchHost": "127.0.0.1", "insecureRegistry": true}]`)

	var report struct {
		Repositories map[string]struct {
			PackageFiles map[string][]struct {
				PackageFile string
				Deps        []struct {
					DepName, CurrentValue, CurrentDigest string
					Updates                              []struct{ NewValue, NewDigest string }
				}
			}
		}
	}
	if err := json.Unmarshal([]byte(read(t, served, "report.json")), &report); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, files := range report.Repositories["local"].PackageFiles {
		for _, file := range files {
			for _, dep := range file.Deps {
				line := fmt.Sprintf("%s: %s %s:", file.PackageFile, filepath.Base(dep.DepName),
					cmp.Or(dep.CurrentValue, dep.CurrentDigest))
				for _, update := range dep.Updates {
					line += " " + cmp.Or(update.NewValue, update.NewDigest)
				}
				got = append(got, line)
			}
		}
	}
	want := []string{
		"cluster.yaml: web 1.0.0: 1.1.0 2.0.0", "cluster.yaml: web ^1.0: ^2.0.0", "cluster.yaml: db 1.0.0: 1.1.0 2.0.0",
		"cluster.yaml: shop 1.0.0: 1.1.0", "cluster.yaml: blog.git v1.0.0: v1.1.0 v2.0.0",
		"apps/layer.yml: web 1.1.0: 2.0.0", "apps/layer.yml: blog.git ^1.0: ^2.0.0",
		"apps/layer.yml: blog.git " + commits["v1.0.0"] + ": " + commits["v2.0.0"],
	}
	slices.Sort(got)
	slices.Sort(want)
	if diff := gocmp.Diff(want, got); diff != "" || strings.Contains(log, "other.yaml") ||
		strings.Contains(log, "a.yaml") {
		t.Errorf("the updates (-want +got):\n%s\n%s", diff, log)
	}
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func read(t *testing.T, dir, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func write(t *testing.T, dir, name, text string) {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
}
