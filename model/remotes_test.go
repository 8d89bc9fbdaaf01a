package model_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/clusterctl/clusterctl/model/sources"
)

// packed returns a git commit with these files. Content that starts with "-> " makes a link.
func packed(tree files) (data []byte) {
	for _, name := range slices.Sorted(maps.Keys(tree)) {
		mode := "100644"
		content, isLink := strings.CutPrefix(tree[name], "-> ")
		if isLink {
			mode = "120000"
		}
		data = sources.AppendEntry(data, mode, name, []byte(content))
	}
	return data
}

func chartArchive(name, version string, content files) []byte {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	archive := tar.NewWriter(zipped)
	for file, text := range with(content, "Chart.yaml", "{apiVersion: v2, name: "+name+", version: "+version+"}") {
		_ = archive.WriteHeader(&tar.Header{Name: name + "/" + file, Mode: 0o644, Size: int64(len(text))})
		_, _ = archive.Write([]byte(text))
	}
	_, _ = archive.Close(), zipped.Close()
	return out.Bytes()
}

func TestSourcesInGit(t *testing.T) {
	const address = "https://example.com/org/app"
	remotes := map[sources.Remote][]byte{{Git: address, Version: "v1"}: packed(with(shop("", prints(".Values.x")),
		"plain/a.yaml", thing("plain", "1"), "k/kustomization.yaml", "resources: [../base]",
		"base/kustomization.yaml", "resources: [a.yaml]", "base/a.yaml", thing("base", "1"),
		"linked/more", "-> ../../repo", "linked/a.yaml", "-> ../plain/a.yaml",
		"up/kustomization.yaml", "resources: [../../../../repo/local]"))}
	tree := files{"layers/base.yaml": `spec: {manifests: [{name: a, git: {url: "` + address + `", ref: v0}}]}`,
		"layers/path.yaml": "spec: {manifests: [{name: a, path: plain}]}", "layers/plain/a.yaml": thing("disk", "1"),
		"values.yaml": "x: local", "local/kustomization.yaml": "resources: [a.yaml]",
		"local/a.yaml": thing("disk", "1")}
	for entry, want := range map[string]string{
		"git: {ref: v1}":               "name:plain",
		"git: {enabled: false}":        "name:disk",
		"git: {ref: v1}, kustomize: k": "name:base",
		"git: {ref: v1}, chart: {path: shop}, valuesFiles: [values.yaml]": "v:local",
		"git: {ref: v1}, path: linked": "linked/more cannot be read: it is a " +
			"link that leads elsewhere",
		"git: {ref: v1}, kustomize: up":      "does not exist",
		"git: {ref: v1}, path: missing":      "missing does not exist in that commit",
		"git: {ref: v1}, path: ../repo":      "leads out of the git repository",
		"git: {ref: -x}":                     "cannot start with -",
		"git: {url: 'http://example.com/a'}": "only on loopback",
	} {
		project{remotes: remotes, files: with(tree, "cluster.yaml",
			specOf("extends: [layers/base.yaml, layers/path.yaml]", "{name: a, "+entry+"}"))}.want(t, want)
	}
}

func TestRemotesOfAKustomization(t *testing.T) {
	commit := packed(files{
		"kustomization.yaml": "resources: [base]", "base/kustomization.yaml": "resources: [a.yaml]",
		"base/a.yaml": thing("remote", "1"), "up/kustomization.yaml": "resources: [../../../repo/local]",
		"component/kustomization.yaml": "{kind: Component, namePrefix: my-}",
		"nested/kustomization.yaml":    "resources: ['https://example.com/a/b/c.yaml']",
		"cycle/kustomization.yaml":     "resources: ['https://example.com/org/app//cycle']",
	})
	remotes := map[sources.Remote][]byte{
		{URL: "https://example.com/a/b/c.yaml"}:  []byte(thing("file", "1")),
		{URL: "https://example.com/a/b/install"}: []byte(thing("plain", "1")),
		{URL: "https://example.com/patch.yaml"}:  []byte(thing("file", "2")),
		{Git: "https://example.com/org/app"}:     commit,
	}
	for _, address := range []string{"https://github.com/org/app", "git@example.com:org/app.git",
		"ssh://git@example.com/group/org/app", "https://example.com/org/project/_git/app"} {
		remotes[sources.Remote{Git: address, Version: "v1"}] = commit
	}
	const app, file = "https://example.com/org/app", "https://example.com/a/b/c.yaml"
	const patch = "https://example.com/patch.yaml"
	for _, c := range [][2]string{
		{"resources: ['github.com/org/app/base?ref=v1']", "name:remote"},
		{"resources: ['git::https://github.com/org/app?version=v1&timeout=90']", "name:remote"},
		{"resources: ['git@example.com:org/app.git/base?ref=v1']", "name:remote"},
		{"resources: ['ssh://git@example.com/group/org/app//base?ref=v1']", "name:remote"},
		{"bases: ['https://example.com/org/project/_git/app/base?ref=v1']", "name:remote"},
		{"resources: [../local]\ncomponents: ['" + app + "//component']", "name:my-disk"},
		{"resources: ['" + app + "//nested']", "name:file"},
		{"resources: ['https://example.com/a/b/install']", "name:plain"},
		{"resources: ['" + file + "']\npatchesStrategicMerge: ['" + patch + "']", "v:2"},
		{"configMapGenerator: [{name: a, files: ['" + patch + "']}]", "data:map[patch.yaml:"},
		{"resources: ['" + app + "//up']", "leads out of the repository"},
		{"resources: ['" + app + "//../../repo/local']", "leads out of the repository"},
		{"resources: ['" + app + "//cycle']", "cycle detected"},
	} {
		project{remotes: remotes, files: files{"cluster.yaml": specOf("", "{name: a, kustomize: app}"),
			"app/kustomization.yaml": c[0], "local/kustomization.yaml": "resources: [a.yaml]",
			"local/a.yaml": thing("disk", "1")}}.want(t, c[1])
	}
}

func TestDependenciesOfAChartFolder(t *testing.T) {
	const repository = "https://charts.example.com"
	remotes := map[sources.Remote][]byte{}
	for requested, version := range map[string]string{"1.1.0": "1.1.0", "^1": "1.2.0"} {
		remotes[sources.Remote{Repository: repository, Name: "db", Version: requested}] = chartArchive("db", version,
			prints(".Chart.Version"))
	}
	locked := func(version string) string {
		return "dependencies: [{name: db, version: " + version + ", repository: '" + repository + "'}]"
	}
	for _, c := range []struct {
		repository string
		more       files
		want       string
	}{
		{repository, files{"Chart.lock": locked("1.1.0")}, "v:1.1.0"},
		{"@charts", files{"Chart.lock": locked("1.1.0")}, "v:1.1.0"},
		{repository, files{}, "v:1.2.0"},
		{repository, files{"Chart.lock": locked("0.9.0")}, "Chart.lock does not match"},
		{"@charts", files{}, "its repository is no address"},
		{"file://../db", files{"../db/Chart.yaml": "{apiVersion: v2, name: db, version: 1.3.0}",
			"../db/templates/a.yaml": template("ConfigMap", "a", ".Chart.Version")}, "v:1.3.0"},
	} {
		project{remotes: remotes, files: with(
			shop("dependencies: [{name: db, version: ^1, repository: '"+c.repository+"'}]", c.more),
			"cluster.yaml", specOf("", "{name: a, chart: {path: shop}}"))}.want(t, c.want)
	}
}

func TestHelmChartsOfAKustomization(t *testing.T) {
	encrypt := newKey(t)
	const repository = "oci://example.com/charts"
	remotes := map[sources.Remote][]byte{{
		Repository: repository, Name: "db", Version: "1.0.0",
	}: chartArchive("db", "1.0.0",
		with(prints(`.Values.x | default (randAlpha 20)`), "templates/test.yaml", "{apiVersion: v1, kind: Pod, "+
			"metadata: {name: test-{{ randNumeric 20 }}, annotations: {helm.sh/hook: test}}}"))}
	for _, c := range [][3]string{
		{"valuesInline: {x: set}", "", "v:set"},
		{"valuesFile: secret.yaml", "", "v:hunter2] kind:ConfigMap metadata:map[name:a namespace:default]] [/data/v]"},
		{"valuesFile: ../outside.yaml", "", "is not in or below"},
		{"", "", "puts a random value or the time into ConfigMap a"},
		{"", "patches: [{patch: '{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {v: fixed}}'}]",
			"v:fixed"},
	} {
		project{remotes: remotes, files: files{"cluster.yaml": specOf("", "{name: a, kustomize: app}"),
			"app/secret.yaml": encrypt("a.yaml", "x: hunter2"), "outside.yaml": "x: 1",
			"app/kustomization.yaml": "helmCharts: [{name: db, repo: '" + repository + "', version: 1.0.0, " + c[0] +
				"}]\n" + c[1]}}.want(t, c[2])
	}
}
